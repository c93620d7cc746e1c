#pragma once

#include "forecast/autoregression.hpp"

namespace forecast {

/// Converts a series into the network's examples. An example's origin is the last index that it reads, and must be
/// observed. Inputs and targets are normalised by recent statistics, so the level and the noise may drift.
class Windows {
 public:
  static constexpr size_t feature_count = 5;

  /// Only the first `train_count` values are fitted. `values` must outlive this object.
  Windows(const Observations& values, size_t train_count, size_t horizon);

  [[nodiscard]] size_t get_length() const { return length_; }
  [[nodiscard]] size_t get_horizon() const { return horizon_; }

  /// The valid origins in [begin, end), ascending.
  [[nodiscard]] std::vector<size_t> get_origins(size_t begin, size_t end) const;

  /// Row-major [length, origins, feature_count]: the level, its difference, the autoregression's residual and next
  /// difference, and the logarithm of the noise scale.
  [[nodiscard]] std::vector<float> get_inputs(std::span<const size_t> origins) const;

  /// Row-major [origins, horizon]: (value - baseline) / target scale.
  [[nodiscard]] Observations get_targets(std::span<const size_t> origins) const;

  /// The autoregression's forecast for each lead time.
  [[nodiscard]] std::vector<double> get_baseline(size_t origin) const {
    return autoregression_.predict_levels(origin, horizon_);
  }

  /// The expected magnitude of the baseline's error at lead time `lead_index + 1`.
  [[nodiscard]] double get_target_scale(size_t origin, size_t lead_index) const {
    return noise_scales_[origin] * lead_scales_[lead_index];
  }

 private:
  void fit_lead_scales(size_t train_count);

  const Observations& values_;
  size_t horizon_, length_;
  Autoregression autoregression_;
  std::vector<double> differences_, residuals_, predicted_differences_, difference_scales_, noise_scales_, lead_scales_;
};

/// At most `max_count` evenly spaced elements of `origins`.
std::vector<size_t> subsample_origins(std::span<const size_t> origins, size_t max_count);

}  // namespace forecast
