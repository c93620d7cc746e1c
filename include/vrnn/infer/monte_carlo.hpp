#pragma once

#include "vrnn/autodiff/rowwise.hpp"
#include "vrnn/infer/sample_statistics.hpp"
#include "vrnn/infer/sampling.hpp"

namespace vrnn {
namespace detail {

/// Splits one sample's output into the predicted values and the variance of observing them, which is a scalar or has
/// their shape.
template <class T>
std::pair<Var<T>, Var<T>> split_output(const Var<T>& y, const MonteCarloOptions& options) {
  require(!y.shape().empty() && y.size() > 0, "monte_carlo: the model must return [..., width], got ", Dims{y.shape()});
  const Var<T> noise_variance = full<T>({}, static_cast<T>(options.noise * options.noise));
  if (options.output == Output::values) return {y, noise_variance};
  if (options.output == Output::classes) return {softmax(y), noise_variance};
  const size_t width = y.shape().back();
  require(width % 2 == 0, "monte_carlo: a Gaussian output needs an even width, not ", width);
  return {slice(y, -1, 0, width / 2), Var<T>(exp(slice(y, -1, width / 2, width)) + noise_variance)};
}

template <class T>
void check_sample_is_finite(size_t sample, const char* quantity, const Tensor<T>& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    require(is_finite(values.data()[i]), "monte_carlo: element ", i, " of the ", quantity, " of sample ", sample,
            " is not finite");
  }
}

/// Takes a sample's index and output.
template <class T>
using SampleVisitor = FunctionRef<size_t, const Var<T>&>;

/// `for_each_sample(visit)` runs all samples in order. It is called again if the quantiles do not fit in memory at
/// once.
template <class T>
Prediction<T> summarise_samples(FunctionRef<SampleVisitor<T>> for_each_sample, const MonteCarloOptions& options) {
  Prediction<T> result;
  Moments<T> moments;
  size_t first_output = 0;
  do {
    QuantileTable<T> table(options, first_output);
    for_each_sample([&](size_t sample, const Var<T>& y) {
      const auto output = split_output(y, options);
      const Tensor<T>&values = output.first.value(), &noise_variance = output.second.value();
      const auto get_noise = [&](size_t i) { return noise_variance.data()[noise_variance.size() == 1 ? 0 : i]; };
      if (first_output == 0) {
        check_sample_is_finite(sample, "prediction", values);
        check_sample_is_finite(sample, "noise variance", noise_variance);
        moments.add(output.first, get_noise, options.output == Output::classes);
        if (options.keep_samples) result.samples.push_back(values);
      }
      moments.check_shape(values.shape());
      if (!options.quantiles.empty()) table.add(sample, values, get_noise);
    });
    if (first_output == 0) moments.write_to(result);
    first_output = options.quantiles.empty() ? result.mean.size() : table.write_to(result);
  } while (first_output < result.mean.size());
  return result;
}

}  // namespace detail

/// Runs `model(pass, x)` under many sets of masks. `x` is [..., batch, width] or tokens of [..., batch]; with
/// Layout::batch_major, its batch axis is the first. A model with a third parameter of type SequenceOptions or Lengths
/// receives `options.lengths` there. Sample k of a key is one network, for every row and whatever the other options.
/// Throws if an option is out of range or a sample is not finite.
template <class Model, class E>
auto monte_carlo(const Model& model, const xt::xexpression<E>& input, const MonteCarloOptions& options = {}) {
  using Element = std::conditional_t<std::integral<typename E::value_type>, Token, typename E::value_type>;
  using T = typename detail::Sampler<Model, Element>::Result::Scalar;
  detail::check_monte_carlo_options(options);
  const Tensor<Element> x = input;
  detail::Sampler<Model, Element> sampler(model, x, options);

  return detail::summarise_samples<T>([&](detail::SampleVisitor<T> visit) { sampler.for_each_output(visit); }, options);
}

}  // namespace vrnn
