#pragma once

#include <vector>

#include "vrnn/kernel/gemm_selection.hpp"
#include "vrnn/kernel/kernel_table.hpp"
#include "vrnn/kernel/pack.hpp"

namespace vrnn::kernel {

/// Rows that keep the same units: a segment of one sequence, or any adjacent rows of a dense operand.
template <class T>
struct RowGroup {
  size_t first_row, row_step;          // in the whole matrix
  std::span<const UnitIndex> indices;  // the forward GEMM needs none if all units are kept
  MatrixView<const T> values;          // [rows, kept units]

  /// This group's rows of a matrix that has all rows.
  template <class U>
  [[nodiscard]] MatrixView<U> select_rows(MatrixView<U> matrix) const {
    return {matrix[first_row], values.rows, matrix.columns, matrix.stride * row_step};
  }
};

/// Writes source * scales for the `kept` units alone: those of `width` whose scale is not zero.
template <class T>
void compress_row(const T* source, const T* scales, size_t width, std::span<const UnitIndex> kept, T* target) {
  dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
    T* next = target;
    if constexpr (requires(V value) { V::Isa::store_compressed(next, value.data, 0); }) {
      for_each_vector<V>(width, [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
        const V scale = lanes.load(scales + i);
        next += V::Isa::store_compressed(next, (lanes.load(source + i) * scale).data, (scale != V(0)).data);
      });
    } else {
#pragma GCC unroll 4
      for (const UnitIndex unit : kept) *next++ = source[unit] * scales[unit];
    }
  });
}

/// Which of a group's axes a GEMM sums over.
enum class DepthAxis : bool { units, time };

/// Row groups whose values are in the words of `kernels`. Unless those are bf16, it is a view of the original groups.
template <class T>
class WordGroups {
 public:
  WordGroups(const KernelTable<T>& kernels, std::span<const RowGroup<T>> groups, DepthAxis axis);

  [[nodiscard]] std::span<const RowGroup<T>> get_groups() const { return groups_; }

 private:
  std::span<const RowGroup<T>> groups_;
  std::vector<RowGroup<T>> converted_groups_;
  detail::Buffer<T> words_;
};

template <class T>
WordGroups<T>::WordGroups(const KernelTable<T>& kernels, std::span<const RowGroup<T>> groups, DepthAxis axis)
    : groups_(groups) {
  if (!kernels.is_bf16()) return;
  converted_groups_.assign_range(groups);
  size_t size = 0;
  for (RowGroup<T>& group : converted_groups_) {
    size_t& depth = axis == DepthAxis::units ? group.values.columns : group.values.rows;
    depth = kernels.count_words(depth);
    group.values.stride = get_padded_stride<T>(group.values.columns);
    size += group.values.rows * group.values.stride;
  }
  words_ = detail::Buffer<T>(size);
  const T* next = words_.data();
  for (RowGroup<T>& group : converted_groups_)
    group.values.data = std::exchange(next, next + group.values.rows * group.values.stride);
  detail::parallel_for(groups.size(), detail::select_thread_count(size * detail::element_work),
                       [&](size_t g, size_t /*rank*/) {
                         const MatrixView<const T> source = groups[g].values, view = converted_groups_[g].values;
                         const MatrixView<T> target{words_.data() + (view.data - words_.data()), view.rows,
                                                    round_up(view.columns, kernels.lane_count), view.stride};
                         if (axis == DepthAxis::units) return kernels.pack_rows(source, target);
                         kernels.pack_panel({source}, {0, source.rows}, {0, source.columns}, target);
                       });
  groups_ = converted_groups_;
}

/// The left-hand side of a window GEMM, x * mask, with each sequence's dropped units removed where that pays.
/// It keeps a view of the mask.
template <class T>
class PackedLhs {
 public:
  /// A group's rows of one panel stay in the L1 cache.
  static constexpr size_t max_group_rows = 72;

  /// All GEMMs with it use `kernels`, or T's own where bf16 would be slower.
  PackedLhs(const KernelTable<T>& kernels, MatrixView<const T> x, MaskView<T> mask = {});
  PackedLhs(PackedLhs&&) noexcept = default;
  PackedLhs& operator=(PackedLhs&&) noexcept = default;

  [[nodiscard]] std::span<const RowGroup<T>> get_groups() const { return groups_; }
  [[nodiscard]] const KernelTable<T>& get_kernels() const { return *kernels_; }
  [[nodiscard]] MaskView<T> get_mask() const { return mask_; }
  [[nodiscard]] const GemmProblem& get_problem() const { return problem_; }
  [[nodiscard]] bool is_sparse() const { return is_sparse_; }
  /// The multiply-adds that each column of a GEMM takes.
  [[nodiscard]] size_t get_element_count() const { return element_count_; }
  /// All rows. Valid only if it is not sparse.
  [[nodiscard]] MatrixView<const T> get_dense_view() const {
    return {values_.data(), problem_.step_count * problem_.batch, width_, get_padded_stride<T>(width_)};
  }

 private:
  void pack_group(const RowGroup<T>& group, MatrixView<const T> x);

  const KernelTable<T>* kernels_;
  size_t width_, element_count_ = 0;
  MaskView<T> mask_;
  GemmProblem problem_;
  bool is_sparse_;
  KeptIndices kept_;
  detail::Buffer<T> values_;
  std::vector<RowGroup<T>> groups_;
};

template <class T>
PackedLhs<T>::PackedLhs(const KernelTable<T>& kernels, MatrixView<const T> x, MaskView<T> mask)
    : kernels_(kernels.is_bf16() && !amortises_bf16_packing(x.rows, get_keep_probability(mask)) ? &get_kernel_table<T>()
                                                                                                : &kernels),
      width_(x.columns),
      mask_(mask),
      problem_{.step_count = x.rows / mask.batch,
               .batch = mask.batch,
               .keep_probability = get_keep_probability(mask),
               .is_bf16 = kernels_->is_bf16()},
      is_sparse_(select_gemm_kernel<T>(problem_) == GemmKernel::sparse),
      kept_(is_sparse_ ? mask : MaskView<T>{}, width_) {
  const size_t sequence_count = kept_.get_sequence_count(), length = x.rows / sequence_count;
  const size_t segment_count = ceil_div(length, max_group_rows);
  size_t padded_size = 0;
  for (size_t b = 0; b < sequence_count; ++b) {
    padded_size += length * get_padded_stride<T>(kept_[b].size());
    element_count_ += length * kept_[b].size();
  }
  values_ = detail::Buffer<T>(padded_size);
  groups_.resize(sequence_count * segment_count);
  const T* next = values_.data();
  for (size_t g = 0; g < groups_.size(); ++g) {
    const size_t b = g / segment_count, kept_count = kept_[b].size();
    const Range times = partition_range(length, segment_count, g % segment_count, max_tile_rows);
    const MatrixView<const T> values{next, times.size(), kept_count, get_padded_stride<T>(kept_count)};
    groups_[g] = {times.begin * sequence_count + b, sequence_count, kept_[b], values};
    next += values.rows * values.stride;
  }
  detail::parallel_for(groups_.size(), detail::select_thread_count(element_count_ * detail::element_work),
                       [&](size_t g, size_t /*rank*/) { pack_group(groups_[g], x); });
}

template <class T>
void PackedLhs<T>::pack_group(const RowGroup<T>& group, MatrixView<const T> x) {
  for (size_t r = 0; r < group.values.rows; ++r) {
    const size_t row = group.first_row + r * group.row_step;
    const T* source = x[row];
    T* target = values_.data() + (group.values[r] - values_.data());
    if (r + 2 < group.values.rows) prefetch_row(x[row + 2 * group.row_step], width_);
    if (is_sparse_) {
      compress_row(source, mask_[row], width_, group.indices, target);
    } else if (mask_) {
      mask_row(source, mask_[row], target, width_);
    } else {
      copy_row(source, target, width_);
    }
  }
}

}  // namespace vrnn::kernel
