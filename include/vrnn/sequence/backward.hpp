#pragma once

#include "vrnn/kernel/gemm.hpp"
#include "vrnn/sequence/forward.hpp"

namespace vrnn::sequence {

/// Backpropagation through time. The constructor runs the time loop, which may overwrite the forward GEMMs' results.
/// The gradients that need no loop are then computed on request, for all steps at once.
template <class T>
class Backward {
 public:
  /// `doutput` is [time, batch, width], and each of `dfinal` is [batch, width]. Null stands for zeros.
  Backward(Forward<T>& forward, const T* doutput, std::span<const T* const> dfinal);

  /// `dweights` is shaped like the weights of that kind.
  void compute_weight_gradient(Kind kind, MatrixView<T> dweights, WriteMode mode) const;

  /// `dx` is [time * batch, input].
  void compute_input_gradient(MatrixView<T> dx, WriteMode mode) const;

  /// Adds the gradient of an initial state to `target[batch, width]` or, with a stride of 0, a learned vector's to
  /// `target[width]`.
  void add_leaf_gradient(size_t node, T* target, size_t stride) const;

 private:
  [[nodiscard]] MatrixView<T> view_result_gradients(Kind kind, Range columns) const {
    return view_slot(gradients_.gemm_results[kind], 0, {0, window_.get_row_count()}, columns);
  }

  void add_state_gradient(size_t state, size_t t, size_t sequence, const T* gradients);
  void skip_padding(size_t t, size_t sequence);
  void run_stage(size_t stage, size_t t, Range rows);
  void run_step_gemms(size_t stage, size_t t, detail::Team& team, Range team_rows, Range thread_rows);

  Forward<T>& forward_;
  const Window<T>& window_;
  Storage<T> gradients_;
};

template <class T>
Backward<T>::Backward(Forward<T>& forward, const T* doutput, std::span<const T* const> dfinal)
    : forward_(forward), window_(forward.window), gradients_(window_, forward.values) {
  for (size_t s = 0; s < dfinal.size(); ++s) {
    for (size_t b = 0; dfinal[s] && b < window_.batch; ++b) add_state_gradient(s, window_.time, b, dfinal[s]);
  }
  forward.schedule.run(kernel::Direction::backward, [&](detail::Team& team, Range team_rows, Range thread_rows) {
    for (size_t t = window_.time; t-- > 0;) {
      for (size_t b = thread_rows.begin; b < thread_rows.end; ++b) {
        if (!window_.is_active(t, b)) {
          skip_padding(t, b);
        } else if (doutput) {
          add_state_gradient(0, t + 1, b, doutput + t * window_.batch * window_.get_width(0));
        }
      }
      for (size_t stage = window_.get_plan().stages; stage-- > 0;) {
        window_.for_each_active_run(t, thread_rows, [&](Range run) { run_stage(stage, t, run); });
        run_step_gemms(stage, t, team, team_rows, thread_rows);
      }
    }
  });
}

template <class T>
void Backward<T>::compute_weight_gradient(Kind kind, MatrixView<T> dweights, WriteMode mode) const {
  if (kind == Kind::input_product) {
    for (const auto& [columns, x] : forward_.input_gemms) {
      kernel::gemm_weight_gradient(x, view_result_gradients(kind, columns), dweights.row_range(columns), mode);
    }
  }
  for (const Step<T>& step : forward_.schedule.steps) {
    if (step.block.kind != kind) continue;
    const kernel::PackedLhs<T> x(
        *window_.kernels,
        view_slot(forward_.values.slots[step.block.operand], 0, {0, window_.get_row_count()}, {0, dweights.columns}),
        step.mask);
    kernel::gemm_weight_gradient(x, view_result_gradients(kind, step.columns), dweights.row_range(step.columns), mode);
  }
}

template <class T>
void Backward<T>::compute_input_gradient(MatrixView<T> dx, WriteMode mode) const {
  constexpr Kind kind = Kind::input_product;
  const cell::Plan& plan = window_.get_plan();
  for (const auto& [columns, x] : forward_.input_gemms) {
    kernel::gemm_input_gradient(x, view_result_gradients(kind, columns), window_.weights[kind].row_range(columns), dx,
                                std::exchange(mode, WriteMode::accumulate));
  }
  for (size_t i = 0; plan.reads_input_directly && i < plan.nodes.size(); ++i) {
    if (plan.nodes[i].kind != Kind::input) continue;
    for (size_t r = 0; r < dx.rows; ++r) kernel::copy_row(gradients_.slots[i].at(0, r), dx[r], dx.columns, mode);
  }
}

template <class T>
void Backward<T>::add_leaf_gradient(size_t node, T* target, size_t stride) const {
  const MatrixView<T> rows = view_slot(gradients_.slots[node], 0, {0, window_.batch}, {0, window_.get_width(node)});
  if (stride == 0) return kernel::add_column_sums<T>(rows, target);
  for (size_t b = 0; b < rows.rows; ++b) {
    kernel::copy_row(rows[b], target + b * stride, rows.columns, WriteMode::accumulate);
  }
}

/// `gradients` is [batch, width].
template <class T>
void Backward<T>::add_state_gradient(size_t state, size_t t, size_t sequence, const T* gradients) {
  const size_t width = window_.get_width(state);
  kernel::copy_row(gradients + sequence * width, gradients_.slots[state].at(t, sequence), width, WriteMode::accumulate);
}

/// The states were carried, so their gradients pass through unchanged, and the GEMMs had no effect.
template <class T>
void Backward<T>::skip_padding(size_t t, size_t sequence) {
  for (size_t s = 0; s < window_.get_plan().states; ++s) {
    T* later = gradients_.slots[s].at(t + 1, sequence);
    kernel::copy_row(later, gradients_.slots[s].at(t, sequence), window_.get_width(s));
    std::fill_n(later, window_.get_width(s), T{0});
  }
  for (const Kind kind : gemm_kinds) {
    std::fill_n(gradients_.gemm_results[kind].at(t, sequence), window_.weights[kind].rows, T{0});
  }
}

template <class T>
void Backward<T>::run_stage(size_t stage, size_t t, Range rows) {
  const cell::Plan& plan = window_.get_plan();
  const Slot<T>* values = forward_.values.slots.data();
  const Slot<T>* gradients = gradients_.slots.data();
  for (size_t l = 0; l < plan.loops.size(); ++l) {
    if (plan.loops[l].stage != stage) continue;
    window_.program->loops[l].backward({values, gradients, t, rows, window_.sizes[plan.loops[l].width]});
  }
  for (const auto& op : window_.program->row_ops) {
    const cell::Node& node = plan.nodes[op.node];
    for (size_t b = rows.begin; node.stage == stage && b < rows.end; ++b) {
      T* dy = gradients[op.node].at(t, b);
      op.add_gradient(values[node.operand].at(t, b), values[op.node].at(t, b), dy, gradients[node.operand].at(t, b),
                      window_.sizes[node.width]);
      std::fill_n(dy, window_.sizes[node.width], T{0});
    }
  }
}

template <class T>
void Backward<T>::run_step_gemms(size_t stage, size_t t, detail::Team& team, Range team_rows, Range thread_rows) {
  const std::vector<Step<T>>& steps = forward_.schedule.steps;
  const auto is_in_stage = [&](const Step<T>& step) { return step.block.stage == stage; };
  if (std::ranges::none_of(steps, is_in_stage)) return;
  const kernel::StepCall<T> call{
      team, t, team_rows.begin,
      get_row_span(forward_.values.gemm_results[Kind::input_product], t > 0 ? t - 1 : 0, thread_rows)};
  team.synchronize();
  for (const Step<T>& step : steps) {
    if (!is_in_stage(step)) continue;
    const MatrixView<T> dy = view_slot(gradients_.gemm_results[step.block.kind], t, team_rows, step.columns);
    if (step.mask) {
      step.gemm.multiply(dy, step.masked.row_range(team_rows), WriteMode::overwrite, call);
    } else {
      step.gemm.multiply(dy, view_slot(gradients_.slots[step.block.operand], t, team_rows, {0, step.masked.columns}),
                         WriteMode::accumulate, call);
    }
  }
  team.synchronize();
  for (const Step<T>& step : steps) {
    for (size_t b = thread_rows.begin; is_in_stage(step) && step.mask && b < thread_rows.end; ++b) {
      kernel::mask_row(step.masked[b], step.mask.at(t, b), gradients_.slots[step.block.operand].at(t, b),
                       step.masked.columns, WriteMode::accumulate);
    }
  }
}

}  // namespace vrnn::sequence
