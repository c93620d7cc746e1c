#pragma once

#include "vrnn/autodiff/gather.hpp"
#include "vrnn/nn/linear.hpp"

namespace vrnn {

struct EmbeddingOptions {
  size_t vocabulary = 0, width = 0;
  double word_dropout = 0;       ///< drops a word at every occurrence in a sequence; only in training
  std::optional<double> init{};  ///< the table starts uniform within this; by default 1 / sqrt(width)
};

/// Tokens [time, batch] to [time, batch, width], or one step [batch] to [batch, width].
template <Real T = float>
class Embedding {
 public:
  struct State {
    std::optional<Tensor<T>> mask{};  ///< [batch, vocabulary], to use instead of drawing; for one Embedding only
    std::uint64_t mask_owner = 0;     ///< the LayerId of the Embedding that has used `mask`
  };

  Parameter<T> weight;  ///< [vocabulary, width]
  double word_dropout;

  Embedding(const EmbeddingOptions& options, Key key) : word_dropout(options.word_dropout) {
    detail::require_rate("Embedding: word_dropout", word_dropout);
    shape_ = {detail::require_width("Embedding: vocabulary", options.vocabulary),
              detail::require_width("Embedding: width", options.width)};
    weight.value() = init::uniform<T>(key, shape_, detail::init_bound(options.init, options.width));
  }

  /// Throws if `weight` was assigned a shape other than [vocabulary, width].
  void check_shapes() const { detail::require_shape("Embedding", "weight", weight.shape(), shape_); }

  Var<T> operator()(const Pass& pass, const Tokens& tokens, std::optional<Layout> layout = {}) const {
    State state;
    return (*this)(pass, tokens, state, layout);
  }

  /// Each row drops the same words in all calls of a pass. Without `layout`, word dropout takes the tokens as
  /// time-major, and a batch-major layer refuses the result.
  Var<T> operator()(const Pass& pass, const Tokens& tokens, State& state, std::optional<Layout> layout = {}) const {
    check_shapes();
    const bool drops_words = pass.mode() == Mode::train && (word_dropout != 0 || state.mask);
    const bool is_batch_major = layout == Layout::batch_major;
    Var<T> y = detail::look_up("Embedding", pass(weight), tokens,
                               drops_words ? compute_scales(pass, tokens, state, is_batch_major) : std::vector<T>());
    if (tokens.dimension() != 2 || (!layout && !drops_words)) return y;
    const size_t batch_axis = is_batch_major ? 0 : 1;
    if (is_batch_major) pass.get_layout_log().record_batch_major_layer();
    pass.get_layout_log().record_batch_size(tokens.shape()[batch_axis]);
    return std::move(y).with_batch_axis(detail::BatchAxis::from_index(batch_axis, 3, !layout));
  }

  void fields(auto& visit) {
    check_shapes();
    visit.matrix("weight", weight);
    visit.rate("word_dropout", word_dropout);
  }

 private:
  std::vector<T> compute_scales(const Pass& pass, const Tokens& tokens, State& state, bool is_batch_major) const {
    detail::require_rate("Embedding: word_dropout", word_dropout);
    require(tokens.dimension() == 1 || tokens.dimension() == 2,
            "Embedding: word dropout needs tokens of [time, batch], not ", detail::Dims{tokens.shape()});
    const size_t words = weight.shape()[0];
    const size_t batch = is_batch_major ? tokens.shape().front() : tokens.shape().back();
    if (state.mask) detail::require_shape("Embedding", "the word mask", state.mask->shape(), {batch, words});
    require(!state.mask || state.mask_owner == 0 || state.mask_owner == layer_id_.get_number(),
            "Embedding: state.mask belongs to another Embedding; give each its own State");
    state.mask_owner = state.mask ? layer_id_.get_number() : 0;
    const RowKeys keys = pass.get_layer_keys(layer_id_);

    std::vector<T> result(tokens.size());
    for (size_t i = 0; i < result.size(); ++i) {
      detail::require_id("Embedding", "id", tokens.data()[i], words);
      const auto word = static_cast<std::uint32_t>(tokens.data()[i]);
      const size_t row = is_batch_major ? i / (result.size() / batch) : i % batch;
      const bool dropped = keys[row].bits(word) < detail::drop_threshold(word_dropout);
      result[i] =
          state.mask ? state.mask->data()[row * words + word] : static_cast<T>(dropped ? 0 : 1 / (1 - word_dropout));
    }
    return result;
  }

  Shape shape_;
  detail::LayerId layer_id_;
};

}  // namespace vrnn
