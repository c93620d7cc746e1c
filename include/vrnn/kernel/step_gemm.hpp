#pragma once

#include "vrnn/kernel/gemm_forward.hpp"

namespace vrnn::kernel {

enum class Direction : bool { forward, backward };

/// How a time loop will call a StepGemm: `team_count` teams split the batch, and each team's threads split the columns.
struct StepShape {
  size_t step_count = 1, batch = 1, team_count = 1, team_size = 1;
};

/// One thread's part of one time step.
template <class T>
struct StepCall {
  const detail::Team& team;
  size_t time = 0, first_sequence = 0;
  std::span<const T> prefetched{};  ///< memory that the next step reads
};

/// The GEMM that each time step takes with weights[out, in], packed once per window. It keeps a view of the weights.
/// Odd and even steps traverse the panels in opposite orders, so that each starts with weights that are still cached.
template <class T>
class StepGemm {
 public:
  /// `mask` is that of the forward input, which the caller applies.
  StepGemm(const KernelTable<T>& kernels, MatrixView<const T> weights, MaskView<T> mask, StepShape shape)
      : kernels_(&kernels), weights_(weights), mask_(mask), shape_(shape) {}

  /// Selects the kernel and packs the weights. A sparse kernel reuses the forward pass's packing.
  void prepare(Direction direction);

  /// Frees the packed weights, unless the backward pass will reuse them.
  void release() {
    if (kernel_ != GemmKernel::sparse) packed_ = {};
  }

  /// This thread's columns of y = x weights' (forward) or y = x weights (backward), or +=. With a mask, the backward
  /// GEMM needs WriteMode::overwrite, and leaves the dropped units of y unspecified.
  void multiply(ConstMatrixView<T> x, MatrixView<T> y, WriteMode mode, const StepCall<T>& call) const;

  [[nodiscard]] GemmKernel get_kernel() const { return kernel_; }

 private:
  /// A sparse kernel takes at most this many sequences at once, so that their rows share the L1 cache with the weights.
  static constexpr size_t max_sparse_rows = 32;
  static constexpr size_t max_sparse_width = sparse_step_vectors * detail::cache_line / sizeof(T);

  [[nodiscard]] RhsView<T> get_rhs() const { return {weights_, direction_ == Direction::forward}; }
  static size_t get_nth(Range range, size_t i, size_t time) {
    return time % 2 == 0 ? range.begin + i : range.end - 1 - i;
  }

  void pack_dense();
  void pack_sparse();
  [[nodiscard]] Prefetcher prefetch_sparse_block(size_t panel, size_t block, size_t rows) const;
  void multiply_dense(ConstMatrixView<T> x, MatrixView<T> y, WriteMode mode, const StepCall<T>& call) const;
  void multiply_sparse_forward(ConstMatrixView<T> x, MatrixView<T> y, WriteMode mode, const StepCall<T>& call) const;
  void multiply_sparse_backward(ConstMatrixView<T> dy, MatrixView<T> dx, const StepCall<T>& call) const;

  const KernelTable<T>* kernels_;  // of the dense tiles
  MatrixView<const T> weights_;
  MaskView<T> mask_;
  StepShape shape_;
  Direction direction_ = Direction::forward;
  GemmKernel kernel_ = GemmKernel::unpacked;
  PackedWeights<T> packed_;
  bool fits_cache_ = false;

  KeptIndices kept_;
  size_t block_count_ = 0, block_depth_ = 0, block_iteration_count_ = 0;
  std::vector<IndexSegment> segments_;  // [block, batch]
};

template <class T>
void StepGemm<T>::prepare(Direction direction) {
  direction_ = direction;
  if (kernel_ == GemmKernel::sparse) return;
  kernel_ = select_gemm_kernel<T>({.role = GemmRole::step,
                                   .step_count = shape_.step_count,
                                   .batch = shape_.batch,
                                   .input_count = weights_.columns,
                                   .output_count = weights_.rows,
                                   .keep_probability = get_keep_probability(mask_),
                                   .allows_unpacked = direction == Direction::forward,
                                   .is_bf16 = kernels_->is_bf16()});
  if (kernel_ == GemmKernel::dense_tile) pack_dense();
  if (kernel_ == GemmKernel::sparse) pack_sparse();
  fits_cache_ = packed_.get_byte_count() <= get_block_bytes() * shape_.team_size;
}

template <class T>
void StepGemm<T>::multiply(ConstMatrixView<T> x, MatrixView<T> y, WriteMode mode, const StepCall<T>& call) const {
  if (kernel_ == GemmKernel::dense_tile) return multiply_dense(x, y, mode, call);
  if (kernel_ == GemmKernel::openblas) return gemm_openblas<T>({x}, get_rhs(), y, mode);
  if (kernel_ == GemmKernel::unpacked) {
    constexpr size_t panel_width = 32;
    const PanelLayout layout{y.columns, panel_width};
    const Range panels = partition_range(layout.get_panel_count(), call.team.size, call.team.rank);
    for (size_t i = 0; i < panels.size(); ++i) {
      const Range columns = layout.get_columns(get_nth(panels, i, call.time));
      gemm_unpacked<T>(x, weights_.row_range(columns), nullptr, y.column_range(columns), mode);
    }
    return;
  }
  const size_t chunk_count = ceil_div(x.rows, max_sparse_rows);
  for (size_t chunk = 0; chunk < chunk_count; ++chunk) {
    const Range rows = partition_range(x.rows, chunk_count, chunk);
    const StepCall<T> chunk_call{call.team, call.time + chunk, call.first_sequence + rows.begin};
    if (direction_ == Direction::forward) {
      multiply_sparse_forward(x.row_range(rows), y.row_range(rows), mode, chunk_call);
    } else {
      multiply_sparse_backward(x.row_range(rows), y.row_range(rows), chunk_call);
    }
  }
}

template <class T>
void StepGemm<T>::pack_dense() {
  const KernelTable<T>& kernels = *kernels_;
  const size_t rows = ceil_div(shape_.batch, shape_.team_count), height = ceil_div(rows, ceil_div(rows, max_tile_rows));
  // The widest panel for this height that pads the columns by at most an eighth.
  const size_t column_count = get_rhs().get_column_count();
  for (size_t i = height - 1; i < max_tile_rows; ++i) {
    const size_t width = kernels.max_panel_widths[i];
    if (width == kernels.panel_width) break;
    if (round_up(column_count, width * shape_.team_size) * 8 > column_count * 9) continue;
    packed_ = {kernels, get_rhs(), width, width};
    return;
  }
  packed_ = {kernels, get_rhs(), kernels.panel_width, kernels.panel_grain};
}

template <class T>
void StepGemm<T>::multiply_dense(ConstMatrixView<T> x, MatrixView<T> y, WriteMode mode, const StepCall<T>& call) const {
  const KernelTable<T>& kernels = *kernels_;
  const size_t word_stride = kernels.is_bf16() ? get_padded_stride<T>(kernels.count_words(x.columns)) : 0;
  detail::Buffer<T> words(x.rows * word_stride);
  if (kernels.is_bf16()) {
    const size_t word_count = kernels.count_words(x.columns);
    kernels.pack_rows(x, {words.data(), x.rows, round_up(word_count, kernels.lane_count), word_stride});
    x = {words.data(), x.rows, word_count, word_stride};
  }
  const PanelLayout& layout = packed_.get_layout();
  const Range panels = partition_range(layout.get_panel_count(), call.team.size, call.team.rank);
  // The slices fix the order of summation, so they must not depend on the panels' width, which depends on the threads.
  const size_t depth = x.columns,
               slice_count = ceil_div(depth * kernels.panel_width * sizeof(T), get_block_bytes() / 2);
  Prefetchers prefetchers;
  if (!call.prefetched.empty() && x.rows > 1) {
    prefetchers.far_prefetch = {call.prefetched.data(), call.prefetched.size(),
                                count_tile_iterations(x.rows, depth) * panels.size()};
  }
  for (size_t i = 0; i < panels.size(); ++i) {
    const size_t p = get_nth(panels, i, call.time);
    const Range columns = layout.get_columns(p);
    const MatrixView<const T> panel = packed_.get_panel(p);
    for (size_t slice = 0; slice < slice_count; ++slice) {
      const Range depths = partition_range(depth, slice_count, slice);
      if (!fits_cache_ && x.rows > max_tile_rows) {
        const size_t next_panel = get_nth(panels, std::min(i + 1, panels.size() - 1), call.time);
        const T* next = slice + 1 < slice_count ? panel[depths.end] : packed_.get_panel(next_panel).data;
        prefetchers.near_prefetch = {next, depths.size() * panel.columns, count_tile_iterations(x.rows, depths.size())};
      }
      kernels.multiply_panel(IndexMode::dense,
                             {.a = x.data + depths.begin,
                              .a_stride = x.stride,
                              .rows = x.rows,
                              .depth = depths.size(),
                              .panel = panel[depths.begin],
                              .panel_width = panel.columns,
                              .c = y.data + columns.begin,
                              .c_stride = y.stride,
                              .columns = columns.size(),
                              .addend = mode == WriteMode::accumulate || slice > 0 ? y.data + columns.begin : nullptr,
                              .addend_stride = y.stride},
                             prefetchers);
    }
  }
}

template <class T>
void StepGemm<T>::pack_sparse() {
  const size_t width = sparse_step_vectors * get_lane_count<T>(), depth = weights_.columns;
  packed_ = {get_kernel_table<T>(), {weights_, true}, width, width};
  kept_ = {mask_, depth};
  const size_t max_block_depth = detail::get_cache_sizes().level1 / 2 / (width * sizeof(T));
  block_count_ = round_up(ceil_div(depth, max_block_depth), shape_.team_size);
  block_depth_ = ceil_div(depth, block_count_);
  segments_.resize(block_count_ * shape_.batch);
  for (size_t b = 0; b < shape_.batch; ++b) {
    const IndexSegment indices = kept_[b];
    size_t begin = 0;
    for (size_t block = 0; block < block_count_; ++block) {
      // Blocks only serve the cache, so a segment may end a few units early or late.
      size_t end = find_index_range(indices, {0, (block + 1) * block_depth_}).end;
      end = std::min((end + KeptIndices::padding / 2) / KeptIndices::padding * KeptIndices::padding, indices.size());
      if (block + 1 == block_count_) end = indices.size();
      segments_[block * shape_.batch + b] = indices.subspan(begin, end - begin);
      begin = end;
    }
    block_iteration_count_ += indices.size();
  }
  block_iteration_count_ /= block_count_ * KeptIndices::padding;
}

template <class T>
Prefetcher StepGemm<T>::prefetch_sparse_block(size_t panel, size_t block, size_t rows) const {
  const MatrixView<const T> weights = packed_.get_panel(panel);
  return {weights[std::min(block * block_depth_, weights.rows)], block_depth_ * weights.columns,
          block_iteration_count_ * rows / shape_.batch, weights.columns * sizeof(T) / 2};
}

template <class T>
void StepGemm<T>::multiply_sparse_forward(ConstMatrixView<T> x, MatrixView<T> y, WriteMode mode,
                                          const StepCall<T>& call) const {
  const KernelTable<T>& kernels = get_kernel_table<T>();
  const PanelLayout& layout = packed_.get_layout();
  const Range panels = partition_range(layout.get_panel_count(), call.team.size, call.team.rank);
  alignas(detail::cache_line) T padded_rows[max_sparse_rows * max_sparse_width];
  for (size_t i = 0; i < panels.size(); ++i) {
    const size_t p = get_nth(panels, i, call.time),
                 next_panel = get_nth(panels, std::min(i + 1, panels.size() - 1), call.time);
    const MatrixView<T> output = y.column_range(layout.get_columns(p));
    const bool is_partial = output.columns < layout.width;
    const MatrixView<T> sums = is_partial ? MatrixView<T>{padded_rows, y.rows, layout.width} : output;
    if (mode == WriteMode::overwrite) {
      copy_padded<T>(output.column_range({0, 0}), sums);
    } else if (is_partial) {
      copy_padded<T>(output, sums);
    }
    const MatrixView<T> next_output = y.column_range(layout.get_columns(next_panel));
    for (size_t block = 0; block < block_count_; ++block) {
      const bool is_last = block + 1 == block_count_;
      for (size_t r = 0; is_last && r < y.rows; ++r) prefetch_row(next_output[r], next_output.columns);
      kernels.sparse_rows({packed_.get_panel(p).data, &segments_[block * shape_.batch + call.first_sequence], x, sums,
                           prefetch_sparse_block(is_last ? next_panel : p, is_last ? 0 : block + 1, x.rows)});
    }
    for (size_t r = 0; is_partial && r < y.rows; ++r) copy_row(sums[r], output[r], output.columns);
  }
}

template <class T>
void StepGemm<T>::multiply_sparse_backward(ConstMatrixView<T> dy, MatrixView<T> dx, const StepCall<T>& call) const {
  constexpr size_t group_size = block_bytes / sizeof(T);
  const KernelTable<T>& kernels = get_kernel_table<T>();
  const PanelLayout& layout = packed_.get_layout();
  const size_t panel_count = layout.get_panel_count(), lane_count = kernels.lane_count;
  const Range blocks = partition_range(block_count_, call.team.size, call.team.rank);
  alignas(detail::cache_line) T padded_rows[max_sparse_rows * max_sparse_width];
  const MatrixView<T> last_dy{padded_rows, dy.rows, layout.width};
  copy_padded(dy.column_range(layout.get_columns(panel_count - 1)), last_dy);
  detail::Buffer<T> totals(dy.rows * ceil_div(block_depth_ + 2 * KeptIndices::padding, group_size) * lane_count);

  for (size_t i = 0; i < blocks.size(); ++i) {
    const size_t block = get_nth(blocks, i, call.time),
                 next_block = get_nth(blocks, std::min(i + 1, blocks.size() - 1), call.time);
    const IndexSegment* segments = &segments_[block * shape_.batch + call.first_sequence];
    std::ranges::fill(totals, T{0});
    for (size_t p = 0; p < panel_count; ++p) {
      const bool is_last = p + 1 == panel_count;
      kernels.sparse_dots({packed_.get_panel(p).data,
                           segments,
                           is_last ? MatrixView<const T>(last_dy) : dy.column_range(layout.get_columns(p)),
                           {totals.data()},
                           prefetch_sparse_block(is_last ? 0 : p + 1, is_last ? next_block : block, dy.rows)});
    }
    const T* group_totals = totals.data();
    for (size_t r = 0; r < dy.rows; ++r) {
      for (size_t k = 0; k < segments[r].size(); k += group_size, group_totals += lane_count) {
        using Block = Vector<T, Baseline>;
        Block sums = Block::load(group_totals);
        for (size_t lane = group_size; lane < lane_count; lane += group_size) sums += Block::load(group_totals + lane);
        // A last group's padding repeats its last unit, with the same sum.
        for (size_t u = 0; u < group_size; ++u) dx[r][segments[r].data()[k + u]] = sums.data[u];
      }
    }
  }
}

}  // namespace vrnn::kernel
