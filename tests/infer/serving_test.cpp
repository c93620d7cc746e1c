// A program of its own, since it counts allocations and locks.
#include "support/resource_counters.hpp"
#include "support/support.hpp"

using namespace test;

TEST_CASE("in steady state a prepared call takes no lock, and makes a few allocations") {
  const ScopedNumThreads threads(1);
  for (const Precision precision : {Precision::float32, Precision::int8}) {
    const auto layer = prepare_for_inference(Recurrent<VariationalDropout<LSTM>>({256, 256}, Key()), {precision});
    for (const size_t time : {1UZ, 50UZ}) {
      const Var x = random<float>({time, 8, 256});
      auto state = layer.start();
      layer(Pass::eval(), x, state);
      const ResourceUse use = measure_resources([&] { layer(Pass::eval(), x, state); });
      CHECK(use.allocation_count <= 4);  // the pass, the output's elements and owner, and the workspace
      CHECK(use.lock_count == 0);
    }
  }
}

TEST_CASE("a prepared language model unpacks none of its matrices") {
  const LanguageModel<GRU> model({.vocabulary = 4000, .hidden = 128, .tied = true}, Key());
  set_cache_limit(0);  // or a recycled block would go uncounted
  const auto prepared = prepare_for_inference(model);
  const ResourceUse use = measure_resources([&] {
    const auto copy = prepared;  // NOLINT(performance-unnecessary-copy-initialization): the copy is under test
    copy(Pass::eval(), random_tokens({1, 1}, 4000));
  });
  CHECK(use.allocated_bytes < model.rnn.layers[0].weight_hh.size() * sizeof(float));
}
