#pragma once

#include "vrnn/autodiff/pass.hpp"
#include "vrnn/nn/fields.hpp"

namespace vrnn {

struct GradientCheckOptions {
  double step = 1e-5;
  double tolerance = 1e-6;   ///< for |a - b| / max(1, |a|, |b|)
  size_t most_probes = 200;  ///< of a larger parameter, this many elements are chosen at random
  Key key{};                 ///< every pass uses it, so all have the same masks
};

/// The outcome, and the element that came out worst.
struct GradientCheck {
  bool passed = true;
  double error = 0, gradient = 0, difference_quotient = 0;
  std::string parameter{};
  size_t element = 0, probes = 0;

  explicit operator bool() const { return passed; }

  friend std::ostream& operator<<(std::ostream& out, const GradientCheck& check) {
    return out << check.parameter << '[' << check.element << "] has gradient " << check.gradient
               << ", and finite differences give " << check.difference_quotient;
  }
};

/// Compares the gradients of `loss(pass)` with central differences, for each parameter of `model` that is not frozen.
template <class Model, class Loss>
GradientCheck check_gradients(Model& model, Loss loss, const GradientCheckOptions& options = {}) {
  const Pass pass = Pass::train(options.key);
  const auto gradients = pass.backward(loss(pass));
  static_assert(std::same_as<decltype(gradients), const Gradients<double>>,
                "vrnn: check_gradients needs a model in double");
  GradientCheck worst;
  for_each_parameter(model, [&](const std::string& name, Parameter<double>& parameter) {
    if (parameter.frozen) return;
    const Tensor<double> expected = gradients[parameter];
    for (size_t probe = 0; probe < std::min(parameter.size(), options.most_probes); ++probe, ++worst.probes) {
      const size_t i = parameter.size() <= options.most_probes ? probe : options.key.below(parameter.size(), probe);
      const auto loss_at = [&](double shift) {
        const double original = parameter.value().data()[i];
        parameter.value().data()[i] = original + shift;
        const double result = loss(Pass::train(options.key)).item();
        parameter.value().data()[i] = original;
        return result;
      };
      const double a = expected.data()[i], b = (loss_at(options.step) - loss_at(-options.step)) / (2 * options.step);
      const double error = std::abs(a - b) / std::max({1.0, std::abs(a), std::abs(b)});
      const bool is_finite = detail::is_finite(a) && detail::is_finite(b);
      if (!is_finite || error > worst.error) {
        worst = {is_finite && error <= options.tolerance,
                 is_finite ? error : std::numeric_limits<double>::max(),
                 a,
                 b,
                 name,
                 i,
                 worst.probes};
      }
    }
  });
  require(worst.probes > 0, "check_gradients: the model lists no parameter that can be trained");
  return worst;
}

}  // namespace vrnn
