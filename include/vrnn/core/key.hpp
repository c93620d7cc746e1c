#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "vrnn/core/arithmetic.hpp"
#include "vrnn/core/error.hpp"

namespace vrnn {

/// A source of random numbers with no state: number `i` of a key is always the same, on any thread or machine.
class Key {
 public:
  constexpr explicit Key(std::uint64_t seed = 0) : value_(mix(seed)) {}

  /// An independent key for each `index`, such as a step, a layer or a row.
  [[nodiscard]] constexpr Key fold(std::uint64_t index) const { return Key(value_ ^ mix(~index)); }

  /// 32 random bits. All in 32-bit arithmetic, so that a loop over `index` vectorises.
  [[nodiscard]] constexpr std::uint32_t bits(std::uint32_t index) const {
    return mix32(mix32(index + static_cast<std::uint32_t>(value_)) ^ static_cast<std::uint32_t>(value_ >> 32));
  }

  /// Uniform in [0, 1).
  [[nodiscard]] constexpr double uniform(std::uint64_t index) const {
    return static_cast<double>(fold(index).value_ >> 11) * 0x1p-53;
  }

  /// Uniform in [0, bound). Throws Error if `bound` is 0.
  [[nodiscard]] constexpr size_t below(size_t bound, std::uint64_t index) const {
    if (bound == 0) fail("Key::below: bound must be at least 1, got 0");
    return fold(index).value_ % bound;
  }

  /// Standard normal, by the Box-Muller transform.
  [[nodiscard]] double normal(std::uint64_t index) const {
    return std::sqrt(-2 * std::log(1 - uniform(2 * index))) * std::cos(2 * std::numbers::pi * uniform(2 * index + 1));
  }

  constexpr bool operator==(const Key&) const = default;

 private:
  // The constants are those of SplitMix64 and of MurmurHash3's finaliser.
  static constexpr std::uint64_t mix(std::uint64_t z) {
    z += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
  }
  static constexpr std::uint32_t mix32(std::uint32_t z) {
    z = (z ^ (z >> 16)) * 0x85ebca6bU;
    z = (z ^ (z >> 13)) * 0xc2b2ae35U;
    return z ^ (z >> 16);
  }

  std::uint64_t value_;
};

}  // namespace vrnn
