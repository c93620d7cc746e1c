#pragma once

#include "vrnn/nn/window_operation.hpp"
#include "vrnn/sequence/prepared_layer.hpp"

namespace vrnn::detail {

/// x[time, batch, input] to [time, batch, output], without gradients. Each of `states` is [batch, width], or empty for
/// the initial state, and is replaced by its final value. Throws Error if one has another shape.
template <class T>
Var<T> run_prepared_layer(const sequence::PreparedLayer<T>& layer, const Var<T>& x, std::span<Var<T>> states,
                          const Lengths& lengths, const Var<T>& input_mask, const Var<T>& state_mask) {
  const size_t time = x.shape()[0], batch = x.shape()[1];
  for (size_t s = 0; s < states.size(); ++s) {
    const Shape expected{batch, layer.get_width(s)};
    if (states[s].empty() || states[s].shape() == expected) continue;
    require_shape("Recurrent", "state " + std::string(layer.get_plan().nodes[s].name), states[s].shape(), expected);
  }
  Tensor<T> output = uninitialised<T>({time, batch, layer.get_width(0)});
  xt::svector<kernel::MatrixView<T>, 4> state_views(states.size());
  for (size_t s = 0; s < states.size(); ++s) {
    // A state that nothing else can see is updated in place.
    if (!states[s].sole_value()) {
      Tensor<T> values = states[s].empty() ? uninitialised<T>({batch, layer.get_width(s)}) : states[s].value();
      for (size_t b = 0; states[s].empty() && b < batch; ++b) {
        std::copy_n(layer.get_initial_state(s), layer.get_width(s), values.data() + b * layer.get_width(s));
      }
      states[s] = std::move(values);
    }
    state_views[s] = rows_of(*states[s].sole_value());
  }
  layer.run(layer, {.time = time,
                    .batch = batch,
                    .x = x.value().data(),
                    .output = output.data(),
                    .states = state_views.data(),
                    .lengths = lengths,
                    .masks = {{view_gate_masks(input_mask), view_gate_masks(state_mask)}}});
  return output;
}

}  // namespace vrnn::detail
