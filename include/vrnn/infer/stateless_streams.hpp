#pragma once

#include "vrnn/infer/prepare.hpp"
#include "vrnn/infer/stream_block.hpp"
#include "vrnn/kernel/gemv.hpp"

// Streams without a state. Each has the members of Stream, and keeps its promises.
namespace vrnn {
namespace detail {

/// The members that they share. A derived class has `run(x, y, step_count)`, for up to `chunk_steps` steps.
template <class T, class InputElement = T>
class StatelessStream {
 public:
  using Scalar = T;
  using Input = InputElement;

  [[nodiscard]] size_t input_width() const noexcept { return input_width_; }
  [[nodiscard]] size_t output_width() const noexcept { return output_.size(); }

  std::span<const T> step(this auto& self, std::span<const Input> x) noexcept {
    StatelessStream& base = self;
    if (x.size() != base.input_width_ || !self.accepts(x)) return {};
    [[maybe_unused]] const FlushDenormals flush;
    self.run(x.data(), base.output_.data(), 1);
    return base.output_;
  }

  bool process(this auto& self, std::span<const Input> x, std::span<T> y) noexcept {
    const StatelessStream& base = self;
    return self.accepts(x) &&
           process_in_chunks(x, y, base.input_width_, base.output_.size(), base.chunk_steps_,
                             [&](const Input* inputs, T* outputs, size_t count) { self.run(inputs, outputs, count); });
  }

  /// Whether every element of `x` is a valid input.
  static bool accepts(std::span<const Input> /*x*/) noexcept { return true; }

  static void reset() noexcept {}
  static size_t state_size() noexcept { return 0; }
  static bool copy_state(std::span<T> target) noexcept { return target.empty(); }
  static bool restore(std::span<const T> source) noexcept { return source.empty(); }

 protected:
  StatelessStream(size_t input_width, size_t output_width)
      : input_width_(input_width),
        chunk_steps_(get_chunk_steps(std::max(input_width, output_width) * sizeof(T))),
        output_(output_width, T{0}) {}

  size_t input_width_, chunk_steps_;
  Buffer<T> output_;
};

template <class T>
const Shape& require_matrix_shape(const char* function, const Parameter<T>& matrix) {
  require(matrix.shape().size() == 2 && matrix.size() > 0, function, ": the weight must be a matrix, got shape ",
          Dims{matrix.shape()});
  return matrix.shape();
}

}  // namespace detail

/// A linear layer and, if one is given, an element-wise operation such as op::Tanh.
template <Real T = float, class Activation = op::Identity>
class LinearStream : public detail::StatelessStream<T> {
 public:
  /// Throws Error if a parameter has the wrong shape.
  explicit LinearStream(const LinearWeights<T>& layer, Activation activation = {})
      : LinearStream((layer.check_shapes(), layer.weight), layer.bias, activation) {}

  /// For a tied decoder: `weight` is [output, input], and `bias` is [output] or empty.
  LinearStream(const Parameter<T>& weight, const Parameter<T>& bias, Activation /*activation*/ = {})
      : detail::StatelessStream<T>(detail::require_matrix_shape("LinearStream", weight)[1], weight.shape()[0]),
        weights_(detail::pack_matrix(weight, Precision::float32)),
        bias_(weights_->get_gate_stride(), T{0}),
        sums_(this->chunk_steps_ * bias_.size(), T{0}),
        workspace_(weights_->get_workspace_size(this->chunk_steps_), T{0}) {
    if (bias.size() > 0) detail::require_shape("LinearStream", "bias", bias.shape(), {this->output_width()});
    std::copy_n(bias.value().data(), bias.size(), bias_.data());
  }

 private:
  friend class detail::StatelessStream<T>;

  /// The sums have a buffer of their own, because `x` may be the previous output.
  void run(const T* x, T* y, size_t step_count) {
    const size_t input_width = this->input_width(), output_width = this->output_width(), stride = bias_.size();
    const bool is_inline = step_count == 1 && weights_->get_precision() == Precision::float32;
    if (!is_inline) {
      weights_->multiply(weights_->prepare_lhs({x, step_count, input_width}, workspace_.data()), 0,
                         {bias_.data(), 0, 0, 0}, {sums_.data(), step_count, stride});
    }
    kernel::dispatch<T>([=, this]<class V>() VRNN_INLINE_LAMBDA {
      if (is_inline) kernel::gemv<V>(x, input_width, weights_->get_panels(), bias_.data(), sums_.data(), stride, false);
      for (size_t t = 0; t < step_count; ++t) {
        for (size_t i = 0; i < output_width; i += V::size) {
          const V result = Activation::value(V::load(&sums_[t * stride + i]));
          kernel::LaneMask<V>(output_width - i).store(y + t * output_width + i, result);
        }
      }
    });
  }

  std::shared_ptr<const kernel::PreparedWeights<T>> weights_;
  detail::Buffer<T> bias_, sums_, workspace_;
};

/// One token a step to its row of `table`, which is an Embedding's `weight`. It refuses a token out of range as it does
/// an input of the wrong size.
template <Real T = float>
class EmbeddingStream : public detail::StatelessStream<T, Token> {
 public:
  /// Throws Error unless `table` is [vocabulary, width].
  explicit EmbeddingStream(const Parameter<T>& table)
      : detail::StatelessStream<T, Token>(1, detail::require_matrix_shape("EmbeddingStream", table)[1]),
        table_(detail::pack_matrix(table, Precision::float32)) {}

  [[nodiscard]] bool accepts(std::span<const Token> tokens) const noexcept {
    return std::ranges::all_of(tokens,
                               [&](Token token) { return static_cast<size_t>(token) < table_->get_row_count(); });
  }

 private:
  friend class detail::StatelessStream<T, Token>;

  void run(const Token* tokens, T* y, size_t step_count) const {
    for (size_t t = 0; t < step_count; ++t)
      table_->unpack_row(static_cast<size_t>(tokens[t]), y + t * this->output_width());
  }

  std::shared_ptr<const kernel::PreparedWeights<T>> table_;
};

/// `layer_norm(x, gain, offset)`.
template <Real T = float>
class LayerNormStream : public detail::StatelessStream<T> {
 public:
  /// Throws Error unless both are [width].
  LayerNormStream(const Parameter<T>& gain, const Parameter<T>& offset)
      : detail::StatelessStream<T>(detail::require_width("LayerNormStream: the size of gain", gain.size()),
                                   gain.size()),
        gain_(gain.value()),
        offset_(offset.value()),
        normalised_(gain.size(), T{0}) {
    detail::require_shape("LayerNormStream", "gain", gain.shape(), {gain.size()});
    detail::require_shape("LayerNormStream", "offset", offset.shape(), gain.shape());
  }

 private:
  friend class detail::StatelessStream<T>;

  void run(const T* x, T* y, size_t step_count) {
    const size_t width = normalised_.size();
    for (size_t t = 0; t < step_count; ++t) {
      op::Normalise::value(x + t * width, normalised_.data(), width);
      kernel::dispatch<T>([=, this]<class V>() VRNN_INLINE_LAMBDA {
        const auto scale_and_shift = [](const V& v, const V& gain, const V& offset)
                                         VRNN_INLINE_LAMBDA { return fma(v, gain, offset); };
        kernel::map_row<V>(width, y + t * width, scale_and_shift, normalised_.data(), gain_.data(), offset_.data());
      });
    }
  }

  Tensor<T> gain_, offset_;
  detail::Buffer<T> normalised_;
};

}  // namespace vrnn
