#pragma once

#include <cstdint>

#include "vrnn/core/cpu.hpp"

namespace vrnn::kernel {

/// Prefetches a range of memory a little at each iteration of a loop, so that arithmetic hides the latency.
class Prefetcher {
 public:
  Prefetcher() = default;
  /// Spreads `count` elements over `iteration_count` iterations, at up to `max_step` bytes each.
  template <class T>
  Prefetcher(const T* data, size_t count, size_t iteration_count, size_t max_step = detail::cache_line)
      : address_(reinterpret_cast<std::uintptr_t>(data)),
        step_(std::min(max_step, ceil_div(count * sizeof(T), iteration_count + 1))) {}

  /// Starts again at `data`, at the same pace.
  void move_to(const void* data) { address_ = reinterpret_cast<std::uintptr_t>(data); }

  /// Prefetches `LineCount` cache lines, and advances by `iteration_count` iterations.
  template <size_t LineCount>
  VRNN_INLINE void advance(size_t iteration_count) {
#pragma GCC unroll 8
    for (size_t line = 0; line != LineCount; ++line) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(address_ + line * detail::cache_line), 0, 2);
    }
    address_ += iteration_count * step_;
  }

 private:
  // An integer, because it may pass the end of the range. The default is a valid address: an invalid one is slow.
  std::uintptr_t address_ = reinterpret_cast<std::uintptr_t>(&detail::cache_line);
  size_t step_ = 0;
};

/// `near` covers the next call's operands, and `far` the next task's.
struct Prefetchers {
  Prefetcher near_prefetch, far_prefetch;
};

}  // namespace vrnn::kernel
