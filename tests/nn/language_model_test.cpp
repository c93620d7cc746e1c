#include <set>
#include <thread>

#include "support/support.hpp"

using namespace test;

namespace {

/// One window of a two-layer model with given masks, against PyTorch in double.
template <class Cell>
void check_reference_case(const std::string& name) {
  CAPTURE(name);
  const auto file = Safetensors::read(reference_directory() / "gradients" / (name + ".safetensors"));
  const auto get = [&](const std::string& tensor) { return file.get<double>(tensor); };
  LanguageModel<VariationalDropout<Cell>, double> model({.vocabulary = 13, .hidden = 19, .embedding = 11}, Key());
  load(file, model.embedding, "embedding.");
  load(file, model.rnn, "rnn.");
  load(file, model.decoder, "decoder.");

  auto state = model.start();
  state.words.mask = get("mask.word");
  const std::array<std::string, 2> states{"h", "c"};
  for (size_t k = 0; k < 2; ++k) {
    auto& layer = state.rnn.layers[k];
    DropoutMasks<double> masks{get("mask.input_l" + std::to_string(k)), get("mask.state_l" + std::to_string(k))};
    if (k == 1) masks.output = get("mask.output");
    layer.hold(masks);
    for (size_t s = 0; s < layer.values.size(); ++s) layer.values[s] = part(get("initial." + states[s]), k);
  }

  const Tokens tokens = file.get<Token>("tokens");
  const auto steps = [&](size_t first) { return to_tensor(std::span(tokens.data() + first * 3, 21), {7, 3}); };
  const auto pass = Pass::train(Key());
  const Var loss = cross_entropy(model(pass, steps(0), state), steps(1), {Reduction::per_sequence});
  const auto gradients = pass.backward(loss);

  CHECK(std::abs(loss.item() - get("loss")(0)) < 1e-9);
  for (size_t k = 0; k < 2; ++k) {
    const auto& values = state.rnn.layers[k].values;
    for (size_t s = 0; s < values.size(); ++s)
      CHECK(distance(values[s].value(), part(get("final." + states[s]), k)) < 1e-9);
  }
  size_t checked = 0;
  for_each_parameter(model, [&](const std::string& parameter_name, const Parameter<double>& parameter) {
    CAPTURE(parameter_name);
    Tensor<double> expected = get("grad." + parameter_name);
    if (parameter_name.starts_with("rnn.bias_hh")) expected = part(expected.reshape({3, 19}), 2);  // the GRU's n alone
    CHECK(distance(gradients[parameter], expected) < 1e-9);
    ++checked;
  });
  CHECK(checked == (std::same_as<Cell, GRU> ? 11 : 9));
}

/// The identity, which records the threads that call it.
struct RecordThread : op::Identity {
  static inline std::mutex mutex;
  static inline std::set<std::thread::id> threads;

  [[gnu::noinline]] static void record() {
    const std::lock_guard lock(mutex);
    threads.insert(std::this_thread::get_id());
  }
  template <class V>
  static V value(const V& x) {
    record();
    return x;
  }
};

struct RecordingLSTM {
  static constexpr auto step() {
    using namespace sym;
    auto c = sigmoid(gate<"f">) * prev<"c"> + sigmoid(gate<"i">) * tanh(gate<"g">);
    return next(set<"h">(elementwise<RecordThread>(sigmoid(gate<"o">) * tanh(c))), set<"c">(c));
  }
};

}  // namespace

TEST_CASE("loss, final state and gradients match PyTorch's") {
  for (const std::string masks : {"_tied", "_per_gate"}) {
    check_reference_case<LSTM>("lstm" + masks);
    check_reference_case<GRU>("gru" + masks);
    check_reference_case<ResetBeforeGRU>("gru_reset_before" + masks);
  }
}

TEST_CASE("a tied model's embedding gets the gradients of both its uses") {
  LanguageModel<VariationalDropout<LSTM>, double> model(
      {.vocabulary = 9, .hidden = 5, .tied = true, .dropout = {0.3, 0.3, 0.3}, .word_dropout = 0.3}, Key());
  const auto result = check_gradients(model, [&](const Pass& pass) {
    return cross_entropy(model(pass, random_tokens({12, 3}, 9)), random_tokens({12, 3}, 9, 1));
  });
  CHECK_MESSAGE(result.passed, result);
  CHECK(parameter_count(model) == 9 * 5 + 2 * (20 * 5 + 20 * 5 + 20) + 9);
}

TEST_CASE("a language model has one mask at each boundary") {
  const LanguageModel<VariationalDropout<LSTM>> model({.vocabulary = 9, .hidden = 5, .dropout = {0.3, 0.3, 0.3}},
                                                      Key());
  auto state = model.start();
  model(Pass::train(Key()), random_tokens({2, 3}, 9), state);
  CHECK(state.rnn.layers[0].masks().input);
  CHECK(!state.rnn.layers[0].masks().output);
  CHECK(state.rnn.layers[1].masks().input);
  CHECK(state.rnn.layers[1].masks().output);
}

TEST_CASE("a language model refuses bad tokens and shapes") {
  const LanguageModel<LSTM> model({.vocabulary = 9, .hidden = 5}, Key());
  CHECK_REFUSED(model(Pass::eval(), Tokens{{1, 9}}), "id 9 is out of range: there are 9");
  CHECK_REFUSED(model(Pass::eval(), Tokens{{1, -1}}), "id -1 is out of range");
  CHECK_REFUSED(model(Pass::eval(), Tokens{1, 2}), "must be [time, batch], but are [2]");
  CHECK_REFUSED(cross_entropy(model(Pass::eval(), Tokens{{1, 2}}), Tokens{{1, 9}}), "target 9 is out of range");
  CHECK_REFUSED(cross_entropy(model(Pass::eval(), Tokens{{1, 2}}), Tokens{1, 2}),
                "has shape [2], but must have [1, 2]");
  CHECK_REFUSED(LanguageModel<LSTM>({.vocabulary = 9}, Key()), "hidden is 0");
  CHECK_REFUSED(LanguageModel<LSTM>({.vocabulary = 9, .hidden = 5, .embedding = 4, .tied = true}, Key()),
                "a tied embedding");
}

TEST_CASE("training gives the same bits on any number of threads") {
  // Wide enough for threads to share a step's columns at batch 3, and its rows at batch 120.
  for (const auto& [batch, probability] : {std::pair(3UZ, 0.8), {3UZ, 0.1}, {120UZ, 0.5}, {120UZ, 0.1}}) {
    if (is_emulated && batch > 3) continue;  // it would take minutes
    const auto train = [&] {
      LanguageModel<VariationalDropout<RecordingLSTM>> model(
          {.vocabulary = 700, .hidden = 330, .layers = 1, .dropout = {probability, probability, probability}}, Key());
      Sgd sgd(model, {.rate = 1});
      const auto pass = Pass::train(Key(1));
      auto gradients =
          pass.backward(cross_entropy(model(pass, random_tokens({9, batch}, 700)), random_tokens({9, batch}, 700, 1)));
      clip_norm(gradients, 0.01);
      sgd.update(model, gradients);
      return model;
    };
    const auto expected = on_threads(1, train);
    for (const int thread_count : {2, 5, 16}) {
      RecordThread::threads.clear();
      CHECK(same_weights(expected, on_threads(thread_count, train)));
      // A synchronized team always runs on all its threads. Independent tasks may all be stolen by one.
      if (batch == 3) CHECK((RecordThread::threads.size() > 1) == (get_gemm_backend() == GemmBackend::native));
    }
  }
}

TEST_CASE("eight threads can share one const model") {
  const LanguageModel<VariationalDropout<LSTM>> model({.vocabulary = 300, .hidden = 64, .dropout = {0.3, 0.3, 0.3}},
                                                      Key());
  const auto run = [&](size_t seed) {
    const auto pass = Pass::train(Key(seed));
    const Tokens tokens = random_tokens({10, 8}, 300, seed);
    return pass.backward(cross_entropy(model(pass, tokens), tokens))[model.embedding.weight];
  };
  std::array<Tensor<float>, 8> results;
  {
    std::array<std::jthread, 8> threads;
    for (size_t i = 0; i < 8; ++i) threads[i] = std::jthread([&, i] { results[i] = run(i); });
  }
  for (size_t i = 0; i < 8; ++i) CHECK(results[i] == run(i));
}
