#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <format>
#include <string>

#include "common/log.hpp"
#include "lm/encoded_text.hpp"

namespace lm {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  double lap() {
    const double elapsed = seconds();
    start_ = Clock::now();
    return elapsed;
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// As in 1:05:09.
inline std::string clock_time(double seconds) {
  const auto whole = static_cast<long>(seconds);
  return std::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

/// A bar on a terminal, and a plain line now and then anywhere else.
class Progress {
 public:
  struct Status {
    size_t epoch, epochs;
    double epoch_done, perplexity, unknown_fraction;
    size_t tokens_per_step, steps_left;
  };

  explicit Progress(std::FILE* out) : out_(out), on_terminal_(isatty(fileno(out)) != 0) {}

  void count_step(const Status& status, double seconds) {
    ++steps_;
    seconds_ += seconds;
    if (shown_.seconds() < (on_terminal_ ? 0.2 : 30)) return;
    shown_.lap();
    const double step_seconds = seconds_ / static_cast<double>(steps_);
    const std::string left = clock_time(step_seconds * static_cast<double>(status.steps_left));
    const std::string done(static_cast<size_t>(status.epoch_done * 16), '=');
    show(std::format("epoch {}/{} {}{:3.0f}%  perplexity {:.1f} ({})  {:.0f} tokens/s  {} left{}", status.epoch,
                     status.epochs, on_terminal_ ? std::format("[{:16}] ", done) : "", 100 * status.epoch_done,
                     status.perplexity, format_unknown(status.unknown_fraction),
                     static_cast<double>(status.tokens_per_step) / step_seconds, left, on_terminal_ ? "" : "\n"));
  }

  [[nodiscard]] double ms_per_step() const { return steps_ == 0 ? 0 : 1e3 * seconds_ / static_cast<double>(steps_); }

  /// Prints a line that the bar does not overwrite.
  template <class... Values>
  void log_line(std::format_string<Values...> format, Values&&... values) {
    show(std::format(format, std::forward<Values>(values)...) + '\n');
  }

 private:
  void show(const std::string& text) {
    if (!on_terminal_) return program::log(out_, "{}", text);
    if (text.ends_with('\n')) return program::log(out_, "\r\033[K{}", text);
    // Disables line wrapping for the bar, because a carriage return goes back only one row.
    program::log(out_, "\r\033[K\033[?7l{}\033[?7h", text);
  }

  std::FILE* out_;
  bool on_terminal_;
  Stopwatch shown_;
  size_t steps_ = 0;
  double seconds_ = 0;
};

}  // namespace lm
