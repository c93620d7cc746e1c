#pragma once

#include "vrnn/cell/symbols.hpp"

namespace vrnn {

/// The gated recurrent unit with its reset after the recurrent product, as in PyTorch and Keras.
struct GRU {
  static constexpr Gates<"r", "z", "n"> gates{};

  static constexpr auto step() {
    using namespace sym;
    auto r = sigmoid(gate<"r">);
    auto z = sigmoid(gate<"z">);
    auto n = tanh(input<"n">(x) + bias<"n"> + r * (recurrent<"n">(prev<"h">) + recurrent_bias<"n">));
    return next(set<"h">(z * prev<"h"> + (constant<1> - z) * n));
  }
};

/// The reset comes before the recurrent product, as in Cho and others (2014) and by default in ONNX.
struct ResetBeforeGRU {
  static constexpr auto gates = GRU::gates;

  static constexpr auto step() {
    using namespace sym;
    auto r = sigmoid(gate<"r">);
    auto z = sigmoid(gate<"z">);
    auto n = tanh(input<"n">(x) + recurrent<"n">(r * prev<"h">) + bias<"n">);
    return next(set<"h">(z * prev<"h"> + (constant<1> - z) * n));
  }
};

}  // namespace vrnn
