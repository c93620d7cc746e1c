#pragma once

#include "vrnn/sequence/schedule.hpp"
#include "vrnn/sequence/storage.hpp"

namespace vrnn::sequence {

/// A window run forward, with what its backward pass needs.
template <class T>
class Forward {
 public:
  struct InputGemm {
    Range columns;
    kernel::PackedLhs<T> x;
  };

  const Window<T> window;
  Storage<T> values;
  Schedule<T> schedule;
  std::vector<InputGemm> input_gemms;

  explicit Forward(Window<T> views);

  /// Writes [time, batch, width], with zeros in the padding.
  void copy_output(T* output) const;

  /// Writes [batch, width].
  void copy_final_state(size_t state, T* output) const;

 private:
  void run_input_gemms();
  void run_step_gemms(size_t stage, size_t t, detail::Team& team, Range team_rows, Range thread_rows);
  void run_stage(size_t stage, size_t t, Range rows);
  void carry_states(size_t t, size_t sequence);
};

template <class T>
Forward<T>::Forward(Window<T> views) : window(std::move(views)), values(window), schedule(window) {
  run_input_gemms();
  schedule.run(kernel::Direction::forward, [&](detail::Team& team, Range team_rows, Range thread_rows) {
    for (size_t t = 0; t < window.time; ++t) {
      for (size_t stage = 0; stage < window.get_plan().stages; ++stage) {
        run_step_gemms(stage, t, team, team_rows, thread_rows);
        window.for_each_active_run(t, thread_rows, [&](Range run) { run_stage(stage, t, run); });
      }
      for (size_t b = thread_rows.begin; b < thread_rows.end; ++b) {
        if (!window.is_active(t, b)) carry_states(t, b);
      }
    }
  });
}

template <class T>
void Forward<T>::copy_output(T* output) const {
  const size_t width = window.get_width(0);
  detail::parallel_ranges(window.time, window.batch * width * detail::element_work, [&](Range times) {
    for (size_t t = times.begin; t < times.end; ++t) {
      for (size_t b = 0; b < window.batch; ++b) {
        T* row = output + (t * window.batch + b) * width;
        if (window.is_active(t, b)) {
          kernel::copy_row(values.slots[0].at(t + 1, b), row, width);
        } else {
          std::fill_n(row, width, T{0});
        }
      }
    }
  });
}

template <class T>
void Forward<T>::copy_final_state(size_t state, T* output) const {
  const size_t width = window.get_width(state);
  for (size_t b = 0; b < window.batch; ++b) {
    kernel::copy_row(values.slots[state].at(window.time, b), output + b * width, width);
  }
}

/// These depend on no state, so they run for all steps at once.
template <class T>
void Forward<T>::run_input_gemms() {
  constexpr Kind kind = Kind::input_product;
  window.masks[kind].for_each({0, window.get_plan().gates(kind).size()}, [&](Range gates, kernel::MaskView<T> mask) {
    const Range columns = window.get_columns(kind, gates);
    const MatrixView<const T> x{window.x, window.get_row_count(), window.sizes.input};
    const MatrixView<const T> weights = window.weights[kind].row_range(columns);
    const MatrixView<T> y = view_slot(values.gemm_results[kind], 0, {0, x.rows}, columns);
    if (!mask && !window.for_gradients)
      return kernel::gemm<T>(*window.kernels, x, {weights, true}, nullptr, y, WriteMode::overwrite);
    kernel::PackedLhs<T> packed(*window.kernels, x, mask);
    kernel::gemm_forward(packed, weights, nullptr, y);
    if (window.for_gradients) input_gemms.push_back({columns, std::move(packed)});
  });
}

template <class T>
void Forward<T>::run_step_gemms(size_t stage, size_t t, detail::Team& team, Range team_rows, Range thread_rows) {
  bool has_gemm = false;
  for (const Step<T>& step : schedule.steps) {
    if (step.block.stage != stage) continue;
    has_gemm = true;
    for (size_t b = thread_rows.begin; step.mask && b < thread_rows.end; ++b) {
      kernel::mask_row(values.slots[step.block.operand].at(t, b), step.mask.at(t, b), step.masked[b],
                       step.masked.columns);
    }
  }
  if (!has_gemm) return;
  const size_t next_time = std::min(t + 1, window.time - 1);
  const kernel::StepCall<T> call{team, t, team_rows.begin,
                                 get_row_span(values.gemm_results[Kind::input_product], next_time, thread_rows)};
  team.synchronize();
  for (const Step<T>& step : schedule.steps) {
    if (step.block.stage != stage) continue;
    const MatrixView<T> x = step.mask
                                ? step.masked.row_range(team_rows)
                                : view_slot(values.slots[step.block.operand], t, team_rows, {0, step.masked.columns});
    const bool accumulates = window.get_plan().merged && step.block.kind == Kind::recurrent_product;
    step.gemm.multiply(x, view_slot(values.gemm_results[step.block.kind], t, team_rows, step.columns),
                       accumulates ? WriteMode::accumulate : WriteMode::overwrite, call);
  }
  team.synchronize();
}

template <class T>
void Forward<T>::run_stage(size_t stage, size_t t, Range rows) {
  const cell::Plan& plan = window.get_plan();
  for (const auto& op : window.program->row_ops) {
    const cell::Node& node = plan.nodes[op.node];
    for (size_t b = rows.begin; node.stage == stage && b < rows.end; ++b) {
      op.value(values.slots[node.operand].at(t, b), values.slots[op.node].at(t, b), window.sizes[node.width]);
    }
  }
  for (size_t l = 0; l < plan.loops.size(); ++l) {
    if (plan.loops[l].stage != stage) continue;
    window.program->loops[l].forward({values.slots.data(), nullptr, t, rows, window.sizes[plan.loops[l].width]});
  }
}

/// In the padding, a sequence's states do not change.
template <class T>
void Forward<T>::carry_states(size_t t, size_t sequence) {
  for (size_t s = 0; s < window.get_plan().states; ++s) {
    kernel::copy_row(values.slots[s].at(t, sequence), values.slots[s].at(t + 1, sequence), window.get_width(s));
  }
}

}  // namespace vrnn::sequence
