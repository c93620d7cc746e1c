#pragma once

#include <atomic>
#include <cmath>
#include <ctime>

#include "vrnn/core/arithmetic.hpp"

namespace vrnn::detail {

inline double get_clock_seconds(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

/// An upper bound on the latency of waking a thread, whether or not the machine is busy.
inline constexpr double wake_up_seconds = 1e-4;

/// Measures the time that the threads of one parallel region spend preempted.
class PreemptionTimer {
 public:
  /// Each thread calls this last, with the reading of its CPU clock at entry.
  void record_exit(double entry_cpu_seconds) {
    const double elapsed = get_elapsed_seconds();
    if (elapsed < wake_up_seconds) return;
    const double preempted = elapsed - (get_clock_seconds(CLOCK_THREAD_CPUTIME_ID) - entry_cpu_seconds);
    if (preempted > wake_up_seconds) preempted_seconds_.fetch_add(preempted, std::memory_order_relaxed);
  }

  [[nodiscard]] double get_elapsed_seconds() const { return get_clock_seconds() - start_seconds_; }
  [[nodiscard]] double get_preempted_seconds() const { return preempted_seconds_; }

 private:
  double start_seconds_ = get_clock_seconds();
  std::atomic<double> preempted_seconds_ = 0;
};

/// Lowers the thread count while the cores are oversubscribed: one preempted thread stalls its whole team. No result
/// depends on the thread count, so only the speed changes.
class ThreadLimiter {
 public:
  bool is_enabled = true;

  static ThreadLimiter& get_for_this_thread() {
    thread_local constinit ThreadLimiter limiter;
    return limiter;
  }

  [[nodiscard]] size_t apply_limit(size_t thread_count) {
    if (limit_ != 0 && get_clock_seconds() > retry_time_) limit_ = 0;
    return limit_ == 0 ? thread_count : std::min(thread_count, limit_);
  }

  /// Records a parallel region. `preempted_seconds` is summed over its threads.
  void record_region(size_t thread_count, double elapsed_seconds, double preempted_seconds) {
    if (!is_enabled || elapsed_seconds < wake_up_seconds) return;
    elapsed_seconds_ += elapsed_seconds;
    preempted_seconds_ += preempted_seconds;
    max_thread_count_ = std::max(max_thread_count_, thread_count);
    if (elapsed_seconds_ < interval_seconds) return;
    const double preempted_cores = preempted_seconds_ / elapsed_seconds_;
    // Require two consecutive oversubscribed intervals; thread creation inflates the first.
    const bool was_oversubscribed = std::exchange(is_oversubscribed_, preempted_cores > 0.3);
    if (is_oversubscribed_ && was_oversubscribed) {
      // A thread that shares a core gets half of it. Retry with exponential backoff.
      const auto excess_count = static_cast<size_t>(std::ceil(preempted_cores * 1.5));
      limit_ = max_thread_count_ - std::min(max_thread_count_ - 1, excess_count);
      retry_time_ = get_clock_seconds() + backoff_seconds_;
      backoff_seconds_ = std::min(2 * backoff_seconds_, max_backoff_seconds);
    } else if (!is_oversubscribed_ && limit_ == 0) {
      backoff_seconds_ = std::max(backoff_seconds_ / 2, min_backoff_seconds);
    }
    elapsed_seconds_ = preempted_seconds_ = 0;
    max_thread_count_ = 0;
  }

 private:
  static constexpr double interval_seconds = 0.02, min_backoff_seconds = 0.04, max_backoff_seconds = 1;

  size_t limit_ = 0, max_thread_count_ = 0;  // a limit of 0 is none
  double elapsed_seconds_ = 0, preempted_seconds_ = 0, retry_time_ = 0, backoff_seconds_ = min_backoff_seconds;
  bool is_oversubscribed_ = false;
};

}  // namespace vrnn::detail
