#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "vrnn/core/cpu.hpp"

#ifdef __x86_64__
#include <emmintrin.h>
#elifdef __aarch64__
#include <arm_neon.h>
#endif

// An instruction set is a struct of primitives, and of the entry point that kernels are inlined into. Registers are
// passed by reference, because their calling convention differs between functions with different target attributes.
namespace vrnn::kernel {

template <class T, size_t Bytes>
struct RegisterOf {
  typedef T Type __attribute__((vector_size(Bytes)));  // NOLINT(modernize-use-using): GCC ignores it on an alias
};

template <class T>
using SignedBitsOf = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

/// Shuffles are cheap within blocks of this size.
inline constexpr size_t block_bytes = 16;

struct Baseline {
  static constexpr size_t vector_bytes = 16;
#ifdef __aarch64__
  static constexpr size_t register_count = 32;
  static constexpr bool has_fma = true;
#else
  static constexpr size_t register_count = 16;
  static constexpr bool has_fma = false;
#endif

  template <class T>
  using Register = RegisterOf<T, vector_bytes>::Type;
  template <class T>
  using MaskRegister = Register<SignedBitsOf<T>>;

  template <auto Function, class... Arguments>
  [[gnu::flatten, gnu::noinline]] static auto call(Arguments... arguments) {
    return Function(arguments...);
  }

  template <class T>
  static void broadcast(Register<T>& result, T value) {
    if constexpr (sizeof(T) == 4) {
      result = Register<T>{value, value, value, value};
    } else {
      result = Register<T>{value, value};
    }
  }
  template <class T>
  static void load(Register<T>& result, const T* source) {
    std::memcpy(&result, source, vector_bytes);
  }
  template <class T>
  static void store(T* target, const Register<T>& value) {
    std::memcpy(target, &value, vector_bytes);
  }
  /// Loads `count` lanes, which is fewer than all, and zeroes the others.
  template <class T>
  static void load_partial(Register<T>& result, const T* source, size_t count) {
    if constexpr (sizeof(T) == 4) {
      result = Register<T>{count > 0 ? source[0] : 0, count > 1 ? source[1] : 0, count > 2 ? source[2] : 0, 0};
    } else {
      result = Register<T>{count > 0 ? source[0] : 0, 0};
    }
  }
  template <class T>
  static void store_partial(T* target, const Register<T>& value, size_t count) {
    if (count > 0) target[0] = value[0];
    if constexpr (sizeof(T) == 4) {
      if (count > 1) target[1] = value[1];
      if (count > 2) target[2] = value[2];
    }
  }
  /// Loads block `i` of the register from `source + i * stride`.
  template <class T>
  static void load_blocks(Register<T>& result, const T* source, size_t /*stride*/) {
    load(result, source);
  }

  template <class R>
  static void multiply_add(R& result, const R& a, const R& b, const R& c) {
#ifdef __aarch64__
    if constexpr (sizeof(a[0]) == 4) result = vfmaq_f32(c, a, b);
    if constexpr (sizeof(a[0]) == 8) result = vfmaq_f64(c, a, b);
#else
    result = a * b + c;
#endif
  }
  template <class R>
  static void sqrt(R& result, const R& a) {
#ifdef __x86_64__
    if constexpr (sizeof(a[0]) == 4) result = _mm_sqrt_ps(a);
    if constexpr (sizeof(a[0]) == 8) result = _mm_sqrt_pd(a);
#elifdef __aarch64__
    if constexpr (sizeof(a[0]) == 4) result = vsqrtq_f32(a);
    if constexpr (sizeof(a[0]) == 8) result = vsqrtq_f64(a);
#else
    for (size_t i = 0; i < vector_bytes / sizeof(a[0]); ++i) result[i] = std::sqrt(a[i]);
#endif
  }
  /// `b` if either is NaN.
  template <class R>
  static void max(R& result, const R& a, const R& b) {
    result = a > b ? a : b;
  }

  template <class M, class R>
  static void compare_less(M& result, const R& a, const R& b) {
    result = reinterpret_cast<M>(a < b);
  }
  template <class M, class R>
  static void compare_less_equal(M& result, const R& a, const R& b) {
    result = reinterpret_cast<M>(a <= b);
  }
  template <class M, class R>
  static void compare_equal(M& result, const R& a, const R& b) {
    result = reinterpret_cast<M>(a == b);
  }
  template <class M, class R>
  static void select(R& result, const M& mask, const R& a, const R& b) {
    result = reinterpret_cast<R>((reinterpret_cast<M>(a) & mask) | (reinterpret_cast<M>(b) & ~mask));
  }
  template <class T>
  static bool any(const MaskRegister<T>& mask) {
    const auto halves = reinterpret_cast<Register<std::int64_t>>(mask);
    return (halves[0] | halves[1]) != 0;
  }

  /// Each 32-bit lane of `sums` += the dot product of its four unsigned bytes in `x0` and signed bytes in `w0`, plus
  /// the same of `x1` and `w1`. The four terms from the low half of a lane must fit in 16 bits at every partial sum,
  /// and so must those from the high half. The float registers only carry the bits.
  static void add_byte_dots(Register<std::int32_t>& sums, const Register<float>& x0, const Register<float>& w0,
                            const Register<float>& x1, const Register<float>& w1) {
    using Halves = Register<std::int16_t>;
    using UnsignedHalves = Register<std::uint16_t>;
    using Words = Register<std::int32_t>;
    const auto multiply_pairs = [](const Register<float>& x, const Register<float>& w) {
      const auto activations = reinterpret_cast<UnsignedHalves>(x);
      const Halves low_weights = reinterpret_cast<Halves>(reinterpret_cast<UnsignedHalves>(w) << 8) >> 8;
      return reinterpret_cast<Halves>(activations & 0xff) * low_weights +
             reinterpret_cast<Halves>(activations >> 8) * (reinterpret_cast<Halves>(w) >> 8);
    };
    const auto halves = reinterpret_cast<Register<std::uint32_t>>(multiply_pairs(x0, w0) + multiply_pairs(x1, w1));
    sums += (reinterpret_cast<Words>(halves << 16) >> 16) + (reinterpret_cast<Words>(halves) >> 16);
  }
  /// What add_byte_dots subtracts from each byte of x.
  static constexpr int activation_offset = 0;

  /// Hides the value's origin, so that the compiler can neither reload it nor reassociate its arithmetic.
  template <class R>
  static void keep_in_register(R& value) {
#ifdef __x86_64__
    asm("" : "+x"(value));
#elifdef __aarch64__
    asm("" : "+w"(value));
#else
    asm("" : "+m"(value));
#endif
  }
};

#ifdef __aarch64__
/// NEON with Arm's dot product extension, for int8.
struct NeonDot : Baseline {
  static constexpr int activation_offset = 128;  // the instruction multiplies signed bytes

  template <auto Function, class... Arguments>
  [[gnu::target("+dotprod"), gnu::flatten, gnu::noinline]] static auto call(Arguments... arguments) {
    return Function(arguments...);
  }

  [[gnu::target("+dotprod")]] static void add_byte_dots(Register<std::int32_t>& sums, const Register<float>& x0,
                                                        const Register<float>& w0, const Register<float>& x1,
                                                        const Register<float>& w1) {
    const int8x16_t sign_bits = vdupq_n_s8(-128);
    sums = vdotq_s32(sums, veorq_s8(vreinterpretq_s8_f32(x0), sign_bits), vreinterpretq_s8_f32(w0));
    sums = vdotq_s32(sums, veorq_s8(vreinterpretq_s8_f32(x1), sign_bits), vreinterpretq_s8_f32(w1));
  }
};
#endif

}  // namespace vrnn::kernel
