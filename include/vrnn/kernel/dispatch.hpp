#pragma once

#include "vrnn/kernel/isa_avx2.hpp"
#include "vrnn/kernel/isa_avx512.hpp"
#include "vrnn/kernel/isa_baseline.hpp"
#include "vrnn/kernel/simd.hpp"

namespace vrnn::kernel {

/// Returns `visitor(Isa{})` for the selected instruction set. The visitor itself is compiled with the caller's flags.
template <class Visitor>
auto visit_instruction_set(const Visitor& visitor) {
#ifdef __x86_64__
  const InstructionSet selected = detail::get_selected_instruction_set();
  if (selected == InstructionSet::avx512) return visitor(Avx512{});
  if (selected == InstructionSet::avx2) return visitor(Avx2{});
#endif
  return visitor(Baseline{});
}

template <class V, class Body>
VRNN_INLINE auto run_kernel_body(const Body& body) {
  const Body local_body = body;  // vector stores cannot alias a local copy's captures
  return local_body.template operator()<V>();
}

/// Compiles `body`, a lambda of the form `[=]<class V>() VRNN_INLINE_LAMBDA {...}`, and everything that it calls, once
/// for each instruction set. Runs the version in which V is the selected instruction set's Vector of T.
template <class T, class Body>
auto dispatch(const Body& body) {
  return visit_instruction_set(
      [&]<class Isa>(Isa) { return Isa::template call<run_kernel_body<Vector<T, Isa>, Body>, const Body&>(body); });
}

/// The lanes of the selected instruction set's Vector of T.
template <class T>
size_t get_lane_count() {
  return visit_instruction_set([]<class Isa>(Isa) { return Isa::vector_bytes / sizeof(T); });
}

}  // namespace vrnn::kernel
