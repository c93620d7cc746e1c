#pragma once

#include "vrnn/autodiff/gradients.hpp"
#include "vrnn/core/finite.hpp"
#include "vrnn/nn/fields.hpp"

namespace vrnn::detail {

/// The first gradient whose parameter is not in the model's `fields`, or null.
template <class Model, Real T>
const Gradient<T>* find_unlisted_gradient(const Model& model, const Gradients<T>& gradients) {
  xt::svector<const Gradient<T>*, 32> listed;
  visit_fields(model, [&](const std::string& /*name*/, Parameter<T>& parameter) {
    listed.push_back(gradients.find(parameter));
  });
  for (const Gradient<T>& gradient : gradients.entries) {
    if (!std::ranges::contains(listed, &gradient)) return &gradient;
  }
  return nullptr;
}

/// Throws if a gradient, after scaling, is not finite in T. `model` supplies the name for the message.
template <class Model, Real T>
void require_finite_gradients(const Model& model, const Gradients<T>& gradients) {
  const auto is_representable = [](double value) {
    return is_finite(value) && std::abs(value) <= std::numeric_limits<T>::max();
  };
  require(is_representable(gradients.scale),
          "update: the scale of the gradients is not finite in their type: ", gradients.scale);
  if (is_representable(gradients.norm())) return;  // the norm bounds every element
  for (const Gradient<T>& gradient : gradients.entries) {
    const std::span values(gradient.values.data(), gradient.values.size());
    if (std::ranges::all_of(values, [&](double value) { return is_representable(value * gradients.scale); })) continue;
    std::string gradient_name = "a parameter outside the part";
    visit_fields(model, [&](const std::string& name, Parameter<T>& parameter) {
      if (gradients.find(parameter) == &gradient) gradient_name = name;
    });
    fail("update: the gradient of ", gradient_name, " is not finite; the weights and the optimiser are unchanged");
  }
}

}  // namespace vrnn::detail
