#pragma once

#include <atomic>

#include "vrnn/core/arithmetic.hpp"
#include "vrnn/core/error.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace vrnn {
namespace detail {

inline constexpr size_t max_thread_count = 1024;

// Zero means unset.
inline constinit std::atomic<size_t> process_thread_count = 0;
inline thread_local constinit size_t scoped_thread_count = 0;

inline size_t require_thread_count(const char* function, size_t thread_count) {
  require(thread_count >= 1 && thread_count <= max_thread_count, function, ": thread_count must be in [1, ",
          max_thread_count, "], got ", thread_count);
  return thread_count;
}

}  // namespace detail

/// Sets the most threads that a call uses, the caller included, for the whole process. Throws Error unless
/// `thread_count` is in [1, 1024].
inline void set_num_threads(size_t thread_count) {
  detail::process_thread_count = detail::require_thread_count("set_num_threads", thread_count);
}

/// The most threads that a call from this thread uses: that of the innermost ScopedNumThreads, or else of
/// set_num_threads, or else OpenMP's. It is 1 by default without OpenMP, and inside an OpenMP parallel region.
inline size_t get_num_threads() {
  if (detail::scoped_thread_count != 0) return detail::scoped_thread_count;
  const size_t process_count = detail::process_thread_count.load(std::memory_order_relaxed);
#ifdef _OPENMP
  if (omp_in_parallel() != 0) return 1;
  if (process_count == 0) return std::min(static_cast<size_t>(omp_get_max_threads()), detail::max_thread_count);
#endif
  return std::max<size_t>(process_count, 1);
}

/// Overrides the thread count on the calling thread during its lifetime, for example for one pass.
class [[nodiscard]] ScopedNumThreads {
 public:
  /// Throws Error unless `thread_count` is in [1, 1024].
  explicit ScopedNumThreads(size_t thread_count)
      : previous_count_(std::exchange(detail::scoped_thread_count,
                                      detail::require_thread_count("ScopedNumThreads", thread_count))) {}
  ScopedNumThreads(const ScopedNumThreads&) = delete;
  ScopedNumThreads& operator=(const ScopedNumThreads&) = delete;
  ~ScopedNumThreads() { detail::scoped_thread_count = previous_count_; }

 private:
  size_t previous_count_;
};

}  // namespace vrnn
