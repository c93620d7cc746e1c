#pragma once

#include "vrnn/core/config.hpp"

namespace vrnn {

/// Merity, Keskar and Socher (2018): one mask on the recurrent weights for each window, shared by the whole batch.
template <class Cell>
struct WeightDrop : Cell {
  static constexpr bool drops_weights = true;
};

namespace detail {
template <class Cell>
concept HasWeightDrop = Cell::drops_weights;
}

}  // namespace vrnn
