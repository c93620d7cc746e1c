#pragma once

#include "vrnn/nn/recurrent.hpp"
#include "vrnn/nn/stack.hpp"

namespace vrnn {

/// An embedding, a stack of recurrent layers and a decoder: tokens [time, batch] to logits [time, batch, vocabulary].
template <class Cell, Real T = float>
class LanguageModel {
 public:
  using Scalar = T;
  using Layer = Recurrent<Cell, T>;

  struct Options {
    size_t vocabulary = 0, hidden = 0, layers = 2;
    size_t embedding = 0;   ///< its width; by default the layers' output width
    size_t projection = 0;  ///< for a cell that projects
    bool tied = false;      ///< the decoder uses the embedding's weights
    /// `input` masks what enters each layer, and `output` what enters the decoder: one mask at each boundary.
    detail::DropoutOption<Cell> dropout{};
    double word_dropout = 0;
    detail::ZoneoutOption<Cell> zoneout{};
    detail::WeightDropOption<Cell> weight_drop{};
    std::optional<double> init{};  ///< everything but the gates' biases starts uniform within this
  };

  struct State {
    typename Embedding<T>::State words{};
    typename Stack<Layer>::State rnn{};

    void fields(auto& visit) {
      visit("word_mask", words.mask);
      visit("rnn", rnn);
    }
  };

  Embedding<T> embedding;
  Stack<Layer> rnn;
  Linear<T> decoder;  ///< its weight is empty if tied

  LanguageModel(const Options& options, Key key)
      : embedding({options.vocabulary, embedding_width(options), options.word_dropout, options.init}, key.fold(0)),
        rnn(options.layers,
            {.input = embedding_width(options),
             .hidden = options.hidden,
             .projection = options.projection,
             .dropout = options.dropout,
             .zoneout = options.zoneout,
             .weight_drop = options.weight_drop,
             .init = options.init},
            key.fold(1)),
        decoder({.input = rnn.output_width(), .output = options.vocabulary, .init = options.init}, key.fold(2)) {
    if constexpr (detail::HasDropout<Cell>) {
      for (size_t k = 0; k + 1 < rnn.layers.size(); ++k) rnn.layers[k].dropout.output = 0;
    }
    if (!options.tied) return;
    detail::require_shape("LanguageModel", "a tied embedding", embedding.weight.shape(), decoder.weight.shape());
    decoder.weight = {};
  }

  [[nodiscard]] size_t vocabulary_size() const { return embedding.weight.shape()[0]; }
  [[nodiscard]] bool tied() const { return decoder.weight.size() == 0; }
  [[nodiscard]] State start() const { return {.rnn = rnn.start()}; }

  Var<T> operator()(const Pass& pass, const Tokens& tokens, State& state, const Lengths& lengths = {}) const {
    require(tokens.dimension() == 2, "LanguageModel: tokens must be [time, batch], but are ",
            detail::Dims{tokens.shape()});
    const Var<T> output = rnn(pass, embedding(pass, tokens, state.words), state.rnn, {.lengths = lengths});
    return linear(output, pass(tied() ? embedding.weight : decoder.weight), pass(decoder.bias));
  }

  Var<T> operator()(const Pass& pass, const Tokens& tokens) const {
    State state;
    return (*this)(pass, tokens, state);
  }

  void fields(auto& visit) {
    visit("embedding", embedding);
    visit("rnn", rnn);
    visit.matrix("decoder.weight", tied() ? embedding.weight : decoder.weight);
    visit("decoder.bias", decoder.bias);
  }

 private:
  static size_t embedding_width(const Options& options) {
    if (options.embedding != 0) return options.embedding;
    return options.projection != 0 ? options.projection
                                   : detail::require_width("LanguageModel: hidden", options.hidden);
  }
};

}  // namespace vrnn
