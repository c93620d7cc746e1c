#pragma once

#include "vrnn/autodiff/reduce.hpp"
#include "vrnn/core/finite.hpp"

// Each is a mean over all elements. Shapes must match exactly: [n] against [n, 1] would broadcast to n * n pairs.
namespace vrnn {
namespace detail {

/// softplus(x) - x * target, as softplus(-|x|) + |x| * (the target probability of the class that x opposes), which has
/// no cancellation.
struct LogisticLoss {
  template <class V>
  static V value(V x, V target) {
    const V magnitude = op::Abs::value(x);
    const V opposed = select(x < V(0), target, V(1) - target);
    return op::Softplus::value(-magnitude) + select(opposed == V(0), V(0), magnitude) * opposed;
  }
  template <class V>
  static auto derivative(V x, V target, V /*y*/) {
    const V tail = op::Sigmoid::value(-op::Abs::value(x));
    return std::array{select(x < V(0), tail - target, (V(1) - target) - tail), -x};
  }
};

}  // namespace detail

template <Value E>
VarOf<E> squared_error(const E& expression, const VarOf<E>& target) {
  const VarOf<E>& prediction = expression;
  detail::require_shape("squared_error", "the target", target.shape(), prediction.shape());
  return mean(square(prediction - target));
}

/// PyTorch's function of the same name. An infinite logit that agrees with its target has loss 0 and gradient 0.
/// Throws if a target is outside [0, 1].
template <Value E>
VarOf<E> binary_cross_entropy_with_logits(const E& expression, const VarOf<E>& target) {
  const VarOf<E>& logits = expression;
  detail::require_shape("binary_cross_entropy_with_logits", "the target", target.shape(), logits.shape());
  for (const auto value : std::span(target.value().data(), target.size())) {
    require(detail::is_finite(value) && value >= 0 && value <= 1,
            "binary_cross_entropy_with_logits: targets must be in [0, 1], got ", value);
  }
  return mean(elementwise<detail::LogisticLoss>(logits, target));
}

/// -log N(target | centre, exp(log_variance))
template <Value E>
VarOf<E> gaussian_loss(const E& expression, const VarOf<E>& log_variance, const VarOf<E>& target) {
  const VarOf<E>& centre = expression;
  detail::require_shape("gaussian_loss", "the target", target.shape(), centre.shape());
  if (log_variance.size() != 1)
    detail::require_shape("gaussian_loss", "log_variance", log_variance.shape(), centre.shape());
  return mean(0.5 * (log_variance + square(target - centre) * exp(-log_variance) + std::log(2 * std::numbers::pi)));
}

}  // namespace vrnn
