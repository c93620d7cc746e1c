#pragma once

#include <cmath>

#include "vrnn/core/finite.hpp"
#include "vrnn/kernel/rows.hpp"

// The int8 scheme. Every instruction set uses the same one, so its integer sums are identical on all of them.
namespace vrnn::kernel {

/// An int8 row is a whole number of groups: the eight bytes that one add_byte_dots multiplies in each lane.
inline constexpr size_t int8_group_size = 8;

/// Beyond this depth, a sum could overflow 32 bits.
inline constexpr size_t max_int8_depth = size_t{1} << 18;

/// The 32-bit words of a quantized row of `depth` elements.
constexpr size_t count_int8_words(size_t depth) { return round_up(depth, int8_group_size) / 4; }

/// Quantizes symmetrically, w = scale * q, and returns the scale. `quantized` is padded with zeros to whole groups.
///
/// add_byte_dots sums elements 0, 1, 4 and 5 of a group in 16 bits, and likewise the other four. With activations up to
/// 255 that cannot saturate if their positive weights sum to at most 128, and their negative ones to at least -128.
inline float quantize_weight_row(const float* weights, size_t depth, std::int8_t* quantized) {
  constexpr size_t term_offsets[]{0, 1, 4, 5};
  constexpr double max_sum = 126;  // rounding four terms adds at most 2
  double max_signed_sum = 0;
  for (size_t first = 0; first < depth; first += first % int8_group_size == 0 ? 2 : int8_group_size - 2) {
    double positive_sum = 0, negative_sum = 0;
    for (const size_t offset : term_offsets) {
      const double weight = first + offset < depth ? weights[first + offset] : 0;
      if (!detail::is_finite(weight)) fail("int8 needs finite weights, got ", weight);
      positive_sum += std::max(weight, 0.0);
      negative_sum -= std::min(weight, 0.0);
    }
    max_signed_sum = std::max({max_signed_sum, positive_sum, negative_sum});
  }
  const double inverse_scale = max_signed_sum > 0 ? max_sum / max_signed_sum : 0;
  for (size_t k = 0; k < round_up(depth, int8_group_size); ++k) {
    const double scaled = k < depth ? weights[k] * inverse_scale : 0;
    quantized[k] = static_cast<std::int8_t>(scaled + std::copysign(0.5, scaled));
  }
  return static_cast<float>(max_signed_sum / max_sum);
}

/// A quantized row of activations starts with its scale and zero point, so it does not depend on the other rows.
inline constexpr size_t int8_header_words = 2;

/// The stride of such rows. A vector's worth of bytes may be written past the last group.
constexpr size_t get_int8_row_stride(size_t depth) { return int8_header_words + round_up(depth, 16) / 4; }

/// x = scale * (q - zero_point), with q in [0, 255]. A row with a non-finite element gets a scale of NaN.
template <class V>
VRNN_INLINE void quantize_rows(MatrixView<const float> x, MatrixView<float> quantized) {
  using Bytes = RegisterOf<std::uint8_t, V::size>::Type;
  constexpr float max_level = 255, rounding_shifter = 0x1p23F;  // adding it leaves the nearest integer in the low bits
  for (size_t r = 0; r < x.rows; ++r) {
    float* const row = quantized[r];
    V maxima(0), negated_minima(0), nan_probe(0), zero(0);
    zero.keep_in_register();  // or -ffast-math would remove the probe
    for_each_vector<V>(x.columns, [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
      const V value = lanes.load(x[r] + i);
      maxima = max(value, maxima);
      negated_minima = max(-value, negated_minima);
      nan_probe += value * zero;
    });
    const float below = max_lanes(negated_minima), scale = max_lanes(maxima) / max_level + below / max_level;
    const float inverse_scale = scale >= std::numeric_limits<float>::min() ? 1 / scale : 0;
    V shifted_zero_point = V(below * inverse_scale) + rounding_shifter;
    shifted_zero_point.keep_in_register();
    row[0] = scale + sum_lanes(nan_probe);
    row[1] = shifted_zero_point.data[0] - rounding_shifter;
    auto* const bytes = reinterpret_cast<unsigned char*>(row + int8_header_words);
    for_each_vector<V>(x.columns, [&](size_t i, LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
      const V level = fma(lanes.load(x[r] + i), V(inverse_scale), shifted_zero_point);
      const V clamped = -max(-max(level, V(rounding_shifter)), V(-rounding_shifter - max_level));
      const auto packed = __builtin_convertvector(reinterpret_cast<V::Bits>(clamped.data), Bytes);
      std::memcpy(bytes + i, &packed, sizeof packed);
    });
  }
}

}  // namespace vrnn::kernel
