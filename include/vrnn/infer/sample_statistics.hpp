#pragma once

#include <numbers>

#include "vrnn/autodiff/reduce.hpp"
#include "vrnn/infer/monte_carlo_options.hpp"
#include "vrnn/infer/prediction.hpp"

// From Monte Carlo samples, one at a time, to a Prediction.
namespace vrnn::detail {

/// Interpolates linearly between sorted values, as NumPy does.
template <class T>
double sorted_quantile(std::span<const T> sorted, double level) {
  const double position = level * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(double{sorted[below]}, double{sorted[std::min(below + 1, sorted.size() - 1)]},
                   position - std::floor(position));
}

/// The quantile of an equal mixture of normal distributions, by bisection.
template <class T>
double mixture_quantile(std::span<const T> means, std::span<const T> deviations, double level) {
  const double margin = 8 * std::ranges::max(deviations);
  double low = std::ranges::min(means) - margin, high = std::ranges::max(means) + margin;
  for (int halving = 0; halving < std::numeric_limits<T>::digits + 4; ++halving) {
    const double middle = (low + high) / 2;
    double below = 0;
    for (size_t k = 0; k < means.size(); ++k)
      below += std::erfc((means[k] - middle) / (deviations[k] * std::numbers::sqrt2)) / 2;
    if (below < level * static_cast<double>(means.size())) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return (low + high) / 2;
}

/// probabilities[..., classes] to [...], in nats.
template <class T>
Tensor<T> compute_entropy(const Var<T>& probabilities) {
  return sum(-probabilities * log(maximum(probabilities, std::numeric_limits<T>::min())), -1).value();
}

/// Running sums over the samples, by Welford's method.
template <class T>
class Moments {
 public:
  void check_shape(const Shape& shape) const { require_shape("monte_carlo", "a sample's output", shape, shape_); }

  template <class Noise>
  void add(const Var<T>& sample, Noise noise, bool are_classes) {
    const Tensor<T>& values = sample.value();
    if (count_++ == 0) {
      shape_ = values.shape();
      mean_ = squares_ = noise_ = std::vector<double>(values.size());
      entropy_.resize(are_classes ? values.size() / shape_.back() : 0);
    }
    check_shape(values.shape());
    const double weight = 1 / static_cast<double>(count_);
    for (size_t i = 0; i < mean_.size(); ++i) {
      const double value = values.data()[i], change = value - mean_[i];
      mean_[i] += change * weight;
      squares_[i] += change * (value - mean_[i]);
      noise_[i] += noise(i);
    }
    if (!are_classes) return;
    const Tensor<T> entropy = compute_entropy(sample);
    for (size_t r = 0; r < entropy_.size(); ++r) entropy_[r] += entropy.data()[r];
  }

  void write_to(Prediction<T>& result) const {
    const auto count = static_cast<double>(count_);
    result.mean = result.variance = result.model_variance = uninitialised<T>(shape_);
    for (size_t i = 0; i < mean_.size(); ++i) {
      result.mean.data()[i] = static_cast<T>(mean_[i]);
      result.model_variance.data()[i] = static_cast<T>(squares_[i] / count);
      result.variance.data()[i] = static_cast<T>((squares_[i] + noise_[i]) / count);
    }
    result.entropy = entropy_.empty() ? zeros<T>({0}) : compute_entropy(Var<T>(result.mean));
    result.mutual_information = result.entropy;
    for (size_t r = 0; r < entropy_.size(); ++r) {
      result.mutual_information.data()[r] =
          static_cast<T>(std::max(0.0, result.entropy.data()[r] - entropy_[r] / count));
    }
  }

 private:
  size_t count_ = 0;
  Shape shape_;
  std::vector<double> mean_, squares_, noise_, entropy_;
};

/// Every sample of as many outputs as there is room for, from `first` on.
template <class T>
class QuantileTable {
 public:
  QuantileTable(const MonteCarloOptions& options, size_t first) : options_(options), outputs_{first, first} {}

  template <class Noise>
  void add(size_t sample, const Tensor<T>& values, Noise noise) {
    if (sample == 0) {
      outputs_.end =
          std::min(values.size(), outputs_.begin + std::max<size_t>(options_.most_stored / 2 / options_.samples, 1));
      values_.resize(outputs_.size() * options_.samples);
      deviations_.resize(values_.size());
    }
    for (size_t i = outputs_.begin, at = sample; i < outputs_.end; ++i, at += options_.samples) {
      values_[at] = values.data()[i];
      deviations_[at] = std::sqrt(noise(i));
    }
  }

  /// Returns the first output that is still to do.
  size_t write_to(Prediction<T>& result) {
    result.quantiles.resize(options_.quantiles.size(), result.mean);
    parallel_ranges(outputs_.size(), options_.samples * 100 * element_work, [&](Range range) {
      for (size_t i = range.begin; i < range.end; ++i) {
        const std::span<T> values(values_.data() + i * options_.samples, options_.samples);
        const std::span<const T> deviations(deviations_.data() + i * options_.samples, options_.samples);
        const bool noisy = std::ranges::max(deviations) > 0;
        if (!noisy) std::ranges::sort(values);
        for (size_t q = 0; q < options_.quantiles.size(); ++q) {
          const double level = options_.quantiles[q];
          result.quantiles[q].data()[outputs_.begin + i] = static_cast<T>(
              noisy ? mixture_quantile<T>(values, deviations, level) : sorted_quantile<T>(values, level));
        }
      }
    });
    return outputs_.end;
  }

 private:
  const MonteCarloOptions& options_;
  Range outputs_;
  Buffer<T> values_, deviations_;  // [outputs, samples]
};

}  // namespace vrnn::detail
