#include "forecast/autoregression.hpp"

#include <numeric>

#include "forecast/least_squares.hpp"

namespace forecast {

Autoregression::Autoregression(const Observations& values, size_t train_count, size_t horizon)
    : levels_(values.size()), gap_distances_(values.size()) {
  const Observations differences = get_differences(std::span(values).first(train_count));
  period_ = find_period(differences);
  order_ = std::clamp<size_t>(train_count / 16, 2, 16);
  for (size_t lag = 1; lag <= order_; ++lag) lags_.push_back(lag);
  const size_t seasonal_lag_count = period_ > 1 ? std::min<size_t>({order_ + 1, period_, 9}) : 0;
  for (size_t k = 0; k < seasonal_lag_count; ++k) lags_.push_back(period_ + k);
  weights_.resize(lags_.size() + 1);
  impute_gaps(values);  // Zero weights give linear interpolation.
  for (int iteration = 0; iteration < 2; ++iteration) {
    // A stable seasonal pattern is best averaged over many periods, and a changing one over few.
    cycle_count_ = std::ranges::min({size_t{1}, size_t{3}, size_t{10}}, {}, [&](size_t cycle_count) {
      cycle_count_ = cycle_count;
      return fit_weights(differences);
    });
    fit_weights(differences);
    stabilise_weights(std::max(horizon, 2 * std::ranges::max(gap_distances_)) + 1);
    impute_gaps(values);
  }
}

/// Regressor `index` for the difference at `t`. It reads levels before `t` only.
template <class GetLevel>
double Autoregression::get_regressor(size_t index, size_t t, GetLevel get_level) const {
  if (index < lags_.size()) {
    if (t <= lags_[index]) return 0;
    const size_t latest = t - lags_[index];
    const size_t count = index < order_ ? 1 : std::min(cycle_count_, (latest - 1) / period_ + 1);
    double sum = 0;
    for (size_t k = 0; k < count; ++k) sum += get_level(latest - k * period_) - get_level(latest - k * period_ - 1);
    return sum / static_cast<double>(count);
  }
  // The drift is the mean difference over whole periods, so that the seasonal component cancels.
  constexpr size_t drift_length = 60;
  const size_t length = std::min(std::max(drift_length, period_), t - 1) / period_ * period_;
  if (length == 0) return 0;
  return (get_level(t - 1) - get_level(t - 1 - length)) / static_cast<double>(length);
}

std::vector<double> Autoregression::predict_levels(size_t origin, size_t step_count) const {
  std::vector<double> predictions(step_count);
  const auto get_level = [&](size_t t) { return t <= origin ? levels_[t] : predictions[t - origin - 1]; };
  for (size_t step = 0; step < step_count; ++step) {
    double difference = 0;
    for (size_t k = 0; k < weights_.size(); ++k)
      difference += weights_[k] * get_regressor(k, origin + 1 + step, get_level);
    predictions[step] = get_level(origin + step) + difference;
  }
  return predictions;
}

double Autoregression::get_imputation_variance(size_t origin) const {
  // The error of an imputed level is modelled as a random walk from the nearest observed value.
  double variance = 0;
  for (size_t k = 0; k < lags_.size(); ++k) {
    if (lags_[k] > origin) continue;
    const size_t t = origin + 1 - lags_[k];
    const double weight = weights_[k] / static_cast<double>(k < order_ ? 1 : cycle_count_);
    variance += weight * weight * static_cast<double>(std::max(gap_distances_[t], gap_distances_[t - 1]));
  }
  return variance;
}

/// Returns the sum of the squared residuals.
double Autoregression::fit_weights(std::span<const std::optional<double>> differences) {
  const size_t column_count = weights_.size();
  const double limit = get_difference_limit(differences);
  std::vector<double> design, targets, row(column_count);
  for (size_t t = std::ranges::max(lags_) + 1; t < differences.size(); ++t) {
    if (!differences[t]) continue;
    // Each row is scaled into [-1, 1], which bounds the leverage of a level shift.
    double scale = std::max(limit, std::abs(*differences[t]));
    for (size_t k = 0; k < column_count; ++k) {
      row[k] = get_regressor(k, t, [&](size_t index) { return levels_[index]; });
      scale = std::max(scale, std::abs(row[k]));
    }
    for (const double regressor : row) design.push_back(regressor / scale);
    targets.push_back(*differences[t] / scale);
  }
  // A ridge penalty keeps the rank full when the series is noise-free.
  constexpr double ridge = 0.01;
  for (size_t k = 0; k < column_count; ++k) {
    design.resize(design.size() + column_count);
    design[targets.size() * column_count + k] = ridge;
    targets.push_back(0);
  }
  weights_ = solve_least_squares(design, targets, column_count);
  double squared_error = 0;
  for (size_t i = 0; i < targets.size(); ++i) {
    const double prediction = std::inner_product(weights_.begin(), weights_.end(), &design[i * column_count], 0.0);
    squared_error += std::pow(targets[i] - prediction, 2);
  }
  return squared_error;
}

/// Shrinks the weights until the impulse response is bounded, so that forecasts and imputed gaps cannot diverge.
void Autoregression::stabilise_weights(size_t response_length) {
  constexpr double max_response = 5;
  const size_t impulse_index = (cycle_count_ + 1) * std::ranges::max(lags_) + 100;
  const auto is_stable = [&] {
    std::vector<double> response(impulse_index + response_length);
    response[impulse_index] = 1;
    for (size_t t = impulse_index + 1; t < response.size(); ++t) {
      double difference = 0;
      for (size_t k = 0; k < weights_.size(); ++k)
        difference += weights_[k] * get_regressor(k, t, [&](size_t index) { return response[index]; });
      if (std::abs(difference) > max_response) return false;
      response[t] = response[t - 1] + difference;
    }
    return true;
  };
  while (!is_stable()) {
    for (double& weight : weights_) weight *= 0.99;
  }
}

/// Fills each gap with the forecast from its start, plus a linear correction that meets the observation at its end.
void Autoregression::impute_gaps(const Observations& values) {
  levels_[0] = *values[0];
  size_t previous = 0;
  for (size_t t = 1; t < values.size(); ++t) {
    if (!values[t]) continue;
    levels_[t] = *values[t];
    const size_t step_count = t - previous;
    if (step_count > 1) {
      const std::vector<double> predictions = predict_levels(previous, step_count);
      const double slope = (levels_[t] - predictions.back()) / static_cast<double>(step_count);
      for (size_t step = 1; step < step_count; ++step) {
        levels_[previous + step] = predictions[step - 1] + slope * static_cast<double>(step);
        gap_distances_[previous + step] = std::min(step, step_count - step);
      }
    }
    previous = t;
  }
}

}  // namespace forecast
