#pragma once

#include <cstdint>
#include <optional>

#include "vrnn/core/arithmetic.hpp"

namespace vrnn {

enum class Layout {
  time_major,   ///< [time, batch, ...]
  batch_major,  ///< [batch, time, ...]
};

namespace detail {

/// Which axis of a Var indexes the sequences, if a layer has established it. It is counted from the last axis, so
/// that broadcasting preserves it.
struct BatchAxis {
  std::uint8_t from_end = 0;  // 1 is the last axis; 0 means unknown
  bool is_assumed = false;    // a mask was drawn along this axis without an explicit layout

  static BatchAxis from_index(size_t index, size_t rank, bool is_assumed = false) {
    return {static_cast<std::uint8_t>(rank - index), is_assumed};
  }

  [[nodiscard]] std::optional<size_t> get_index(size_t rank) const {
    if (from_end == 0 || from_end > rank) return std::nullopt;
    return rank - from_end;
  }

  [[nodiscard]] BatchAxis swap_axes(size_t first, size_t second, size_t rank) const {
    if (get_index(rank) == first) return from_index(second, rank, is_assumed);
    if (get_index(rank) == second) return from_index(first, rank, is_assumed);
    return *this;
  }

  [[nodiscard]] BatchAxis remove_axis(size_t removed, size_t rank) const {
    const std::optional<size_t> index = get_index(rank);
    if (!index || *index == removed) return {};
    return from_index(*index < removed ? *index : *index - 1, rank - 1, is_assumed);
  }
};

/// The batch axis of a result whose axes line up with those of its operands. Unknown if they disagree.
template <class Operands>
BatchAxis merge_batch_axes(const Operands& operands) {
  BatchAxis merged;
  for (const auto& operand : operands) {
    const BatchAxis axis = operand.get_batch_axis();
    if (axis.from_end == 0) continue;
    if (merged.from_end != 0 && merged.from_end != axis.from_end) return {};
    merged = {axis.from_end, merged.is_assumed || axis.is_assumed};
  }
  return merged;
}

}  // namespace detail
}  // namespace vrnn
