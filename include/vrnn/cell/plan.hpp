#pragma once

#include <array>
#include <string_view>

#include "vrnn/cell/symbols.hpp"

// A cell's equations as flat data. Products and row operations are barriers, which cut a step into stages. In each
// stage, the element-wise work of one width is one loop. A loop recomputes whatever it needs from stored values.
namespace vrnn::cell {

inline constexpr size_t max_node_count = 192, max_sink_count = 32, max_gate_count = 16, max_loop_count = 32;
inline constexpr size_t npos = ~size_t{0};

/// A vector that a constant can hold. When it is full, `add` replaces the last item and sets `has_overflowed`.
template <class Item, size_t Capacity>
struct StaticVector {
  std::array<Item, Capacity> items{};
  size_t count = 0;
  bool has_overflowed = false;

  constexpr size_t add(Item item) {
    if (count == Capacity) {
      has_overflowed = true;
      --count;
    }
    items[count] = item;
    return count++;
  }
  [[nodiscard]] constexpr size_t find(const Item& item) const {
    const auto found = std::find(begin(), end(), item);
    return found == end() ? npos : static_cast<size_t>(found - begin());
  }
  [[nodiscard]] constexpr size_t size() const { return count; }
  constexpr const Item& operator[](size_t i) const { return items[i]; }
  constexpr Item& operator[](size_t i) { return items[i]; }
  [[nodiscard]] constexpr const Item* begin() const { return items.data(); }
  [[nodiscard]] constexpr const Item* end() const { return items.data() + count; }
};

enum class Width { unknown, hidden, projected };

struct Node {
  Kind kind = Kind::constant;
  std::string_view name{};
  StaticVector<size_t, 4> arguments{};
  double constant = 0;
  op::OpCode op_code = op::OpCode::linear;

  Width width = Width::unknown;
  size_t stage = 0;
  size_t gate = npos;     // its index among the gates of its kind
  size_t operand = npos;  // the slot that a barrier reads

  [[nodiscard]] constexpr bool is_product() const {
    return kind == Kind::input_product || kind == Kind::recurrent_product || kind == Kind::projection;
  }
  [[nodiscard]] constexpr bool is_bias() const { return kind == Kind::bias || kind == Kind::recurrent_bias; }
  [[nodiscard]] constexpr bool has_gate() const { return is_product() || is_bias(); }
  [[nodiscard]] constexpr bool is_learned() const {
    return is_bias() || kind == Kind::weight || kind == Kind::gain || kind == Kind::offset;
  }
  [[nodiscard]] constexpr bool is_stored() const { return kind != Kind::elementwise && kind != Kind::constant; }
  [[nodiscard]] constexpr bool is_barrier() const {
    return kind == Kind::recurrent_product || kind == Kind::projection || kind == Kind::rowwise;
  }
};

/// A value that a loop stores: a new state, or a barrier's operand.
struct Sink {
  size_t node = 0, loop = 0;
};

struct Loop {
  size_t stage = 0;
  Width width = Width::unknown;
  std::array<bool, max_node_count> needs{};
};

/// Neighbouring gates whose products have the same operand, and so are one product.
struct Block {
  Kind kind = Kind::recurrent_product;
  size_t stage = 0, operand = 0;
  Range gates;
};

enum class PlanError {
  no_error,
  state_never_set,
  state_set_twice,
  input_unused,
  input_of_other_than_x,
  gate_multiplied_twice,
  gates_differ,
  widths_differ,
  name_used_twice,
  too_many_gates,
  too_many_arguments,
  too_many_stages,
};

using GateNames = StaticVector<std::string_view, max_gate_count>;

/// Every stored value has a slot. A node's slot is its index, and the sinks' follow. The first nodes are the old
/// states and the first sinks the new ones, in the same order.
struct Plan {
  StaticVector<Node, max_node_count> nodes;
  StaticVector<Sink, max_sink_count> sinks;
  StaticVector<Loop, max_loop_count> loops;
  StaticVector<Block, max_gate_count + 1> blocks;
  std::array<GateNames, 5> gates_by_kind;
  size_t states = 0, stages = 1;
  /// Each gate's two products occur only as their sum, so the recurrent one is added into the input one's buffer.
  bool merged = false;
  /// Each product is read by one loop, so its gradient can overwrite it.
  bool in_place = true;
  bool reads_input_directly = false;
  /// Some derivative may be infinite, or zero over an interval: see op::apply_chain_rule.
  bool guards_chain_rule = false;
  PlanError error = PlanError::no_error;

  [[nodiscard]] constexpr const GateNames& gates(Kind kind) const { return gates_by_kind[static_cast<size_t>(kind)]; }
  [[nodiscard]] constexpr bool projects() const { return gates(Kind::projection).size() > 0; }
  [[nodiscard]] constexpr size_t slots() const { return nodes.size() + sinks.size(); }
  [[nodiscard]] constexpr size_t sink_slot(size_t sink) const { return nodes.size() + sink; }
  [[nodiscard]] constexpr Width slot_width(size_t slot) const {
    return nodes[slot < nodes.size() ? slot : sinks[slot - nodes.size()].node].width;
  }
  [[nodiscard]] constexpr size_t state(std::string_view name) const {
    for (size_t s = 0; s < states; ++s) {
      if (nodes[s].name == name) return s;
    }
    return npos;
  }
};

/// The widths of one layer. Without a projection, `projected` equals `hidden`.
struct Sizes {
  size_t input = 0, hidden = 0, projected = hidden;

  constexpr size_t operator[](Width width) const { return width == Width::projected ? projected : hidden; }
};

}  // namespace vrnn::cell
