#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "vrnn/core/finite.hpp"
#include "vrnn/kernel/rows.hpp"

namespace vrnn::detail {

/// The Euclidean norm without overflow or underflow, by scaling with a power of two. NaN if any value is NaN.
template <class T>
double compute_scaled_norm(const std::vector<std::span<const T>>& blocks) {
  BitsOf<T> max_bits = 0;  // bit patterns order as magnitudes do, with NaN above infinity
  for (const std::span<const T> block : blocks) {
    for (const T value : block) max_bits = std::max(max_bits, get_magnitude_bits(value));
  }
  if (max_bits == 0 || max_bits >= infinity_bits<T>) return std::bit_cast<T>(max_bits);
  int exponent = 0;
  std::frexp(std::bit_cast<T>(max_bits), &exponent);
  double sum = 0;
  for (const std::span<const T> block : blocks) {
    for (const double value : block) {
      const double scaled = std::ldexp(value, -exponent);
      sum += scaled * scaled;
    }
  }
  return std::ldexp(std::sqrt(sum), exponent);
}

/// The Euclidean norm of all blocks together. The result does not depend on the thread count.
template <class T>
double compute_norm(const std::vector<std::span<const T>>& blocks, size_t max_block_size) {
  std::vector<double> squares(blocks.size());
  parallel_ranges(blocks.size(), max_block_size * 4, [&](Range range) {
    for (size_t i = range.begin; i < range.end; ++i) {
      squares[i] = kernel::sum_squares(blocks[i].data(), T{0}, blocks[i].size());
    }
  });
  const double sum = std::ranges::fold_left(squares, 0.0, std::plus());
  constexpr double min_accurate_sum = std::numeric_limits<T>::min() / std::numeric_limits<T>::epsilon();
  if (is_finite(sum) && sum >= min_accurate_sum) return std::sqrt(sum);
  return compute_scaled_norm(blocks);
}

}  // namespace vrnn::detail
