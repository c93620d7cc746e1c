#pragma once

#include "vrnn/autodiff/masked.hpp"
#include "vrnn/autodiff/pass.hpp"
#include "vrnn/autodiff/shape.hpp"

namespace vrnn {

/// Dropout between any two layers, on [batch, width], [time, batch, width] or [batch, time, width]. In training and in
/// sampling, all calls of one Dropout in a pass share its mask, as all time steps share a weight. A copy has its own.
struct Dropout {
  double rate = 0;
  bool per_step = false;  ///< a new mask at each time step and call, instead of one for each sequence
  detail::LayerId layer_id{};

  /// Without `layout`, the batch axis is that of the layer that produced `x`. If there is none, `x` is time-major, and
  /// a batch-major layer in the same pass is an error.
  template <Value E>
  VarOf<E> operator()(const Pass& pass, const E& x, std::optional<Layout> layout = {}) const& {
    return apply_mask(pass, VarOf<E>(x), layout, !per_step);
  }

  /// A temporary is called once, so the pass does not store its keys.
  template <Value E>
  VarOf<E> operator()(const Pass& pass, const E& x, std::optional<Layout> layout = {}) const&& {
    return apply_mask(pass, VarOf<E>(x), layout, false);
  }

  void fields(auto& visit) {
    visit.rate("rate", rate);
    visit.setting("per_step", per_step);
  }

 private:
  template <class T>
  static size_t find_batch_axis(const Pass& pass, const Var<T>& x, std::optional<Layout> layout) {
    const size_t rank = x.shape().size();
    if (rank == 2 || layout == Layout::batch_major) return 0;
    if (layout) return rank - 2;
    const std::optional<size_t> known_axis = x.get_batch_axis().get_index(rank);
    require(known_axis != rank - 1, "Dropout: the last axis of x ", detail::Dims{x.shape()},
            " is its batch axis, but must be its width; transpose x, or state the layout");
    if (!known_axis) pass.get_layout_log().record_time_major_assumption();
    return known_axis.value_or(rank - 2);
  }

  template <class T>
  [[nodiscard]] Var<T> apply_mask(const Pass& pass, const Var<T>& x, std::optional<Layout> layout,
                                  bool repeats_mask) const {
    detail::require_rate("Dropout: the rate", rate);
    const size_t rank = x.shape().size();
    require(rank >= 2, "Dropout: x must be [..., batch, width], but is ", detail::Dims{x.shape()});
    if (pass.mode() == Mode::eval || rate == 0) return x;

    const size_t batch_axis = find_batch_axis(pass, x, layout);
    pass.get_layout_log().record_batch_size(x.shape()[batch_axis]);
    const auto swap_batch_axis = [&](const Var<T>& value) {
      if (batch_axis == rank - 2) return value;
      return transpose(value, static_cast<int>(batch_axis), -2);
    };
    const Var<T> time_major = swap_batch_axis(x);
    const Shape& shape = time_major.shape();
    const RowKeys keys = repeats_mask ? pass.get_layer_keys(layer_id) : pass.fresh_keys();
    const Var<T> mask = draw_mask<T>(keys, per_step ? shape : Shape(shape.end() - 2, shape.end()), rate);
    Var<T> y = swap_batch_axis(masked(time_major, mask));
    if (rank == 2) return y;
    return std::move(y).with_batch_axis(detail::BatchAxis::from_index(batch_axis, rank, !layout));
  }
};

}  // namespace vrnn
