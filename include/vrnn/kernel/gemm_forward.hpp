#pragma once

#include <numeric>

#include "vrnn/kernel/blas.hpp"
#include "vrnn/kernel/gemm_unpacked.hpp"
#include "vrnn/kernel/packed_lhs.hpp"
#include "vrnn/kernel/packed_weights.hpp"

// Forward GEMMs over a whole window. Each weight is used by one task, which packs it into its own L2 cache.
namespace vrnn::kernel {

/// How many ways to split each of `task_count` tasks, up to `max_split_count`, so that the threads finish together.
constexpr size_t select_split_count(size_t task_count, size_t thread_count, size_t max_split_count) {
  if (task_count % thread_count == 0 || task_count >= 8 * thread_count) return 1;
  return std::clamp<size_t>(thread_count / std::gcd(task_count, thread_count), 1, std::max<size_t>(max_split_count, 1));
}

/// y = x w + bias, or y += x w, on tiles. x is given as `groups` that hold `element_count` elements. `bias` may be
/// null.
template <class T>
void gemm_tiled(const KernelTable<T>& kernels, std::span<const RowGroup<T>> x_groups, size_t element_count,
                RhsView<T> w, const T* bias, MatrixView<T> y, WriteMode mode) {
  constexpr size_t max_block_panels = 4, packing_cost_rows = 16;
  const WordGroups<T> word_groups(kernels, x_groups, DepthAxis::units);
  const std::span<const RowGroup<T>> groups = word_groups.get_groups();
  const PanelLayout layout{y.columns, kernels.panel_width, kernels.panel_grain};
  const size_t depth = w.get_depth(), word_count = kernels.count_words(depth), panel_count = layout.get_panel_count();
  const size_t thread_count = detail::select_thread_count((element_count + packing_cost_rows * depth) * y.columns);
  // Each sequence pairs its own kept units, so a bf16 pair could straddle any boundary between slices.
  const bool gathers_pairs = kernels.is_bf16() && element_count < y.rows * depth;
  const size_t max_slice_words = get_block_bytes() / 2 / (layout.width * sizeof(T));
  const size_t slice_count = gathers_pairs ? 1 : ceil_div(word_count, max_slice_words);
  const size_t slice_words = ceil_div(word_count, slice_count);
  // The panels of a block share each fetch of x.
  const size_t block_panels = std::clamp<size_t>(max_slice_words / slice_words, 1, max_block_panels);
  const size_t block_count = std::min(panel_count, round_up(ceil_div(panel_count, block_panels), thread_count));
  const size_t split_count = select_split_count(block_count, thread_count, groups.size());
  detail::Workspace<T> workspace(thread_count, block_panels * slice_words * layout.width);

  detail::parallel_for(block_count * split_count, thread_count, [&](size_t task, size_t rank) {
    const Range panels = partition_range(panel_count, block_count, task % block_count);
    const Range task_groups = partition_range(groups.size(), split_count, task / block_count);
    const auto get_panel = [&](size_t p) { return workspace[rank] + (p - panels.begin) * slice_words * layout.width; };
    Prefetchers prefetchers;
    if (w.is_transposed && panels.end < panel_count) {
      prefetchers.far_prefetch = {w.matrix[panels.end * layout.width], panels.size() * layout.width * depth,
                                  kernels.count_words(element_count) / split_count / max_tile_rows * panels.size()};
    }
    for (size_t slice = 0; slice < slice_count; ++slice) {
      const Range words = partition_range(word_count, slice_count, slice), depths = kernels.get_depths(words, depth);
      const bool accumulates = mode == WriteMode::accumulate || slice > 0;
      for (size_t p = panels.begin; p < panels.end; ++p) {
        const size_t width = layout.get_padded_width(p);
        if (gathers_pairs) {
          kernels.pack_gather_panel(w, depths, layout.get_columns(p),
                                    {get_panel(p), depth, kernels.count_words(width)});
        } else {
          kernels.pack_panel(w, depths, layout.get_columns(p), {get_panel(p), words.size(), width});
        }
      }
      for (size_t g = task_groups.begin; g < task_groups.end; ++g) {
        const RowGroup<T>& group = groups[g];
        Range kept{0, group.values.columns};  // in words
        if (!gathers_pairs) kept = kept.size() == word_count ? words : find_index_range(group.indices, depths);
        const MatrixView<T> output = group.select_rows(y);
        const T* addend = accumulates ? output.data : bias;
        if (slice_count == 1) {
          const MatrixView<const T> next = groups[g + 1 < task_groups.end ? g + 1 : task_groups.begin].values;
          prefetchers.near_prefetch = {next.data, next.rows * next.stride,
                                       count_tile_iterations(output.rows, kept.size()) * panels.size()};
        }
        const bool is_dense = !gathers_pairs && kept.size() == words.size();
        for (size_t p = panels.begin; p < panels.end; ++p) {
          const Range columns = layout.get_columns(p);
          kernels.multiply_panel(is_dense ? IndexMode::dense : IndexMode::gather_depth,
                                 {.a = group.values.data + kept.begin,
                                  .a_stride = group.values.stride,
                                  .rows = output.rows,
                                  .depth = kept.size(),
                                  .panel = get_panel(p),
                                  .panel_width = layout.get_padded_width(p),
                                  .indices = is_dense ? nullptr : group.indices.data() + kept.begin,
                                  .index_base = depths.begin,
                                  .c = output.data + columns.begin,
                                  .c_stride = output.stride,
                                  .columns = columns.size(),
                                  .addend = addend ? addend + columns.begin : nullptr,
                                  .addend_stride = accumulates ? output.stride : 0},
                                 prefetchers);
        }
      }
    }
  });
}

/// y[rows, columns] = x[rows, depth] w + bias, or y += x w. `bias` is [columns] or null, and null when accumulating.
template <class T>
void gemm(const KernelTable<T>& kernels, ConstMatrixView<T> x, RhsView<T> w, const std::type_identity_t<T>* bias,
          MatrixView<T> y, WriteMode mode) {
  const GemmKernel kernel =
      select_gemm_kernel<T>({.step_count = x.rows, .allows_unpacked = w.is_transposed, .is_bf16 = kernels.is_bf16()});
  if (kernel == GemmKernel::unpacked) {
    constexpr size_t load_cost_rows = 16;
    const auto multiply_outputs = [&](Range outputs) {
      gemm_unpacked<T>(x, w.matrix.row_range(outputs), bias ? bias + outputs.begin : nullptr, y.column_range(outputs),
                       mode);
    };
    detail::parallel_ranges(y.columns, load_cost_rows * x.columns, multiply_outputs, detail::cache_line / sizeof(T));
  } else if (kernel == GemmKernel::openblas) {
    for (size_t r = 0; bias && r < y.rows; ++r) copy_row(bias, y[r], y.columns);
    gemm_openblas<T>({x}, w, y, bias ? WriteMode::accumulate : mode);
  } else {
    constexpr size_t max_group_rows = 4 * max_tile_rows;
    std::vector<RowGroup<T>> groups(ceil_div(x.rows, max_group_rows));
    for (size_t g = 0; g < groups.size(); ++g) {
      const Range rows = partition_range(x.rows, groups.size(), g, max_tile_rows);
      groups[g] = {rows.begin, 1, {}, x.row_range(rows)};
    }
    gemm_tiled<T>(kernels, groups, x.rows * x.columns, w, bias, y, mode);
  }
}

/// y[rows, out] = x weights[out, in]' + bias[out]. `bias` may be null.
template <class T>
void gemm_forward(const PackedLhs<T>& x, ConstMatrixView<T> weights, const std::type_identity_t<T>* bias,
                  MatrixView<T> y) {
  if (!x.is_sparse())
    return gemm<T>(x.get_kernels(), x.get_dense_view(), {weights, true}, bias, y, WriteMode::overwrite);
  gemm_tiled<T>(x.get_kernels(), x.get_groups(), x.get_element_count(), {weights, true}, bias, y, WriteMode::overwrite);
}

}  // namespace vrnn::kernel
