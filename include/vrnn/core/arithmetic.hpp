#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "vrnn/core/config.hpp"

namespace vrnn {

using std::size_t;

template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, double>;

namespace detail {

constexpr size_t ceil_div(size_t n, size_t divisor) { return n / divisor + (n % divisor != 0 ? 1 : 0); }
constexpr size_t round_up(size_t n, size_t multiple) { return ceil_div(n, multiple) * multiple; }

/// The indices in [begin, end).
struct Range {
  size_t begin = 0, end = 0;

  [[nodiscard]] constexpr size_t size() const { return end - begin; }
};

/// Part `index` of [0, total), split into `part_count` nearly equal parts that start at multiples of `grain`.
constexpr Range partition_range(size_t total, size_t part_count, size_t index, size_t grain = 1) {
  if (part_count == 1) return {0, total};
  const size_t grain_count = ceil_div(total, grain);
  return {std::min(total, grain_count * index / part_count * grain),
          std::min(total, grain_count * (index + 1) / part_count * grain)};
}

template <size_t I>
using Index = std::integral_constant<size_t, I>;

template <class Body, size_t... I>
VRNN_INLINE constexpr void unroll_indices(Body& body, std::index_sequence<I...> /*indices*/) {
  (body(Index<I>{}), ...);
}

/// Calls `body` with each of the compile-time constants in [0, Count).
template <size_t Count, class Body>
VRNN_INLINE constexpr void unroll(Body&& body) {
  unroll_indices(body, std::make_index_sequence<Count>{});
}

}  // namespace detail

// The library's inner namespaces use these throughout.
#define VRNN_USE_ARITHMETIC \
  using detail::ceil_div, detail::round_up, detail::Range, detail::partition_range, detail::Index, detail::unroll
// clang-format off
namespace kernel { VRNN_USE_ARITHMETIC; }
namespace cell { VRNN_USE_ARITHMETIC; }
namespace sequence { VRNN_USE_ARITHMETIC; }
// clang-format on
#undef VRNN_USE_ARITHMETIC

}  // namespace vrnn
