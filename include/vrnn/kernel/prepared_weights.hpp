#pragma once

#include "vrnn/kernel/precision.hpp"
#include "vrnn/kernel/prepared_tile.hpp"

namespace vrnn::kernel {

/// A matrix [gates * gate_height, depth], packed once for y = x weights'. It is immutable, so threads can share it. In
/// the result each gate starts on a whole vector, `get_gate_stride()` columns after the previous one.
template <class T>
class PreparedWeights {
 public:
  /// With int8, throws Error if a weight is not finite. A small matrix stays in float, which is faster there.
  PreparedWeights(MatrixView<const T> weights, size_t gate_height, size_t min_gate_stride, Precision precision)
      : PreparedWeights(weights, gate_height, min_gate_stride, select_kernels(weights, precision)) {}
  PreparedWeights(MatrixView<const T> weights, size_t gate_height, size_t min_gate_stride,
                  const PreparedKernels<T>& kernels);

  [[nodiscard]] bool is_int8() const { return kernels_->precision == Precision::int8; }
  [[nodiscard]] Precision get_precision() const { return kernels_->precision; }
  [[nodiscard]] size_t get_row_count() const { return row_count_; }
  [[nodiscard]] size_t get_depth() const { return depth_; }
  [[nodiscard]] bool has_one_gate() const { return gate_height_ == row_count_; }
  [[nodiscard]] size_t get_gate_stride() const { return gate_stride_; }
  [[nodiscard]] size_t get_byte_count() const { return (panels_.size() + 2 * scales_.size()) * sizeof(T); }
  [[nodiscard]] const T* get_panels() const { return panels_.data(); }

  /// Writes row `row` of the original, as rounded to the precision.
  void unpack_row(size_t row, T* target) const;

  /// The elements of workspace that `prepare_lhs` needs.
  [[nodiscard]] size_t get_workspace_size(size_t rows) const { return rows * lhs_stride_; }

  /// x[rows, depth] in the form that `multiply` reads: x itself, or converted into `workspace`.
  MatrixView<const T> prepare_lhs(MatrixView<const T> x, T* workspace) const {
    if (!kernels_->convert_rows) return x;
    kernels_->convert_rows(x, {workspace, x.rows, lhs_stride_});
    return {workspace + (is_int8() ? int8_header_words : 0), x.rows, word_count_, lhs_stride_};
  }

  /// y = the result's columns from `first_column` on, which starts a vector, plus `addend` unless its data is null.
  /// Calls that alternate `is_reversed` start with the weights that are still cached. It neither allocates nor throws.
  void multiply(MatrixView<const T> lhs, size_t first_column, MatrixView<const T> addend, MatrixView<T> y,
                bool is_reversed = false) const;

  /// y[rows, out] = x[rows, depth] weights' + bias[out], on several threads. It needs a single gate. `bias` may be
  /// null.
  void apply_linear(MatrixView<const T> x, const T* bias, MatrixView<T> y) const;

 private:
  static const PreparedKernels<T>& select_kernels(MatrixView<const T> weights, Precision precision) {
    // Below these, converting x costs more than a narrower type saves.
    constexpr size_t min_depth = 32, min_rows = 32;
    const PreparedKernels<T>& requested = get_prepared_kernels<T>(precision);
    const bool is_suitable =
        weights.columns >= min_depth && weights.columns <= max_int8_depth && weights.rows >= min_rows;
    return is_suitable ? requested : get_float_kernels<T>();
  }

  [[nodiscard]] size_t get_column(size_t row) const { return row / gate_height_ * gate_stride_ + row % gate_height_; }
  /// The index in `panels_` of a column's first word.
  [[nodiscard]] size_t get_offset(size_t column) const {
    const size_t lane_count = kernels_->lane_count;
    return (column >> std::countr_zero(lane_count)) * panel_stride_ + (column & (lane_count - 1));
  }

  const PreparedKernels<T>* kernels_;
  size_t row_count_, depth_, gate_height_, gate_stride_, word_count_, panel_stride_;
  size_t lhs_stride_ = 0, block_rows_, block_columns_;
  bool prefetches_;
  detail::Buffer<T> panels_, scales_, weight_sums_;
};

template <class T>
PreparedWeights<T>::PreparedWeights(MatrixView<const T> weights, size_t gate_height, size_t min_gate_stride,
                                    const PreparedKernels<T>& kernels)
    : kernels_(&kernels),
      row_count_(weights.rows),
      depth_(weights.columns),
      gate_height_(gate_height),
      gate_stride_(round_up(std::max(gate_height, min_gate_stride), get_lane_count<T>())),
      word_count_(depth_) {
  const size_t lane_count = kernels_->lane_count, column_count = row_count_ / gate_height * gate_stride_;
  const bool is_bf16 = kernels.precision == Precision::bf16;
  if (is_int8()) {
    word_count_ = count_int8_words(depth_);
    lhs_stride_ = get_int8_row_stride(depth_);
  } else if (is_bf16) {
    word_count_ = ceil_div(depth_, 2);
    lhs_stride_ = round_up(word_count_, lane_count);
  }
  panel_stride_ = get_prepared_panel_stride(word_count_, lane_count);
  panels_.assign(column_count / lane_count * panel_stride_, 0);

  // A block of x stays in the L2 cache while the weights pass, and a block of weights in the L1 cache if it can.
  const detail::CacheSizes& caches = detail::get_cache_sizes();
  const size_t row_bytes = word_count_ * sizeof(T), tile_columns = kernels_->tile_vectors * lane_count;
  block_rows_ = round_up(std::max<size_t>(caches.level2 / 2 / row_bytes, 1), kernels_->max_rows);
  block_columns_ = round_up(std::max<size_t>(caches.level1 / 2 / row_bytes, 1), tile_columns);
  prefetches_ = panels_.size() * sizeof(T) > caches.level2 / 2;

  scales_.assign(is_int8() ? column_count : 0, 0);
  weight_sums_ = scales_;
  detail::parallel_ranges(row_count_, depth_ * detail::element_work, [&](Range rows) {
    detail::Buffer<std::int8_t> quantized(is_int8() ? word_count_ * 4 : 0);
    detail::Buffer<T> pairs(is_bf16 ? lhs_stride_ : 0);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      const size_t column = get_column(row);
      const auto* words = reinterpret_cast<const char*>(weights[row]);
      if constexpr (std::same_as<T, float>) {
        if (is_int8()) {
          scales_[column] = quantize_weight_row(weights[row], depth_, quantized.data());
          weight_sums_[column] = static_cast<T>(std::ranges::fold_left(quantized, 0, std::plus()));
          words = reinterpret_cast<const char*>(quantized.data());
        } else if (is_bf16) {
          words = reinterpret_cast<const char*>(prepare_lhs(weights.row_range({row, row + 1}), pairs.data()).data);
        }
      }
      T* const target = panels_.data() + get_offset(column);
      for (size_t k = 0; k < word_count_; ++k) std::memcpy(target + k * lane_count, words + k * sizeof(T), sizeof(T));
    }
  });
}

template <class T>
void PreparedWeights<T>::unpack_row(size_t row, T* target) const {
  const size_t column = get_column(row), lane_count = kernels_->lane_count;
  const T* const words = panels_.data() + get_offset(column);
  if (get_precision() == Precision::float32) {
    for (size_t k = 0; k < depth_; ++k) target[k] = words[k * lane_count];
    return;
  }
  if (get_precision() == Precision::bf16) {
    for (size_t k = 0; k < depth_; ++k) {
      std::uint32_t pair = 0;
      std::memcpy(&pair, words + k / 2 * lane_count, sizeof pair);
      target[k] = std::bit_cast<float>(k % 2 == 0 ? pair << 16 : pair & 0xffff0000U);
    }
    return;
  }
  for (size_t k = 0; k < depth_; ++k) {
    const auto* const bytes = reinterpret_cast<const std::int8_t*>(words + k / 4 * lane_count);
    target[k] = scales_[column] * static_cast<T>(bytes[k % 4]);
  }
}

template <class T>
void PreparedWeights<T>::multiply(MatrixView<const T> lhs, size_t first_column, MatrixView<const T> addend,
                                  MatrixView<T> y, bool is_reversed) const {
  if (y.columns == 0 || y.rows == 0) return;
  const PreparedKernels<T>& kernels = *kernels_;
  const bool is_tall = y.rows > kernels.max_rows && y.rows <= kernels.tiles.size() && kernels.tiles[y.rows - 1];
  const size_t max_rows = is_tall ? y.rows : kernels.max_rows;
  const size_t tile_vectors = is_tall ? kernels.tall_tile_vectors : kernels.tile_vectors;
  size_t block_columns = block_columns_;
  if (y.rows == 1) block_columns = round_up(block_columns, kernels.single_row_vectors * kernels.lane_count);
  if (!prefetches_ && y.rows <= max_rows) block_columns = y.columns;
  const size_t block_count = ceil_div(y.columns, block_columns),
               row_block_count = ceil_div(y.rows, std::max(block_rows_, max_rows));
  const auto get_block_start = [&](size_t i) { return (is_reversed ? block_count - 1 - i : i) * block_columns; };
  for (size_t row_block = 0; row_block < row_block_count; ++row_block) {
    // Tiles of nearly equal height, since a low one leaves the multipliers idle.
    const Range rows = partition_range(y.rows, row_block_count, row_block, max_rows);
    const size_t tile_count = ceil_div(rows.size(), max_rows), height = rows.size() / tile_count;
    const size_t taller_end = rows.begin + rows.size() % tile_count * (height + 1);
    const size_t block_size = block_columns / kernels.lane_count * panel_stride_;
    Prefetcher pace;
    if (prefetches_ && y.rows > 1) {
      pace = {panels_.data(), block_size,
              block_size / kernels.lane_count / tile_vectors / prepared_k_unroll * tile_count,
              tile_vectors * kernels.lane_count * sizeof(T) * prepared_k_unroll};
    }
    for (size_t i = 0; i < block_count; ++i) {
      const size_t begin = get_block_start(i), column = first_column + begin;
      const PreparedGemm<T> gemm{lhs,
                                 panels_.data() + get_offset(column),
                                 is_int8() ? &scales_[column] : nullptr,
                                 is_int8() ? &weight_sums_[column] : nullptr,
                                 y.column_range({begin, std::min(begin + block_columns, y.columns)}),
                                 addend.data ? addend.data + begin : nullptr,
                                 addend.stride};
      Prefetcher prefetcher = pace;
      if (prefetches_) {
        prefetcher.move_to(panels_.data() +
                           get_offset(first_column + get_block_start(std::min(i + 1, block_count - 1))));
      }
      if (taller_end > rows.begin) kernels.tiles[height](gemm, {rows.begin, taller_end}, prefetcher);
      kernels.tiles[height - 1](gemm, {taller_end, rows.end}, prefetcher);
    }
  }
}

template <class T>
void PreparedWeights<T>::apply_linear(MatrixView<const T> x, const T* bias, MatrixView<T> y) const {
  constexpr size_t min_cost_rows = 4;  // fewer rows are bound by loading the weights, and take as long
  detail::Buffer<T> workspace(get_workspace_size(x.rows));
  const MatrixView<const T> lhs = prepare_lhs(x, workspace.data());
  const size_t thread_count =
      detail::select_native_thread_count(std::max(x.rows, min_cost_rows) * y.columns * word_count_);
  const bool splits_rows = x.rows > y.columns;
  detail::parallel_for(thread_count, thread_count, [&](size_t part, size_t /*rank*/) {
    const Range rows = partition_range(y.rows, splits_rows ? thread_count : 1, part);
    const Range columns = partition_range(y.columns, splits_rows ? 1 : thread_count, part, kernels_->lane_count);
    multiply(lhs.row_range(rows), columns.begin, {bias ? bias + columns.begin : nullptr, 0, 0, 0},
             y.row_range(rows).column_range(columns));
  });
}

}  // namespace vrnn::kernel
