#pragma once

#include "vrnn/cell/lower.hpp"

// One vector's worth of a plan's loop, forward and backward. Everything here unrolls into straight-line code.
namespace vrnn::cell {

/// A vector for each node.
template <class Equations, class V>
using Registers = V[Equations::plan.nodes.size()];

/// The nodes that loop L needs, in order.
template <class Equations, size_t L>
inline constexpr auto loop_nodes = [] {
  StaticVector<size_t, max_node_count> nodes;
  for (size_t i = 0; i < Equations::plan.nodes.size(); ++i) {
    if (Equations::plan.loops[L].needs[i]) nodes.add(i);
  }
  return nodes;
}();

template <class Equations, size_t I>
using ArgumentIndices = std::make_index_sequence<Equations::plan.nodes[I].arguments.size()>;

template <class Equations, size_t I, size_t A>
inline constexpr size_t argument_node = Equations::plan.nodes[I].arguments[A];

template <class Equations, size_t I, class V, class Read, size_t... A>
VRNN_INLINE void evaluate_node(V* values, const Read& read, std::index_sequence<A...> /*arguments*/) {
  constexpr Node node = Equations::plan.nodes[I];
  if constexpr (node.is_stored()) {
    values[I] = read(I);
  } else if constexpr (node.kind == Kind::constant) {
    values[I] = V(node.constant);
  } else {
    values[I] = Equations::template Op<I>::value(values[argument_node<Equations, I, A>]...);
  }
}

/// Computes the nodes that loop L needs. `read(slot)` gives a stored one.
template <class Equations, size_t L, class V, class Read>
VRNN_INLINE void evaluate(V* values, const Read& read) {
  [&]<size_t... K>(std::index_sequence<K...>) VRNN_INLINE_LAMBDA {
    (evaluate_node<Equations, loop_nodes<Equations, L>[K]>(
         values, read, ArgumentIndices<Equations, loop_nodes<Equations, L>[K]> {}),
     ...);
  }(std::make_index_sequence<loop_nodes<Equations, L>.size()>{});
}

/// Calls `body(slot, node)` for each sink of loop L.
template <class Equations, size_t L, class Body>
VRNN_INLINE void for_each_sink(const Body& body) {
  unroll<Equations::plan.sinks.size()>([&]<size_t K>(Index<K>) VRNN_INLINE_LAMBDA {
    constexpr Sink sink = Equations::plan.sinks[K];
    constexpr size_t slot = Equations::plan.sink_slot(K);
    if constexpr (sink.loop == L) body(slot, sink.node);
  });
}

template <class Equations, size_t I, class V, class Emit, size_t... A>
VRNN_INLINE void differentiate_node(const V* values, V* gradients, const Emit& emit,
                                    std::index_sequence<A...> /*arguments*/) {
  constexpr Node node = Equations::plan.nodes[I];
  if constexpr (node.kind == Kind::elementwise) {
    using Op = Equations::template Op<I>;
    const auto partials = op::get_partials<Op>(values[I], values[argument_node<Equations, I, A>]...);
    ((gradients[argument_node<Equations, I, A>] +=
      op::apply_chain_rule<Op, Equations::plan.guards_chain_rule>(gradients[I], partials[A])),
     ...);
  } else if constexpr (node.is_stored() && node.kind != Kind::noise) {
    constexpr bool overwrites = Equations::plan.in_place && node.is_product();
    emit(I, gradients[I], overwrites ? kernel::WriteMode::overwrite : kernel::WriteMode::accumulate);
  }
}

/// The chain rule, from the last node to the first. `emit(slot, gradient, mode)` gets each stored node's gradient.
template <class Equations, size_t L, class V, class Emit>
VRNN_INLINE void differentiate(const V* values, V* gradients, const Emit& emit) {
  constexpr size_t last = loop_nodes<Equations, L>.size() - 1;
  [&]<size_t... K>(std::index_sequence<K...>) VRNN_INLINE_LAMBDA {
    (differentiate_node<Equations, loop_nodes<Equations, L>[last - K]>(
         values, gradients, emit, ArgumentIndices<Equations, loop_nodes<Equations, L>[last - K]> {}),
     ...);
  }(std::make_index_sequence<last + 1>{});
}

}  // namespace vrnn::cell
