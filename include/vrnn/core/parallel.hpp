#pragma once

#include <exception>

#include "vrnn/core/denormals.hpp"
#include "vrnn/core/memory.hpp"
#include "vrnn/core/thread_pool.hpp"

namespace vrnn::detail {

/// Work is counted in a GEMM's multiply-adds. One element of an element-wise loop costs about this many.
inline constexpr size_t element_work = 24;

/// The least work that pays for one more thread.
inline constexpr size_t min_work_per_thread = size_t{1} << 19;

/// For code that never runs next to OpenBLAS's GEMMs.
inline size_t select_native_thread_count(size_t work) {
  const size_t useful_count = work / min_work_per_thread;
  if (useful_count <= 1) return 1;
  return ThreadLimiter::get_for_this_thread().apply_limit(std::min(useful_count, get_num_threads()));
}

inline size_t select_thread_count(size_t work) {
  // OpenBLAS's idle threads and ours would spin on each other's cores, so only one of the two gets threads.
  return get_gemm_backend() == GemmBackend::openblas ? 1 : select_native_thread_count(work);
}

/// One thread's view of a parallel region. By default, a team of one.
class Team {
 public:
  /// What the threads share.
  struct alignas(cache_line) Barrier {
    std::atomic<size_t> arrival_count = 0;
    std::atomic<bool> has_failed = false;
  };

  /// Unwinds a thread whose team will never reach the barrier.
  struct Cancellation {};

  size_t rank = 0, size = 1;

  Team() = default;
  Team(size_t thread_rank, size_t thread_count, Barrier& barrier)
      : rank(thread_rank), size(thread_count), barrier_(&barrier) {}

  /// Waits for all threads. Throws Cancellation if one of them has thrown.
  void synchronize() {
    if (size == 1) return;
    expected_count_ += size;
    barrier_->arrival_count.fetch_add(1, std::memory_order_acq_rel);
    for (size_t spin_count = 0; barrier_->arrival_count.load(std::memory_order_acquire) < expected_count_;) {
      if (barrier_->has_failed.load(std::memory_order_relaxed)) throw Cancellation{};
      pause_spin(++spin_count);
    }
  }

 private:
  Barrier* barrier_ = nullptr;
  size_t expected_count_ = 0;
};

/// Runs `body` on up to `thread_count` threads, and rethrows the first exception. A thread that has not begun when the
/// caller's own `body` returns is cancelled, so `body` must either synchronize or take over the others' work.
[[gnu::noinline]] inline void run_team(size_t thread_count, FunctionRef<Team&> body) {
  Worker* const workers = thread_count > 1 ? ThreadPool::get_instance().acquire(thread_count - 1) : nullptr;
  if (!workers) {
    [[maybe_unused]] const FlushDenormals flush;
    Team team;
    return body(team);
  }
  size_t team_size = 1;
  for (const Worker* worker = workers; worker; worker = worker->next) ++team_size;
  Team::Barrier barrier;
  std::exception_ptr error;
  PreemptionTimer timer;
  const auto run_member = [&](size_t rank) {
    const double entry_cpu_seconds = get_clock_seconds(CLOCK_THREAD_CPUTIME_ID);
    [[maybe_unused]] const FlushDenormals flush;
    const ScopedNumThreads serial_inside(1);
    try {
      Team team(rank, team_size, barrier);
      body(team);
    } catch (...) {
      if (!barrier.has_failed.exchange(true)) error = std::current_exception();
    }
    timer.record_exit(entry_cpu_seconds);
  };
  const Worker::Job job(run_member);
  size_t rank = team_size;
  for (Worker* worker = workers; worker; worker = worker->next) worker->start(job, --rank);
  run_member(0);
  for (Worker* worker = workers; worker; worker = worker->next) worker->finish_or_cancel();
  ThreadPool::release(workers);
  ThreadLimiter::get_for_this_thread().record_region(team_size, timer.get_elapsed_seconds(),
                                                     timer.get_preempted_seconds());
  if (error) std::rethrow_exception(error);
}

/// Calls `task(index, rank)` for each index in [0, task_count), where rank < thread_count identifies the thread. Each
/// thread runs its own partition in order, then steals from the others. No result may depend on the rank.
[[gnu::noinline]] inline void parallel_for(size_t task_count, size_t thread_count, FunctionRef<size_t, size_t> task) {
  thread_count = std::min(thread_count, task_count);
  if (thread_count <= 1) {
    [[maybe_unused]] const FlushDenormals flush;
    for (size_t index = 0; index < task_count; ++index) task(index, 0);
    return;
  }
  struct alignas(cache_line) Counter {
    std::atomic<size_t> started_count = 0;
  };
  std::vector<Counter> counters(thread_count);
  run_team(thread_count, [&](Team& team) {
    for (size_t k = 0; k < thread_count; ++k) {
      const size_t owner = (team.rank + k) % thread_count;
      const Range tasks = partition_range(task_count, thread_count, owner);
      while (true) {
        const size_t index = tasks.begin + counters[owner].started_count++;
        if (index >= tasks.end) break;
        task(index, team.rank);
      }
    }
  });
}

/// Splits `count` items of `item_work` each into ranges that start at multiples of `grain`, and runs them in parallel.
[[gnu::noinline]] inline void parallel_ranges(size_t count, size_t item_work, FunctionRef<Range> body,
                                              size_t grain = 1) {
  const size_t thread_count = select_thread_count(count * item_work);
  const size_t part_count = std::min(ceil_div(count, grain), thread_count == 1 ? 1 : thread_count * 8);
  parallel_for(part_count, thread_count,
               [&](size_t part, size_t /*rank*/) { body(partition_range(count, part_count, part, grain)); });
}

/// Uninitialised memory for each thread of one parallel_for.
template <class T>
class Workspace {
 public:
  Workspace(size_t thread_count, size_t element_count)
      : stride_(round_up(element_count, cache_line / sizeof(T))), buffer_(thread_count * stride_) {}

  T* operator[](size_t rank) { return buffer_.data() + rank * stride_; }

 private:
  size_t stride_;
  Buffer<T> buffer_;
};

}  // namespace vrnn::detail
