#pragma once

#include "vrnn/nn/sequence_layer.hpp"

namespace vrnn {

/// Two layers, of which the second reads each sequence backwards from its own end. Their outputs stand side by side.
template <class Layer>
class Bidirectional : public detail::SequenceLayer<typename Layer::Scalar> {
  using T = typename Layer::Scalar;

 public:
  using Options = typename Layer::Options;
  static constexpr bool is_recurrent_layer = true;

  struct State {
    static constexpr bool is_recurrent_layer = true;
    typename Layer::State forward, reverse;

    void fields(auto& visit) {
      forward.fields(visit);
      visit.reversed(reverse);
    }
  };

  Layer forward, reverse;

  Bidirectional(const Options& options, Key key) : forward(options, key.fold(0)), reverse(options, key.fold(1)) {}

  [[nodiscard]] size_t output_width() const { return forward.output_width() + reverse.output_width(); }
  [[nodiscard]] State start() const { return {}; }

  Var<T> run(const Pass& pass, const Var<T>& x, State& state, const Lengths& lengths) const {
    const auto reversed = [&](const Var<T>& sequences) { return detail::arrange_in_time(sequences, lengths, true); };
    return concatenate({forward.run(pass, x, state.forward, lengths),
                        reversed(reverse.run(pass, reversed(x), state.reverse, lengths))});
  }

  /// The reverse direction needs the whole sequence.
  void step() = delete;

  void fields(auto& visit) {
    forward.fields(visit);
    visit.reversed(reverse);
  }
};

}  // namespace vrnn
