#pragma once

#include "vrnn/kernel/step_gemm.hpp"
#include "vrnn/sequence/window.hpp"

namespace vrnn::sequence {

/// One of the GEMMs inside the time loop.
template <class T>
struct Step {
  cell::Block block;
  Range columns;
  kernel::MaskView<T> mask;
  kernel::StepGemm<T> gemm;
  detail::Buffer<T> masked_buffer;
  MatrixView<T> masked;  // [batch, operand's width]: the masked operand, or its gradient before the mask
};

/// How threads divide a time loop. Sequences are independent, so each thread can take some and never synchronize. But
/// then each reads all the weights at every step, so with large weights and few sequences they divide the columns.
template <class T>
class Schedule {
 public:
  /// Called with `team`, which computes the GEMMs of `team_rows` together. This thread alone does the other work of
  /// `thread_rows`.
  using Body = detail::FunctionRef<detail::Team&, Range /*team_rows*/, Range /*thread_rows*/>;

  std::vector<Step<T>> steps;

  explicit Schedule(const Window<T>& window);

  void run(kernel::Direction direction, Body body);

 private:
  kernel::StepShape shape_;
};

template <class T>
kernel::StepShape select_step_shape(const Window<T>& window) {
  constexpr size_t min_cost_rows = 4;  // fewer rows are bound by loading the weights, and take as long
  constexpr size_t node_work = 4;
  constexpr size_t min_uncached_rows_per_thread = 4 * kernel::max_tile_rows;
  constexpr size_t min_work_per_barrier = size_t{1} << 17;

  size_t weight_count = 0;
  for (const Kind kind : {Kind::recurrent_product, Kind::projection}) {
    weight_count += window.weights[kind].rows * window.weights[kind].columns;
  }
  const size_t cost_rows = std::max(window.batch, min_cost_rows);
  const size_t row_work = weight_count + window.get_plan().nodes.size() * window.sizes.hidden * node_work;
  const size_t thread_count = detail::select_thread_count(window.time * cost_rows * row_work);
  const bool fits_cache = weight_count * sizeof(T) <= kernel::get_block_bytes() * 3 / 2;
  const size_t team_size = std::min(thread_count, cost_rows * weight_count / min_work_per_barrier);

  kernel::StepShape shape{window.time, window.batch};
  if (team_size <= 1 || window.batch >= thread_count * (fits_cache ? 1 : min_uncached_rows_per_thread)) {
    shape.team_count = std::min(thread_count, window.batch);
  } else {
    shape.team_size = team_size;
  }
  return shape;
}

template <class T>
Schedule<T>::Schedule(const Window<T>& window) : shape_(select_step_shape(window)) {
  for (const cell::Block& block : window.get_plan().blocks) {
    window.masks[block.kind].for_each(block.gates, [&](Range gates, kernel::MaskView<T> mask) {
      const Range columns = window.get_columns(block.kind, gates);
      const MatrixView<const T> weights = window.weights[block.kind].row_range(columns);
      const size_t stride = kernel::get_padded_stride<T>(weights.columns);
      detail::Buffer<T> buffer(mask ? window.batch * stride : 0);
      const MatrixView<T> masked{buffer.data(), window.batch, weights.columns, stride};
      steps.push_back({block, columns, mask, {*window.kernels, weights, mask, shape_}, std::move(buffer), masked});
    });
  }
}

template <class T>
void Schedule<T>::run(kernel::Direction direction, Body body) {
  for (Step<T>& step : steps) step.gemm.prepare(direction);
  detail::parallel_for(shape_.team_count, shape_.team_count, [&](size_t team_index, size_t /*rank*/) {
    const Range team_rows = partition_range(shape_.batch, shape_.team_count, team_index);
    detail::run_team(shape_.team_size, [&](detail::Team& team) {
      const Range part = partition_range(team_rows.size(), team.size, team.rank);
      body(team, team_rows, {team_rows.begin + part.begin, team_rows.begin + part.end});
    });
  });
  for (Step<T>& step : steps) step.gemm.release();
}

}  // namespace vrnn::sequence
