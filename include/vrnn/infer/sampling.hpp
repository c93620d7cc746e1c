#pragma once

#include "vrnn/autodiff/pass.hpp"
#include "vrnn/autodiff/shape.hpp"
#include "vrnn/infer/monte_carlo_options.hpp"

// Runs a model once for each Monte Carlo sample, with several samples in one batch where the model permits.
namespace vrnn::detail {

/// Calls the model in the form that accepts `options`: with SequenceOptions, with Lengths, with a state and Lengths,
/// or with neither.
template <class Model, class E>
auto call_model(const Model& model, const Pass& pass, const Tensor<E>& x, const SequenceOptions& options) {
  const auto accepts = []<class... Rest>(std::type_identity<Rest>...) {
    return std::bool_constant<std::invocable<const Model&, const Pass&, Tensor<E>, Rest...>>{};
  };
  const auto to_var = []<class Result>(const Result& result) { return VarOf<Result>(result); };
  if constexpr (decltype(accepts())::value) {
    if (options.lengths.empty() && !options.layout) return to_var(model(pass, Tensor<E>(x)));
  }
  if constexpr (decltype(accepts(std::type_identity<const SequenceOptions&>{}))::value) {
    return to_var(model(pass, Tensor<E>(x), options));
  } else if constexpr (decltype(accepts(std::type_identity<const Lengths&>{}))::value) {
    return to_var(model(pass, Tensor<E>(x), options.lengths));
  } else if constexpr (requires(decltype(model.start()) state) { model(pass, x, state, options.lengths); }) {
    auto state = model.start();
    return to_var(model(pass, x, state, options.lengths));
  } else {
    require(options.lengths.empty(),
            "monte_carlo: lengths are given, but the model has no third parameter of type SequenceOptions or Lengths");
    return to_var(model(pass, Tensor<E>(x)));
  }
}

/// Concatenates `copy_count` copies of x along `axis`.
template <class E>
Tensor<E> repeat_batch(const Tensor<E>& x, const Axis& axis, size_t copy_count) {
  Shape shape = x.shape();
  shape[axis.index] *= copy_count;
  Tensor<E> result = uninitialised<E>(shape);
  const size_t block_size = axis.size * axis.inner;
  for (size_t i = 0; i < axis.outer * copy_count; ++i) {
    std::copy_n(x.data() + i / copy_count * block_size, block_size, result.data() + i * block_size);
  }
  return result;
}

template <class Model, class E>
class Sampler {
 public:
  using Result = decltype(call_model(std::declval<const Model&>(), Pass::eval(), Tensor<E>(), {}));

  Sampler(const Model& model, const Tensor<E>& x, const MonteCarloOptions& options)
      : model_(model), x_(x), options_(options), batch_axis_("monte_carlo", x.shape(), get_input_batch_axis(options)) {
    require(x.size() > 0, "monte_carlo: the input of shape ", Dims{x.shape()}, " is empty");
    require(options.lengths.empty() || options.lengths.size() == batch_axis_.size, "monte_carlo: got ",
            options.lengths.size(), " lengths for ", batch_axis_.size, " sequences along axis ", batch_axis_.index,
            " of the input ", Dims{x.shape()}, "; check lengths and layout");
    const size_t max_chunk_size = std::clamp<size_t>(options.most_rows / batch_axis_.size, 1, options.samples);
    chunk_size_ = ceil_div(options.samples, ceil_div(options.samples, max_chunk_size));
  }

  /// Calls `body(sample_index, output)` for each sample in order.
  template <class Body>
  void for_each_output(Body body) {
    for (size_t first_sample = 0; first_sample < options_.samples;) {
      const size_t sample_count = get_sample_count(first_sample);
      if (sample_count == 1) {
        // All rows share the masks, so the result is right whichever axes the model treats as the batch.
        const Pass pass = Pass::sample(options_.key, first_sample, std::numeric_limits<size_t>::max());
        body(first_sample, call_model(model_, pass, x_, {options_.lengths, options_.layout}));
      } else if (!try_chunk(first_sample, sample_count, body)) {
        chunk_size_ = 1;
        continue;
      }
      first_sample += sample_count;
    }
  }

 private:
  static int get_input_batch_axis(const MonteCarloOptions& options) {
    if (options.layout == Layout::batch_major) return 0;
    return Real<E> ? -2 : -1;
  }

  /// The chunk's row count must differ from the input's other leading axes, or try_chunk could confuse them.
  [[nodiscard]] size_t get_sample_count(size_t first_sample) const {
    const std::span leading_axes(x_.shape().data(), x_.dimension() - (Real<E> ? 1 : 0));
    size_t count = std::min(chunk_size_, options_.samples - first_sample);
    while (count > 1 && std::ranges::contains(leading_axes, count * batch_axis_.size)) --count;
    return count;
  }

  /// Runs the samples as one batch. Returns false, without calling `body`, if a layer or the output has another batch.
  template <class Body>
  bool try_chunk(size_t first_sample, size_t sample_count, Body& body) const {
    const size_t batch_size = batch_axis_.size, row_count = sample_count * batch_size;
    SequenceOptions repeated{.layout = options_.layout};
    for (size_t k = 0; k < sample_count; ++k) repeated.lengths.append_range(options_.lengths);
    const Pass pass = Pass::sample(options_.key, first_sample, batch_size);
    const Result y = call_model(model_, pass, repeat_batch(x_, batch_axis_, sample_count), repeated);

    const size_t rank = y.shape().size();
    if (rank < 2 || !pass.get_layout_log().has_only_batch_size(row_count)) return false;
    const size_t axis =
        y.get_batch_axis().get_index(rank).value_or(options_.layout == Layout::batch_major ? 0 : rank - 2);
    if (axis == rank - 1 || y.shape()[axis] != row_count) return false;
    for (size_t k = 0; k < sample_count; ++k) {
      body(first_sample + k, slice(y, static_cast<int>(axis), k * batch_size, (k + 1) * batch_size));
    }
    return true;
  }

  const Model& model_;
  const Tensor<E>& x_;
  const MonteCarloOptions& options_;
  Axis batch_axis_;
  size_t chunk_size_ = 1;
};

}  // namespace vrnn::detail
