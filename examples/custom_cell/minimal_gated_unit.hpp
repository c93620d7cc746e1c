#pragma once

#include <vrnn/vrnn.hpp>

/// Zhou, Wu, Zhang and Zhou (2016): a GRU with one gate. This is all that a cell takes.
struct MinimalGatedUnit {
  static constexpr auto step() {
    using namespace vrnn::sym;
    auto f = sigmoid(gate<"f">);
    auto candidate = tanh(input<"n">(x) + recurrent<"n">(f * prev<"h">) + bias<"n">);
    return next(set<"h">((constant<1> - f) * prev<"h"> + f * candidate));
  }
};
