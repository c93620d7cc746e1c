#pragma once

#include "vrnn/kernel/gemm_forward.hpp"

namespace vrnn::kernel {

/// One row of tiles of dot products: a few time steps of one sequence.
template <class T>
struct DotStrip {
  MatrixView<const T> dy;
  MatrixView<T> dx;
  std::span<const UnitIndex> indices;
  const T* scales;
  size_t tile_size, first_total;
};

/// A task of gemm_input_gradient: some groups by one range of input units. It accumulates the kept units' totals
/// contiguously, one slice of outputs at a time, and scatters them into dx at the end.
template <class T>
void compute_input_gradient_block(const KernelTable<T>& kernels, std::span<const RowGroup<T>> groups, MaskView<T> mask,
                                  Range units, size_t slice_count, ConstMatrixView<T> dy, ConstMatrixView<T> weights,
                                  MatrixView<T> dx, WriteMode mode, detail::Buffer<T>& workspace) {
  const size_t lane_count = kernels.lane_count, tile_units = kernels.dot_tile_units;
  std::vector<DotStrip<T>> strips;
  size_t total_count = 0;
  for (const RowGroup<T>& group : groups) {
    const Range kept = find_index_range(group.indices, units);
    const size_t strip_count = ceil_div(group.values.rows, max_tile_rows);
    for (size_t i = 0; i < strip_count; ++i) {
      const Range rows = partition_range(group.values.rows, strip_count, i);
      const size_t tile_size = round_up(rows.size() * tile_units, block_bytes / sizeof(T));
      strips.push_back({group.select_rows(dy).row_range(rows), group.select_rows(dx).row_range(rows),
                        group.indices.subspan(kept.begin, kept.size()), mask[group.first_row], tile_size, total_count});
      total_count += ceil_div(kept.size(), tile_units) * tile_size;
    }
  }

  // An odd number of vectors, so that the rows spread over all cache sets.
  const size_t stride =
      round_up(ceil_div(kernels.count_words(dy.columns), slice_count) + lane_count, lane_count) | lane_count;
  const size_t packed_size = (units.size() + max_tile_rows) * stride;
  if (workspace.size() < packed_size + total_count) workspace = detail::Buffer<T>(packed_size + total_count);
  T* const totals = workspace.data() + packed_size;
  std::fill_n(totals, total_count, T{0});
  for (size_t slice = 0; slice < slice_count; ++slice) {
    const Range outputs = partition_range(dy.columns, slice_count, slice, lane_count * kernels.word_size);
    const MatrixView<T> packed_weights{workspace.data(), units.size(),
                                       round_up(kernels.count_words(outputs.size()), lane_count), stride};
    kernels.pack_dot_panel({weights, true}, units, outputs, packed_weights);
    for (size_t i = 0; i < strips.size(); ++i) {
      const DotStrip<T>& strip = strips[i];
      const MatrixView<T> packed_dy{packed_weights[units.size()], strip.dy.rows, packed_weights.columns, stride};
      kernels.pack_rows(strip.dy.column_range(outputs), packed_dy);
      const MatrixView<const T> next_dy = strips[std::min(i + 1, strips.size() - 1)].dy.column_range(outputs);
      kernels.dot_tiles[packed_dy.rows - 1](
          {packed_dy, packed_weights, strip.indices, units.begin, totals + strip.first_total, next_dy});
    }
  }

  const int tile_shift = std::countr_zero(tile_units);
  for (const DotStrip<T>& strip : strips) {
    for (size_t r = 0; r < strip.dx.rows; ++r) {
      T* const row = strip.dx[r];
      if (mode == WriteMode::overwrite) std::fill_n(row + units.begin, units.size(), T{0});
      const T* const row_totals = totals + strip.first_total + r * tile_units;
      for (size_t k = 0; k < strip.indices.size(); ++k) {
        const UnitIndex unit = strip.indices[k];
        row[unit] += strip.scales[unit] * row_totals[(k >> tile_shift) * strip.tile_size + (k & (tile_units - 1))];
      }
    }
  }
}

struct TaskGrid {
  size_t block_count, split_count;  // of the input units, and of the groups
};

/// The grid that `thread_count` threads finish soonest.
inline TaskGrid select_input_gradient_grid(size_t unit_count, size_t min_block_count, size_t row_count,
                                           size_t group_count, size_t thread_count, size_t lane_count) {
  // Each block copies its rows of dy again, and each split transposes its weights again.
  constexpr size_t copy_cost_units = 24, transpose_cost_rows = 40;
  const auto estimate_cost = [&](TaskGrid grid) {
    const size_t task_units = round_up(ceil_div(unit_count, grid.block_count), lane_count);
    const size_t task_rows = ceil_div(group_count, grid.split_count) * row_count / group_count;
    return grid.block_count * grid.split_count * (task_units + copy_cost_units) * (task_rows + transpose_cost_rows);
  };
  TaskGrid best{round_up(min_block_count, thread_count), 1};
  for (size_t split_count = 2; split_count <= std::min(thread_count, group_count); ++split_count) {
    const TaskGrid grid{round_up(min_block_count, thread_count / std::gcd(thread_count, split_count)), split_count};
    if (estimate_cost(grid) < estimate_cost(best)) best = grid;
  }
  return best;
}

/// dx[rows, in] = mask * (dy[rows, out] weights[out, in]), or +=, with the mask of `x`.
template <class T>
void gemm_input_gradient(const PackedLhs<T>& x, ConstMatrixView<T> dy, ConstMatrixView<T> weights, MatrixView<T> dx,
                         WriteMode mode) {
  const KernelTable<T>& kernels = x.get_kernels();
  const MaskView<T> mask = x.get_mask();
  if (!mask) return gemm<T>(kernels, dy, {weights}, nullptr, dx, mode);
  GemmProblem problem = x.get_problem();
  problem.role = GemmRole::input_gradient;
  problem.output_count = dy.columns;
  if (select_gemm_kernel<T>(problem) != GemmKernel::sparse) {
    detail::Buffer<T> buffer(mode == WriteMode::accumulate ? dx.rows * dx.columns : 0);
    const MatrixView<T> unmasked = buffer.empty() ? dx : MatrixView<T>{buffer.data(), dx.rows, dx.columns};
    gemm<T>(kernels, dy, {weights}, nullptr, unmasked, WriteMode::overwrite);
    return apply_mask<T>(unmasked, mask, dx, mode);
  }
  constexpr size_t max_slice_words = 2560 / sizeof(T);  // a tile's rows of dy stay in the L1 cache
  const auto groups = x.get_groups();
  const size_t word_count = kernels.count_words(dy.columns), slice_count = ceil_div(word_count, max_slice_words);
  const size_t lane_count = kernels.lane_count;
  const size_t thread_count = detail::select_thread_count(x.get_element_count() * dy.columns);
  const size_t slice_bytes = ceil_div(word_count, slice_count) * dx.columns * sizeof(T);
  const TaskGrid grid = select_input_gradient_grid(dx.columns, ceil_div(slice_bytes, get_block_bytes()), dx.rows,
                                                   groups.size(), thread_count, lane_count);
  std::vector<detail::Buffer<T>> workspaces(thread_count);
  detail::parallel_for(grid.block_count * grid.split_count, thread_count, [&](size_t task, size_t rank) {
    const Range units = partition_range(dx.columns, grid.block_count, task % grid.block_count, lane_count);
    const Range task_groups = partition_range(groups.size(), grid.split_count, task / grid.block_count);
    compute_input_gradient_block<T>(kernels, groups.subspan(task_groups.begin, task_groups.size()), mask, units,
                                    slice_count, dy, weights, dx, mode, workspaces[rank]);
  });
}

}  // namespace vrnn::kernel
