#pragma once

#include "vrnn/kernel/gemm_forward.hpp"

namespace vrnn::kernel {

/// A task of gemm_weight_gradient: one panel of outputs by one range of input units. Each group accumulates into its
/// kept units' rows of `totals`, which is then transposed into place. The panel of dy follows `totals` in memory.
template <class T>
void compute_weight_gradient_block(const PackedLhs<T>& x, std::span<const RowGroup<T>> word_groups,
                                   ConstMatrixView<T> dy, Range units, MatrixView<T> totals, MatrixView<T> dweights,
                                   WriteMode mode, T* dbias) {
  const KernelTable<T>& kernels = x.get_kernels();
  const auto groups = x.get_groups();
  std::fill_n(totals.data, totals.rows * totals.stride, T{0});
  Prefetchers prefetchers;
  if (units.size() == dweights.columns) {
    prefetchers.far_prefetch = {dweights.data, dweights.rows * dweights.stride,
                                kernels.count_words(x.get_element_count()) / max_tile_rows};
  }
  for (size_t g = 0; g < groups.size(); ++g) {
    const RowGroup<T>& group = groups[g];
    const size_t next = g + 1 < groups.size() ? g + 1 : 0;
    const MatrixView<const T> words = word_groups[g].values, next_words = word_groups[next].values;
    const MatrixView<const T> group_dy = group.select_rows(dy), next_dy = groups[next].select_rows(dy);
    const MatrixView<T> panel{totals[totals.rows], words.rows, totals.stride};
    kernels.pack_panel({group_dy}, {0, group_dy.rows}, {0, dy.columns}, panel);
    if (dbias)
      add_column_sums<T>(kernels.is_bf16() ? group_dy : MatrixView<const T>(panel.column_range({0, dy.columns})),
                         dbias);
    for (size_t r = 0; r < next_dy.rows; ++r) prefetch_row(next_dy[r], dy.columns);
    const Range kept = find_index_range(group.indices, units);
    prefetchers.near_prefetch = {next_words.data, next_words.rows * next_words.stride,
                                 count_tile_iterations(kept.size(), panel.rows)};
    kernels.multiply_panel(IndexMode::scatter_rows,
                           {.a = words.data + kept.begin,
                            .a_stride = words.stride,
                            .rows = kept.size(),
                            .depth = panel.rows,
                            .panel = panel.data,
                            .panel_width = panel.columns,
                            .indices = group.indices.data() + kept.begin,
                            .index_base = units.begin,
                            .c = totals.data,
                            .c_stride = totals.stride,
                            .columns = panel.columns,
                            .addend = totals.data,
                            .addend_stride = totals.stride},
                           prefetchers);
  }
  transpose<T>(totals, dweights.column_range(units), mode, ColdOperand::target);
}

/// dweights[out, in] = dy[rows, out]' x[rows, in], or +=. Adds the column sums of dy to `dbias`, unless it is null.
template <class T>
void gemm_weight_gradient(const PackedLhs<T>& x, ConstMatrixView<T> dy, MatrixView<T> dweights, WriteMode mode,
                          std::type_identity_t<T>* dbias = nullptr) {
  if (select_gemm_kernel<T>(x.get_problem()) == GemmKernel::openblas) {
    gemm_openblas<T>({dy, true}, {x.get_dense_view()}, dweights, mode);
    if (dbias) add_column_sums<T>(dy, dbias);
    return;
  }
  constexpr size_t transpose_cost_rows = 16;
  const KernelTable<T>& kernels = x.get_kernels();
  const PanelLayout layout{dy.columns, kernels.panel_width, kernels.panel_grain};
  const size_t unit_count = dweights.columns, panel_count = layout.get_panel_count();
  const size_t thread_count =
      detail::select_thread_count((x.get_element_count() + transpose_cost_rows * unit_count) * dy.columns);
  size_t split_count = ceil_div(unit_count * layout.width * sizeof(T), get_block_bytes());
  split_count *= select_split_count(panel_count * split_count, thread_count, unit_count / split_count / layout.grain);
  const size_t max_task_units = ceil_div(unit_count, split_count) + 2 * kernels.lane_count;
  const WordGroups<T> word_groups(kernels, x.get_groups(), DepthAxis::time);
  detail::Workspace<T> workspace(thread_count, (max_task_units + PackedLhs<T>::max_group_rows) * layout.width);

  detail::parallel_for(panel_count * split_count, thread_count, [&](size_t task, size_t rank) {
    const size_t panel = task % panel_count;
    const Range outputs = layout.get_columns(panel);
    const Range units = partition_range(unit_count, split_count, task / panel_count, kernels.lane_count);
    const MatrixView<T> totals{workspace[rank], units.size(), outputs.size(), layout.get_padded_width(panel)};
    compute_weight_gradient_block<T>(x, word_groups.get_groups(), dy.column_range(outputs), units, totals,
                                     dweights.row_range(outputs), mode,
                                     dbias && task < panel_count ? dbias + outputs.begin : nullptr);
  });
}

}  // namespace vrnn::kernel
