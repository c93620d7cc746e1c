#pragma once

#include "vrnn/cell/plan.hpp"

namespace vrnn::sequence {

/// Where each of a plan's slots is during inference: a region, and a row in it. All rows have one padded width.
struct SlotLayout {
  enum class Region : std::uint8_t {
    none,
    work,        ///< a sequence's own. State s has rows 2s and 2s + 1, for its old and new values
    input_gemm,  ///< one step of the input GEMM's result, to which a merged recurrent GEMM adds
    constants,   ///< shared: the initial states in the first rows, then the learned vectors and zoneout probabilities
    input        ///< x itself
  };
  struct Location {
    Region region = Region::none;
    size_t row = 0;
  };

  std::array<Location, cell::max_node_count + cell::max_sink_count> slots{};
  std::array<Location, 3> first_gates{};  // of each kind of GEMM
  size_t work_row_count = 0, constant_row_count = 0;

  constexpr explicit SlotLayout(const cell::Plan& plan)
      : work_row_count(2 * plan.states), constant_row_count(plan.states) {
    using enum cell::Kind;
    first_gates[0] = first_gates[1] = {Region::input_gemm, 0};
    for (const cell::Kind kind : {recurrent_product, projection}) {
      if (kind == recurrent_product && plan.merged) continue;
      first_gates[static_cast<size_t>(kind)] = {Region::work, work_row_count};
      work_row_count += plan.gates(kind).size();
    }
    for (size_t i = 0; i < plan.nodes.size(); ++i) {
      const cell::Node& node = plan.nodes[i];
      if (node.is_product()) {
        slots[i] = locate_gate(node.kind, node.gate);
      } else if (node.kind == state) {
        slots[i] = {Region::work, 2 * i};
      } else if (node.kind == rowwise) {
        slots[i] = {Region::work, work_row_count++};
      } else if (node.kind == input) {
        slots[i] = {Region::input, 0};
      } else if (node.is_stored()) {
        slots[i] = {Region::constants, constant_row_count++};
      }
    }
    for (size_t k = 0; k < plan.sinks.size(); ++k) {
      slots[plan.sink_slot(k)] = {Region::work, k < plan.states ? 2 * k + 1 : work_row_count++};
    }
  }

  [[nodiscard]] constexpr Location locate_gate(cell::Kind kind, size_t gate) const {
    const Location first = first_gates[static_cast<size_t>(kind)];
    return {first.region, first.row + gate};
  }
};

template <class Equations>
inline constexpr SlotLayout slot_layout{Equations::plan};

}  // namespace vrnn::sequence
