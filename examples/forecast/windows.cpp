#include "forecast/windows.hpp"

#include <array>
#include <numeric>

namespace forecast {
namespace {

/// Element t is the mean of the last `length` magnitudes up to t at indices where `mask` is observed, or `fallback`.
std::vector<double> get_rolling_magnitudes(std::span<const double> values, const Observations& mask, size_t length,
                                           double fallback) {
  std::vector<double> magnitudes, means(values.size(), fallback);
  for (size_t t = 0; t < values.size(); ++t) {
    if (mask[t]) magnitudes.push_back(std::abs(values[t]));
    const auto window = std::span(magnitudes).last(std::min(length, magnitudes.size()));
    if (!window.empty()) means[t] = std::reduce(window.begin(), window.end()) / static_cast<double>(window.size());
  }
  return means;
}

}  // namespace

std::vector<size_t> subsample_origins(std::span<const size_t> origins, size_t max_count) {
  std::vector<size_t> subsample(std::min(origins.size(), max_count));
  for (size_t i = 0; i < subsample.size(); ++i) subsample[i] = origins[i * origins.size() / subsample.size()];
  return subsample;
}

Windows::Windows(const Observations& values, size_t train_count, size_t horizon)
    : values_(values),
      horizon_(horizon),
      length_(std::clamp<size_t>(train_count / 8, 4, 64)),
      autoregression_(values, train_count, horizon),
      differences_(values.size()),
      residuals_(values.size()),
      predicted_differences_(values.size()),
      lead_scales_(horizon, 1) {
  const std::vector<double>& levels = autoregression_.get_levels();
  for (size_t t = 0; t < levels.size(); ++t) {
    predicted_differences_[t] = autoregression_.predict_levels(t, 1)[0] - levels[t];
    if (t == 0) continue;
    differences_[t] = levels[t] - levels[t - 1];
    residuals_[t] = differences_[t] - predicted_differences_[t - 1];
  }
  // Imputed values are smoother than observed ones, so they are left out of both scales.
  const Observations observed_differences = get_differences(values);
  const double limit = get_difference_limit(std::span(observed_differences).first(train_count));
  constexpr size_t min_scale_length = 24;
  const size_t scale_length = std::max(length_, min_scale_length);
  difference_scales_ = get_rolling_magnitudes(differences_, observed_differences, scale_length, limit);
  noise_scales_ = get_rolling_magnitudes(residuals_, observed_differences, scale_length, limit);
  for (size_t t = 0; t < levels.size(); ++t) {
    // The floors keep both scales positive where the series is constant or noise-free.
    difference_scales_[t] += 0.005 * limit;
    noise_scales_[t] += 0.01 * difference_scales_[t];
    noise_scales_[t] *= std::sqrt(1 + autoregression_.get_imputation_variance(t));
  }
  fit_lead_scales(train_count);
}

/// Scales the training targets of each lead time to the 90th percentile of a standard normal's magnitude.
void Windows::fit_lead_scales(size_t train_count) {
  constexpr double normal_quantile = 1.645, min_scale = 0.1;
  const Observations targets = get_targets(subsample_origins(get_origins(0, train_count - horizon_), 1000));
  for (size_t lead_index = 0; lead_index < horizon_; ++lead_index) {
    Observations column;
    for (size_t i = lead_index; i < targets.size(); i += horizon_) column.push_back(targets[i]);
    lead_scales_[lead_index] = std::max(get_quantile(get_magnitudes(column), 0.9) / normal_quantile, min_scale);
  }
}

std::vector<size_t> Windows::get_origins(size_t begin, size_t end) const {
  std::vector<size_t> origins;
  for (size_t t = std::max(begin, length_); t < end; ++t) {
    if (values_[t]) origins.push_back(t);
  }
  return origins;
}

std::vector<float> Windows::get_inputs(std::span<const size_t> origins) const {
  constexpr double max_input = 10;
  const std::vector<double>& levels = autoregression_.get_levels();
  std::vector<float> inputs;
  inputs.reserve(length_ * origins.size() * feature_count);
  for (size_t step = 0; step < length_; ++step) {
    for (const size_t origin : origins) {
      const size_t t = origin + 1 - length_ + step;
      const double scale = difference_scales_[origin], noise_scale = noise_scales_[origin];
      const std::array<double, feature_count> features{
          (levels[t] - levels[origin]) / (4 * scale), differences_[t] / scale, residuals_[t] / noise_scale,
          predicted_differences_[t] / scale, std::log(noise_scale / scale)};
      for (const double feature : features)
        inputs.push_back(static_cast<float>(std::clamp(feature, -max_input, max_input)));
    }
  }
  return inputs;
}

Observations Windows::get_targets(std::span<const size_t> origins) const {
  Observations targets(origins.size() * horizon_);
  for (size_t b = 0; b < origins.size(); ++b) {
    const std::vector<double> baseline = get_baseline(origins[b]);
    for (size_t lead_index = 0; lead_index < horizon_; ++lead_index) {
      if (const auto& value = values_[origins[b] + 1 + lead_index])
        targets[b * horizon_ + lead_index] = (*value - baseline[lead_index]) / get_target_scale(origins[b], lead_index);
    }
  }
  return targets;
}

}  // namespace forecast
