#include "bench.hpp"
#include "vrnn/kernel/rows.hpp"

namespace bench {

/// Independent multiply-adds on the widest vectors, with no memory traffic, on all threads at once.
Json peak() {
  static constexpr size_t chain_count = 12, iteration_count = 5'000'000;
  const size_t thread_count = vrnn::get_num_threads();
  const auto run_chains = []<class V>() VRNN_INLINE_LAMBDA {
    V sums[chain_count];
#pragma GCC unroll 12
    for (size_t i = 0; i < chain_count; ++i) {
      sums[i] = V(i);
      sums[i].keep_in_register();
    }
    for (size_t iteration = 0; iteration < iteration_count; ++iteration) {
#pragma GCC unroll 12
      for (V& sum : sums) sum = fma(sum, V(0.5F), V(1));
    }
    V total(0);
#pragma GCC unroll 12
    for (const V& sum : sums) total += sum;
    [[maybe_unused]] const volatile float result = vrnn::kernel::sum_lanes(total);
  };
  const double ms = median_ms(2, 21, [&](size_t /*run*/) {
    vrnn::detail::parallel_for(thread_count, thread_count,
                               [&](size_t /*task*/, size_t /*rank*/) { vrnn::kernel::dispatch<float>(run_chains); });
  });
  const size_t fma_count = chain_count * iteration_count * vrnn::kernel::get_lane_count<float>() * thread_count;
  return {{"threads", thread_count},
          {"isa", get_name(vrnn::get_instruction_set())},
          {"gemm_backend", get_name(vrnn::get_gemm_backend())},
          {"gflops", 2e-6 * static_cast<double>(fma_count) / ms}};
}

}  // namespace bench
