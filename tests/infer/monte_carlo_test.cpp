#include "support/support.hpp"

using namespace test;

namespace {

struct DroppedLinear {
  Dropout dropout;
  Linear<double> linear;

  Var<double> operator()(const Pass& pass, const Var<double>& x) const { return linear(pass, dropout(pass, x)); }
  void fields(auto& visit) {
    visit("dropout", dropout);
    visit("linear", linear);
  }
};

}  // namespace

TEST_CASE("a saved and loaded linear unit has the mean and variance that theory gives") {
  const TemporaryDirectory directory;
  const DroppedLinear original{{0.3}, {{.input = 40, .output = 1, .bias = false}, Key(1)}};
  DroppedLinear loaded{{}, {{.input = 40, .output = 1, .bias = false}, Key(2)}};
  save(directory / "model", original);
  load(directory / "model", loaded);

  const Tensor<double> x = random({1, 40});
  const Var terms = Var(x) * Var(original.linear.weight.value());
  const double variance = sum(square(terms)).item() * 0.3 / 0.7;
  const auto prediction = monte_carlo(loaded, x, {.samples = 10'000});
  CHECK(std::abs(prediction.mean(0, 0) - sum(terms).item()) < 4 * std::sqrt(variance / 10'000));
  CHECK(std::abs(prediction.variance(0, 0) - variance) < 4 * variance * std::sqrt(2.0 / 10'000));
}

TEST_CASE("sample k is one network, whatever the chunks, the count, the batch or the way it is run") {
  const Stack<Recurrent<VariationalDropout<GRU>, double>> model(2, {5, 5, 0, {0.3, 0.3, 0.3, true}}, Key());
  const Tensor<double> x = random({6, 3, 5});
  const auto samples = [&](const auto& network, const Tensor<double>& input, size_t count, size_t rows) {
    return monte_carlo(network, input, {.samples = count, .key = Key(4), .keep_samples = true, .most_rows = rows})
        .samples;
  };
  const auto carried = [&](const Pass& pass, const Var<double>& input) {
    auto state = model.start();
    std::vector<Var<double>> steps(6);
    for (size_t t = 0; t < 6; ++t) steps[t] = model.step(pass, select(input, 0, t), state);
    return stack(steps);
  };
  const auto restarted = [&](const Pass& pass, const Var<double>& input) {
    model(pass, slice(input, 0, 0, 2));
    return model(pass, input);
  };
  const auto expected = samples(model, x, 20, 64);
  CHECK(distance(expected[0], expected[1]) > 0.01);
  for (size_t k = 0; k < 7; ++k) {
    CHECK(distance(samples(model, x, 7, 1)[k], expected[k]) < 1e-12);
    CHECK(distance(samples(carried, x, 9, 12)[k], expected[k]) < 1e-12);
    CHECK(distance(samples(restarted, x, 9, 12)[k], expected[k]) < 1e-12);
    CHECK(distance(samples(model, slice(Var(x), 1, 2, 3).value(), 7, 5)[k], slice(Var(expected[k]), 1, 2, 3).value()) <
          1e-12);
  }
}

TEST_CASE("in a sampled network, one Dropout repeats its mask, and others have their own") {
  const Var x = full<double>({2, 64}, 1);
  const auto pass = Pass::sample(Key());
  const Dropout one{0.5}, other{0.5};
  const auto temporary = [&] { return Dropout{0.5}(pass, x); };
  CHECK(distance(one(pass, x), one(pass, x)) == 0);
  CHECK(distance(one(pass, x), other(pass, x)) > 0);
  CHECK(distance(temporary(), temporary()) > 0);
}

TEST_CASE("moments and quantiles are those of the samples, however little may be stored") {
  const DroppedLinear model{{0.5}, {{20, 6}, Key()}};
  MonteCarloOptions options{.samples = 101, .quantiles = {0.1, 0.5}, .keep_samples = true};
  const auto prediction = monte_carlo(model, random({2, 20}), options);
  const Var all = stack(std::vector<Var<double>>(prediction.samples.begin(), prediction.samples.end()));
  CHECK(distance(prediction.mean, mean(all, 0).value()) < 1e-12);
  CHECK(distance(prediction.variance, mean(square(all - mean(all, 0)), 0).value()) < 1e-12);
  Tensor<double> last = select(select(all, 1, 1), 1, 5).value();
  std::sort(last.data(), last.data() + last.size());
  CHECK(prediction.quantiles[0](1, 5) == last(10));
  CHECK(prediction.quantiles[1](1, 5) == last(50));
  options.most_stored = 1000;
  CHECK(monte_carlo(model, random({2, 20}), options).quantiles == prediction.quantiles);
}

TEST_CASE("intervals include the observation noise, and calibration makes them cover") {
  const auto identity = [](const Pass& /*pass*/, const Var<double>& x) { return x; };
  const auto prediction = monte_carlo(identity, Tensor<double>{{1, std::log(4)}, {1, std::log(9)}},
                                      {.samples = 3, .output = Output::gaussian, .quantiles = {0.975}});
  CHECK(distance(prediction.variance, column({4.0, 9.0})) < 1e-12);
  CHECK(distance(prediction.quantiles[0], column({1 + 2 * 1.959963985, 1 + 3 * 1.959963985})) < 1e-8);

  // The stated noise is half the true one.
  const auto overconfident = monte_carlo(identity, zeros<double>({4000, 1}), {.samples = 2, .noise = 1});
  const auto [lower, upper] =
      calibrate(overconfident, init::normal<double>(Key(), {4000, 1}, 2), 0.9).interval(overconfident);
  CHECK(std::abs(upper(0, 0) - 2 * 1.645) < 0.15);
  CHECK(lower(0, 0) == -upper(0, 0));
  CHECK_REFUSED(calibrate(prediction, zeros<double>({2, 1})), "2 observations are too few");
}

TEST_CASE("entropy and mutual information tell noise from disagreement") {
  const auto coin = [](const Pass& /*pass*/, const Var<double>& x) { return Var(x * 0); };
  const Dropout dropout{0.5};
  const auto split = [&](const Pass& pass, const Var<double>& x) {
    return Var((dropout(pass, x) - 1) * Var(Tensor<double>{1000, 0}));
  };
  const MonteCarloOptions options{.samples = 2000, .output = Output::classes};
  const auto noisy = monte_carlo(coin, full<double>({1, 2}, 1), options),
             unsure = monte_carlo(split, full<double>({1, 2}, 1), options);
  CHECK(noisy.entropy(0) == doctest::Approx(std::log(2)));
  CHECK(noisy.mutual_information(0) < 1e-12);
  CHECK(std::abs(unsure.entropy(0) - std::log(2)) < 0.005);
  CHECK(unsure.mutual_information(0) == doctest::Approx(unsure.entropy(0)));
}

TEST_CASE("Monte Carlo perplexity averages probabilities over masks that are held for the whole text") {
  LanguageModel<VariationalDropout<LSTM>, double> model(
      {.vocabulary = 7, .hidden = 6, .dropout = {0.4, 0.4, 0.4}, .word_dropout = 0.5}, Key());
  randomise(model, 1);
  const Tokens text = random_tokens({131}, 7);
  const auto prediction = monte_carlo(model, to_tensor(std::span(text.data(), 130), {130, 1}),
                                      {.samples = 60, .key = Key(3), .output = Output::classes});
  const double expected =
      -sum(log(pick(Var(prediction.mean), to_tensor(std::span(text.data() + 1, 130), {130, 1})))).item();
  CHECK(monte_carlo_score(model, {text.begin(), text.end()}, 60, Key(3)).total_loss ==
        doctest::Approx(expected).epsilon(1e-10));
}

TEST_CASE("Monte Carlo perplexity reports on the way what a run of that many samples gives") {
  LanguageModel<VariationalDropout<LSTM>, double> model(
      {.vocabulary = 7, .hidden = 6, .dropout = {0.4, 0.4, 0.4, true}}, Key());
  randomise(model, 1);
  const Tokens text = random_tokens({60}, 7);
  const std::vector<Token> ids(text.begin(), text.end());
  std::vector<size_t> counts;
  monte_carlo_score(model, ids, 120, Key(3), [&](size_t samples, Score so_far) {
    counts.push_back(samples);
    CHECK(so_far.perplexity() ==
          doctest::Approx(monte_carlo_score(model, ids, samples, Key(3)).perplexity()).epsilon(1e-10));
  });
  CHECK(counts == std::vector<size_t>{40, 80, 120});
}
