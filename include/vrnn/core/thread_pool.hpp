#pragma once

#include <pthread.h>
#include <sched.h>

#include <condition_variable>
#include <mutex>
#include <vector>

#include "vrnn/core/cpu.hpp"
#include "vrnn/core/function_ref.hpp"
#include "vrnn/core/thread_count.hpp"
#include "vrnn/core/thread_limiter.hpp"

// OpenMP's own threads are not used: GCC's runtime deadlocks in a forked child, cannot wake only some of its threads,
// and keeps them running after a shared library unloads.
namespace vrnn::detail {

/// One iteration of a busy wait. A long wait means that the awaited thread was preempted, so it yields the core.
inline void pause_spin(size_t spin_count) {
  if (spin_count > 1000) {
    sched_yield();
    return;
  }
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/// A thread that runs one job at a time for the caller that has acquired it.
class alignas(cache_line) Worker {
 public:
  using Job = FunctionRef<size_t>;

  std::atomic<bool> is_acquired = false;
  Worker* next = nullptr;  // in its owner's list

  /// Null if the system refuses another thread.
  static Worker* try_create() {
    auto* const worker = new (std::nothrow) Worker;
    if (worker && pthread_create(&worker->thread_, nullptr, run_thread, worker) == 0) return worker;
    delete worker;
    return nullptr;
  }

  static void destroy(Worker* worker) {
    worker->signal(State::stopping);
    pthread_join(worker->thread_, nullptr);
    delete worker;
  }

  /// Starts `job(rank)`, which must not throw.
  void start(const Job& job, size_t rank) {
    job_ = &job;
    rank_ = rank;
    signal(State::assigned);
  }

  /// Waits for the job. One that has not begun is cancelled, so a caller never waits for a thread to wake up.
  void finish_or_cancel() {
    State expected = State::assigned;
    if (state_.compare_exchange_strong(expected, State::idle)) return;
    for (size_t spin_count = 0; state_.load(std::memory_order_acquire) != State::idle;) pause_spin(++spin_count);
  }

 private:
  enum class State { idle, assigned, running, stopping };

  /// Longer than the serial gaps of a training step, so that the thread sleeps only between steps.
  static constexpr double max_spin_seconds = 1e-3;

  void signal(State state) {
    state_ = state;
    if (!is_sleeping_) return;
    const std::lock_guard lock(mutex_);
    wake_up_.notify_one();
  }

  void wait_for_signal() {
    const double deadline = get_clock_seconds() + max_spin_seconds;
    for (size_t spin_count = 1; state_ == State::idle; ++spin_count) {
      pause_spin(spin_count);
      if (spin_count % 64 != 0 || get_clock_seconds() < deadline) continue;
      std::unique_lock lock(mutex_);
      is_sleeping_ = true;
      if (state_ == State::idle) wake_up_.wait(lock);
      is_sleeping_ = false;
      return;
    }
  }

  /// OMP_PROC_BIND pins the main thread to one place, and new threads would inherit that.
  static void allow_all_openmp_places() {
#if defined(_OPENMP) && defined(__linux__)
    cpu_set_t cpus{};
    for (int place = 0; place < omp_get_num_places(); ++place) {
      std::vector<int> ids(static_cast<size_t>(omp_get_place_num_procs(place)));
      omp_get_place_proc_ids(place, ids.data());
      for (const int id : ids) CPU_SET(static_cast<size_t>(id), &cpus);
    }
    if (CPU_COUNT(&cpus) > 0) sched_setaffinity(0, sizeof cpus, &cpus);
#endif
  }

  static void* run_thread(void* argument) {
    Worker& self = *static_cast<Worker*>(argument);
    allow_all_openmp_places();
    while (self.state_ != State::stopping) {
      self.wait_for_signal();
      State expected = State::assigned;
      if (!self.state_.compare_exchange_strong(expected, State::running)) continue;
      (*self.job_)(self.rank_);
      self.state_.store(State::idle, std::memory_order_release);
    }
    return nullptr;
  }

  std::atomic<State> state_ = State::idle;
  std::atomic<bool> is_sleeping_ = false;
  const Job* job_ = nullptr;
  size_t rank_ = 0;
  pthread_t thread_{};
  std::mutex mutex_;
  std::condition_variable wake_up_;
};

/// The process's workers. Concurrent callers share them, so it never holds more than the largest single request.
/// Like BlockCache it is trivially destructible; its threads end at exit, or when its shared library unloads.
class ThreadPool {
 public:
  static ThreadPool& get_instance() {
    static constinit ThreadPool pool;
    static const struct Lifetime {
      Lifetime() {
        pthread_atfork([] { pool.mutex_.lock(); }, [] { pool.mutex_.unlock(); }, [] { pool.reset_in_child(); });
      }
      ~Lifetime() { pool.stop(); }
    } lifetime;
    return pool;
  }

  /// A list of up to `count` workers, linked by `next`. It takes a lock only to create threads.
  Worker* acquire(size_t count) {
    if (worker_count_ < count) grow(count);
    Worker* list = nullptr;
    for (size_t i = 0; i < worker_count_ && count > 0; ++i) {
      Worker* const worker = workers_[i];
      if (worker->is_acquired.exchange(true)) continue;
      worker->next = std::exchange(list, worker);
      --count;
    }
    return list;
  }

  static void release(Worker* list) {
    while (list) std::exchange(list, list->next)->is_acquired = false;
  }

 private:
  void grow(size_t count) {
    const std::lock_guard lock(mutex_);
    while (!is_stopped_ && worker_count_ < std::min(count, max_thread_count)) {
      workers_[worker_count_] = Worker::try_create();
      if (!workers_[worker_count_]) return;
      ++worker_count_;
    }
  }

  /// The child of a fork has none of the threads. Their objects stay allocated, since their locks may be held.
  void reset_in_child() {
    worker_count_ = 0;
    mutex_.unlock();
  }

  /// A worker that another thread is still using is left to the end of the process.
  void stop() {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
    for (Worker* const worker : std::span(workers_.data(), worker_count_.exchange(0))) {
      if (!worker->is_acquired.exchange(true)) Worker::destroy(worker);
    }
  }

  std::mutex mutex_;
  std::array<Worker*, max_thread_count> workers_{};
  std::atomic<size_t> worker_count_ = 0;
  bool is_stopped_ = false;
};

}  // namespace vrnn::detail
