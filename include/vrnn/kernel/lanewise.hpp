#pragma once

#include <cmath>

#include "vrnn/kernel/math.hpp"

// The rest of <cmath> on vectors, one lane at a time, for users' own operations.
namespace vrnn::kernel {

template <SimdVector V, class Function>
V map_lanes(const V& a, const V& b, const Function& function) {
  V result = a;
  for (size_t i = 0; i < V::size; ++i) result.data[i] = function(a.data[i], b.data[i]);
  return result;
}

#define VRNN_UNARY(name)                                               \
  template <SimdVector V>                                              \
  V name(const V& x) {                                                 \
    return map_lanes(x, x, [](auto a, auto) { return std::name(a); }); \
  }
#define VRNN_BINARY(name)                                                   \
  template <SimdVector V>                                                   \
  V name(const V& x, const std::type_identity_t<V>& y) {                    \
    return map_lanes(x, y, [](auto a, auto b) { return std::name(a, b); }); \
  }

// clang-format off
VRNN_UNARY(sin) VRNN_UNARY(cos) VRNN_UNARY(tan) VRNN_UNARY(asin) VRNN_UNARY(acos) VRNN_UNARY(atan)
VRNN_UNARY(sinh) VRNN_UNARY(cosh) VRNN_UNARY(asinh) VRNN_UNARY(acosh) VRNN_UNARY(atanh)
VRNN_UNARY(exp2) VRNN_UNARY(expm1) VRNN_UNARY(log2) VRNN_UNARY(log10) VRNN_UNARY(cbrt) VRNN_UNARY(fabs)
VRNN_UNARY(erf) VRNN_UNARY(erfc) VRNN_UNARY(tgamma) VRNN_UNARY(lgamma)
VRNN_UNARY(floor) VRNN_UNARY(ceil) VRNN_UNARY(round) VRNN_UNARY(trunc) VRNN_UNARY(nearbyint) VRNN_UNARY(rint)
VRNN_BINARY(pow) VRNN_BINARY(atan2) VRNN_BINARY(hypot) VRNN_BINARY(fmod) VRNN_BINARY(copysign)
VRNN_BINARY(fmin) VRNN_BINARY(fmax)
// clang-format on

#undef VRNN_UNARY
#undef VRNN_BINARY

}  // namespace vrnn::kernel
