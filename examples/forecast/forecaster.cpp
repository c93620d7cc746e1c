#include "forecast/forecaster.hpp"

#include <vrnn/core/error.hpp>

#include "forecast/anomalies.hpp"
#include "forecast/calibration.hpp"
#include "forecast/network.hpp"

namespace forecast {
namespace {

/// The index of observed value number `rank`, counted from 0.
size_t find_observed_index(const Observations& values, size_t rank) {
  size_t index = 0;
  for (size_t count = 0; !values[index] || count < rank; ++index) count += values[index] ? 1 : 0;
  return index;
}

/// Forecasts from each origin in time order, and passes the calibrated points to `consume(origin, points)`.
template <class Consume>
void run_backtest(const Observations& values, const Windows& windows, const Predictor& predict,
                  std::span<const size_t> origins, Consume consume) {
  constexpr size_t batch_size = 256;
  const size_t horizon = windows.get_horizon();
  std::vector<OnlineCalibrator> calibrators;
  calibrators.reserve(horizon);
  for (size_t lead_time = 1; lead_time <= horizon; ++lead_time) calibrators.emplace_back(lead_time);
  std::vector<Gaussian> distributions;
  std::vector<Point> points(horizon);
  for (size_t i = 0; i < origins.size(); ++i) {
    if (i % batch_size == 0) distributions = predict(origins.subspan(i, std::min(batch_size, origins.size() - i)));
    const size_t origin = origins[i];
    const std::vector<double> baseline = windows.get_baseline(origin);
    for (size_t lead_index = 0; lead_index < horizon; ++lead_index) {
      const Gaussian& distribution = distributions[i % batch_size * horizon + lead_index];
      const double scale = windows.get_target_scale(origin, lead_index);
      const double mean = baseline[lead_index] + scale * distribution.mean, deviation = scale * distribution.deviation;
      const double half_width = calibrators[lead_index].get_half_width(origin);
      points[lead_index] = {mean, mean - half_width * deviation, mean + half_width * deviation};
      const size_t target_index = origin + 1 + lead_index;
      if (target_index >= values.size() || !values[target_index]) continue;
      const double score = std::abs(*values[target_index] - mean) / deviation;
      calibrators[lead_index].add_outcome(origin, score, score <= half_width);
    }
    consume(origin, points);
  }
}

struct RunningMean {
  double sum = 0, count = 0;

  void add_value(double value) {
    sum += value;
    ++count;
  }
  [[nodiscard]] double get_mean() const { return sum / count; }
};

}  // namespace

Result compute_forecast(const Observations& values, size_t horizon, size_t seed) {
  const size_t observed_count = get_magnitudes(values).size(), min_count = 54 + 6 * horizon;
  vrnn::require(observed_count >= min_count, "the series has ", observed_count, " values, but a horizon of ", horizon,
                " needs at least ", min_count);

  Result result;
  result.outliers = find_outliers(values);
  Observations inliers = values;
  for (const size_t index : result.outliers) inliers[index].reset();
  // The model needs both ends observed. Outliers at the start take the first inlier's value; after outliers at the
  // end, the forecast starts from the last inlier, with longer lead times.
  const size_t first_index = find_observed_index(inliers, 0);
  inliers[0] = inliers[first_index];
  while (!inliers.back()) inliers.pop_back();
  const std::vector<double> level_offsets = remove_level_shifts(inliers);
  const size_t skipped_count = values.size() - inliers.size(), model_horizon = horizon + skipped_count;

  const size_t train_end = find_observed_index(values, observed_count * 62 / 100);
  const size_t test_begin = find_observed_index(values, observed_count - observed_count / 5);
  vrnn::require(train_end + model_horizon <= test_begin && test_begin + horizon <= inliers.size(),
                "the series has too many missing values or outliers at its end for a horizon of ", horizon);
  vrnn::require(
      get_difference_limit(get_differences(std::span(inliers).first(train_end))) > 0,
      "the series is constant in the training split, which is its first 62%, apart from outliers and level shifts");
  const Windows windows(inliers, train_end, model_horizon);
  const std::vector<size_t> train_origins = windows.get_origins(0, train_end - model_horizon);
  const std::vector<size_t> validation_origins = windows.get_origins(train_end - 1, test_begin - model_horizon);
  vrnn::require(!train_origins.empty() && !validation_origins.empty(),
                "the series has too many missing values for a horizon of ", horizon);
  const Predictor predict = train_network(windows, train_origins, subsample_origins(validation_origins, 1000), seed);

  constexpr size_t max_warmup_length = 4000;
  const size_t warmup_begin = std::max(train_end - 1, test_begin - std::min(test_begin, max_warmup_length));
  RunningMean squared_error, baseline_squared_error, coverage;
  std::vector<RunningMean> lead_coverages(horizon);
  result.held_out.resize(values.size());
  const auto record_forecast = [&](size_t origin, std::vector<Point> points) {
    const double offset = level_offsets[origin];
    for (Point& point : points) point = {point.mean + offset, point.lower + offset, point.upper + offset};
    if (origin + 1 == inliers.size()) result.future.assign_range(std::span(points).last(horizon));
    if (origin + 1 < test_begin || origin + horizon >= values.size()) return;
    result.held_out[origin + horizon] = points[horizon - 1];
    for (size_t lead_index = 0; lead_index < horizon; ++lead_index) {
      const size_t target_index = origin + 1 + lead_index;
      if (!values[target_index]) continue;
      const double actual = *values[target_index];
      const auto& [mean, lower, upper] = points[lead_index];
      const double is_covered = lower <= actual && actual <= upper ? 1 : 0;
      coverage.add_value(is_covered);
      lead_coverages[lead_index].add_value(is_covered);
      if (std::ranges::binary_search(result.outliers, target_index)) continue;
      squared_error.add_value(std::pow(actual - mean, 2));
      baseline_squared_error.add_value(std::pow(actual - *values[origin], 2));
    }
  };
  run_backtest(inliers, windows, predict, windows.get_origins(warmup_begin, inliers.size()), record_forecast);
  vrnn::require(squared_error.count > 0, "the test split has too many missing values for a horizon of ", horizon);
  result.rmse = std::sqrt(squared_error.get_mean());
  result.baseline_rmse = std::sqrt(baseline_squared_error.get_mean());
  result.coverage = coverage.get_mean();
  for (const RunningMean& lead_coverage : lead_coverages) result.coverage_by_lead.push_back(lead_coverage.get_mean());
  return result;
}

}  // namespace forecast
