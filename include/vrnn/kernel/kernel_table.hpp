#pragma once

#include "vrnn/kernel/pack.hpp"
#include "vrnn/kernel/sparse_step.hpp"
#include "vrnn/kernel/tile.hpp"

namespace vrnn::kernel {

/// The bytes of weights that a thread works on at once: half of its L2 cache.
inline size_t get_block_bytes() { return detail::get_cache_sizes().level2 / 2; }

/// The iterations of a tile's inner loop that a TileGemm takes.
constexpr size_t count_tile_iterations(size_t rows, size_t depth) { return ceil_div(rows, max_tile_rows) * depth; }

/// The GEMM microkernels of one instruction set and precision, and the sizes that go with them. The code that drives
/// them is compiled once.
template <class T>
struct KernelTable {
  using TileKernel = void (*)(const TileGemm<T>&, Range, Prefetchers&);

  size_t lane_count = 0;
  /// The widths of a panel of a window GEMM, and the units of a tile of dot products.
  size_t panel_width = 0, panel_grain = 0, dot_tile_units = 0;
  /// The widest panel that has a dense tile of [rows - 1].
  std::array<size_t, max_tile_rows> max_panel_widths{};
  std::array<std::array<std::array<TileKernel, max_tile_rows>, max_tile_vectors>, 3>
      tiles{};                                                         // [mode][vectors - 1][rows - 1]
  std::array<void (*)(const DotGemm<T>&), max_tile_rows> dot_tiles{};  // [rows - 1]
  void (*sparse_rows)(const SparseStep<T>&) = nullptr;
  void (*sparse_dots)(const SparseStep<T>&) = nullptr;

  /// The elements of depth in a word, which is what a microkernel multiplies at once: 2 for bf16.
  size_t word_size = 1;
  /// Copies rows into words along their length, and zeroes the rest of the target's, which are whole vectors.
  void (*pack_rows)(MatrixView<const T> source, MatrixView<T> target) = nullptr;
  /// Each packs w[depths, columns], padded with zeros: as [words of depth, columns], and for gather_depth and for dot
  /// products as [depth, words of columns].
  using PanelPacker = void (*)(RhsView<T> w, Range depths, Range columns, MatrixView<T> panel);
  PanelPacker pack_panel = nullptr, pack_gather_panel = nullptr, pack_dot_panel = nullptr;

  [[nodiscard]] bool is_bf16() const { return word_size == 2; }
  [[nodiscard]] size_t count_words(size_t depth) const { return is_bf16() ? ceil_div(depth, 2) : depth; }
  /// The elements of depth in `words`.
  [[nodiscard]] Range get_depths(Range words, size_t depth) const {
    return {words.begin * word_size, std::min(words.end * word_size, depth)};
  }

  /// Runs the GEMM in tiles of nearly equal height, since a low tile leaves the FMA units idle.
  void multiply_panel(IndexMode mode, const TileGemm<T>& gemm, Prefetchers& prefetchers) const;
};

template <class T>
void KernelTable<T>::multiply_panel(IndexMode mode, const TileGemm<T>& gemm, Prefetchers& prefetchers) const {
  if (gemm.rows == 0) return;
  const auto& kernels = tiles[static_cast<size_t>(mode)][(gemm.panel_width >> std::countr_zero(lane_count)) - 1];
  size_t max_height = max_tile_rows;
  while (!kernels[max_height - 1]) --max_height;
  if (gemm.rows <= max_height) return kernels[gemm.rows - 1](gemm, {0, gemm.rows}, prefetchers);
  const size_t tile_count = ceil_div(gemm.rows, max_height), height = gemm.rows / tile_count;
  const size_t rows_in_taller_tiles = gemm.rows % tile_count * (height + 1);
  if (rows_in_taller_tiles > 0) kernels[height](gemm, {0, rows_in_taller_tiles}, prefetchers);
  kernels[height - 1](gemm, {rows_in_taller_tiles, gemm.rows}, prefetchers);
}

template <class V, IndexMode Mode, size_t Vectors, size_t MaxRows = max_tile_rows>
constexpr void add_tile_kernels(KernelTable<ScalarOf<V>>& table) {
  unroll<MaxRows>([&]<size_t R>(Index<R>) {
    table.tiles[static_cast<size_t>(Mode)][Vectors - 1][R] =
        &V::Isa::template call<multiply_tiles<V, Mode, R + 1, Vectors>, const TileGemm<ScalarOf<V>>&, Range,
                               Prefetchers&>;
    table.max_panel_widths[R] = std::max(table.max_panel_widths[R], Vectors * V::size);
  });
}

/// A table with the sizes, and with the tiles if `HasTiles`.
template <class V, bool HasTiles = true>
constexpr KernelTable<ScalarOf<V>> make_tile_table() {
  using T = ScalarOf<V>;
  using Isa = V::Isa;
  constexpr size_t vectors = tile_vectors<Isa>, min_vectors = 2;
  KernelTable<T> table{V::size, vectors * V::size, min_vectors * V::size, vectors};
  if constexpr (HasTiles) {
    unroll<vectors / min_vectors>([&]<size_t I>(Index<I>) {
      add_tile_kernels<V, IndexMode::dense, (I + 1) * min_vectors>(table);
      add_tile_kernels<V, IndexMode::gather_depth, (I + 1) * min_vectors>(table);
      add_tile_kernels<V, IndexMode::scatter_rows, (I + 1) * min_vectors>(table);
    });
    if constexpr (vectors == min_vectors) {
      // Hiding FMA latency takes at least 8 accumulators, so a step of few rows gets wider tiles.
      add_tile_kernels<V, IndexMode::dense, 3, 4>(table);
      add_tile_kernels<V, IndexMode::dense, 4, 2>(table);
      add_tile_kernels<V, IndexMode::dense, 8, 1>(table);
    }
    unroll<max_tile_rows>([&]<size_t R>(Index<R>) {
      table.dot_tiles[R] = &Isa::template call<multiply_dot_tiles<V, R + 1>, const DotGemm<T>&>;
    });
  }
  return table;
}

template <class V>
inline constexpr KernelTable<ScalarOf<V>> kernel_table = [] {
  using T = ScalarOf<V>;
  using Isa = V::Isa;
  constexpr bool has_kernels = !std::same_as<Isa, Baseline> || detail::has_baseline_gemm;
  KernelTable<T> table = make_tile_table<V, has_kernels>();
  table.pack_rows = &copy_padded<T>;
  table.pack_panel = table.pack_gather_panel = table.pack_dot_panel = &pack_panel<T>;
  if constexpr (has_kernels) {
    table.sparse_rows = &Isa::template call<accumulate_sparse_rows<V>, const SparseStep<T>&>;
    table.sparse_dots = &Isa::template call<accumulate_sparse_dots<V>, const SparseStep<T>&>;
  }
  return table;
}();

/// The selected instruction set's table, in T's own precision. Its kernels are null where select_gemm_kernel chooses
/// only OpenBLAS.
template <class T>
const KernelTable<T>& get_kernel_table() {
  return *visit_instruction_set([]<class Isa>(Isa) { return &kernel_table<Vector<T, Isa>>; });
}

}  // namespace vrnn::kernel
