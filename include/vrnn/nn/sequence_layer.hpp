#pragma once

#include "vrnn/autodiff/shape.hpp"
#include "vrnn/nn/embedding.hpp"
#include "vrnn/nn/sequence_options.hpp"

namespace vrnn::detail {

/// x[time, batch, width] with zeros for its padding and, if asked, each sequence reversed within its length.
template <class T>
Var<T> arrange_in_time(const Var<T>& x, const Lengths& lengths, bool reverse) {
  const size_t time = x.shape()[0], batch = x.shape()[1];
  std::vector<size_t> rows(time * batch);
  std::vector<T> scales(lengths.empty() ? 0 : rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t t = i / batch, b = i % batch, length = lengths.empty() ? time : lengths[b];
    rows[i] = reverse && t < length ? (length - 1 - t) * batch + b : i;
    if (!scales.empty()) scales[i] = t < length ? 1 : 0;
  }
  return gather_rows(x, x.shape()[2], std::move(rows), std::move(scales), x.shape());
}

/// Throws if the batch axis that x[3 axes] carries contradicts the layout that a sequence layer is about to use.
inline void check_input_layout(BatchAxis input_axis, std::optional<Layout> layout) {
  const std::optional<size_t> index = input_axis.get_index(3);
  const size_t expected_index = layout == Layout::batch_major ? 0 : 1;
  if (!index || index == expected_index) return;
  require(!input_axis.is_assumed, "Recurrent: the batch is axis ", expected_index,
          " of x, but a Dropout or Embedding drew its mask with the batch as axis ", *index,
          "; state the layout in that call");
  require(layout.has_value(), "Recurrent: the batch is axis ", *index,
          " of x, but the default layout is time-major; state the layout in the options");
}

/// The ways to call a layer that has a `State` and a time-major `run(pass, x, state, lengths)`.
template <class T>
class SequenceLayer {
 public:
  using Scalar = T;

  /// [time, batch, input] to [time, batch, output], from the initial state.
  template <class Layer>
  Var<T> operator()(this const Layer& layer, const Pass& pass, const Var<T>& x, const SequenceOptions& options = {}) {
    typename Layer::State state;
    return layer(pass, x, state, options);
  }

  /// Continues from `state`, and leaves the last step's there.
  template <class Layer>
  Var<T> operator()(this const Layer& layer, const Pass& pass, const Var<T>& x, Layer::State& state,
                    const SequenceOptions& options = {}) {
    const bool swaps = options.layout == Layout::batch_major;
    require(x.shape().size() == 3 && x.size() > 0, "Recurrent: x must be ",
            swaps ? "[batch, time, input]" : "[time, batch, input]", " and not empty, but is ", Dims{x.shape()});
    const size_t time = x.shape()[swaps ? 1 : 0], batch = x.shape()[swaps ? 0 : 1];
    require(options.lengths.empty() || options.lengths.size() == batch, "Recurrent: there are ", options.lengths.size(),
            " lengths for ", batch, " sequences");
    for (const size_t length : options.lengths) {
      require(length <= time, "Recurrent: a length is ", length, ", but x has only ", time, " steps");
    }
    check_input_layout(x.get_batch_axis(), options.layout);
    if (swaps) pass.get_layout_log().record_batch_major_layer();
    const Var<T> y = layer.run(pass, swaps ? transpose(x, 0, 1) : x, state, options.lengths)
                         .with_batch_axis(BatchAxis::from_index(1, 3));
    return swaps ? transpose(y, 0, 1) : y;
  }

  /// One step, [batch, input] to [batch, output]. All steps of a pass use the layer's same masks.
  template <class Layer>
  Var<T> step(this const Layer& layer, const Pass& pass, const Var<T>& x, Layer::State& state) {
    require(x.shape().size() == 2, "step: x must be [batch, input], but is ", Dims{x.shape()});
    const Var<T> y = layer(pass, reshape(x, {1, x.shape()[0], x.shape()[1]}), state);
    return reshape(y, {y.shape()[1], y.shape()[2]}).with_batch_axis(BatchAxis::from_index(0, 2));
  }
};

}  // namespace vrnn::detail
