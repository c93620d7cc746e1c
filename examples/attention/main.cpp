// An encoder and an attending decoder learn to reverse strings of digits.
#include <iostream>

#include "attention/attention.hpp"
#include "common/output.hpp"

using namespace vrnn;

constexpr size_t length = 10, batch = 32, width = 48;
constexpr Token start_token = 10;

struct Reverser {
  Embedding<float> embedding{{.vocabulary = 11, .width = 16, .init = 1}, Key(1)};
  Bidirectional<Recurrent<GRU>> encoder{{.input = 16, .hidden = width / 2}, Key(2)};
  AttentionDecoder decoder{16, width, Key(3)};
  Linear<float> head{{.input = 2 * width, .output = 10}, Key(4)};

  /// Each step reads the right previous digit if `answer` is given, and otherwise its own guess.
  Var<float> operator()(const Pass& pass, const Tokens& digits, const Tokens* answer) const {
    auto state = AttentionDecoder::start(encoder(pass, embedding(pass, digits)));
    Tokens previous = full<Token>({batch}, start_token);
    std::vector<Var<float>> logits;
    for (size_t t = 0; t < length; ++t) {
      logits.push_back(head(pass, decoder.step(pass, embedding(pass, previous), state)));
      previous = answer ? to_tensor(std::span(&(*answer)(t, 0), batch), {batch}) : argmax(logits.back());
    }
    return stack(logits);
  }

  void fields(auto& visit) {
    visit("embedding", embedding);
    visit("encoder", encoder);
    visit("decoder", decoder);
    visit("head", head);
  }
};

static Batch task(Key key) {
  Batch result{zeros<Token>({length, batch}), zeros<Token>({length, batch})};
  for (size_t t = 0; t < length; ++t) {
    for (size_t b = 0; b < batch; ++b)
      result.targets(length - 1 - t, b) = result.inputs(t, b) = Token(key.fold(t).below(10, b));
  }
  return result;
}

int main() try {
  constexpr size_t steps = 1500;
  Reverser model;
  Adam adam(model, {});
  for (size_t step = 0; step < steps; ++step) {
    const auto [digits, answer] = task(Key(step));
    const auto pass = Pass::train(Key(step));
    auto gradients = pass.backward(cross_entropy(model(pass, digits, &answer), answer));
    clip_norm(gradients, 1);
    adam.rate = 0.01 * schedule::cosine(step, steps);
    adam.update(model, gradients);
  }

  const auto [digits, answer] = task(Key(steps));
  const Tokens guess = argmax(model(Pass::eval(), digits, nullptr));
  size_t right = 0;
  for (size_t i = 0; i < guess.size(); ++i) right += guess.data()[i] == answer.data()[i] ? 1U : 0U;
  std::cout << right << " of " << guess.size() << " digits of new strings are right\n";
  program::flush_output();
  return right * 100 >= guess.size() * 95 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
