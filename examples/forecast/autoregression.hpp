#pragma once

#include "forecast/statistics.hpp"

namespace forecast {

/// A linear model of each difference of a series, from the latest differences, their means over earlier periods
/// and the recent drift. It imputes missing values, and gives the baseline forecast that the network corrects.
class Autoregression {
 public:
  /// Fits the first `train_count` values, for forecasts of up to `horizon` steps. Both ends must be observed.
  Autoregression(const Observations& values, size_t train_count, size_t horizon);

  /// The series with missing values imputed. An imputed value depends on nothing after the next observed one.
  [[nodiscard]] const std::vector<double>& get_levels() const { return levels_; }

  /// The `step_count` levels after `origin`, from the levels up to it.
  [[nodiscard]] std::vector<double> predict_levels(size_t origin, size_t step_count) const;

  /// The variance that imputed inputs add to the one-step forecast from `origin`, in units of the residual variance.
  [[nodiscard]] double get_imputation_variance(size_t origin) const;

 private:
  template <class GetLevel>
  double get_regressor(size_t index, size_t t, GetLevel get_level) const;
  double fit_weights(std::span<const std::optional<double>> differences);
  void stabilise_weights(size_t response_length);
  void impute_gaps(const Observations& values);

  size_t period_, order_;
  size_t cycle_count_ = 1;       ///< the number of periods that a seasonal regressor averages
  std::vector<size_t> lags_;     ///< 1 to order_, then the seasonal lags
  std::vector<double> weights_;  ///< one per lag, then that of the drift
  std::vector<double> levels_;
  std::vector<size_t> gap_distances_;  ///< steps to the nearest observed value
};

}  // namespace forecast
