#pragma once

#include <bit>
#include <cmath>
#include <limits>

#include "vrnn/core/error.hpp"
#include "vrnn/core/finite.hpp"
#include "vrnn/kernel/simd.hpp"

// Update rules, with PyTorch's formulas and defaults. `step<T>(n)` is update number n, from 1, as a function of
// SIMD vectors: it takes a weight, its gradient and its moments, updates the moments and returns the new weight.
namespace vrnn::rule {

inline void require_setting(const char* name, double value, double below = std::numeric_limits<double>::max()) {
  require(detail::is_finite(value) && value >= 0 && value < below, "the optimiser's ", name, " is ", value,
          ", but must be at least 0 and below ", below);
}

/// The fraction that update `number` subtracts from a weight, for a decay of `fraction` per update. One too small to
/// survive rounding to T is accumulated over a power of two of updates, and applied at the last of them.
template <class T>
T get_decay_fraction(double fraction, size_t number) {
  constexpr double min_fraction = 64 * std::numeric_limits<T>::epsilon(), max_period = 0x1p62;
  if (fraction == 0 || fraction >= min_fraction) return static_cast<T>(fraction);
  const size_t period = std::bit_ceil(static_cast<size_t>(std::min(min_fraction / fraction, max_period)));
  return number % period == 0 ? static_cast<T>(fraction * static_cast<double>(period)) : 0;
}

struct Sgd {
  double rate = 1e-3;
  double weight_decay = 0;  ///< adds this times the weight to its gradient
  double shrink = 0;        ///< multiplies the weight by 1 - shrink after each step, whatever the rate

  static constexpr size_t moments = 0;
  [[nodiscard]] bool ignores_zero_gradients() const { return weight_decay == 0 && shrink == 0; }
  void check() const {
    require_setting("rate", rate);
    require_setting("weight_decay", weight_decay);
    require_setting("shrink", shrink, 1);
  }

  template <class T>
  [[nodiscard]] auto step(size_t number) const {
    const T learning_rate = T(rate), decay = T(weight_decay), shrinkage = get_decay_fraction<T>(shrink, number);
    return [=]<class V>(const V& w, const V& g, auto& /*moments*/) VRNN_INLINE_LAMBDA {
      const V stepped = w - learning_rate * (g + decay * w);
      return stepped - shrinkage * stepped;
    };
  }
};

struct Momentum {
  double rate = 1e-3, momentum = 0.9, weight_decay = 0;
  bool nesterov = false;

  static constexpr size_t moments = 1;
  static bool ignores_zero_gradients() { return false; }
  void check() const {
    require_setting("rate", rate);
    require_setting("momentum", momentum, 1);
    require_setting("weight_decay", weight_decay);
  }

  template <class T>
  [[nodiscard]] auto step(size_t /*number*/) const {
    const T learning_rate = T(rate), mu = T(momentum), decay = T(weight_decay);
    return [=, is_nesterov = nesterov]<class V>(const V& w, const V& gradient, auto& velocity) VRNN_INLINE_LAMBDA {
      const V g = gradient + decay * w;
      velocity[0] = mu * velocity[0] + g;
      return w - learning_rate * (is_nesterov ? g + mu * velocity[0] : velocity[0]);
    };
  }
};

/// Kingma and Ba (2015). Decoupled decay shrinks the weight directly (Loshchilov and Hutter, 2019).
template <bool Decoupled>
struct BasicAdam {
  double rate = 1e-3, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;
  double weight_decay = Decoupled ? 1e-2 : 0;

  static constexpr size_t moments = 2;
  static bool ignores_zero_gradients() { return false; }
  void check() const {
    require_setting("rate", rate);
    require_setting("beta1", beta1, 1);
    require_setting("beta2", beta2, 1);
    require(epsilon > 0, "the optimiser's epsilon is ", epsilon, ", but must be above 0");
    require_setting("weight_decay", weight_decay);
  }

  template <class T>
  [[nodiscard]] auto step(size_t number) const {
    const auto n = static_cast<double>(number);
    const T step_size = T(rate / (1 - std::pow(beta1, n)));
    const T inverse_bias_correction2 = T(1 / std::sqrt(1 - std::pow(beta2, n)));
    const T weight1 = T(1 - beta1), weight2 = T(1 - beta2), eps = T(epsilon);
    const T decay = Decoupled ? get_decay_fraction<T>(rate * weight_decay, number) : T(weight_decay);
    // The square of a larger gradient would overflow. A step does not depend on the gradient's scale, so clamp it.
    const T max_gradient = std::sqrt(std::numeric_limits<T>::max()) / 2;
    return [=]<class V>(const V& w, const V& gradient, auto& moment) VRNN_INLINE_LAMBDA {
      const V g = min(V(max_gradient), max(V(-max_gradient), Decoupled ? gradient : gradient + decay * w));
      moment[0] += weight1 * (g - moment[0]);
      moment[1] += weight2 * (g * g - moment[1]);
      const V change = step_size * moment[0] / (sqrt(moment[1]) * inverse_bias_correction2 + eps);
      return (Decoupled ? w - decay * w : w) - change;
    };
  }
};

using Adam = BasicAdam<false>;
using AdamW = BasicAdam<true>;

}  // namespace vrnn::rule
