#pragma once

#include "vrnn/autodiff/pass.hpp"

// What scoring and generation need from a language model: a `State` type, and `model(pass, tokens, state)` from
// [time, batch] to logits [time, batch, vocabulary]. `start()` and `vocabulary_size()` are used if it has them.
namespace vrnn::detail {

template <class Model>
typename Model::State make_initial_state(const Model& model) {
  if constexpr (requires { model.start(); }) {
    return model.start();
  } else {
    typename Model::State state{};
    return state;
  }
}

/// The number of logits that one call may produce: 128 MiB of floats.
inline constexpr size_t max_logit_count = size_t{1} << 25;

/// The largest time * batch whose logits fit in `max_logit_count`, and at least 1. A model without
/// `vocabulary_size()` is run once on `valid_id`.
template <class Model>
size_t get_max_tokens_per_call(const Model& model, Token valid_id) {
  size_t vocabulary_size = 0;
  if constexpr (requires { model.vocabulary_size(); }) {
    vocabulary_size = model.vocabulary_size();
  } else {
    auto state = make_initial_state(model);
    vocabulary_size = Var(model(Pass::eval(), full<Token>({1, 1}, valid_id), state)).size();
  }
  return max_logit_count / std::clamp<size_t>(vocabulary_size, 1, max_logit_count);
}

}  // namespace vrnn::detail
