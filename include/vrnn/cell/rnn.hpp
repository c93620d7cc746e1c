#pragma once

#include "vrnn/cell/symbols.hpp"

namespace vrnn {

/// Elman's plain recurrent network.
struct RNN {
  static constexpr auto step() { return sym::next(sym::set<"h">(tanh(sym::gate<"h">))); }
};

struct ReluRNN {
  static constexpr auto step() { return sym::next(sym::set<"h">(relu(sym::gate<"h">))); }
};

}  // namespace vrnn
