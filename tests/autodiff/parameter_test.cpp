#include "support/support.hpp"

using namespace test;

namespace {

using ParameterTestModel = LanguageModel<WeightDrop<VariationalDropout<PeepholeLSTM>>, double>;

ParameterTestModel make_parameter_test_model(size_t seed) {
  return {{.vocabulary = 7, .hidden = 9, .dropout = {0.2, 0.2, 0.2}, .weight_drop = 0.2}, Key(seed)};
}

Var<double> compute_token_loss(const ParameterTestModel& model, const Pass& pass) {
  return cross_entropy(model(pass, random_tokens({5, 3}, 7)), random_tokens({5, 3}, 7, 1));
}

Gradients<double> compute_token_gradients(const ParameterTestModel& model) {
  const auto pass = Pass::train(Key());
  return pass.backward(compute_token_loss(model, pass));
}

std::vector<const double*> get_buffer_addresses(const ParameterTestModel& model) {
  std::vector<const double*> addresses;
  for_each_parameter(model, [&](const std::string&, const Parameter<double>& parameter) {
    addresses.push_back(parameter.value().data());
  });
  return addresses;
}

}  // namespace

TEST_CASE("a write between forward and backward leaves the gradients of the forward pass's weights") {
  const TemporaryDirectory directory;
  const ParameterTestModel original = make_parameter_test_model(1), other = make_parameter_test_model(2);
  const auto expected = compute_token_gradients(original);
  save(directory / "other", other);
  const std::map<std::string, std::function<void(ParameterTestModel&)>> writes{
      {"update", [](auto& model) { Sgd(model, {.rate = 1}).update(model, compute_token_gradients(model)); }},
      {"load", [&](auto& model) { load(directory / "other", model); }},
      {"value assignment", [](auto& model) { randomise(model); }},
      {"in-place write", [](auto& model) { model.decoder.weight.value().fill(0); }},
      {"parameter assignment", [&](auto& model) { model.decoder.weight = other.decoder.weight; }},
      {"model copy assignment", [&](auto& model) { model = other; }},
      {"model move assignment", [](auto& model) { model = make_parameter_test_model(2); }},
  };
  for (const auto& entry : writes) {
    CAPTURE(entry.first);
    ParameterTestModel model = original;
    const auto pass = Pass::train(Key());
    const Var loss = compute_token_loss(model, pass);
    entry.second(model);
    CHECK(!same_weights(model, original));
    CHECK(gradient_distance(model, pass.backward(loss), original, expected) == 0);
  }
}

TEST_CASE("gradients follow a parameter that is moved or swapped") {
  Parameter first(Tensor<double>{1, 2}), second(Tensor<double>{5, 6});
  const auto pass = Pass::train(Key());
  const Var loss = sum(square(pass(first)) + 3 * pass(second));
  std::swap(first, second);
  Parameter<double> destination;
  destination = std::move(second);
  const auto gradients = pass.backward(loss);
  CHECK(destination.value() == Tensor<double>{1, 2});
  CHECK(gradients[destination] == Tensor<double>{2, 4});
  CHECK(gradients[first] == Tensor<double>{3, 3});
}

TEST_CASE("the gradient of a parameter that replaced a destroyed one is refused") {
  std::vector<Parameter<double>> parameters{Parameter(random({2}))};
  const auto pass = Pass::train(Key());
  const Var loss = sum(pass(parameters[0]));
  parameters = std::vector<Parameter<double>>{Parameter(random({2}))};
  CHECK_REFUSED(pass.backward(loss)[parameters[0]], "was destroyed after the forward pass");
}

TEST_CASE("a Var keeps its value, and a reference from value() keeps following the parameter") {
  Parameter parameter(Tensor<double>{1, 2});
  const Tensor<double>& reference = parameter.value();
  const Var before = Pass::eval()(parameter);
  parameter.value()(0) = 7;
  CHECK(reference == Tensor<double>{7, 2});
  const Var between = Pass::eval()(parameter);
  parameter = Parameter(Tensor<double>{8, 9});
  CHECK(reference == Tensor<double>{8, 9});
  CHECK(before.value() == Tensor<double>{1, 2});
  CHECK(between.value() == Tensor<double>{7, 2});
}

TEST_CASE("backward refuses a write through a reference obtained before the forward pass") {
  const std::vector<std::function<void(Tensor<double>&)>> writes{
      [](auto& weight) { weight = zeros<double>({1}); },
      [](auto& weight) { weight = random(weight.shape()); },
      [](auto& weight) { weight *= -1; },
  };
  for (const bool is_frozen : {false, true}) {
    for (const auto& write : writes) {
      ParameterTestModel model = make_parameter_test_model(1);
      model.rnn.layers[1].weight_ih.frozen = is_frozen;
      Tensor<double>& weight = model.rnn.layers[1].weight_ih.value();
      const auto pass = Pass::train(Key());
      const Var loss = compute_token_loss(model, pass);
      write(weight);
      CHECK_REFUSED(pass.backward(loss), "written through a reference");
    }
  }
}

TEST_CASE("the training loop copies no parameter while the pass, the loss and the state are alive") {
  ParameterTestModel model = make_parameter_test_model(1);
  const auto addresses = get_buffer_addresses(model);
  Adam adam(model, {});
  auto state = model.start();
  for (size_t step = 0; step < 3; ++step) {
    const auto pass = Pass::train(Key(step));
    const Var logits = model(pass, random_tokens({5, 3}, 7), state);
    const Var loss = cross_entropy(logits, random_tokens({5, 3}, 7, 1));
    adam.update(model, pass.backward(loss));
    CHECK(get_buffer_addresses(model) == addresses);
  }
}

TEST_CASE("a parameter of the wrong shape is refused by the layer, by save and by optimisers") {
  const TemporaryDirectory directory;
  const auto check_each_parameter = [&](const auto& original, const auto& input) {
    size_t parameter_total = 0;
    for_each_parameter(original, [&](const std::string&, const auto&) { ++parameter_total; });
    for (size_t index = 0; index < parameter_total; ++index) {
      auto layer = original;
      std::vector<Parameter<double>*> parameters;
      for_each_parameter(layer, [&](const std::string&, auto& parameter) { parameters.push_back(&parameter); });
      Shape shape = parameters[index]->shape();
      --shape[0];
      parameters[index]->value() = zeros<double>(shape);
      CHECK_REFUSED(layer(Pass::eval(), input), "but must have");
      CHECK_REFUSED(save(directory / "layer", layer), "but must have");
      CHECK_REFUSED(Sgd(layer, {.rate = 1}), "but must have");
    }
  };
  for_cells<GRU, PeepholeLSTM, ProjectedLSTM>([&]<class Cell>(Cell) {
    check_each_parameter(layer_of<Cell>(5, {.learn_initial_state = true}), random({2, 2, 5}));
  });
  check_each_parameter(Linear<double>({.input = 3, .output = 4}, Key()), random({2, 3}));
  check_each_parameter(Embedding<double>({.vocabulary = 4, .width = 3}, Key()), Tokens{0, 1});

  auto layer = layer_of<PeepholeLSTM>(5);
  layer.vectors.clear();
  CHECK_REFUSED(layer(Pass::eval(), random({2, 2, 5})), "vectors has no parameter named");
}

TEST_CASE("a gradient is refused once its parameter has another shape") {
  for (const bool is_lookup : {false, true}) {
    Parameter table(random({4, 3}));
    const auto pass = Pass::train(Key());
    const Var loss = sum(is_lookup ? gather(pass(table), Tokens{3}) : pass(table));
    table.value() = zeros<double>({2, 3});
    CHECK_REFUSED(pass(table), "has shape [2, 3], but must have [4, 3]");
    CHECK_REFUSED(pass.backward(loss)[table], "its parameter now has shape [2, 3]");
  }
}

TEST_CASE("an unevaluated loss is readable after backward and after a write to its parameter") {
  Parameter weight(Tensor<double>{3});
  const auto pass = Pass::train(Key());
  const auto loss = sum(pass(weight)) + 2 * square(pass(weight));
  CHECK(pass.backward(loss)[weight](0) == 13);
  weight.value()(0) = 0;
  CHECK(loss.item() == 21);
}

TEST_CASE("gradient() of an intermediate value is refused outside a backward step") {
  const Parameter weight(Tensor<double>{3}), probe(Tensor<double>{0});
  const auto pass = Pass::train(Key());
  const Var hidden = 2 * pass(weight) + pass(probe);
  CHECK_REFUSED(hidden.gradient(), "only inside an operation's backward step");
  const auto gradients = pass.backward(sum(square(hidden)));
  CHECK_REFUSED(hidden.gradient(), "only inside an operation's backward step");
  CHECK(gradients[probe](0) == 12);
}

TEST_CASE("argmax gives the first NaN") {
  const double nan = std::nan("");
  CHECK(argmax(Var(Tensor<double>{{nan, 2, nan}, {1, nan, 5}, {1, 5, 5}})) == Tokens{0, 1, 1});
}
