#include "support/support.hpp"

using namespace test;

TEST_CASE_TEMPLATE("the mean over a million rows is accurate", T, float, double) {
  const auto expected = static_cast<T>(285.3);
  const Tensor<T> means = mean(Var<T>(full<T>({1'000'000, 2}, expected)), 0).value();
  CHECK(std::abs(means(1) / expected - 1) < 4 * std::numeric_limits<T>::epsilon());
}

TEST_CASE("sums along every axis match xtensor's in double") {
  for (const Shape& shape : {Shape{70, 3, 259}, Shape{2, 1001, 1}}) {
    const Tensor<float> x = random<float>(shape);
    const Tensor<double> promoted = x;
    for (size_t axis = 0; axis < 3; ++axis) {
      const Tensor<double> expected = xt::sum(promoted, {axis});
      CHECK(distance(sum(Var(x), static_cast<int>(axis)).value(), expected) < 1e-5);
    }
  }
  // xtensor's reducer offsets a null pointer on an empty tensor.
  CHECK(sum(Var(zeros({3, 0, 2})), 1).value() == zeros({3, 2}));
  CHECK(sum(Var(zeros({3, 0, 2})), 2).shape() == Shape{3, 0});
}

TEST_CASE("argmax returns the first NaN") { CHECK(argmax(Var(Tensor<float>{1, NAN, 3, NAN}))() == 1); }

TEST_CASE("binary_cross_entropy_with_logits handles infinite and large logits") {
  const Parameter logits(Tensor<float>{-INFINITY, INFINITY, 0, 0});
  const auto pass = Pass::train(Key());
  const Var loss = binary_cross_entropy_with_logits(pass(logits), Tensor<float>{0, 1, 1, 0.5F});
  CHECK(loss.item() == doctest::Approx(std::numbers::ln2 / 2));
  CHECK(distance(pass.backward(loss)[logits], Tensor<float>{0, 0, -0.125F, 0}) < 1e-7);

  const auto compute_loss = [](float logit, float target) {
    return binary_cross_entropy_with_logits(Var(full({1}, logit)), full({1}, target)).item();
  };
  CHECK(compute_loss(-INFINITY, 1) == INFINITY);
  CHECK(std::isnan(compute_loss(NAN, 1)));
  CHECK(compute_loss(20, 1) / std::exp(-20.0) == doctest::Approx(1));
  CHECK_REFUSED(compute_loss(0, NAN), "must be in [0, 1]");
}

TEST_CASE("per_sequence divides by the batch size of batch-major logits") {
  const Embedding<double> embedding({.vocabulary = 4, .width = 4}, Key());
  const Tokens tokens = random_tokens({2, 5}, 4);
  const Var logits = embedding(Pass::eval(), tokens, Layout::batch_major);
  const Var<double> constant = logits.value();
  const double total = cross_entropy(logits, tokens, {Reduction::sum}).item();
  CHECK(cross_entropy(logits, tokens, {Reduction::per_sequence}).item() == doctest::Approx(total / 2));
  CHECK(cross_entropy(constant, tokens, {Reduction::per_sequence}).item() == doctest::Approx(total / 5));
  CHECK(cross_entropy(constant, tokens, {.reduction = Reduction::per_sequence, .layout = Layout::batch_major}).item() ==
        doctest::Approx(total / 2));
}
