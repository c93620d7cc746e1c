#pragma once

#include "vrnn/nn/prepared_call.hpp"
#include "vrnn/nn/recurrent_state.hpp"
#include "vrnn/nn/recurrent_weights.hpp"
#include "vrnn/nn/window_operation.hpp"

namespace vrnn {

/// A cell run through time.
template <class Cell, Real T = float>
class Recurrent : public RecurrentWeights<Cell, T>, public detail::SequenceLayer<T> {
  using Equations = cell::EquationsOf<Cell>;

 public:
  using Options = typename RecurrentWeights<Cell, T>::Options;
  using State = RecurrentState<Cell, T>;

  Recurrent(const Options& options, Key key) : RecurrentWeights<Cell, T>(options, key) {}

  [[nodiscard]] State start() const { return {}; }

  Var<T> run(const Pass& pass, const Var<T>& x, State& state, const Lengths& lengths) const {
    const size_t time = x.shape()[0], batch = x.shape()[1];
    detail::require_shape("Recurrent", "x", x.shape(), {time, batch, this->input_width()});
    const sequence::PreparedLayer<T>* prepared = this->find_prepared_layer();
    if (!prepared) this->check_shapes();
    this->check_rates();
    pass.get_layout_log().record_batch_size(batch);
    prepare_state(pass, state, time, batch);

    const auto get_mask = [&](std::optional<Tensor<T>> DropoutMasks<T>::* role) {
      if (!state.masks_ || !(*state.masks_.*role)) return Var<T>();
      return Var<T>(std::shared_ptr<Tensor<T>>(state.masks_, &*(*state.masks_.*role)), nullptr);
    };
    const Var<T> input_mask = get_mask(&DropoutMasks<T>::input), state_mask = get_mask(&DropoutMasks<T>::state);
    Var<T> y;
    if (prepared && pass.mode() != Mode::train && !x.needs_gradient() &&
        std::ranges::none_of(state.values, &Var<T>::needs_gradient)) {
      y = detail::run_prepared_layer<T>(*prepared, x, state.values, lengths, input_mask, state_mask);
    } else {
      const auto window = std::make_shared<detail::WindowOperation<T>>(sequence::program<Equations, T>, this->sizes(),
                                                                       x, lengths, input_mask, state_mask);
      for (const cell::Kind kind : sequence::gemm_kinds) {
        if (this->matrix(kind).size() > 0) window->set_weights(kind, get_weights(pass, kind));
      }
      set_leaves(pass, *window, state, time, batch);
      const std::vector<Var<T>> results = detail::WindowOperation<T>::run(window);
      std::copy(results.begin() + 1, results.end(), state.values.begin());
      y = results[0];
    }
    const Var<T> output_mask = get_mask(&DropoutMasks<T>::output);
    return output_mask.empty() ? y : masked(y, output_mask);
  }

 private:
  /// Detaches the values of an earlier pass, and sets the masks of this call.
  void prepare_state(const Pass& pass, State& state, size_t time, size_t batch) const {
    const bool continues = state.pass_.has_pass(), is_new_pass = state.pass_.switch_to(pass);
    for (Var<T>& value : state.values) {
      if (continues && is_new_pass && value.needs_gradient() && !pass.owns(value)) value = value.detach();
    }
    if constexpr (detail::HasDropout<Cell>) {
      const std::uint64_t previous_layer = std::exchange(state.layer_number_, layer_id_.get_number());
      const bool is_new_layer = previous_layer != state.layer_number_;
      if (is_new_layer && previous_layer != 0) state.release();
      const detail::MaskShapes shapes{Equations::plan.gates(cell::Kind::input_product).size(),
                                      Equations::plan.gates(cell::Kind::recurrent_product).size(), this->input_width(),
                                      this->output_width(), Cell::masks_per_step ? Shape{time, batch} : Shape{batch}};
      const auto set_masks = [&](DropoutMasks<T> masks, bool are_drawn) {
        state.masks_ = std::make_shared<DropoutMasks<T>>(std::move(masks));
        state.has_drawn_masks_ = are_drawn;
      };
      if (pass.mode() == Mode::eval) {
        state.masks_ = nullptr;
        state.has_drawn_masks_ = false;
      } else if (state.holds_) {
        set_masks(state.held_, false);
      } else if (Cell::masks_per_step) {
        set_masks(shapes.draw<T>(pass.fresh_keys(), this->dropout), true);
      } else if (is_new_pass || is_new_layer || !state.has_drawn_masks_) {
        set_masks(shapes.draw<T>(pass.get_layer_keys(layer_id_), this->dropout), true);
      }
      if (state.masks_) shapes.check(*state.masks_);
    }
  }

  [[nodiscard]] Var<T> get_weights(const Pass& pass, cell::Kind kind) const {
    if constexpr (detail::HasWeightDrop<Cell>) {
      if (kind == cell::Kind::recurrent_product && pass.mode() == Mode::train && this->weight_drop != 0) {
        return pass.drop_weights(layer_id_, this->weight_hh, this->weight_drop);
      }
    }
    return pass(this->matrix(kind));
  }

  void set_leaves(const Pass& pass, detail::WindowOperation<T>& window, const State& state, size_t time,
                  size_t batch) const {
    for (size_t i = 0; i < Equations::plan.nodes.size(); ++i) {
      const cell::Node& node = Equations::plan.nodes[i];
      const size_t width = this->sizes()[node.width];
      if (node.is_learned()) {
        const auto [parameter, offset] = this->place_of(node);
        window.set_leaf(i, pass(parameter), offset);
      } else if (node.kind == cell::Kind::state && state.values[i].empty()) {
        const Parameter<T>* learned = this->initial_state(i);
        window.set_leaf(i, learned ? pass(*learned) : Var<T>(zeros<T>({width})), 0);
      } else if (node.kind == cell::Kind::state) {
        detail::require_shape("Recurrent", "state " + std::string(node.name), state.values[i].shape(), {batch, width});
        window.set_leaf(i, state.values[i], 0, width);
      } else if constexpr (detail::HasZoneout<Cell>) {
        if (node.kind != cell::Kind::noise) continue;
        const double rate = this->zoneout.each[Equations::plan.state(node.name)];
        if (pass.mode() == Mode::train) {
          window.set_leaf(i, detail::draw_bernoulli<T>(pass.fresh_keys(), {time, batch, width}, rate, 1, 0), 0, width,
                          batch * width);
        } else {
          window.set_leaf(i, full<T>({width}, static_cast<T>(rate)), 0);
        }
      }
    }
  }

  detail::LayerId layer_id_;
};

}  // namespace vrnn
