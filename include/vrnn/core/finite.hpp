#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "vrnn/core/arithmetic.hpp"

// Classification by bit pattern, because -ffast-math folds std::isfinite and std::isnan to constants.
namespace vrnn::detail {

template <Real T>
using BitsOf = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

/// The bit pattern of positive infinity: every exponent bit, and no other.
template <Real T>
inline constexpr BitsOf<T> infinity_bits = sizeof(T) == 4 ? 0x7f800000U : static_cast<BitsOf<T>>(0x7ff0000000000000U);

/// The bit pattern of |value|.
template <Real T>
BitsOf<T> get_magnitude_bits(T value) {
  auto bits = std::bit_cast<BitsOf<T>>(value);
  asm("" : "+r"(bits));  // prevents the optimiser from recognising a floating-point class test
  return bits & (std::numeric_limits<BitsOf<T>>::max() >> 1);
}

template <Real T>
bool is_finite(T value) {
  return get_magnitude_bits(value) < infinity_bits<T>;
}

template <Real T>
bool is_nan(T value) {
  return get_magnitude_bits(value) > infinity_bits<T>;
}

}  // namespace vrnn::detail
