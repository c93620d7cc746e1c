#pragma once

#include "vrnn/kernel/bf16_pack.hpp"
#include "vrnn/kernel/kept_indices.hpp"
#include "vrnn/kernel/prefetcher.hpp"
#include "vrnn/kernel/rows.hpp"

// The microkernels of the window GEMMs and of the dense step. Each keeps a tile of results in registers.
namespace vrnn::kernel {

inline constexpr size_t max_tile_rows = 6, max_tile_vectors = 8;

/// Three quarters of the registers are accumulators. The rest hold one row of the panel and one broadcast element.
template <class Isa>
inline constexpr size_t tile_vectors = Isa::register_count / 8;

/// Which index of a tile GEMM goes through the list of kept units. Each mode is a separate loop, with cheap addressing.
enum class IndexMode : std::uint8_t {
  dense,         // c[r] = addend[r] + sum over k of a[r][k] * panel[k]
  gather_depth,  // c[r] = addend[r] + sum over k of a[r][k] * panel[index(k)]
  scatter_rows,  // c[index(r)] = addend[index(r)] + sum over k of a[k][r] * panel[k]
};

/// The operands of an IndexMode, for r < rows and k < depth. With bf16, k counts words, and gather_depth takes two
/// indices for each, to rows of `panel` that are half as wide.
template <class T>
struct TileGemm {
  const T* a;
  size_t a_stride, rows, depth;
  const T* panel;                      // [depth, panel_width], zero beyond `columns`
  size_t panel_width;                  // a whole number of vectors
  const UnitIndex* indices = nullptr;  // index(i) = indices[i] - index_base
  size_t index_base = 0;
  T* c;
  size_t c_stride, columns;   // scatter_rows needs columns == panel_width
  const T* addend = nullptr;  // c itself, a bias with stride 0, or null for zero
  size_t addend_stride = 0;
};

/// The epilogue of a tile whose panel has padding. `sums` is [rows.size(), panel_width].
template <class T>
[[gnu::noinline]] void store_partial_tile(const TileGemm<T>& gemm, Range rows, const T* sums) {
  dispatch<T>([=, &gemm]<class V>() VRNN_INLINE_LAMBDA {
    for (size_t r = rows.begin; r < rows.end; ++r) {
      for (size_t i = 0; i < gemm.columns; i += V::size) {
        const LaneMask<V> lanes(gemm.columns - i);
        V sum = lanes.load(sums + (r - rows.begin) * gemm.panel_width + i);
        if (gemm.addend) sum += lanes.load(gemm.addend + r * gemm.addend_stride + i);
        lanes.store(gemm.c + r * gemm.c_stride + i, sum);
      }
    }
  });
}

/// Computes `rows`, whose size is a multiple of Rows, in tiles of Rows x Vectors accumulators.
template <class V, IndexMode Mode, size_t Rows, size_t Vectors>
VRNN_INLINE void multiply_tiles(const TileGemm<ScalarOf<V>>& gemm, Range rows, Prefetchers& prefetchers) {
  using T = ScalarOf<V>;
  constexpr size_t width = Vectors * V::size;
  constexpr bool scatters = Mode == IndexMode::scatter_rows;
  // A tile of 12 accumulators has too little arithmetic to hide its loop's overhead.
  constexpr size_t k_unroll = V::Isa::register_count > 16 || Rows == 1 ? 1 : 8;
  // A line for every four vectors that the tile loads. One row has no arithmetic to hide a prefetch behind.
  constexpr size_t prefetch_lines = Rows > 1 ? ceil_div(k_unroll * Vectors, 4) : 0;

  const TileGemm<T> g = gemm;  // a copy, which no store can alias
  const size_t row_stride = scatters ? 1 : g.a_stride, k_stride = scatters ? g.a_stride : 1;
  Prefetchers local = prefetchers;
  for (size_t first = rows.begin; first < rows.end; first += Rows) {
    const auto get_row = [&](size_t r)
                             VRNN_INLINE_LAMBDA { return scatters ? g.indices[first + r] - g.index_base : first + r; };
    V sums[Rows][Vectors];
#pragma GCC unroll 8
    for (size_t r = 0; r < Rows; ++r) {
      const T* c = g.c + get_row(r) * g.c_stride;
#pragma GCC unroll 8
      for (size_t v = 0; v < Vectors; ++v) {
        sums[r][v] = V(0);
        if (v * sizeof(V) % detail::cache_line == 0 || !scatters) __builtin_prefetch(c + v * V::size, 1);
      }
    }
    const T* a = g.a + first * row_stride;
    const auto accumulate = [&](size_t k) VRNN_INLINE_LAMBDA {
      V b[Vectors];
      if constexpr (Mode == IndexMode::gather_depth && Bf16Vector<V>) {
        constexpr std::make_index_sequence<2 * V::size> halves;
        const T* first_row = g.panel + size_t{g.indices[2 * k]} * (width / 2);
        const T* second_row = g.panel + size_t{g.indices[2 * k + 1]} * (width / 2);
#pragma GCC unroll 4
        for (size_t v = 0; v < Vectors / 2; ++v) {
          const V first_values = V::load(first_row + v * V::size), second_values = V::load(second_row + v * V::size);
          b[2 * v] = interleave_bf16<0>(first_values, second_values, halves);
          b[2 * v + 1] = interleave_bf16<1>(first_values, second_values, halves);
        }
      } else {
        const T* panel_row = g.panel + (Mode == IndexMode::gather_depth ? g.indices[k] - g.index_base : k) * width;
#pragma GCC unroll 8
        for (size_t v = 0; v < Vectors; ++v) b[v] = V::load(panel_row + v * V::size);
      }
#pragma GCC unroll 8
      for (size_t r = 0; r < Rows; ++r) {
        const V factor(a[r * row_stride]);
#pragma GCC unroll 8
        for (size_t v = 0; v < Vectors; ++v) sums[r][v] = fma(factor, b[v], sums[r][v]);
      }
      a += k_stride;
    };
    const size_t unrolled_depth = g.depth / k_unroll * k_unroll;
    for (size_t k = 0; k < unrolled_depth; k += k_unroll) {
      local.near_prefetch.advance<prefetch_lines>(k_unroll);
      local.far_prefetch.advance<prefetch_lines>(k_unroll);
#pragma GCC unroll 4  // GCC spills accumulators if this is fully unrolled
      for (size_t i = 0; i < k_unroll; ++i) accumulate(k + i);
    }
    if constexpr (k_unroll > 1) {
#pragma GCC unroll 1
      for (size_t k = unrolled_depth; k < g.depth; ++k) accumulate(k);
    }

    // These are read from `gemm` at each tile, so that the compiler does not duplicate the loop for each outcome.
    const bool is_partial = !scatters && gemm.columns < width;
    if (scatters || (gemm.addend && !is_partial)) {
#pragma GCC unroll 8
      for (size_t r = 0; r < Rows; ++r) {
#pragma GCC unroll 8
        for (size_t v = 0; v < Vectors; ++v)
          sums[r][v] += V::load(g.addend + get_row(r) * g.addend_stride + v * V::size);
      }
    }
    T partial_sums[Rows * width];
    T* const target = is_partial ? partial_sums : g.c + (scatters ? 0 : first * g.c_stride);
    const size_t target_stride = is_partial ? width : g.c_stride;
#pragma GCC unroll 8
    for (size_t r = 0; r < Rows; ++r) {
      T* const row = target + (scatters ? get_row(r) : r) * target_stride;
#pragma GCC unroll 8
      for (size_t v = 0; v < Vectors; ++v) sums[r][v].store(row + v * V::size);
    }
    if constexpr (!scatters) {
      if (is_partial) store_partial_tile(gemm, {first, first + Rows}, partial_sums);
    }
  }
  prefetchers = local;
}

/// totals[tile][r][u] += dot(dy[r], weights[indices[tile * U + u] - index_base]), where U is tile_vectors. The last
/// tile repeats its last index, and each tile of `totals` is padded to whole blocks.
template <class T>
struct DotGemm {
  MatrixView<const T> dy, weights;  // padded with zeros to whole vectors
  std::span<const UnitIndex> indices;
  size_t index_base;
  T* totals;
  MatrixView<const T> next_dy;  // to prefetch
};

template <class V, size_t Rows>
VRNN_INLINE void multiply_dot_tiles(const DotGemm<ScalarOf<V>>& gemm) {
  using T = ScalarOf<V>;
  constexpr size_t units = tile_vectors<typename V::Isa>, tile_size = round_up(Rows * units, V::block_size);
  const DotGemm<T> g = gemm;  // a copy, which no store can alias
  for (size_t tile = 0; tile * units < g.indices.size(); ++tile) {
    const T* weights[units];
#pragma GCC unroll 4
    for (size_t u = 0; u < units; ++u) {
      weights[u] = g.weights[g.indices[std::min(tile * units + u, g.indices.size() - 1)] - g.index_base];
    }
    V sums[tile_size];
#pragma GCC unroll 24
    for (size_t i = 0; i < tile_size; ++i) sums[i] = V(0);
    const T* prefetched = tile < g.next_dy.rows ? g.next_dy[tile] : g.dy.data;
    for (size_t k = 0; k < g.dy.columns; k += V::size) {
      V w[units];
#pragma GCC unroll 4
      for (size_t u = 0; u < units; ++u) w[u] = V::load(weights[u] + k);
      constexpr size_t word_size = Bf16Vector<V> ? 2 : 1;  // next_dy is not yet packed
      for (size_t i = 0; i < word_size; ++i) __builtin_prefetch(prefetched + k * word_size + i * V::size, 0, 2);
#pragma GCC unroll 8
      for (size_t r = 0; r < Rows; ++r) {
        V dy = V::load(g.dy[r] + k);
        dy.keep_in_register();
#pragma GCC unroll 4
        for (size_t u = 0; u < units; ++u) sums[r * units + u] = fma(dy, w[u], sums[r * units + u]);
      }
    }
#pragma GCC unroll 12
    for (size_t i = 0; i < tile_size; i += V::block_size) {
      accumulate_first_block(g.totals + tile * tile_size + i, sum_strided<V::block_size>(sum_within_blocks(sums + i)));
    }
  }
}

}  // namespace vrnn::kernel
