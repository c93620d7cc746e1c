#pragma once

#include "vrnn/kernel/bf16_pack.hpp"
#include "vrnn/kernel/precision.hpp"
#include "vrnn/kernel/prefetcher.hpp"
#include "vrnn/kernel/quantize.hpp"

// The microkernel of prepared weights. Their panels are one vector wide, so that one copy serves tiles of every shape.
// A "word" of depth is four int8 elements, two bf16 ones, or one of T.
namespace vrnn::kernel {

/// An odd number of vectors, so that the panels of a tile use different cache sets and banks.
constexpr size_t get_prepared_panel_stride(size_t word_count, size_t lane_count) {
  return (word_count | 1) * lane_count;
}

/// The words of depth between two prefetches. Each fetches half as much as the tile reads in that time.
inline constexpr size_t prepared_k_unroll = 8;

/// y = x w + addend, for y.rows rows and y.columns columns.
template <class T>
struct PreparedGemm {
  MatrixView<const T> x;  // [rows, words]; with int8, each row's header precedes it
  const T* panels;        // [panel][word][lane]
  const T* scales;        // int8: of each column
  const T* weight_sums;   // int8: of each column's quantized weights
  MatrixView<T> y;
  const T* addend;  // y itself, a bias with stride 0, or null
  size_t addend_stride;
};

/// Computes `rows`, whose size is a multiple of Rows, in tiles of Rows x Vectors accumulators. Each result is summed
/// in the same order in every tile, so it does not depend on the other rows or on the threads.
template <class V, bool IsInt8, size_t Rows, size_t Vectors>
VRNN_INLINE void multiply_prepared_tiles(const PreparedGemm<ScalarOf<V>>& gemm, Range rows, Prefetcher& prefetcher) {
  using T = ScalarOf<V>;
  constexpr size_t k_unroll = prepared_k_unroll, k_step = IsInt8 ? 2 : 1;
  constexpr size_t prefetch_lines = Rows > 1 ? ceil_div(k_unroll * Vectors * sizeof(V), 2 * detail::cache_line) : 0;
  const MatrixView<const T> x = gemm.x;
  const size_t column_count = gemm.y.columns, panel_stride = get_prepared_panel_stride(x.columns, V::size);
  const size_t last_panel = (column_count - 1) / V::size;
  Prefetcher local_prefetcher = prefetcher;
  for (size_t first_panel = 0; first_panel <= last_panel; first_panel += Vectors) {
    const T* panels[Vectors];  // those past the end repeat the last, and are not stored
#pragma GCC unroll 8
    for (size_t v = 0; v < Vectors; ++v) panels[v] = gemm.panels + std::min(first_panel + v, last_panel) * panel_stride;
    for (size_t first_row = rows.begin; first_row < rows.end; first_row += Rows) {
      std::conditional_t<IsInt8, typename V::Bits, V> sums[Rows][Vectors];
#pragma GCC unroll 8
      for (size_t r = 0; r < Rows; ++r) {
#pragma GCC unroll 8
        for (size_t v = 0; v < Vectors; ++v) {
          if constexpr (IsInt8) {
            sums[r][v] = typename V::Bits{};
          } else {
            sums[r][v] = V(0);
          }
        }
      }
      const auto accumulate = [&](size_t k) VRNN_INLINE_LAMBDA {
#pragma GCC unroll 8
        for (size_t r = 0; r < Rows; ++r) {
          const T* const words = x[first_row + r] + k;
#pragma GCC unroll 8
          for (size_t v = 0; v < Vectors; ++v) {
            const T* const w = panels[v] + k * V::size;
            if constexpr (IsInt8) {
              V::Isa::add_byte_dots(sums[r][v], V(words[0]).data, V::load(w).data, V(words[1]).data,
                                    V::load(w + V::size).data);
            } else {
              sums[r][v] = fma(V(words[0]), V::load(w), sums[r][v]);
            }
          }
        }
      };
      size_t k = 0;
#pragma GCC unroll 1
      for (; k + k_unroll <= x.columns; k += k_unroll) {
        local_prefetcher.advance<prefetch_lines>(1);
#pragma GCC unroll 2  // GCC spills accumulators if this is fully unrolled
        for (size_t i = 0; i < k_unroll; i += k_step) accumulate(k + i);
      }
#pragma GCC unroll 1
      for (; k < x.columns; k += k_step) accumulate(k);

#pragma GCC unroll 8
      for (size_t v = 0; v < Vectors; ++v) {
        if (first_panel + v > last_panel) break;
        const size_t column = (first_panel + v) * V::size;
        const LaneMask<V> lanes(column_count - column);
#pragma GCC unroll 8
        for (size_t r = 0; r < Rows; ++r) {
          const size_t row = first_row + r;
          V result;
          const V addend = gemm.addend ? lanes.load(gemm.addend + row * gemm.addend_stride + column) : V(0);
          if constexpr (IsInt8) {
            const T* const header = x[row] - int8_header_words;
            result.data = __builtin_convertvector(sums[r][v], typename V::Register);
            result = fma(V(V::Isa::activation_offset) - V(header[1]), V::load(gemm.weight_sums + column), result);
            result = fma(result * V::load(gemm.scales + column), V(header[0]), addend);
          } else {
            result = sums[r][v] + addend;
          }
          lanes.store(gemm.y[row] + column, result);
        }
      }
    }
  }
  prefetcher = local_prefetcher;
}

/// The kernels of one precision on one instruction set.
template <class T>
struct PreparedKernels {
  using Tile = void (*)(const PreparedGemm<T>&, Range, Prefetcher&);

  static constexpr size_t single_row_vectors = 8, tall_tile_vectors = 2, max_tall_rows = 8;

  size_t lane_count = 0, max_rows = 0, tile_vectors = 0;
  /// [rows - 1]. That of one row is single_row_vectors wide. Those above max_rows are tall_tile_vectors wide, or null;
  /// they read the weights once for a small batch.
  std::array<Tile, max_tall_rows> tiles{};
  Precision precision = Precision::float32;
  /// Converts rows to words. With int8 each row of the target starts with a header. Null for float32.
  void (*convert_rows)(MatrixView<const T> source, MatrixView<T> target) = nullptr;
};

template <class V, bool IsInt8>
inline constexpr auto prepared_kernels = [] {
  using T = ScalarOf<V>;
  using Isa = V::Isa;
  // int8 holds two vectors of each panel, and temporaries. Without FMA, floats need a temporary too.
  constexpr bool has_many_registers = Isa::register_count > 16;
  constexpr size_t max_rows = has_many_registers ? (IsInt8 ? 4 : 6) : (IsInt8 ? 3 : 4);
  constexpr size_t vectors = has_many_registers ? 4 : (IsInt8 || !Isa::has_fma ? 2 : 3);
  PreparedKernels<T> kernels{V::size, max_rows, vectors};
  using Kernels = PreparedKernels<T>;
  unroll<has_many_registers ? Kernels::max_tall_rows : max_rows>([&]<size_t R>(Index<R>) {
    constexpr size_t width = R == 0 ? Kernels::single_row_vectors : R < max_rows ? vectors : Kernels::tall_tile_vectors;
    kernels.tiles[R] = &Isa::template call<multiply_prepared_tiles<V, IsInt8, R + 1, width>, const PreparedGemm<T>&,
                                           Range, Prefetcher&>;
  });
  if constexpr (IsInt8) {
    kernels.precision = Precision::int8;
    kernels.convert_rows = &Isa::template call<quantize_rows<V>, MatrixView<const T>, MatrixView<T>>;
  } else if constexpr (Bf16Vector<V>) {
    kernels.precision = Precision::bf16;
    kernels.convert_rows = &Bf16Packing<V>::pack_rows;
  }
  return kernels;
}();

template <class T>
const PreparedKernels<T>& get_float_kernels() {
  get_instruction_set();  // throws if VRNN_MAX_ISA is invalid
  return *visit_instruction_set([]<class Isa>(Isa) { return &prepared_kernels<Vector<T, Isa>, false>; });
}

/// AVX-512 without VNNI uses the AVX2 kernels.
template <std::same_as<float> T>
const PreparedKernels<T>& get_int8_kernels() {
#ifdef __x86_64__
  if (get_instruction_set() == InstructionSet::avx512 && detail::has_byte_dot_instruction()) {
    return prepared_kernels<Vector<T, Avx512Vnni>, true>;
  }
  if (get_instruction_set() != InstructionSet::baseline) return prepared_kernels<Vector<T, Avx2>, true>;
#elifdef __aarch64__
  if (detail::has_byte_dot_instruction()) return prepared_kernels<Vector<T, NeonDot>, true>;
#endif
  return prepared_kernels<Vector<T, Baseline>, true>;
}

/// Throws Error if the CPU lacks the instructions, or unless T is float or `precision` is float32.
template <class T>
const PreparedKernels<T>& get_prepared_kernels(Precision precision) {
  if (precision == Precision::float32) return get_float_kernels<T>();
  if constexpr (std::same_as<T, float>) {
    if (precision == Precision::int8) return get_int8_kernels<T>();
    detail::require_bf16();
#ifdef __x86_64__
    return prepared_kernels<Vector<T, Avx512Bf16>, false>;
#endif
  }
  fail(get_name(precision), " needs a model in float, not in double");
}

}  // namespace vrnn::kernel
