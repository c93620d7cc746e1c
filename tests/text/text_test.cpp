#include "support/support.hpp"

using namespace test;

namespace {

std::string tokens_of(const std::string& bytes, TextUnit unit) {
  std::string all;
  for_each_token(clean_text(bytes), unit, [&](std::string_view token) { (all += token) += '|'; });
  return all;
}

/// Returns the same logits at every step. Its State is valid only if it comes from `start()`.
struct ConstantLogitModel {
  using State = std::vector<size_t>;

  std::vector<float> logits;
  mutable size_t max_logit_count = 0;

  static State start() { return {0}; }

  Var<float> operator()(const Pass& /*pass*/, const Tokens& tokens, State& state) const {
    ++state.at(0);
    Tensor<float> result = uninitialised<float>({tokens.shape()[0], tokens.shape()[1], logits.size()});
    for (size_t i = 0; i < tokens.size(); ++i) std::ranges::copy(logits, result.data() + i * logits.size());
    max_logit_count = std::max(max_logit_count, result.size());
    return result;
  }
};

}  // namespace

TEST_CASE("a text as people save it gives the clean text's tokens") {
  for (const char* text :
       {"a b\n\nc\n", "a b\r\n\r\nc\r\n", "a b\r\rc\r", "\uFEFFa b\n\nc\n", "a b\n\nc", " a\tb  \n \nc \n"}) {
    CHECK(tokens_of(text, TextUnit::word) == "a|b|<eos>|<eos>|c|<eos>|");
  }
  for (const char* text : {"日本 é😀\n", "\xEF\xBB\xBF日本 é😀\r\n"})
    CHECK(tokens_of(text, TextUnit::character) == "日|本| |é|😀|\n|");
}

TEST_CASE("text that is not UTF-8 is refused, with the place") {
  CHECK_REFUSED(clean_text("fine\ncaf\xE9 au lait"), "line 2, byte 4");
  CHECK_REFUSED(clean_text("cut \xE6\x97"), "line 1, byte 5");
  CHECK_REFUSED(clean_text("\xC0\x80"), "line 1, byte 1");
  CHECK_REFUSED(clean_text("a\xED\xA0\x80"), "line 1, byte 2");
  CHECK_REFUSED(clean_text(std::string("a\0b\0", 4)), "line 1, byte 2");
}

TEST_CASE("rare words become <unk>, unless the text has it already") {
  CHECK(Vocabulary("b a b c a\n").listing() == "b\na\n<eos>\n<unk>\n");
  CHECK(Vocabulary("b <unk> c\n").listing() == "b\n<unk>\nc\n<eos>\n");
  CHECK(Vocabulary("a b b c c c\n", {.most_tokens = 3, .least_count = 1}).listing() == "c\n<eos>\n<unk>\n");
  const Vocabulary words("b a b c a\n");
  CHECK(words.encode("a new\nb") == std::vector<Token>{1, 3, 2, 0, 2});
  CHECK(words.decode(words.encode("a new\nb")) == "a <unk>\nb\n");
  CHECK_REFUSED(words.token(4), "token id 4 is out of range");
}

TEST_CASE("a vocabulary's listing reads back, white space and backslashes too") {
  const std::string text = "\\n s\t日\n";
  const Vocabulary characters(text, {.unit = TextUnit::character, .least_count = 1});
  CHECK(characters.listing() == "\\\nn\n\\s\ns\n\\t\n日\n\\n\n<unk>\n");
  CHECK(Vocabulary::from_listing(characters.listing(), TextUnit::character).decode(characters.encode(text)) == text);
  CHECK(Vocabulary::from_listing("\\n\n<unk>\n", TextUnit::word).token(0) == "\\n");
  CHECK_REFUSED(Vocabulary::from_listing("a\na\n", TextUnit::word), "line 2");
}

TEST_CASE("batches are windows on contiguous streams") {
  std::vector<Token> ids(13);
  std::ranges::iota(ids, 0);
  const Batches whole(ids, {2, 2}), all(ids, {2, 2, true});
  CHECK(whole.size() == 2);
  CHECK(whole[1].inputs == Tokens{{2, 8}, {3, 9}});
  CHECK(whole[1].targets == Tokens{{3, 9}, {4, 10}});
  CHECK(all[2].targets == Tokens{{5, 11}});
  CHECK_REFUSED(Batches(ids, {2, 6}), "too short for one batch");
}

TEST_CASE("scoring carries the state through a long text, and sampling follows the model") {
  LanguageModel<LSTM, double> model({.vocabulary = 4, .hidden = 5}, Key());
  randomise(model, 1);
  const Tokens text = random_tokens({2500}, 4);
  const auto from = [&](size_t first) { return to_tensor(std::span(text.data() + first, 2499), {2499, 1}); };
  const Var logits = model(Pass::eval(), from(0));
  const Score result = score(model, {text.begin(), text.end()});
  CHECK(result.tokens == 2499);
  CHECK(result.perplexity() == doctest::Approx(std::exp(cross_entropy(logits, from(1)).item())).epsilon(1e-10));

  CHECK(generate(model, std::span(text.data(), 600), {.length = 1, .temperature = 0})[0] == argmax(logits)(599, 0));
  Tensor<double> shares = zeros<double>({1, 4});
  for (size_t seed = 0; seed < 2000; ++seed)
    shares(0, generate(model, std::span(text.data(), 1), {1, 2, Key(seed)})[0]) += 1.0 / 2000;
  CHECK(distance(shares, softmax(select(logits, 0, 0) / 2).value()) < 0.045);
}

TEST_CASE("scoring and generation use start(), and bound the logits of one call") {
  const ConstantLogitModel model{std::vector<float>(size_t{1} << 21)};
  const std::vector<Token> ids(40, 1);
  const Score result = score(model, ids, 20);
  CHECK(result.tokens == 20);
  CHECK(result.perplexity() == doctest::Approx(0x1p21).epsilon(1e-4));
  CHECK(monte_carlo_score(model, {1, 2}, 20, Key()).perplexity() == doctest::Approx(0x1p21).epsilon(1e-4));
  CHECK(generate(model, std::span(ids).first(20), {.length = 1}).size() == 1);
  CHECK(model.max_logit_count <= size_t{1} << 25);
}

TEST_CASE("monte_carlo_score does not underflow, and limits the sample count") {
  const ConstantLogitModel model{{0, -5000}};
  CHECK(monte_carlo_score(model, {0, 1, 1}, 70, Key()).total_loss == doctest::Approx(10'000));
  CHECK_REFUSED(monte_carlo_score(model, {0, 1}, SIZE_MAX, Key()), "samples must be in [1, 16777216]");
  CHECK_REFUSED(score(model, {0, 1}, SIZE_MAX), "too short");
}

TEST_CASE("generate refuses NaN and +inf logits, excludes -inf ones, and delivers tokens as it draws them") {
  const std::vector<Token> prompt{0, 1};
  CHECK_REFUSED(generate(ConstantLogitModel{{0, NAN}}, prompt), "token 1 is not finite");
  CHECK_REFUSED(generate(ConstantLogitModel{{0, INFINITY}}, prompt), "token 1 is not finite");
  CHECK_REFUSED(generate(ConstantLogitModel{{-INFINITY, -INFINITY}}, prompt), "no logit is finite");
  CHECK(generate(ConstantLogitModel{{-INFINITY, 0}}, prompt) == std::vector<Token>(100, 1));

  LanguageModel<RNN> model({.vocabulary = 6, .hidden = 4, .layers = 1}, Key());
  std::vector<Token> delivered;
  const auto stop_after_eight = [&](Token token) {
    delivered.push_back(token);
    require(delivered.size() < 8, "stopped");
  };
  CHECK_REFUSED(generate(model, prompt, {.length = SIZE_MAX}, stop_after_eight), "stopped");
  CHECK(delivered == generate(model, prompt, {.length = 8}));
  model.rnn.layers[0].weight_hh.value()(0, 0) = NAN;
  CHECK_REFUSED(generate(model, prompt), "not finite");
}
