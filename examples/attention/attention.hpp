#pragma once

#include <vrnn/vrnn.hpp>

/// A GRU that is stepped by hand. After each step it attends to the encoder's outputs, and feeds what it read into the
/// next step (Luong, Pham and Manning, 2015).
struct AttentionDecoder {
  using Var = vrnn::Var<float>;

  struct State {
    Var memory, keys, context;  // [batch, time, width], [batch, width, time], [batch, width]
    vrnn::Recurrent<vrnn::GRU>::State rnn{};
  };

  vrnn::Recurrent<vrnn::GRU> rnn;

  AttentionDecoder(size_t input, size_t width, vrnn::Key key) : rnn({.input = input + width, .hidden = width}, key) {}

  /// `encoded` is [time, batch, width].
  static State start(const Var& encoded) {
    const Var memory = transpose(encoded, 0, 1);
    const size_t batch = memory.shape()[0], width = memory.shape()[2];
    return {memory, transpose(memory) / std::sqrt(width), vrnn::zeros({batch, width})};
  }

  /// [batch, input] to [batch, 2 * width].
  Var step(const vrnn::Pass& pass, const Var& x, State& state) const {
    const Var h = rnn.step(pass, vrnn::concatenate({x, state.context}), state.rnn);
    const Var weights = softmax(matmul(reshape(h, {h.shape()[0], 1, h.shape()[1]}), state.keys));
    state.context = reshape(matmul(weights, state.memory), h.shape());
    return vrnn::concatenate({h, state.context});
  }

  void fields(auto& visit) { visit("rnn", rnn); }
};
