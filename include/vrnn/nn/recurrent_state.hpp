#pragma once

#include "vrnn/autodiff/pass.hpp"
#include "vrnn/cell/lower.hpp"
#include "vrnn/dropout/variational.hpp"

namespace vrnn {

template <class Cell, Real T>
class Recurrent;

/// What a batch of sequences carries through a layer.
///
/// Within a pass, gradients flow back through the values. In a new pass they continue as constants, which is truncated
/// backpropagation through time. Masks belong to a layer and a pass, so another layer receives only the values.
template <class Cell, Real T>
class RecurrentState {
  static constexpr const cell::Plan& plan = cell::EquationsOf<Cell>::plan;

 public:
  static constexpr bool is_recurrent_layer = true;

  /// Each is [batch, width], in the order of the cell's next(). An empty one stands for the initial state.
  std::array<Var<T>, plan.states> values;

  template <Name State>
  [[nodiscard]] auto& get(this auto&& self) {
    constexpr size_t index = plan.state(State.view());
    static_assert(index != cell::npos, "vrnn: the cell has no state of this name");
    return self.values[index % plan.states];
  }

  /// The masks of the latest call.
  [[nodiscard]] const DropoutMasks<T>& masks() const
    requires detail::HasDropout<Cell>
  {
    static const DropoutMasks<T> no_masks;
    return masks_ ? *masks_ : no_masks;
  }

  /// Uses these masks in every pass but evaluation, instead of drawing any, until `release`. They belong to one layer:
  /// that of the latest call if they equal `masks()`, and otherwise that of the next. Any other layer releases them.
  void hold(DropoutMasks<T> masks)
    requires detail::HasDropout<Cell>
  {
    const DropoutMasks<T>& latest = this->masks();
    const bool are_latest_masks =
        masks.input == latest.input && masks.state == latest.state && masks.output == latest.output;
    if (!are_latest_masks) layer_number_ = 0;
    held_ = std::move(masks);
    holds_ = true;
  }
  void release() {
    held_ = {};
    holds_ = false;
  }

  void fields(auto& visit) {
    const auto own = visit.in_layer();
    for (size_t s = 0; s < plan.states; ++s) own(std::string(plan.nodes[s].name), values[s]);
    own("holds_masks", holds_);
    own("mask_input", held_.input);
    own("mask_state", held_.state);
    own("mask_output", held_.output);
  }

 private:
  friend class Recurrent<Cell, T>;

  Pass::Tracker pass_;
  std::uint64_t layer_number_ = 0;          // the LayerId that masks_ and held_ belong to, or 0 for the next caller
  std::shared_ptr<DropoutMasks<T>> masks_;  // null for none
  DropoutMasks<T> held_;
  bool holds_ = false;
  bool has_drawn_masks_ = false;  // masks_ was drawn, not copied from held_
};

}  // namespace vrnn
