#pragma once

#include <initializer_list>

#include "vrnn/cell/plan.hpp"

namespace vrnn::cell {

/// Derives a Plan at compile time.
class Planner {
 public:
  /// `nodes` has arguments before their users. State `s` is node `s`, and its new value is node `new_states[s]`.
  constexpr Planner(std::initializer_list<Node> nodes, std::initializer_list<size_t> new_states,
                    std::initializer_list<std::string_view> gate_order) {
    for (const Node& node : nodes) plan_.nodes.add(node);
    for (const size_t node : new_states) plan_.sinks.add({node});
    plan_.states = plan_.sinks.size();
    check(!plan_.sinks.has_overflowed, PlanError::too_many_stages);
    check_nodes();
    number_gates(gate_order);
    infer_widths();
    if (plan_.error != PlanError::no_error) return;
    merge_products();
    cut_into_stages();
    check(!plan_.sinks.has_overflowed, PlanError::too_many_stages);
    if (plan_.error != PlanError::no_error) return;
    form_loops();
    check(!plan_.loops.has_overflowed, PlanError::too_many_stages);
    form_blocks(Kind::recurrent_product);
    form_blocks(Kind::projection);
  }

  [[nodiscard]] constexpr Plan plan() const { return plan_; }

 private:
  constexpr void check(bool condition, PlanError otherwise) {
    if (!condition && plan_.error == PlanError::no_error) plan_.error = otherwise;
  }
  [[nodiscard]] constexpr size_t count() const { return plan_.nodes.size(); }
  constexpr Node& node(size_t i) { return plan_.nodes[i]; }

  constexpr void check_nodes() {
    bool has_input = false;
    for (size_t i = 0; i < count(); ++i) {
      const Node& n = node(i);
      if (i < plan_.states) check(n.kind == Kind::state, PlanError::state_set_twice);
      if (i >= plan_.states) check(n.kind != Kind::state, PlanError::state_never_set);
      if (n.kind == Kind::input_product)
        check(node(n.arguments[0]).kind == Kind::input, PlanError::input_of_other_than_x);
      check(!n.arguments.has_overflowed, PlanError::too_many_arguments);
      if (n.op_code == op::OpCode::other) plan_.guards_chain_rule = true;
      has_input = has_input || n.kind == Kind::input;
      for (size_t j = 0; j < i; ++j) {
        if (node(j).name != n.name) continue;
        if (n.is_product()) check(node(j).kind != n.kind, PlanError::gate_multiplied_twice);
        if (n.is_learned() && !n.has_gate())
          check(node(j).has_gate() || !node(j).is_learned(), PlanError::name_used_twice);
      }
    }
    check(has_input, PlanError::input_unused);
  }

  constexpr void number_gates(std::initializer_list<std::string_view> declared) {
    GateNames used, order;
    for (const Node& n : plan_.nodes) {
      if (n.has_gate() && n.kind != Kind::projection && used.find(n.name) == npos) used.add(n.name);
    }
    for (const std::string_view name : declared) order.add(name);
    if (order.size() == 0) order = used;
    check(!used.has_overflowed && !order.has_overflowed, PlanError::too_many_gates);
    check(std::is_permutation(used.begin(), used.end(), order.begin(), order.end()), PlanError::gates_differ);
    for (size_t k = 0; k <= order.size(); ++k) {
      const std::string_view name = k < order.size() ? order[k] : "";  // the projection's is empty
      for (size_t i = 0; i < count(); ++i) {
        Node& n = node(i);
        if (n.has_gate() && n.name == name) n.gate = plan_.gates_by_kind[static_cast<size_t>(n.kind)].add(name);
      }
    }
  }

  /// Returns whether it settled a width.
  constexpr bool unify(Node& a, Node& b) {
    if (a.kind == Kind::constant || b.kind == Kind::constant || a.width == b.width) return false;
    const bool settles = a.width == Width::unknown || b.width == Width::unknown;
    check(settles, PlanError::widths_differ);
    if (settles) a.width = b.width = std::max(a.width, b.width);
    return settles;
  }

  constexpr void infer_widths() {
    for (size_t i = 0; i < count(); ++i) {
      Node& n = node(i);
      if (n.has_gate() || n.kind == Kind::input)
        n.width = n.kind == Kind::projection ? Width::projected : Width::hidden;
    }
    Node hidden{.kind = Kind::state, .width = Width::hidden};
    for (bool changed = true; changed;) {
      changed = false;
      for (size_t s = 0; s < plan_.states; ++s) changed |= unify(node(s), node(plan_.sinks[s].node));
      for (size_t i = 0; i < count(); ++i) {
        Node& n = node(i);
        // weight_hh has as many columns as the output has units.
        Node& like = n.kind == Kind::recurrent_product ? node(0) : n.is_product() ? hidden : n;
        for (const size_t argument : n.arguments) changed |= unify(like, node(argument));
      }
    }
    for (size_t i = 0; i < count(); ++i) node(i).width = std::max(node(i).width, Width::hidden);
  }

  /// The only node that reads node `i`, or none.
  constexpr size_t find_single_consumer(size_t i) {
    size_t reader = npos, readers = 0;
    for (size_t j = 0; j < count(); ++j) {
      for (const size_t argument : node(j).arguments) {
        if (argument != i) continue;
        reader = j;
        ++readers;
      }
    }
    for (const Sink& sink : plan_.sinks) readers += sink.node == i ? 2 : 0;
    return readers == 1 ? reader : npos;
  }

  /// Turns the input products into zeros, if the recurrent products can carry both.
  constexpr void merge_products() {
    size_t pairs = 0;
    for (size_t i = 0; i < count(); ++i) {
      if (node(i).kind != Kind::input_product) continue;
      const size_t sum = find_single_consumer(i);
      if (sum == npos || node(sum).op_code != op::OpCode::add) return;
      const size_t other = node(sum).arguments[0] + node(sum).arguments[1] - i;
      if (node(other).kind != Kind::recurrent_product || node(other).gate != node(i).gate) return;
      if (find_single_consumer(other) != sum) return;
      ++pairs;
    }
    plan_.merged = pairs > 0 && pairs == plan_.gates(Kind::recurrent_product).size();
    for (size_t i = 0; plan_.merged && i < count(); ++i) {
      if (node(i).kind == Kind::input_product) node(i) = {.constant = -0.0};  // adding -0 compiles to nothing
    }
  }

  constexpr void cut_into_stages() {
    for (size_t i = 0; i < count(); ++i) {
      Node& n = node(i);
      for (const size_t argument : n.arguments) n.stage = std::max(n.stage, node(argument).stage);
      if (!n.is_barrier()) continue;
      plan_.stages = std::max(plan_.stages, ++n.stage + 1);
      n.operand = n.arguments[0];
      if (node(n.operand).kind == Kind::state) continue;
      size_t sink = plan_.states;
      while (sink < plan_.sinks.size() && plan_.sinks[sink].node != n.operand) ++sink;
      if (sink == plan_.sinks.size()) plan_.sinks.add({n.operand});
      n.operand = plan_.sink_slot(sink);
    }
  }

  constexpr void form_loops() {
    for (size_t k = 0; k < plan_.sinks.size(); ++k) {
      Sink& sink = plan_.sinks[k];
      const Loop required{node(sink.node).stage, node(k < plan_.states ? k : sink.node).width};
      const auto fits = [&](const Loop& loop) { return loop.stage == required.stage && loop.width == required.width; };
      sink.loop = static_cast<size_t>(std::ranges::find_if(plan_.loops, fits) - plan_.loops.begin());
      if (sink.loop == plan_.loops.size()) sink.loop = plan_.loops.add(required);
      plan_.loops[sink.loop].needs[sink.node] = true;
    }
    for (size_t i = count(); i-- > 0;) {
      size_t readers = 0;
      for (size_t l = 0; l < plan_.loops.size(); ++l) {
        if (!plan_.loops[l].needs[i]) continue;
        ++readers;
        if (node(i).kind != Kind::elementwise) continue;
        for (const size_t argument : node(i).arguments) plan_.loops[l].needs[argument] = true;
      }
      if (node(i).is_product() && readers != 1) plan_.in_place = false;
      if (node(i).kind == Kind::input && readers > 0) plan_.reads_input_directly = true;
    }
  }

  constexpr void form_blocks(Kind kind) {
    for (size_t gate = 0; gate < plan_.gates(kind).size(); ++gate) {
      const Node& n =
          *std::ranges::find_if(plan_.nodes, [&](const Node& m) { return m.kind == kind && m.gate == gate; });
      if (gate > 0 && plan_.blocks[plan_.blocks.size() - 1].operand == n.operand) {
        ++plan_.blocks[plan_.blocks.size() - 1].gates.end;
      } else {
        plan_.blocks.add({kind, n.stage, n.operand, {gate, gate + 1}});
      }
    }
  }

  Plan plan_;
};

}  // namespace vrnn::cell
