#include "support/support.hpp"

using namespace test;

namespace {

using MaskedLayer = Recurrent<WeightDrop<VariationalDropout<RNN>>, double>;

MaskedLayer make_masked_layer(size_t seed = 0) {
  return {{.input = 16, .hidden = 16, .dropout = {0.5, 0.5, 0.5}, .weight_drop = 0.5}, Key(seed)};
}

/// Whether x[batch, time, width] has zeros, at the same units in every step and at different ones in rows 0 and 1.
bool has_mask_per_sequence(const Var<double>& x) {
  const Tensor<bool> is_zero = xt::equal(x.value(), 0);
  for (size_t b = 0; b < x.shape()[0]; ++b) {
    for (size_t t = 1; t < x.shape()[1]; ++t) {
      if (part(part(is_zero, b), t) != part(part(is_zero, b), 0)) return false;
    }
  }
  return part(is_zero, 0) != part(is_zero, 1);
}

}  // namespace

TEST_CASE("a state hands only its values to another layer") {
  const MaskedLayer encoder = make_masked_layer(1), decoder = make_masked_layer(2);
  const Var x = random({3, 2, 16});
  for (const int hold_mode : {0, 1, 2}) {
    CAPTURE(hold_mode);
    const auto run_decoder = [&](bool shares_state) {
      const auto pass = Pass::train(Key());
      auto state = encoder.start(), values_only = decoder.start();
      if (hold_mode == 1) state.hold({.output = full<double>({2, 16}, 3)});
      encoder(pass, x, state);
      if (hold_mode == 2) state.hold(state.masks());
      values_only.values = state.values;
      return pass.backward(weighted_sum(decoder(pass, x, shares_state ? state : values_only)));
    };
    const auto actual = run_decoder(true), expected = run_decoder(false);
    CHECK(actual.find(decoder.weight_hh) != nullptr);
    CHECK(gradient_distance(decoder, actual, decoder, expected) == 0);
    CHECK(gradient_distance(encoder, actual, encoder, expected) == 0);
  }
}

TEST_CASE("masks that are held after a hand-over apply to the next layer, until they are released") {
  const MaskedLayer encoder = make_masked_layer(1), decoder = make_masked_layer(2);
  const Var x = random({3, 2, 16});
  const auto pass = Pass::train(Key());
  auto state = encoder.start();
  encoder(pass, x, state);
  state.hold({.output = zeros<double>({2, 16})});
  CHECK(sum(abs(decoder(pass, x, state))).item() == 0);
  state.release();
  CHECK(sum(abs(decoder(pass, x, state))).item() > 0);
}

TEST_CASE("a layer keeps its masks for a pass, a copy has its own, and a moved layer is the same") {
  const auto check_identity = [](auto layer, const auto& x, const Pass& pass) {
    const Var first = layer(pass, x);
    CHECK(distance(layer(pass, x), first) == 0);
    std::optional copy(layer);
    const Var of_copy = (*copy)(pass, x);
    CHECK(distance(of_copy, first) > 0);
    copy.emplace(layer);  // another layer at the same address
    CHECK(distance((*copy)(pass, x), of_copy) > 0);
    const auto moved = std::move(layer);
    CHECK(distance(moved(pass, x), first) == 0);
  };
  const Var x = random({3, 2, 16});
  static constexpr Dropout dropout{0.5};
  for (const Pass& pass : {Pass::train(Key()), Pass::sample(Key())}) {
    check_identity(make_masked_layer(), x, pass);
    check_identity(dropout, x, pass);
  }
  check_identity(Embedding<double>({9, 2, 0.5}, Key()), random_tokens({9, 4}, 9), Pass::train(Key()));
  CHECK(distance(make_masked_layer()(Pass::train(Key()), x).value(),
                 make_masked_layer()(Pass::train(Key()), x).value()) == 0);
}

TEST_CASE("dropped weights follow a write within the pass") {
  MaskedLayer layer = make_masked_layer();
  const Var x = random({3, 2, 16});
  const auto pass = Pass::train(Key());
  layer(pass, x);
  layer.weight_hh.value() *= 2;
  CHECK(distance(layer(pass, x).value(), layer(Pass::train(Key()), x).value()) == 0);
}

TEST_CASE("an Embedding's state carries no mask to another Embedding") {
  const Embedding<double> source({9, 2, 0.5}, Key()), target({9, 2, 0.5}, Key());
  const Tokens tokens = random_tokens({9, 4}, 9);
  const auto pass = Pass::train(Key());
  Embedding<double>::State state;
  const Var of_source = source(pass, tokens, state);
  CHECK(distance(target(pass, tokens, state), of_source) > 0);
  state.mask = full<double>({4, 9}, 1);
  source(pass, tokens, state);
  CHECK_REFUSED(target(pass, tokens, state), "belongs to another Embedding");
}

TEST_CASE("Dropout finds the batch axis of a batch-major value, also if time equals batch") {
  const auto layer = layer_of<RNN>(16);
  const Linear<double> head({16, 32}, Key());
  const Dropout dropout{0.5};
  const Var x = random({4, 4, 16});
  for (const Pass& pass : {Pass::train(Key()), Pass::sample(Key())}) {
    const Var y = layer(pass, x, {.layout = Layout::batch_major});
    CHECK(has_mask_per_sequence(dropout(pass, y)));
    auto state = layer.start();
    const std::vector steps(4, layer.step(pass, select(x, 0, 0), state));
    CHECK(has_mask_per_sequence(dropout(pass, transpose(stack(steps), 0, 1))));
    CHECK(has_mask_per_sequence(dropout(pass, softmax(tanh(head(pass, y + x))))));
    CHECK(has_mask_per_sequence(dropout(pass, slice(concatenate({x, y}), 1, 0, 3))));
    CHECK(has_mask_per_sequence(dropout(pass, transpose(layer(pass, x), 0, 1))));
    CHECK(has_mask_per_sequence(
        dropout(pass, Embedding<double>({9, 16}, Key())(pass, random_tokens({4, 4}, 9), Layout::batch_major))));
    CHECK(distance(dropout(pass, x, Layout::batch_major),
                   transpose(dropout(pass, transpose(x, 0, 1), Layout::time_major), 0, 1)) == 0);
  }
}

TEST_CASE("an unstated layout that contradicts a layer is refused") {
  const auto layer = layer_of<RNN>(16);
  const Dropout dropout{0.5};
  const Embedding<double> embedding({9, 16, 0.5}, Key());
  const Var x = random({4, 4, 16});
  const SequenceOptions batch_major{.layout = Layout::batch_major};
  const auto check_refused = [](const std::function<Var<double>(const Pass&)>& model) {
    CHECK_REFUSED(model(Pass::train(Key())), "state the layout");
  };
  check_refused([&](const Pass& pass) { return layer(pass, dropout(pass, x), batch_major); });
  check_refused([&](const Pass& pass) { return layer(pass, reshape(dropout(pass, x), x.shape()), batch_major); });
  check_refused([&](const Pass& pass) { return layer(pass, transpose(dropout(pass, x), 0, 1)); });
  check_refused([&](const Pass& pass) { return dropout(pass, reshape(layer(pass, x, batch_major), x.shape())); });
  check_refused([&](const Pass& pass) { return layer(pass, embedding(pass, random_tokens({4, 4}, 9)), batch_major); });
  check_refused([&](const Pass& pass) { return layer(pass, layer(pass, x, batch_major)); });
}

TEST_CASE("monte_carlo gives a batch-major model the samples of its time-major form") {
  const MaskedLayer layer = make_masked_layer();
  const auto model = [&](const Pass& pass, const Var<double>& x) {
    return layer(pass, x, {.layout = Layout::batch_major});
  };
  const auto last_step = [&](const Pass& pass, const Var<double>& x) {
    return select(model(pass, x), 1, x.shape()[1] - 1);
  };
  for (const Shape& shape : {Shape{4, 4, 16}, Shape{12, 2, 16}, Shape{2, 12, 16}}) {  // 12 is 6 samples of 2 rows
    const Tensor<double> x = random(shape);
    const Var expected = transpose(Var(monte_carlo(layer, transpose(Var(x), 0, 1).value(), {.samples = 6}).mean), 0, 1);
    CHECK(distance(monte_carlo(layer, x, {.samples = 6, .layout = Layout::batch_major}).mean, expected.value()) <
          1e-12);
    CHECK(distance(monte_carlo(model, x, {.samples = 6, .layout = Layout::batch_major}).mean, expected.value()) <
          1e-12);
    CHECK(distance(monte_carlo(model, x, {.samples = 6}).mean, expected.value()) < 1e-12);
    CHECK(distance(monte_carlo(last_step, x, {.samples = 6}).mean, select(expected, 1, shape[1] - 1).value()) < 1e-12);
  }
}

TEST_CASE("monte_carlo with lengths gives each sequence the prediction that it gets alone") {
  const Bidirectional<MaskedLayer> layer({.input = 3, .hidden = 8, .dropout = {0.3, 0.3, 0.3}}, Key());
  const Tensor<double> x = random({5, 2, 3});
  const MonteCarloOptions options{.samples = 7, .lengths = {5, 2}};
  const Var mean = monte_carlo(layer, x, options).mean;
  const auto get_short_sequence = [](const Var<double>& all) { return slice(slice(all, 1, 1, 2), 0, 0, 2).value(); };
  CHECK(distance(get_short_sequence(mean), monte_carlo(layer, get_short_sequence(x), {.samples = 7}).mean) < 1e-12);
  const auto with_lengths = [&](const Pass& pass, const Var<double>& input, const Lengths& lengths) {
    return layer(pass, input, {lengths});
  };
  CHECK(monte_carlo(with_lengths, x, options).mean == mean.value());
  const auto without_lengths = [&](const Pass& pass, const Var<double>& input) { return layer(pass, input); };
  CHECK_REFUSED(monte_carlo(without_lengths, x, options), "no third parameter");
  CHECK_REFUSED(monte_carlo(layer, x, {.lengths = {1}}), "1 lengths for 2 sequences");
}

TEST_CASE("monte_carlo and calibrate refuse an excessive sample count and non-finite values") {
  const auto identity = [](const Pass& /*pass*/, const Var<double>& x) { return x; };
  const Tensor<double> x = zeros<double>({20, 1}), not_finite = full<double>({20, 1}, std::nan(""));
  CHECK_REFUSED(monte_carlo(identity, x, {.samples = SIZE_MAX}), "samples must be in [1, 2^30]");
  CHECK_REFUSED(monte_carlo(identity, x, {.noise = std::nan("")}), "noise must be finite");
  CHECK_REFUSED(monte_carlo(identity, not_finite), "is not finite");
  CHECK_REFUSED(calibrate(monte_carlo(identity, x, {.noise = 1}), not_finite), "is not finite");
}

TEST_CASE("Bidirectional can continue its forward direction alone") {
  const Bidirectional<MaskedLayer> layer({.input = 3, .hidden = 8}, Key());
  const Var x = random({6, 2, 3}), second_half = slice(x, 0, 3, 6);
  auto state = layer.start();
  layer(Pass::eval(), slice(x, 0, 0, 3), state);
  state.reverse = {};
  CHECK(distance(layer(Pass::eval(), second_half, state), slice(layer(Pass::eval(), x), 0, 3, 6)) < 1e-12);
}
