#pragma once

#include <functional>

#include "vrnn/core/finite.hpp"
#include "vrnn/text/model_interface.hpp"

namespace vrnn {

struct GenerateOptions {
  size_t length = 100;
  double temperature = 1;  ///< 0 always takes the token with the largest logit
  Key key{};
};

namespace detail {

/// Samples from softmax(logits / temperature) by the Gumbel-max method. A logit of -inf excludes its token.
template <class T>
Token draw_token(std::span<const T> logits, double temperature, Key key) {
  std::optional<size_t> best_index;
  double best_score = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (!is_finite(logits[i])) {
      require(!is_nan(logits[i]) && std::signbit(logits[i]), "generate: the logit of token ", i,
              " is not finite: ", logits[i]);
      continue;
    }
    const double score = logits[i] - temperature * std::log(-std::log(key.uniform(i)));
    if (!best_index || score > best_score) {
      best_index = i;
      best_score = score;
    }
  }
  require(best_index.has_value(), "generate: no logit is finite");
  return static_cast<Token>(*best_index);
}

}  // namespace detail

/// Samples `options.length` tokens that continue `prompt`, and passes each to `on_token` as soon as it is drawn.
/// Throws if the prompt is empty, a logit is NaN or +inf, or all logits of a step are -inf.
template <class Model>
void generate(const Model& model, std::span<const Token> prompt, const GenerateOptions& options,
              const std::function<void(Token)>& on_token) {
  require(!prompt.empty(), "generate: the prompt must have at least one token");
  require(detail::is_finite(options.temperature) && options.temperature >= 0,
          "generate: temperature must be finite and at least 0, got ", options.temperature);
  const Pass pass = Pass::eval();
  auto state = detail::make_initial_state(model);
  const auto compute_logits = [&](std::span<const Token> ids) {
    return Var(model(pass, to_tensor(ids, {ids.size(), 1}), state));
  };
  size_t window = 1;
  if (prompt.size() > 1) window = std::min<size_t>(256, detail::get_max_tokens_per_call(model, prompt.front()));
  for (; prompt.size() > window; prompt = prompt.subspan(window)) compute_logits(prompt.first(window));

  Token token = 0;
  for (size_t step = 0; step < options.length; ++step) {
    const auto logits = compute_logits(step == 0 ? prompt : std::span<const Token>(&token, 1));
    const auto last_row = std::span(logits.value().data(), logits.size()).last(logits.shape().back());
    token = detail::draw_token(last_row, options.temperature, options.key.fold(step));
    on_token(token);
  }
}

/// The same tokens, as a vector.
template <class Model>
std::vector<Token> generate(const Model& model, std::span<const Token> prompt, const GenerateOptions& options = {}) {
  std::vector<Token> tokens;
  generate(model, prompt, options, [&](Token token) { tokens.push_back(token); });
  return tokens;
}

}  // namespace vrnn
