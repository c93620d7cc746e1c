#pragma once

#include <array>
#include <csignal>
#include <cstddef>

namespace lm {

/// While it exists, SIGINT, SIGTERM and SIGHUP are recorded instead of ending the process, so that training can save a
/// checkpoint. It also ignores SIGPIPE for the rest of the process: a closed log pipe becomes a write error.
class StopSignals {
 public:
  StopSignals() {
    std::signal(SIGPIPE, SIG_IGN);
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      previous_handlers_[i] = std::signal(numbers[i], [](int number) { received_ = number; });
      if (numbers[i] == SIGHUP && previous_handlers_[i] == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // under nohup
    }
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    for (std::size_t i = 0; i < numbers.size(); ++i) std::signal(numbers[i], previous_handlers_[i]);
  }

  /// The number of the latest signal, or 0.
  static int get_received() { return received_; }

 private:
  static constexpr std::array numbers{SIGINT, SIGTERM, SIGHUP};
  static inline volatile std::sig_atomic_t received_ = 0;

  std::array<void (*)(int), numbers.size()> previous_handlers_{};
};

}  // namespace lm
