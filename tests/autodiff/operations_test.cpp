#include "support/support.hpp"

using namespace test;

namespace {

using V = Var<double>;

struct Two {
  Parameter<double> a{torch("ops.a")}, b{torch("ops.b")};  // [3, 4, 5]

  void fields(auto& visit) {
    visit("a", a);
    visit("b", b);
  }
};

GradientCheck check_function(const std::function<V(const V&, const V&)>& function) {
  Two two;
  return check_gradients(two, [&](const Pass& pass) { return weighted_sum(function(pass(two.a), pass(two.b))); });
}

struct Softsign {
  static auto value(auto x) { return x / (1 + abs(x)); }
  static auto derivative(auto x, auto /*y*/) { return 1 / ((1 + abs(x)) * (1 + abs(x))); }
};

struct WrongSoftsign : Softsign {
  static auto derivative(auto /*x*/, auto y) { return 1 - y * y; }
};

struct SoftsignRNN {
  static constexpr auto step() { return sym::next(sym::set<"h">(elementwise<Softsign>(sym::gate<"h">))); }
};

V first(const V& x) { return select(x, 0, 0); }

}  // namespace

TEST_CASE("every operation matches PyTorch, and finite differences") {
  const Tokens ids = torch_cases().get<Token>("ops.ids");
  const std::map<std::string, std::function<V(const V&, const V&)>> functions{
      {"arithmetic", [](const V& a, const V& b) { return (a * b - a / (b * b + 1) + 2) * -a; }},
      {"functions",
       [](const V& a, const V& b) {
         return sigmoid(a) * tanh(b) + exp(a) + sqrt(log(abs(b) + 2)) + relu(a) + square(softplus(b));
       }},
      {"extremes", [](const V& a, const V& b) { return maximum(a, b) + 2 * minimum(a, b); }},
      {"broadcast", [](const V& a, const V& b) { return a * first(first(b)) + slice(b, 2, 0, 1) + slice(b, 1, 0, 1); }},
      {"softmax", [](const V& a, const V& b) { return softmax(a) + log_softmax(b); }},
      {"layer_norm", [](const V& a, const V& b) { return layer_norm(a, first(first(b)), first(select(b, 0, 1))); }},
      {"matmul", [](const V& a, const V& b) { return matmul(a, transpose(b)) + matmul(a, transpose(first(b))); }},
      {"linear", [](const V& a, const V& b) { return linear(a, first(b), select(select(b, 0, 1), 1, 0)); }},
      {"reductions",
       [](const V& a, const V& b) {
         return sum(a, 1) * mean(b, 1) + max(a, 1) + sum(a) + mean(b) + slice(sum(a, 2), 1, 0, 1);
       }},
      {"shapes",
       [](const V& a, const V& b) { return reshape(slice(transpose(concatenate({a, b}, 1), 0, 2), 0, 1, 4), {9, 8}); }},
      {"gather",
       [&](const V& a, const V& b) { return gather(first(a), Tokens{2, 3, 1}) + slice(pick(b, ids), 1, 0, 1); }},
      {"stop_gradient", [](const V& a, const V& b) { return a * stop_gradient(b) + b; }},
      {"cross_entropy", [&](const V& a, const V& b) { return cross_entropy(a + b, ids, {.ignore = 2}); }},
      {"binary_cross_entropy",
       [](const V& a, const V& b) { return binary_cross_entropy_with_logits(a * 30, sigmoid(b)); }},
      {"squared_error", [](const V& a, const V& b) { return squared_error(a, b); }},
      {"gaussian", [](const V& a, const V& b) { return gaussian_loss(a, b, full<double>(a.shape(), 1)); }}};
  for (const auto& entry : functions) {
    CAPTURE(entry.first);
    const std::string name = "ops." + entry.first;
    const Two two;
    const auto pass = Pass::train(Key());
    const V y = entry.second(pass(two.a), pass(two.b));
    const auto gradients = pass.backward(sum(y * V(torch(name + ".dy"))));
    CHECK(distance(y.value(), torch(name + ".y")) < 1e-12);
    CHECK(distance(gradients[two.a], torch(name + ".da")) < 1e-12);
    CHECK(distance(gradients[two.b], torch(name + ".db")) < 1e-12);
    CHECK(check_function(entry.second).passed == (entry.first != "stop_gradient"));
  }
}

TEST_CASE("the remaining operations match finite differences") {
  const Tokens ids = torch_cases().get<Token>("ops.ids");
  const V mask = draw_mask<double>({Key()}, {4, 5}, 0.4), steps = draw_mask<double>({Key()}, {3, 4, 5}, 0.4);
  CHECK(
      check_function([&](const V& a, const V& b) { return masked(masked(masked(a, mask), mask), steps) * b; }).passed);
  CHECK(check_function([&](const V& a, const V& b) { return linear(masked(a, steps), first(b)); }).passed);
  CHECK(check_function([&](const V& a, const V& b) { return stack<double>({sum(a), mean(row_mean(a) * b)}); }).passed);
  CHECK(check_function([&](const V& a, const V& b) {
          return cross_entropy(a, ids, {Reduction::none, 1}) * sum(a * b, 2);
        }).passed);
  CHECK(check_function([&](const V& a, const V& b) {
          return gather(a, Tokens{2, 2, 0}) * a * transpose(transpose(b, 0, 1), 1, 0);
        }).passed);
}

TEST_CASE("broadcasting matches xtensor's on random shapes") {
  for (size_t seed = 0; seed < 60; ++seed) {
    const Key key(seed);
    Shape one, other;
    for (size_t axis = 0, rank = key.below(5, 99); axis < rank; ++axis) {
      const size_t size = 1 + key.below(axis + 1 == rank ? 30 : 4, axis);
      one.push_back(key.below(3, 10 + axis) == 0 ? 1 : size);
      if (axis >= seed % 2) other.push_back(key.below(3, 20 + axis) == 0 ? 1 : size);
    }
    Two two{Parameter(random(one, 1)), Parameter(random(other, 2))};
    const Tensor<double> expected = two.a.value() * two.b.value();
    CHECK(distance((V(two.a.value()) * V(two.b.value())).value(), expected) == 0);
    CHECK(check_gradients(two, [&](const Pass& pass) { return weighted_sum<double>(pass(two.a) * pass(two.b)); },
                          {.most_probes = 8})
              .passed);
  }
}

TEST_CASE("a user's operation works on tensors and in cells, and the checker finds a wrong derivative") {
  CHECK(check_function([](const V& a, const V& b) { return elementwise<Softsign>(a * b); }).passed);
  CHECK(!check_function([](const V& a, const V& b) { return elementwise<WrongSoftsign>(a * b); }).passed);
  auto layer = layer_of<SoftsignRNN>(5);
  CHECK(check_gradients(layer, [&](const Pass& pass) { return weighted_sum(layer(pass, random({4, 2, 5}))); }).passed);

  const auto reversed = [](const V& x) {
    Tensor<double> y = x.value();
    std::reverse(y.data(), y.data() + y.size());
    return operation("reversed", std::move(y), {x}, [x](const Tensor<double>& dy) {
      for (size_t i = 0; i < dy.size(); ++i) x.gradient().data()[dy.size() - 1 - i] += dy.data()[i];
    });
  };
  CHECK(check_function([&](const V& a, const V& b) { return reversed(a) * b; }).passed);
}

TEST_CASE("an expression outlives its operands, and is one entry on the tape") {
  const Parameter p(Tensor<double>{1, 2});
  const auto pass = Pass::train(Key());
  auto kept = [&] {
    const V local = Tensor<double>{3, 4};
    const double number = 2;
    return number * pass(p) * local + 1;
  }();
  const V y = kept;
  CHECK(y.adjoint()->tape.lock()->steps.size() == 1);
  CHECK(y.value() == Tensor<double>{7, 17});
  CHECK(pass.backward(sum(y))[p] == Tensor<double>{6, 8});
}

TEST_CASE("cross-entropy leaves logits that are still in use as they were, and survives huge ones") {
  const Parameter p(Tensor<double>{{1000, -1000, 0}});
  const auto pass = Pass::train(Key());
  const V logits = pass(p) * 1;
  CHECK(cross_entropy(logits, Tokens{1}).item() == 2000);
  CHECK(cross_entropy(pass(p), Tokens{0}).item() == 0);
  CHECK(cross_entropy(logits, Tokens{-1}, {.ignore = -1}).item() == 0);
  CHECK(logits.value() == Tensor<double>{{1000, -1000, 0}});
  CHECK(p.value() == logits.value());
}

TEST_CASE("a tape of 100,000 entries needs no deep stack") {
  const Parameter p(Tensor<double>{1.0});
  const auto pass = Pass::train(Key());
  V total = pass(p);
  for (int i = 0; i < 100'000; ++i) total = total + pass(p);
  CHECK(pass.backward(total)[p](0) == 100'001);
}

TEST_CASE("misuse gets a clear error") {
  const Parameter p(random({2, 3}));
  const V a = random({2, 3}), b = random({4});
  CHECK_REFUSED((a + b).value(), "cannot broadcast shapes [2, 3] and [4]");
  CHECK_REFUSED(matmul(a, a), "cannot multiply [2, 3] by [2, 3]");
  CHECK_REFUSED(linear(b, a), "but they are [4] and [2, 3]");
  CHECK_REFUSED(reshape(a, {4}), "cannot turn [2, 3] into [4]");
  CHECK_REFUSED(slice(a, 1, 2, 4), "2 to 4 is not within axis 1");
  CHECK_REFUSED(sum(a, -3), "has no axis -3");
  CHECK_REFUSED(concatenate({a, b}), "a part has shape [4]");
  CHECK_REFUSED(gather(a, Tokens{2}), "id 2 is out of range");
  CHECK_REFUSED(squared_error(b, reshape(b, {4, 1})), "has shape [4, 1], but must have [4]");
  CHECK_REFUSED(a.item(), "needs one number");
  CHECK_REFUSED(sum(V()), "before it was given a value");
  CHECK_REFUSED(Pass::eval().backward(sum(a)), "only Pass::train");

  const auto one = Pass::train(Key()), other = Pass::train(Key());
  const V old = one(p) * 2, orphan = Pass::train(Key())(p);
  CHECK_REFUSED(sum(old + other(p)), "two different passes");
  CHECK_REFUSED(other.backward(sum(old)), "comes from another pass");
  CHECK_REFUSED(one.backward(old), "must be one number");
  one.backward(sum(old));
  CHECK_REFUSED(sum(old), "comes from a finished pass");
  CHECK_REFUSED(sum(orphan), "comes from a finished pass");
  CHECK_REFUSED(one(p), "has finished");
  CHECK(sum(old.detach()).item() == doctest::Approx(2 * sum(V(p.value())).item()));
}
