#include "support/support.hpp"

using namespace test;

namespace {

struct Softsign {
  static auto value(auto x) { return x / (1 + abs(x)); }
  static auto derivative(auto x, auto /*y*/) { return 1 / ((1 + abs(x)) * (1 + abs(x))); }
};

struct SoftsignCell {
  static constexpr auto step() {
    return sym::next(sym::set<"h">(elementwise<Softsign>(sym::gate<"a">) * sigmoid(sym::gate<"b">)));
  }
};

}  // namespace

TEST_CASE("an unoptimised build gives the gradients of finite differences, with sparse and dense kernels") {
  for (const double probability : {0.0, 0.85}) {
    LanguageModel<VariationalDropout<SoftsignCell>, double> model(
        {.vocabulary = 150, .hidden = 70, .layers = 1, .dropout = {probability, probability, probability}}, Key());
    const Tokens tokens = random_tokens({9, 4}, 150);
    const auto result = check_gradients(
        model, [&](const Pass& pass) { return cross_entropy(model(pass, tokens), tokens); }, {.most_probes = 4});
    CHECK_MESSAGE(result.passed, result);
  }
}
