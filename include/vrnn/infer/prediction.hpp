#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "vrnn/core/finite.hpp"
#include "vrnn/core/tensor.hpp"

namespace vrnn {

/// What Monte Carlo prediction found. `mean` and `variance` are shaped like the quantity that is predicted.
template <Real T = float>
struct Prediction {
  Tensor<T> mean;                      ///< for classes, their probabilities
  Tensor<T> variance;                  ///< of a new observation: the model's variance and the noise together
  Tensor<T> model_variance;            ///< among the samples: the part that more data would reduce
  std::vector<Tensor<T>> quantiles{};  ///< of a new observation, at the levels that were asked for
  std::vector<Tensor<T>> samples{};    ///< if asked for: each sampled network's values, means or probabilities
  Tensor<T> entropy{};                 ///< for classes, in nats, without the last axis
  Tensor<T> mutual_information{};      ///< the part of the entropy that comes from the samples' disagreement
};

template <Real T = float>
struct Interval {
  Tensor<T> lower, upper;
};

/// Intervals of the mean plus or minus some deviations. How many is measured on held-out data (split conformal
/// prediction), so they cover as often as promised on any data like it, and are wider where the variance is.
struct Calibration {
  double deviations = 0;

  template <Real T>
  [[nodiscard]] Interval<T> interval(const Prediction<T>& prediction) const {
    detail::require_shape("Calibration", "the variance", prediction.variance.shape(), prediction.mean.shape());
    Interval<T> result{prediction.mean, prediction.mean};
    for (size_t i = 0; i < prediction.mean.size(); ++i) {
      const T half_width = static_cast<T>(deviations) * std::sqrt(prediction.variance.data()[i]);
      result.lower.data()[i] -= half_width;
      result.upper.data()[i] += half_width;
    }
    return result;
  }

  void fields(auto& visit) { visit("deviations", deviations); }
};

/// `observed` has the shape of `prediction.mean`. Throws if a value is not finite, a variance is not positive, or
/// there are too few observations for `coverage`, which is in (0, 1).
template <Real T>
Calibration calibrate(const Prediction<T>& prediction, const std::type_identity_t<Tensor<T>>& observed,
                      double coverage = 0.9) {
  require(detail::is_finite(coverage) && coverage > 0 && coverage < 1, "calibrate: coverage must be in (0, 1), got ",
          coverage);
  detail::require_shape("calibrate", "the observed tensor", observed.shape(), prediction.mean.shape());
  detail::require_shape("calibrate", "the variance", prediction.variance.shape(), prediction.mean.shape());
  std::vector<double> nonconformity_scores(observed.size());
  for (size_t i = 0; i < observed.size(); ++i) {
    const T value = observed.data()[i], mean = prediction.mean.data()[i], variance = prediction.variance.data()[i];
    require(detail::is_finite(value) && detail::is_finite(mean) && detail::is_finite(variance) && variance > 0,
            "calibrate: observation ", i, " is not finite, or its prediction has no variance: got ", value,
            " for mean ", mean, " and variance ", variance);
    nonconformity_scores[i] = std::abs(double{value} - mean) / std::sqrt(double{variance});
  }
  const auto rank = static_cast<size_t>(std::ceil(coverage * static_cast<double>(observed.size() + 1) - 1e-9));
  require(rank >= 1 && rank <= observed.size(), "calibrate: ", observed.size(),
          " observations are too few for a coverage of ", coverage);
  std::ranges::sort(nonconformity_scores);
  return {nonconformity_scores[rank - 1]};
}

}  // namespace vrnn
