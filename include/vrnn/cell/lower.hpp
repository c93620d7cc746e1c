#pragma once

#include <tuple>

#include "vrnn/cell/planner.hpp"

// From the type of a cell's equations to its Plan. All of the type-level work on cells is here.
namespace vrnn::cell {

template <class... Items>
struct Types {
  static constexpr size_t size = sizeof...(Items);

  template <class Item>
  static constexpr size_t index = [] {
    constexpr std::array<bool, sizeof...(Items) + 1> same{std::is_same_v<Item, Items>..., true};
    const auto found = static_cast<size_t>(std::ranges::find(same, true) - same.begin());
    return found < sizeof...(Items) ? found : npos;
  }();

  template <size_t I>
  using At = std::tuple_element_t<I, std::tuple<Items...>>;
};

/// Written inside a template that it does not depend on, Node{kind} crashes GCC 16.2.
constexpr Node unnamed(Kind kind) { return {kind}; }

/// What the planner needs to know of each sort of symbol.
template <class Symbol>
struct Traits {  // left by a mistake that has been reported
  using Arguments = Types<>;
  static constexpr Node node = unnamed(Kind::constant);
};
template <Kind Which, Name Called>
struct Traits<Leaf<Which, Called>> {
  using Arguments = Types<>;
  static constexpr Node node{Which, Called.view()};
};
template <auto Value>
struct Traits<Constant<Value>> {
  using Arguments = Types<>;
  static constexpr Node node{.constant = static_cast<double>(Value)};
};
template <Kind Which, Name Gate, class Operand>
struct Traits<Product<Which, Gate, Operand>> {
  using Arguments = Types<Operand>;
  static constexpr Node node{Which, Gate.view()};
};
template <class Operation, class... Operands>
struct Traits<Formula<Operation, Operands...>> {
  using Op = Operation;
  using Arguments = Types<Operands...>;
  static constexpr Node node{.kind = Kind::elementwise, .op_code = op::get_op_code<Op>()};
};
template <class Operation, class Operand>
struct Traits<RowFormula<Operation, Operand>> {
  using Op = Operation;
  using Arguments = Types<Operand>;
  static constexpr Node node = unnamed(Kind::rowwise);
};

/// `Seen`, extended by each of the symbols that it lacks, after that symbol's own arguments.
template <class... Seen>
constexpr auto collect(Types<Seen...> seen, Types<> /*symbols*/) {
  return seen;
}
template <class... Seen, class First, class... Rest>
constexpr auto collect(Types<Seen...> seen, Types<First, Rest...> /*symbols*/) {
  if constexpr ((std::is_same_v<First, Seen> || ...)) {
    return cell::collect(seen, Types<Rest...>{});
  } else {
    const auto append = []<class... Before>(Types<Before...>) { return Types<Before..., First>{}; };
    return cell::collect(append(cell::collect(seen, typename Traits<First>::Arguments{})), Types<Rest...>{});
  }
}

/// Cells with the same equations, such as LSTM and VariationalDropout<LSTM>, share one of these, and so their kernels.
template <class Step, class Order>
struct Equations;

template <Name... States, class... Values, Name... Order>
struct Equations<Next<Set<States, Values>...>, Gates<Order...>> {
  using Symbols = decltype(cell::collect(Types<>{}, Types<Leaf<Kind::state, States>..., Values...>{}));

  template <size_t I>
  using Op = typename Traits<typename Symbols::template At<I>>::Op;

  static constexpr Plan plan = []<class... All>(Types<All...>) {
    const auto link = []<class... Arguments>(Node node, Types<Arguments...>) {
      (node.arguments.add(Symbols::template index<Arguments>), ...);
      return node;
    };
    return Planner({link(Traits<All>::node, typename Traits<All>::Arguments{})...},
                   {Symbols::template index<Values>...}, {Order.view()...})
        .plan();
  }(Symbols{});
};

template <class Step>
inline constexpr bool is_step = false;
template <Name... States, Symbolic... Values>
inline constexpr bool is_step<Next<Set<States, Values>...>> = sizeof...(States) > 0;

template <class Cell>
constexpr auto gate_order() {
  if constexpr (requires { Cell::gates; }) {
    return Cell::gates;
  } else {
    return Gates<>{};
  }
}

/// Stands in for a faulty cell, so that its one error is not followed by a hundred more.
using Placeholder = Equations<decltype(sym::next(sym::set<"h">(sym::gate<"h">))), Gates<>>;

template <class Cell>
constexpr auto checked_equations() {
  constexpr bool has_step = requires { Cell::step(); };
  static_assert(has_step, "vrnn: a cell needs a `static constexpr auto step()` that takes no arguments");
  if constexpr (!has_step) {
    return Placeholder{};
  } else if constexpr (constexpr bool returns_next = is_step<decltype(Cell::step())>; !returns_next) {
    static_assert(returns_next,
                  "vrnn: step() must return next(set<\"h\">(...), ...), built from the symbols of vrnn::sym");
    return Placeholder{};
  } else {
    using Result = Equations<decltype(Cell::step()), decltype(gate_order<Cell>())>;
    constexpr bool fits = Result::Symbols::size <= max_node_count;
    static_assert(fits, "vrnn: a cell may have at most 192 distinct subexpressions");
    constexpr PlanError error = std::conditional_t<fits, Result, Placeholder>::plan.error;
    using enum PlanError;
    static_assert(error != state_never_set, "vrnn: the cell reads a state with prev<> that next() does not set");
    static_assert(error != state_set_twice, "vrnn: next() sets the same state twice");
    static_assert(error != input_unused, "vrnn: the cell never uses its input x");
    static_assert(error != input_of_other_than_x, "vrnn: input<>() takes only x; use recurrent<>() for anything else");
    static_assert(error != gate_multiplied_twice,
                  "vrnn: one gate's weights multiply two different operands; give each product its own gate name");
    static_assert(error != gates_differ, "vrnn: `gates` must list each gate that step() uses, once, and no other");
    static_assert(error != widths_differ, "vrnn: the cell mixes values of the hidden width and the projection's");
    static_assert(error != name_used_twice, "vrnn: weight<>, gain<> and offset<> each need a name of their own");
    static_assert(error != too_many_gates, "vrnn: a cell may have at most 16 gates");
    static_assert(error != too_many_arguments, "vrnn: an operation in a cell may have at most 4 arguments");
    static_assert(error != too_many_stages,
                  "vrnn: a cell may have at most 32 states and operands of products and row operations together");
    return std::conditional_t<fits && error == no_error, Result, Placeholder>{};
  }
}

template <class Cell>
using EquationsOf = decltype(checked_equations<Cell>());

}  // namespace vrnn::cell
