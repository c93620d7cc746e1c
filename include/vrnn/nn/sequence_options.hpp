#pragma once

#include <vector>

#include "vrnn/autodiff/batch_axis.hpp"

namespace vrnn {

/// Each sequence's number of steps. Empty if all fill the window.
using Lengths = std::vector<size_t>;

struct SequenceOptions {
  /// Beyond its length, a sequence's input is ignored, its output is zero and its state does not change.
  Lengths lengths{};
  /// By default time-major, and an input that is known to be batch-major is then an error.
  std::optional<Layout> layout{};
};

}  // namespace vrnn
