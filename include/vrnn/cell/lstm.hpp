#pragma once

#include "vrnn/cell/symbols.hpp"

namespace vrnn {

/// Long short-term memory, with PyTorch's order of gates.
struct LSTM {
  static constexpr Gates<"i", "f", "g", "o"> gates{};

  static constexpr auto step() {
    using namespace sym;
    auto c = sigmoid(gate<"f">) * prev<"c"> + sigmoid(gate<"i">) * tanh(gate<"g">);
    return next(set<"h">(sigmoid(gate<"o">) * tanh(c)), set<"c">(c));
  }
};

/// The gates also see the cell state (Gers and Schmidhuber, 2000), as in ONNX.
struct PeepholeLSTM {
  static constexpr auto gates = LSTM::gates;

  static constexpr auto step() {
    using namespace sym;
    auto i = sigmoid(gate<"i"> + weight<"peephole_i"> * prev<"c">);
    auto f = sigmoid(gate<"f"> + weight<"peephole_f"> * prev<"c">);
    auto c = f * prev<"c"> + i * tanh(gate<"g">);
    auto o = sigmoid(gate<"o"> + weight<"peephole_o"> * c);
    return next(set<"h">(o * tanh(c)), set<"c">(c));
  }
};

/// The output is projected to a smaller width (Sak, Senior and Beaufays, 2014), as with PyTorch's `proj_size`.
struct ProjectedLSTM {
  static constexpr auto gates = LSTM::gates;

  static constexpr auto step() {
    using namespace sym;
    auto c = sigmoid(gate<"f">) * prev<"c"> + sigmoid(gate<"i">) * tanh(gate<"g">);
    return next(set<"h">(project(sigmoid(gate<"o">) * tanh(c))), set<"c">(c));
  }
};

/// Layer normalisation (Ba, Kiros and Hinton, 2016) of each gate on its own, and of the cell state where it is read
/// out.
struct LayerNormLSTM {
  static constexpr auto gates = LSTM::gates;

  template <Name Gate, Name Gain>
  static constexpr auto normalised =
      normalise(sym::input<Gate>(sym::x) + sym::recurrent<Gate>(sym::prev<"h">)) * sym::gain<Gain> + sym::bias<Gate>;

  static constexpr auto step() {
    using namespace sym;
    auto c = sigmoid(normalised<"f", "gain_f">) * prev<"c"> +
             sigmoid(normalised<"i", "gain_i">) * tanh(normalised<"g", "gain_g">);
    auto h = sigmoid(normalised<"o", "gain_o">) * tanh(normalise(c) * gain<"gain_c"> + offset<"offset_c">);
    return next(set<"h">(h), set<"c">(c));
  }
};

}  // namespace vrnn
