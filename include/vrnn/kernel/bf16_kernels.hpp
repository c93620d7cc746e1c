#pragma once

#include "vrnn/kernel/bf16_pack.hpp"
#include "vrnn/kernel/kernel_table.hpp"

namespace vrnn::kernel {

/// The GEMM kernels of an instruction set whose multiply_add takes words of two bf16 numbers.
template <class Isa>
inline constexpr KernelTable<float> bf16_kernel_table = [] {
  using V = Vector<float, Isa>;
  using Packing = Bf16Packing<V>;
  KernelTable<float> table = make_tile_table<V>();
  table.word_size = 2;
  table.pack_rows = &Packing::pack_rows;
  table.pack_panel = &Packing::pack_panel;
  table.pack_gather_panel = &Packing::pack_gather_panel;
  table.pack_dot_panel = &Packing::pack_dot_panel;
  return table;
}();

/// Throws Error if the CPU lacks the instructions. A template, so that only a program that asks compiles the kernels.
template <class T = float>
const KernelTable<T>& get_bf16_kernel_table() {
  detail::require_bf16();
#ifdef __x86_64__
  return bf16_kernel_table<std::conditional_t<sizeof(T) == 4, Avx512Bf16, void>>;
#else
  std::unreachable();
#endif
}

}  // namespace vrnn::kernel
