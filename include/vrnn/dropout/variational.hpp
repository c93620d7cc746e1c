#pragma once

#include <optional>

#include "vrnn/dropout/mask.hpp"

namespace vrnn {

/// Each is the probability of dropping a unit.
struct DropoutRates {
  double input = 0;       ///< x, where it enters the input product
  double state = 0;       ///< h, only where it enters the recurrent product
  double output = 0;      ///< the copy of h that the layer emits
  bool per_gate = false;  ///< each gate has an input mask and a state mask of its own
};

/// One layer's masks, with a row for each sequence. An absent mask drops nothing. Per-step masks have a time axis
/// before the batch.
template <Real T>
struct DropoutMasks {
  std::optional<Tensor<T>> input{};   ///< [1 or gates, batch, input width]
  std::optional<Tensor<T>> state{};   ///< [1 or gates, batch, output width]
  std::optional<Tensor<T>> output{};  ///< [batch, output width]
};

/// Gal and Ghahramani (2016): each sequence draws its masks once, and holds them through time.
template <class Cell>
struct VariationalDropout : Cell {
  template <Real T = float>
  using Masks = DropoutMasks<T>;

  static constexpr bool masks_per_step = false;
};

/// Conventional dropout, with fresh masks at every time step.
template <class Cell>
struct StepDropout : Cell {
  template <Real T = float>
  using Masks = DropoutMasks<T>;

  static constexpr bool masks_per_step = true;
};

namespace detail {

template <class Cell>
concept HasDropout = requires { Cell::masks_per_step; };

/// The shapes of a layer's masks.
struct MaskShapes {
  size_t input_gates, state_gates, input_width, output_width;
  Shape rows;  // [batch] or [time, batch]

  [[nodiscard]] Shape shape(std::optional<size_t> gates, size_t width) const {
    Shape result = rows;
    if (gates) result.insert(result.begin(), *gates);
    result.push_back(width);
    return result;
  }

  template <class T>
  [[nodiscard, gnu::noinline]] DropoutMasks<T> draw(RowKeys keys, const DropoutRates& rates) const {
    const auto one = [&](size_t role, double rate, std::optional<size_t> gates, size_t width) {
      if (rate == 0 || gates == size_t{0}) return std::optional<Tensor<T>>();
      if (gates && !rates.per_gate) gates = 1;
      return std::optional(draw_mask<T>(keys.fold(role), shape(gates, width), rate));
    };
    return {one(0, rates.input, input_gates, input_width), one(1, rates.state, state_gates, output_width),
            one(2, rates.output, std::nullopt, output_width)};
  }

  template <class T>
  [[gnu::noinline]] void check(const DropoutMasks<T>& masks) const {
    const auto gated = [&](const char* name, const std::optional<Tensor<T>>& mask, size_t gates, size_t width) {
      if (!mask || mask->shape() == shape(1, width)) return;
      const bool tied = mask->dimension() <= rows.size() + 1 || mask->shape()[0] == 1;
      require_shape("Recurrent", name, mask->shape(), shape(tied ? 1 : gates, width));
    };
    gated("the input mask", masks.input, input_gates, input_width);
    gated("the state mask", masks.state, state_gates, output_width);
    if (masks.output) require_shape("Recurrent", "the output mask", masks.output->shape(), shape({}, output_width));
  }
};

}  // namespace detail
}  // namespace vrnn
