#include <sys/wait.h>

#include <set>
#include <thread>

#include "support/support.hpp"

using namespace test;

namespace {

/// The threads that ran a team of `size`.
std::set<std::thread::id> get_team_threads(size_t size) {
  std::vector<std::thread::id> ids(size);
  detail::run_team(size, [&](detail::Team& team) {
    ids[team.rank] = std::this_thread::get_id();
    team.synchronize();
  });
  return {ids.begin(), ids.end()};
}

struct RejectNaN {
  template <class T>
  static void value(const T* x, T* y, size_t count) {
    if (std::isnan(x[0])) throw std::domain_error("x is NaN");
    std::copy_n(x, count, y);
  }
  template <class T>
  static void add_gradient(const T* /*x*/, const T* /*y*/, const T* dy, T* dx, size_t count) {
    kernel::copy_row(dy, dx, count, kernel::WriteMode::accumulate);
  }
};

struct ThrowingCell {
  static constexpr auto step() { return sym::next(sym::set<"h">(rowwise<RejectNaN>(sym::gate<"h">))); }
};

}  // namespace

TEST_CASE("teams of different sizes reuse the same threads") {
  const auto large = get_team_threads(5), small = get_team_threads(2);
  CHECK(large.size() == 5);
  CHECK(small.size() == 2);
  CHECK(std::ranges::includes(large, small));
  CHECK(get_team_threads(5) == large);
}

TEST_CASE("every task runs once, and an error reaches the caller") {
  for (const size_t thread_count : {1UZ, 2UZ, 5UZ}) {
    std::vector<int> counts(37);
    detail::parallel_for(counts.size(), thread_count,
                         [&](size_t task, size_t rank) { counts[task] += rank < thread_count ? 1 : 2; });
    CHECK(counts == std::vector<int>(37, 1));
    CHECK_REFUSED(detail::parallel_for(9, thread_count, [](size_t task, size_t) { require(task != 7, "task seven"); }),
                  "seven");
  }
}

TEST_CASE("an exception on any thread of a synchronized team reaches the caller") {
  for (size_t failing_rank = 0; failing_rank < 3; ++failing_rank) {
    const auto run = [&](detail::Team& team) {
      for (size_t step = 0; step < 5; ++step) {
        require(step < 2 || team.rank != failing_rank, "failed at step two");
        team.synchronize();
      }
    };
    CHECK_REFUSED(detail::run_team(3, run), "failed at step two");
  }
  Tensor<float> x = zeros({20, 1, 4});
  x(3, 0, 0) = NAN;
  const Recurrent<ThrowingCell> rnn({.input = 4, .hidden = 512}, Key());
  CHECK_THROWS_AS(on_threads(2, [&] { return rnn(Pass::eval(), x); }), std::domain_error);
}

// ThreadSanitizer and user-mode emulators cannot start threads in the child of a multi-threaded process.
#if !__has_feature(thread_sanitizer) && !defined(VRNN_EMULATED)
TEST_CASE("the child of a fork can run a team") {
  REQUIRE(get_team_threads(3).size() == 3);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(get_team_threads(3).size() == 3 && zeros({1000, 1000})(9, 9) == 0 ? 0 : 1);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
}
#endif

TEST_CASE("the thread count can be set for the process and for a scope") {
  const size_t initial_count = get_num_threads();
  const bool is_native = get_gemm_backend() == GemmBackend::native;
  detail::ThreadLimiter::get_for_this_thread() = {};
  set_num_threads(7);
  {
    const ScopedNumThreads scope(3);
    CHECK(get_num_threads() == 3);
    CHECK(detail::select_thread_count(size_t{1} << 40) == (is_native ? 3 : 1));
    CHECK(detail::select_thread_count(1000) == 1);
    std::jthread([] { CHECK(get_num_threads() == 7); }).join();
  }
  CHECK(get_num_threads() == 7);
  CHECK_REFUSED(set_num_threads(0), "thread_count must be in [1, 1024], got 0");
  set_num_threads(initial_count);
}

TEST_CASE("the thread count drops only after two oversubscribed intervals") {
  const auto get_limit_after = [](size_t interval_count, double preempted_cores) {
    detail::ThreadLimiter limiter;
    for (size_t i = 0; i < interval_count; ++i) limiter.record_region(16, 0.03, 0.03 * preempted_cores);
    return limiter.apply_limit(16);
  };
  CHECK(get_limit_after(9, 0.1) == 16);
  CHECK(get_limit_after(1, 4) == 16);
  CHECK(get_limit_after(9, 0.5) == 15);
  CHECK(get_limit_after(9, 15) == 1);
}

TEST_CASE("Key::below refuses an empty range") { CHECK_REFUSED(Key().below(0, 1), "bound must be at least 1"); }
