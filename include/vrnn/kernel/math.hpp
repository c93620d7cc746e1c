#pragma once

#include <limits>
#include <numbers>

#include "vrnn/kernel/simd.hpp"

// Elementary functions of vectors. Each has a relative error under 6 epsilon, and propagates NaN.
namespace vrnn::kernel {

/// Beyond this magnitude, e^x is not a normal number.
template <class T>
inline constexpr T exp_limit = sizeof(T) == 4 ? 87 : 708;

template <class T>
inline constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;

/// ln 2 in two parts, the first so short that its product with an exponent is exact.
inline constexpr double ln2_high = 0.693145751953125, ln2_low = 1.42860682030941723212e-6;

/// The polynomial of `Count` coefficients from `First` on, by Estrin's scheme, whose halves are independent.
/// `powers[k]` is x^(2^k).
template <auto Coefficients, size_t First, size_t Count, class V>
VRNN_INLINE V evaluate_estrin(const V* powers) {
  if constexpr (Count == 1) {
    constexpr auto coefficient = Coefficients[First];
    return V(coefficient);
  } else {
    constexpr size_t low_count = std::bit_floor(Count - 1), level = std::countr_zero(low_count);
    return fma(evaluate_estrin<Coefficients, First + low_count, Count - low_count>(powers), powers[level],
               evaluate_estrin<Coefficients, First, low_count>(powers));
  }
}

template <auto Coefficients, class V>
VRNN_INLINE V evaluate_polynomial(const V& x) {
  const V x2 = x * x, x4 = x2 * x2;
  const V powers[]{x, x2, x4, x4 * x4};
  return evaluate_estrin<Coefficients, 0, Coefficients.size()>(powers);
}

/// e^(Scale x) = power * e^(Scale remainder), where power is 2^n and |Scale remainder| < 0.35. Scale is plus or minus a
/// power of two. Undefined beyond exp_limit.
template <int Scale, class V>
struct ReducedExp {
  V power, remainder;

  VRNN_INLINE explicit ReducedExp(const V& x) {
    using T = ScalarOf<V>;
    using UnsignedBits = V::Isa::template Register<std::make_unsigned_t<SignedBitsOf<T>>>;
    // Adding this rounds to an integer n, and leaves n + bias in the low bits, ready to shift into the exponent.
    constexpr T shifter = T((SignedBitsOf<T>{3} << (mantissa_bits<T> - 1)) + std::numeric_limits<T>::max_exponent - 1);
    V shifted = fma(x, V(Scale * std::numbers::log2e_v<T>), V(shifter));
    shifted.keep_in_register();  // or -ffast-math would undo the rounding
    power.data = reinterpret_cast<V::Register>(reinterpret_cast<UnsignedBits>(shifted.data) << mantissa_bits<T>);
    V n = shifted - V(shifter);
    n.keep_in_register();
    if constexpr (sizeof(T) == 4 && V::Isa::has_fma) {
      remainder = fma(n, V(-std::numbers::ln2_v<T> / Scale), x);  // n times the error in ln 2 is at most 2 epsilon
    } else {
      remainder = fma(n, V(-ln2_high / Scale), x);
      remainder.keep_in_register();
      remainder = fma(n, V(-ln2_low / Scale), remainder);
    }
  }
};

/// Padé's approximant is e^(Scale r) = (even + r odd) / (even - r odd). These are the coefficients in r^2 of `even`
/// (Parity 0) or `odd` (1). It is shorter than a polynomial, and needs no extra division in a function that has one.
template <class T, int Scale, size_t Parity>
inline constexpr auto pade_coefficients = [] {
  constexpr size_t degree = sizeof(T) == 4 ? 3 : 6;
  std::array<T, (degree - Parity) / 2 + 1> coefficients{};
  double term = 1;
  for (size_t k = 0; k <= degree; ++k) {
    if (k % 2 == Parity) coefficients[k / 2] = T(term);
    term *= Scale * double(degree - k) / double((2 * degree - k) * (k + 1));
  }
  return coefficients;
}();

/// The Taylor series of e^x - 1.
template <class T>
inline constexpr auto expm1_coefficients = [] {
  std::array<T, sizeof(T) == 4 ? 7 : 14> coefficients{};
  double term = 1;
  for (size_t k = 1; k < coefficients.size(); ++k) coefficients[k] = T(term /= double(k));
  return coefficients;
}();

/// The series of 2 atanh(s) / s, in s^2.
template <class T>
inline constexpr auto atanh_coefficients = [] {
  std::array<T, sizeof(T) == 4 ? 5 : 11> coefficients{};
  for (size_t k = 0; k < coefficients.size(); ++k) coefficients[k] = T(2 / double(2 * k + 1));
  return coefficients;
}();

/// e^x for x <= exp_limit, as softmax needs it. It is zero below -exp_limit.
template <SimdVector V>
VRNN_INLINE V exp_bounded(const V& x) {
  using T = ScalarOf<V>;
  const ReducedExp<1, V> reduced(x);
  const V excess = evaluate_polynomial<expm1_coefficients<T>>(reduced.remainder);
  return select(x < V(-exp_limit<T>), V(0), fma(reduced.power, excess, reduced.power));
}

/// Zero below -exp_limit, and infinite where the true value overflows.
template <SimdVector V>
VRNN_INLINE V exp(const V& x) {
  const V limit(exp_limit<ScalarOf<V>>);
  const V bounded = exp_bounded(min(limit, x));
  if (!any(x > limit)) [[likely]] {
    return bounded;
  }
  return bounded * exp_bounded(select(x > limit, min(x - limit, limit), V(0)));
}

/// 1 / (1 + e^-x)
template <SimdVector V>
VRNN_INLINE V sigmoid(const V& x) {
  using T = ScalarOf<V>;
  const ReducedExp<-1, V> reduced(x);
  const V &r = reduced.remainder, r2 = r * r;
  const V even = evaluate_polynomial<pade_coefficients<T, -1, 0>>(r2);
  const V odd = evaluate_polynomial<pade_coefficients<T, -1, 1>>(r2);
  const V numerator = fma(r, odd, even), denominator = fma(-r, odd, even);
  return select(abs(x) > V(exp_limit<T>), select(x > V(0), V(1), V(0)),
                denominator / fma(reduced.power, numerator, denominator));
}

/// (e^2x - 1) / (e^2x + 1), arranged so that it stays accurate near zero and never exceeds 1.
template <SimdVector V>
VRNN_INLINE V tanh(const V& x) {
  using T = ScalarOf<V>;
  const ReducedExp<2, V> reduced(x);
  const V &r = reduced.remainder, r2 = r * r;
  const V even = evaluate_polynomial<pade_coefficients<T, 2, 0>>(r2);
  const V odd = evaluate_polynomial<pade_coefficients<T, 2, 1>>(r2) * r;
  const V minus_one = reduced.power - V(1), plus_one = reduced.power + V(1);
  return select(abs(x) > V(20), select(x > V(0), V(1), V(-1)),
                fma(minus_one, even, plus_one * odd) / fma(plus_one, even, minus_one * odd));
}

/// With x = 2^n m and m in [sqrt(1/2), sqrt(2)), log x = n ln 2 + 2 atanh((m - 1) / (m + 1)).
template <SimdVector V>
VRNN_INLINE V log(const V& x) {
  using T = ScalarOf<V>;
  using Bits = V::Bits;
  using Register = V::Register;
  using limits = std::numeric_limits<T>;
  constexpr T integer_shifter = T(SignedBitsOf<T>{1} << mantissa_bits<T>);  // its mantissa holds an integer's bits
  constexpr SignedBitsOf<T> mantissa_mask = (SignedBitsOf<T>{1} << mantissa_bits<T>)-1;
  const V one(1), shifter(integer_shifter);

  const auto is_denormal = x < V(limits::min());
  const Bits bits = reinterpret_cast<Bits>(select(is_denormal, x * shifter, x).data);
  V m(reinterpret_cast<Register>((bits & mantissa_mask) | reinterpret_cast<Bits>(one.data)));
  V n(reinterpret_cast<Register>((bits >> mantissa_bits<T>) | reinterpret_cast<Bits>(shifter.data)));
  n -= V(integer_shifter + T(limits::max_exponent - 1));
  n.keep_in_register();
  const auto is_large = m >= V(std::numbers::sqrt2_v<T>);
  n += select(is_large, one, V(0)) - select(is_denormal, V(mantissa_bits<T>), V(0));
  m = select(is_large, m * V(0.5), m);

  const V s = (m - one) / (m + one);
  const V result = fma(n, V(ln2_high), fma(s, evaluate_polynomial<atanh_coefficients<T>>(s * s), n * V(ln2_low)));
#if __FINITE_MATH_ONLY__
  return result;
#else
  const V special = select(x == V(0), V(-limits::infinity()), select(x < V(0), V(limits::quiet_NaN()), x));
  return select((x > V(0)) & (x <= V(limits::max())), result, special);
#endif
}

/// log(1 + x), corrected for the rounding of the sum.
template <SimdVector V>
VRNN_INLINE V log1p(const V& x) {
  V sum = x + V(1);
  sum.keep_in_register();
  V rounded_x = sum - V(1);
  rounded_x.keep_in_register();
  return log(sum) + select(rounded_x == x, V(0), (x - rounded_x) / sum);
}

}  // namespace vrnn::kernel
