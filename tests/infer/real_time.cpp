// A program of its own: it counts allocations and locks, and links to vrnn::stream alone.
#include <doctest/doctest.h>

#include <vrnn/stream.hpp>

#include "support/resource_counters.hpp"

#if defined(_OPENMP) || defined(CBLAS_H)
#error "vrnn::stream must bring in neither OpenMP nor BLAS"
#endif

using namespace vrnn;
using test::measure_resources;

namespace {

template <class Type>
concept Complete = requires { sizeof(Type); };
static_assert(!Complete<Var<float>>, "<vrnn/stream.hpp> must not include the tape");

std::ptrdiff_t count_threads() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

}  // namespace

TEST_CASE("the counters see small and large allocations, and locks") {
  for (const size_t size : {10UZ, 1'000'000UZ}) {
    release_memory();
    CHECK(measure_resources([&] { const detail::Buffer<float> buffer(size); }).allocation_count == 1);
  }
  std::mutex mutex;
  CHECK(measure_resources([&] { const std::lock_guard lock(mutex); }).lock_count == 1);
}

TEST_CASE(
    "steps, blocks and resets allocate nothing, take no lock, start no thread, and keep the floating-point mode") {
  set_cache_limit(0);  // or a recycled block would go uncounted
  const auto int8_layer = prepare_for_inference(RecurrentWeights<GRU>({40, 40}), {Precision::int8});
  const Parameter<float> gain(full({40}, 1));
  StreamChain chain(Stream<LSTM, float, 1, 16>(RecurrentWeights<LSTM>({1, 16})),
                    Stream(RecurrentWeights<LayerNormLSTM>({16, 40})), ResidualStream(Stream(int8_layer)),
                    LayerNormStream(gain, gain), LinearStream(LinearWeights<float>({40, 1})));
  BatchedStream batched(int8_layer, 3);
  std::vector<float> saved(chain.state_size()), block(200, 0.5F);
  float total = 0;
  const test::ResourceUse use = measure_resources([&] {
    for (int i = 0; i < 4800; ++i) {
      const float sample = std::sin(static_cast<float>(i));
      total += std::abs(chain.step({&sample, 1})[0]);
      if (i == 100) chain.copy_state(saved);
      if (i == 200) chain.restore(saved);
      if (i == 2400) chain.reset();
      if (i % 100 != 0) continue;
      if (!chain.process(block, block)) total = NAN;
      const std::array rows{*batched.join(), *batched.join()};
      total += std::abs(batched.step(rows, std::span(block).first(80)).back());
      for (const size_t row : rows) batched.leave(row);
    }
  });
  CHECK(use.allocation_count == 0);
  CHECK(use.lock_count == 0);
  CHECK(count_threads() == 1);
  CHECK((std::isfinite(total) && total > 0));
  const volatile float tiny = std::numeric_limits<float>::min();
  CHECK(tiny / 4 > 0);
}

TEST_CASE("64 streams of a prepared 512-unit LSTM add under 6 MB to its weights") {
  set_cache_limit(0);
  const auto layer = prepare_for_inference(RecurrentWeights<LSTM>({512, 512}));
  size_t weight_bytes = 0;
  for (const auto* matrix : {&layer.weight_ih, &layer.weight_hh})
    weight_bytes += matrix->get_packed_weights()->get_byte_count();
  CHECK(weight_bytes < 8'500'000);
  std::vector<Stream<LSTM>> streams;
  streams.reserve(64);
  const test::ResourceUse use = measure_resources([&] {
    for (size_t i = 0; i < 64; ++i) streams.emplace_back(layer);
  });
  CHECK(use.allocated_bytes < 6'000'000);
}
