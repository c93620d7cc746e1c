#include "support/support.hpp"

using namespace test;

namespace {

template <class Rule>
void check_twenty_steps(const std::string& name, const Rule& rule) {
  CAPTURE(name);
  Embedding<double> model({6, 3}, Key());
  model.weight.value() = torch("optimisers.start");
  Optimiser<Rule> optimiser(model, rule);
  for (size_t step = 0; step < 20; ++step) {
    const auto pass = Pass::train(Key());
    auto gradients = pass.backward(sum(square(tanh(model(pass, Tokens{Token(step % 6), Token(step % 4), 0})) - 0.5)));
    clip_norm(gradients, 1);
    optimiser.rate = 0.1 * schedule::cosine(step, 20);
    optimiser.update(model, gradients);
  }
  CHECK(distance(model.weight.value(), torch("optimisers." + name)) < 1e-12);
}

template <class Update>
struct Training {
  using Model = LanguageModel<VariationalDropout<GRU>>;

  Model model{{.vocabulary = 12, .hidden = 9, .dropout = {0.3, 0.3, 0.3}, .word_dropout = 0.1}, Key()};
  Update optimiser{model, {.rate = 0.05}};
  WeightAverage average{model, 0.9};
  schedule::Plateau plateau{.factor = 0.9, .patience = 3};
  Model::State state = model.start();
  size_t step = 0;

  void run_to(size_t end) {
    const Tokens text = random_tokens({2000}, 12);
    const Batches batches({text.begin(), text.end()}, {3, 5});
    for (; step < end; ++step) {
      const auto pass = Pass::train(Key(step));
      const Var loss = cross_entropy(model(pass, batches[step].inputs, state), batches[step].targets);
      optimiser.update(model, pass.backward(loss));
      optimiser.rate = 0.05 * plateau.observe(loss.item());
      average.add(model);
    }
  }

  void fields(auto& visit) {
    visit("model", model);
    visit("optimiser", optimiser);
    visit("average", average);
    visit("plateau", plateau);
    visit("state", state);
    visit("step", step);
  }
};

struct TwoLayerModel {
  Linear<float> body{{.input = 3, .output = 4}, Key(1)}, head{{.input = 4, .output = 1}, Key(2)};

  [[nodiscard]] Gradients<float> compute_gradients() const {
    const auto pass = Pass::train(Key());
    return pass.backward(sum(square(head(pass, body(pass, random<float>({5, 3}))))));
  }

  void fields(auto& visit) {
    visit("body", body);
    visit("head", head);
  }
};

struct SharedLayerModel {
  std::shared_ptr<Linear<float>> layer = std::make_shared<Linear<float>>(Linear<float>({1, 1}, Key()));

  void fields(auto& visit) { visit("layer", *layer); }
};

}  // namespace

TEST_CASE("optimisers, clipping and the cosine schedule match PyTorch over twenty steps") {
  check_twenty_steps("sgd", rule::Sgd{});
  check_twenty_steps("sgd_decay", rule::Sgd{.weight_decay = 0.05});
  check_twenty_steps("momentum", rule::Momentum{.momentum = 0.8, .weight_decay = 0.05});
  check_twenty_steps("nesterov", rule::Momentum{.momentum = 0.8, .nesterov = true});
  check_twenty_steps("adam", rule::Adam{.weight_decay = 0.05});
  check_twenty_steps("adamw", rule::AdamW{});
}

TEST_CASE("schedules") {
  schedule::Plateau plateau{.factor = 0.5, .patience = 2};
  for (size_t i = 0; i < 20; ++i) CHECK(plateau.observe(torch("plateau.losses")(i)) == torch("plateau.rates")(i));
  CHECK(schedule::warm_up(0, 4) == 0.25);
  CHECK(schedule::warm_up(0, 0) == 1);
  CHECK(schedule::linear(1, 4) == 0.75);
  CHECK(schedule::linear(9, 4, 0.5) == 0.5);
  CHECK(schedule::hold_then_decay(4, 5, 0.5) == 1);  // the fifth epoch
  CHECK(schedule::hold_then_decay(6, 5, 0.5) == 0.25);
}

TEST_CASE_TEMPLATE("100 updates equal 50, a restart and 50 more, bit for bit", Update, Sgd, Momentum, AdamW) {
  const TemporaryDirectory directory;
  Training<Update> straight, stopped, resumed;
  straight.run_to(100);
  stopped.run_to(50);
  save(directory / "checkpoint", stopped);
  load(directory / "checkpoint", resumed);
  resumed.run_to(100);
  CHECK(same_weights(straight.model, resumed.model));
  CHECK(same_weights(straight.average.applied_to(straight.model), resumed.average.applied_to(resumed.model)));
  CHECK(!same_weights(straight.model, stopped.model));
}

TEST_CASE("accumulated gradients equal those of the whole batch") {
  const LanguageModel<VariationalDropout<LSTM>, double> model(
      {.vocabulary = 9, .hidden = 5, .dropout = {0.3, 0.3, 0.3}, .word_dropout = 0.2}, Key());
  const auto gradients_of = [&](const Tokens& tokens, size_t first_row) {
    const auto pass = Pass::train(Key(), first_row);
    return pass.backward(cross_entropy(model(pass, tokens), tokens));
  };
  auto total = gradients_of(column<Token>({1, 4, 2}), 0);
  total *= 0.5;
  total += gradients_of(column<Token>({3, 4, 8}), 1) *= 0.5;
  CHECK(gradient_distance(model, total, model, gradients_of({{1, 3}, {4, 4}, {2, 8}}, 0)) < 1e-12);
}

TEST_CASE("averages, shrinking and frozen parameters") {
  Linear<double> model({1, 1}, Key());
  WeightAverage equal(model), recent(model, 0.75);
  for (const double value : {8, 4, 0}) {
    model.weight.value()(0, 0) = model.bias.value()(0) = value;
    equal.add(model);
    recent.add(model);
  }
  CHECK(equal.applied_to(model).weight.value()(0, 0) == 4);
  CHECK(recent.applied_to(model).weight.value()(0, 0) == 5.25);

  model.bias.frozen = true;
  Sgd sgd(model, {.rate = 1, .shrink = 0.25});
  const auto pass = Pass::train(Key());
  const auto gradients = pass.backward(sum(model(pass, column({2.0}))));
  auto copy = model;
  CHECK_REFUSED(sgd.update(copy, gradients), "belong to another model");
  sgd.update(model, gradients);
  CHECK(model.weight.value()(0, 0) == -1.5);
  CHECK(model.bias.value()(0) == 0);
  CHECK_REFUSED(Adam(model, {.rate = -1}), "rate is -1");
}

TEST_CASE("clipping copes with gradients whose squares overflow, and refuses those that are not finite") {
  const Parameter p(Tensor<float>{1, 1});
  const auto gradients_at = [&](float size) {
    const auto pass = Pass::train(Key());
    return pass.backward(sum(pass(p) * Var(Tensor<float>{3 * size, 4 * size})));
  };
  auto huge = gradients_at(1e25F), broken = gradients_at(std::nanf(""));
  CHECK(clip_norm(huge, 1) == doctest::Approx(5e25));
  CHECK(distance(huge[p], Tensor<double>{0.6, 0.8}) < 1e-6);
  CHECK_REFUSED(clip_norm(broken, 1), "not finite");
}

TEST_CASE("update refuses gradients of unlisted parameters; update_part and freeze train a part") {
  TwoLayerModel model, expected, frozen;
  Sgd body_sgd(model.body, {.rate = 0.1}), head_sgd(model.head, {.rate = 0.1});
  const auto gradients = model.compute_gradients();
  CHECK_REFUSED(head_sgd.update(model.head, gradients), "update_part(part, gradients)");
  CHECK_REFUSED(head_sgd.update_part(expected.head, gradients), "belong to another model");
  CHECK(same_weights(model, expected));

  head_sgd.update_part(model.head, gradients);
  freeze(frozen.body);
  head_sgd.update(frozen.head, frozen.compute_gradients());
  CHECK(same_weights(model, frozen));
  CHECK(!same_weights(model, expected));

  body_sgd.update_part(model.body, gradients);
  Sgd(expected, {.rate = 0.1}).update(expected, expected.compute_gradients());
  CHECK(same_weights(model, expected));
}

TEST_CASE("update refuses non-finite gradients, also if edited after clip_norm, and changes nothing") {
  TwoLayerModel model, expected;
  Adam adam(model, {});

  auto edited = model.compute_gradients();
  clip_norm(edited, 1);
  edited.entries.back().values(0) = NAN;
  CHECK_REFUSED(adam.update(model, edited), "is not finite");

  auto aliased = model.compute_gradients();
  float* alias = aliased.entries.back().values.data();
  clip_norm(aliased, 1);
  *alias = INFINITY;
  CHECK_REFUSED(adam.update(model, aliased), "is not finite");

  for (const double factor : {double{NAN}, 1e60}) {
    auto scaled = model.compute_gradients();
    clip_norm(scaled, 1);
    CHECK_REFUSED(adam.update(model, scaled *= factor), "is not finite");
  }

  auto accumulated = model.compute_gradients();
  clip_norm(accumulated, 1e30);
  accumulated += model.compute_gradients() *= NAN;
  CHECK_REFUSED(adam.update(model, accumulated), "gradient of body.");

  adam.update(model, model.compute_gradients());
  Adam(expected, {}).update(expected, expected.compute_gradients());
  CHECK(same_weights(model, expected));
}

TEST_CASE("the gradient norm neither overflows nor underflows") {
  const Parameter p(Tensor<double>{1, 1});
  for (const double magnitude : {1e200, 1e-200}) {
    const auto pass = Pass::train(Key());
    CHECK(pass.backward(sum(pass(p) * Var(Tensor<double>{3, 4}) * magnitude)).norm() / magnitude == doctest::Approx(5));
  }
}

TEST_CASE("a weight average is not written into parameters that the original model shares") {
  const SharedLayerModel model;
  WeightAverage average(model);
  CHECK_REFUSED(average.applied_to(model), "shares layer.weight");
}
