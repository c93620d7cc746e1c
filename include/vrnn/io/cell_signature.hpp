#pragma once

#include <bit>
#include <cstdint>
#include <string>

#include "vrnn/cell/lower.hpp"
#include "vrnn/dropout/zoneout.hpp"

// A 64-bit hash of the function that a cell computes from its weights. Files store it, so every constant and name in
// this header is part of the file format.
namespace vrnn::detail {

/// The compiler's name for a type, without spaces, anonymous namespaces or "vrnn::".
template <class Type>
constexpr std::string get_type_name() {
  std::string_view text = __PRETTY_FUNCTION__;
  text.remove_prefix(text.find("Type = ") + 7);
  text = text.substr(0, std::min(text.find(';'), text.size() - 1));
  std::string name;
  while (!text.empty()) {
    const size_t size = text.size();
    for (const std::string_view ignored : {" ", "{anonymous}::", "(anonymous namespace)::", "vrnn::"}) {
      if (text.starts_with(ignored)) text.remove_prefix(ignored.size());
    }
    if (text.size() != size) continue;
    name += text.front();
    text.remove_prefix(1);
  }
  return name;
}

/// SplitMix64's finaliser, applied to a combination that depends on the order of the arguments.
constexpr std::uint64_t combine_hashes(std::uint64_t seed, std::uint64_t value) {
  std::uint64_t z = (seed + 1) * 0x9e3779b97f4a7c15U + value;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
  z = (z ^ z >> 27) * 0x94d049bb133111ebU;
  return z ^ z >> 31;
}

constexpr std::uint64_t hash_text(std::string_view text) {
  std::uint64_t hash = 0;
  for (const char byte : text) hash = combine_hashes(hash, static_cast<unsigned char>(byte));
  return hash;
}

template <class Op>
inline constexpr std::string_view builtin_op_name{};
// clang-format off
template <> inline constexpr std::string_view builtin_op_name<op::Add> = "add";
template <> inline constexpr std::string_view builtin_op_name<op::Subtract> = "subtract";
template <> inline constexpr std::string_view builtin_op_name<op::Multiply> = "multiply";
template <> inline constexpr std::string_view builtin_op_name<op::Divide> = "divide";
template <> inline constexpr std::string_view builtin_op_name<op::Maximum> = "maximum";
template <> inline constexpr std::string_view builtin_op_name<op::Negate> = "negate";
template <> inline constexpr std::string_view builtin_op_name<op::Square> = "square";
template <> inline constexpr std::string_view builtin_op_name<op::Sqrt> = "sqrt";
template <> inline constexpr std::string_view builtin_op_name<op::Abs> = "abs";
template <> inline constexpr std::string_view builtin_op_name<op::Exp> = "exp";
template <> inline constexpr std::string_view builtin_op_name<op::Log> = "log";
template <> inline constexpr std::string_view builtin_op_name<op::Sigmoid> = "sigmoid";
template <> inline constexpr std::string_view builtin_op_name<op::Tanh> = "tanh";
template <> inline constexpr std::string_view builtin_op_name<op::Relu> = "relu";
template <> inline constexpr std::string_view builtin_op_name<op::Softplus> = "softplus";
template <> inline constexpr std::string_view builtin_op_name<op::Normalise> = "normalise";
template <> inline constexpr std::string_view builtin_op_name<op::Softmax> = "softmax";
template <> inline constexpr std::string_view builtin_op_name<op::LogSoftmax> = "log_softmax";
template <> inline constexpr std::string_view builtin_op_name<op::RowMean> = "row_mean";
// clang-format on

template <class Op>
constexpr std::uint64_t hash_op() {
  if constexpr (!builtin_op_name<Op>.empty()) {
    return hash_text(builtin_op_name<Op>);
  } else if constexpr (requires { std::string_view(Op::saved_name); }) {
    return combine_hashes(hash_text("custom"), hash_text(Op::saved_name));
  } else {
    return combine_hashes(hash_text("custom"), hash_text(get_type_name<Op>()));
  }
}

constexpr std::uint64_t hash_constant(auto value) {
  const auto number = static_cast<double>(value);  // NOLINT(readability-redundant-casting): it may be an integer
  return combine_hashes(hash_text("constant"), std::bit_cast<std::uint64_t>(number));
}

/// A gate is identified by its index in the weights, so renaming it keeps the hash and reordering it does not.
constexpr std::uint64_t hash_leaf(const cell::Plan& plan, cell::Kind kind, std::string_view name) {
  const auto hash_gate = [&](std::string_view parameter_name) {
    const auto& gates = plan.gates(kind);
    const auto index = std::ranges::find(gates, name) - gates.begin();
    return combine_hashes(hash_text(parameter_name), static_cast<std::uint64_t>(index));
  };
  using enum cell::Kind;
  if (kind == input_product) return hash_gate("weight_ih");
  if (kind == recurrent_product) return hash_gate("weight_hh");
  if (kind == projection) return hash_text("weight_hr");
  if (kind == bias) return hash_gate("bias_ih");
  if (kind == recurrent_bias) return hash_gate("bias_hh");
  if (kind == input) return hash_text("input");
  if (kind == state) return combine_hashes(hash_text("state"), hash_text(name));
  if (kind == noise) return combine_hashes(hash_text("noise"), hash_text(name));
  return combine_hashes(hash_text("vector"), hash_text(name));  // weight, gain and offset differ only in initial value
}

/// Variable templates, so that the compiler hashes a shared subexpression once.
template <class Equations, class Node>
inline constexpr std::uint64_t node_hash = 0;

/// The sum of the hashes of the operands of a chain of `Op`, which ignores their order and grouping.
template <class Equations, class Op, class Node>
inline constexpr std::uint64_t operand_hash_sum = node_hash<Equations, Node>;
template <class Equations, class Op, class... Operands>
inline constexpr std::uint64_t operand_hash_sum<Equations, Op, Formula<Op, Operands...>> =
    (operand_hash_sum<Equations, Op, Operands> + ...);

template <class Equations, class Op, class... Operands>
constexpr std::uint64_t hash_operation() {
  if constexpr (std::same_as<Op, op::StopGradient> || std::same_as<Op, op::Identity>) {
    return (node_hash<Equations, Operands> + ...);
  } else if constexpr (std::same_as<Op, op::Add> || std::same_as<Op, op::Multiply>) {
    return combine_hashes(hash_op<Op>(), operand_hash_sum<Equations, Op, Formula<Op, Operands...>>);
  } else {
    std::uint64_t hash = hash_op<Op>();
    for (const std::uint64_t operand : {node_hash<Equations, Operands>...}) hash = combine_hashes(hash, operand);
    return hash;
  }
}

template <class Equations, cell::Kind Kind, Name Called>
inline constexpr std::uint64_t node_hash<Equations, cell::Leaf<Kind, Called>> =
    hash_leaf(Equations::plan, Kind, Called.view());
template <class Equations, cell::Kind Kind, Name Gate, class Operand>
inline constexpr std::uint64_t node_hash<Equations, cell::Product<Kind, Gate, Operand>> =
    combine_hashes(hash_leaf(Equations::plan, Kind, Gate.view()), node_hash<Equations, Operand>);
template <class Equations, auto Value>
inline constexpr std::uint64_t node_hash<Equations, cell::Constant<Value>> = hash_constant(Value);
template <class Equations, class Op, class... Operands>
inline constexpr std::uint64_t node_hash<Equations, Formula<Op, Operands...>> =
    hash_operation<Equations, Op, Operands...>();
template <class Equations, class Op, class Operand>
inline constexpr std::uint64_t node_hash<Equations, RowFormula<Op, Operand>> = hash_operation<Equations, Op, Operand>();

template <class Equations, Name... States, class... Values>
constexpr std::uint64_t hash_step(cell::Next<cell::Set<States, Values>...> /*step*/) {
  std::uint64_t hash = 0;
  for (const std::uint64_t state : {combine_hashes(hash_text(States.view()), node_hash<Equations, Values>)...}) {
    hash = combine_hashes(hash, state);
  }
  return hash;
}

/// `Cell::step()`, without the blend that `Zoneout` adds.
template <class Cell>
constexpr auto get_base_step(const void* /*cell*/) {
  return Cell::step();
}
template <class Cell, class Inner>
  requires std::same_as<decltype(Cell::step()), decltype(Zoneout<Inner>::step())>
constexpr auto get_base_step(const Zoneout<Inner>* /*cell*/) {
  return Inner::step();
}
template <class Cell>
using BaseStep = decltype(get_base_step<Cell>(static_cast<const Cell*>(nullptr)));

template <class Cell>
inline constexpr std::uint64_t cell_signature = hash_step<cell::EquationsOf<Cell>>(BaseStep<Cell>{});

}  // namespace vrnn::detail
