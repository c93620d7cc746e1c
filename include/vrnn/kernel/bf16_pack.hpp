#pragma once

#include "vrnn/kernel/pack.hpp"

// Packing for bf16 GEMMs. A word is a float's 32 bits, holding two bf16 numbers that are adjacent along the depth of
// the sum, the first in the low half. A missing second number is zero.
namespace vrnn::kernel {

/// Rounds to the nearest bf16, ties to even, and leaves it in the high half of each lane.
template <class V>
VRNN_INLINE V round_to_bf16(const V& value) {
  using Bits = V::Isa::template Register<std::uint32_t>;
  const auto bits = reinterpret_cast<Bits>(value.data);
  const Bits rounded = bits + 0x7fffU + ((bits >> 16) & 1U);
  // A NaN's payload could carry into its exponent or sign, so NaN is only made quiet.
  const Bits nan_mask = reinterpret_cast<Bits>(reinterpret_cast<V::Bits>(0x7f800000U - (bits & 0x7fffffffU)) >> 31);
  return V(reinterpret_cast<V::Register>((rounded & ~nan_mask) | ((bits | 0x400000U) & nan_mask)));
}

template <class V>
VRNN_INLINE V make_bf16_words(const V& first, const V& second) {
  using Bits = V::Isa::template Register<std::uint32_t>;
  const Bits low = reinterpret_cast<Bits>(round_to_bf16(first).data) >> 16;
  return V(reinterpret_cast<V::Register>(low | (reinterpret_cast<Bits>(round_to_bf16(second).data) & 0xffff0000U)));
}

/// The even (Parity 0) or odd lanes of `a`, then those of `b`.
template <size_t Parity, class V, size_t... I>
VRNN_INLINE V select_alternate_lanes(const V& a, const V& b, std::index_sequence<I...> /*lanes*/) {
  return V(__builtin_shufflevector(a.data, b.data, (2 * I + Parity)...));
}

/// Up to a vector of a row's elements, from `offset`, with zeros beyond the row's end.
template <class V>
VRNN_INLINE V load_or_zero(const float* row, size_t offset, size_t count) {
  return offset < count ? LaneMask<V>(count - offset).load(row + offset) : V(0);
}

/// target[r][j] = the word of source[r][2j] and source[r][2j + 1]. `target` is a whole number of vectors wide.
template <class V>
VRNN_INLINE void pair_columns(MatrixView<const float> source, MatrixView<float> target) {
  constexpr std::make_index_sequence<V::size> lanes;
  for (size_t r = 0; r < source.rows; ++r) {
    for (size_t j = 0; j < target.columns; j += V::size) {
      const V a = load_or_zero<V>(source[r], 2 * j, source.columns);
      const V b = load_or_zero<V>(source[r], 2 * j + V::size, source.columns);
      make_bf16_words(select_alternate_lanes<0>(a, b, lanes), select_alternate_lanes<1>(a, b, lanes))
          .store(target[r] + j);
    }
  }
}

/// target[j][c] = the word of source[2j][c] and source[2j + 1][c]. `target` is a whole number of vectors wide.
template <class V>
VRNN_INLINE void pair_rows(MatrixView<const float> source, MatrixView<float> target) {
  for (size_t j = 0; j < target.rows; ++j) {
    const size_t first_count = 2 * j < source.rows ? source.columns : 0;
    const size_t second_count = 2 * j + 1 < source.rows ? source.columns : 0;
    const float* first = first_count > 0 ? source[2 * j] : nullptr;
    const float* second = second_count > 0 ? source[2 * j + 1] : nullptr;
    for (size_t c = 0; c < target.columns; c += V::size) {
      make_bf16_words(load_or_zero<V>(first, c, first_count), load_or_zero<V>(second, c, second_count))
          .store(target[j] + c);
    }
  }
}

/// Within each block, interleaves the bf16 numbers of the lower (Half = 0) or upper halves of `a` and `b`.
template <size_t Half, class V, size_t... I>
VRNN_INLINE V interleave_bf16(const V& a, const V& b, std::index_sequence<I...> /*halves*/) {
  using Halves = V::Isa::template Register<std::uint16_t>;
  return V(reinterpret_cast<V::Register>(
      __builtin_shufflevector(reinterpret_cast<Halves>(a.data), reinterpret_cast<Halves>(b.data),
                              (I % 2 * 2 * V::size + I / 8 * 8 + Half * 4 + I % 8 / 2)...)));
}

/// The packing functions of a bf16 KernelTable, which documents them.
template <class V>
struct Bf16Packing {
  static void pack_rows(MatrixView<const float> source, MatrixView<float> target) {
    V::Isa::template call<pair_columns<V>>(source, target);
  }

  static void pack_panel(RhsView<float> w, Range depths, Range columns, MatrixView<float> panel) {
    if (!w.is_transposed)
      return V::Isa::template call<pair_rows<V>>(w.matrix.row_range(depths).column_range(columns), panel);
    const MatrixView<const float> source = w.matrix.row_range(columns).column_range(depths);
    transpose_in_chunks(panel, [&](size_t first, Range words, MatrixView<float> chunk) {
      const Range rows{std::min(first, source.rows), std::min(first + V::size, source.rows)};
      pack_rows(source.row_range(rows).column_range({2 * words.begin, std::min(2 * words.end, source.columns)}), chunk);
      std::fill(chunk[rows.size()], chunk[V::size], 0.F);
    });
  }

  /// Each word holds two adjacent columns, in the order that interleave_bf16 turns into two vectors of columns.
  static void pack_gather_panel(RhsView<float> w, Range depths, Range columns, MatrixView<float> panel) {
    pack_column_pairs(w, depths, columns, panel,
                      [](size_t word) { return word % 4 / 2 * V::size + word / 4 * 4 + word % 2 * 2; });
  }

  static void pack_dot_panel(RhsView<float> w, Range depths, Range columns, MatrixView<float> panel) {
    pack_column_pairs(w, depths, columns, panel, [](size_t word) { return 2 * word; });
  }

 private:
  /// `get_offset(word)` is the first of a word's two columns, among those of its vector. `w` must be transposed.
  static void pack_column_pairs(RhsView<float> w, Range depths, Range columns, MatrixView<float> panel,
                                size_t (*get_offset)(size_t)) {
    const MatrixView<const float> source = w.matrix.row_range(columns).column_range(depths);
    transpose_in_chunks(panel, [&](size_t first, Range units, MatrixView<float> chunk) {
      for (size_t word = 0; word < V::size; ++word) {
        const size_t row = std::min(2 * first + get_offset(word), source.rows);
        for (size_t next = row + 2 * V::size; next < std::min(row + 2 * V::size + 2, source.rows); ++next) {
          prefetch_row(source[next] + units.begin, units.size());
        }
        V::Isa::template call<pair_rows<V>>(source.row_range({row, std::min(row + 2, source.rows)}).column_range(units),
                                            chunk.row_range({word, word + 1}));
      }
    });
  }

  /// Builds `panel` through a buffer in the L1 cache. `fill(first, rows, chunk)` writes the transpose of the vector of
  /// columns from `first`, in those rows.
  static void transpose_in_chunks(MatrixView<float> panel, detail::FunctionRef<size_t, Range, MatrixView<float>> fill) {
    constexpr size_t max_chunk_rows = 256, stride = get_padded_stride<float>(max_chunk_rows);
    alignas(detail::cache_line) float buffer[V::size * stride];
    for (size_t first = 0; first < panel.columns; first += V::size) {
      for (size_t begin = 0; begin < panel.rows; begin += max_chunk_rows) {
        const Range rows{begin, std::min(begin + max_chunk_rows, panel.rows)};
        fill(first, rows, {buffer, V::size, round_up(rows.size(), V::size), stride});
        transpose<float>({buffer, V::size, rows.size(), stride},
                         panel.row_range(rows).column_range({first, first + V::size}));
      }
    }
  }
};

}  // namespace vrnn::kernel
