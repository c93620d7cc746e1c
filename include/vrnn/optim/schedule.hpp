#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include "vrnn/core/arithmetic.hpp"

// Factors for the learning rate, to multiply together. Steps count from 0. All but Plateau are functions of the step
// alone, so a resumed run needs nothing else.
namespace vrnn::schedule {

constexpr double progress(size_t step, size_t steps) {
  return step >= steps ? 1 : static_cast<double>(step) / static_cast<double>(steps);
}

/// Rises to 1 over `steps`.
constexpr double warm_up(size_t step, size_t steps) { return progress(step + 1, steps); }

/// Falls from 1 to `last` over `steps`.
constexpr double linear(size_t step, size_t steps, double last = 0) { return 1 - (1 - last) * progress(step, steps); }

inline double cosine(size_t step, size_t steps, double last = 0) {
  return last + (1 - last) * (1 + std::cos(std::numbers::pi * progress(step, steps))) / 2;
}

/// 1 for the first `hold` steps, which may be epochs, and then `factor` times less at each.
inline double hold_then_decay(size_t step, size_t hold, double factor) {
  return step < hold ? 1 : std::pow(factor, static_cast<double>(step + 1 - hold));
}

/// Cuts the rate when a loss has not improved for more than `patience` observations.
struct Plateau {
  double factor = 0.1;
  size_t patience = 10;
  double threshold = 1e-4;  ///< the least relative improvement that counts

  double current = 1, best = std::numeric_limits<double>::max();
  size_t waited = 0;

  /// Returns the factor to use from now on.
  double observe(double loss) {
    if (loss < best - threshold * std::abs(best)) {
      best = loss;
      waited = 0;
    } else if (++waited > patience) {
      current *= factor;
      waited = 0;
    }
    return current;
  }

  void fields(auto& visit) {
    visit("current", current);
    visit("best", best);
    visit("waited", waited);
  }
};

}  // namespace vrnn::schedule
