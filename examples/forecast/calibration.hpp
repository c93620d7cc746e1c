#pragma once

#include <deque>

#include "forecast/statistics.hpp"

namespace forecast {

/// Online conformal calibration of one lead time. A score is |error| / predicted deviation. The interval's half-width,
/// in deviations, is the conformal quantile of the latest scores, times a factor that integrates the coverage error.
class OnlineCalibrator {
 public:
  static constexpr double target_coverage = 0.9;

  /// Feedback arrives `lead_time` steps late and is correlated over as many, so a longer one adapts more slowly.
  explicit OnlineCalibrator(size_t lead_time)
      : lead_time_(lead_time),
        window_size_(std::clamp<size_t>(10 * lead_time, 250, 1000)),
        learning_rate_(std::min(0.06, 0.5 / static_cast<double>(lead_time))) {}

  /// The half-width for a forecast from `origin`, from the outcomes observed by then. Origins must ascend.
  double get_half_width(size_t origin) {
    for (; !pending_.empty() && pending_.front().target_index <= origin; pending_.pop_front())
      apply_outcome(pending_.front());
    return get_score_quantile() * std::exp(log_factor_);
  }

  /// Queues the outcome of the forecast from `origin`. It has no effect before origin + lead_time.
  void add_outcome(size_t origin, double score, bool is_covered) {
    pending_.push_back({origin + lead_time_, score, is_covered});
  }

 private:
  struct Outcome {
    size_t target_index;
    double score;
    bool is_covered;
  };

  [[nodiscard]] size_t get_conformal_rank() const {
    return static_cast<size_t>(std::ceil(target_coverage * static_cast<double>(scores_.size() + 1) - 1e-9));
  }

  [[nodiscard]] double get_score_quantile() const {
    if (get_conformal_rank() <= scores_.size()) return sorted_scores_[get_conformal_rank() - 1];
    constexpr double normal_quantile = 1.645;
    return scores_.empty() ? normal_quantile : std::max(normal_quantile, sorted_scores_.back());
  }

  void apply_outcome(const Outcome& outcome) {
    // The bounds limit integrator windup while the window of scores catches up with a regime change.
    constexpr double min_log_factor = -0.7, max_log_factor = 1.5;
    log_factor_ += learning_rate_ * (target_coverage - (outcome.is_covered ? 1 : 0));
    log_factor_ = std::clamp(log_factor_, min_log_factor, max_log_factor);
    scores_.push_back(outcome.score);
    sorted_scores_.insert(std::ranges::upper_bound(sorted_scores_, outcome.score), outcome.score);
    if (scores_.size() <= window_size_) return;
    sorted_scores_.erase(std::ranges::lower_bound(sorted_scores_, scores_.front()));
    scores_.pop_front();
  }

  size_t lead_time_, window_size_;
  double learning_rate_, log_factor_ = 0;
  std::deque<Outcome> pending_;
  std::deque<double> scores_;
  std::vector<double> sorted_scores_;
};

}  // namespace forecast
