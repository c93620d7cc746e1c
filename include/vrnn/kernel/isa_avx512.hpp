#pragma once

#include "vrnn/kernel/isa_baseline.hpp"

#ifdef __x86_64__
#include <immintrin.h>

#define VRNN_AVX512 [[gnu::target("avx512f,avx2,fma")]]

namespace vrnn::kernel {

/// Baseline documents the members.
struct Avx512 {
  static constexpr size_t vector_bytes = 64, register_count = 32;
  static constexpr bool has_fma = true;

  template <class T>
  using Register = RegisterOf<T, vector_bytes>::Type;
  template <class T>
  using MaskRegister = std::conditional_t<sizeof(T) == 4, __mmask16, __mmask8>;

  template <auto Function, class... Arguments>
  VRNN_AVX512 [[gnu::flatten, gnu::noinline]] static auto call(Arguments... arguments) {
    return Function(arguments...);
  }

  template <class T>
  VRNN_AVX512 static void broadcast(Register<T>& result, T value) {
    if constexpr (sizeof(T) == 4) result = _mm512_set1_ps(value);
    if constexpr (sizeof(T) == 8) result = _mm512_set1_pd(value);
  }
  template <class T>
  VRNN_AVX512 static void load(Register<T>& result, const T* source) {
    if constexpr (sizeof(T) == 4) result = _mm512_loadu_ps(source);
    if constexpr (sizeof(T) == 8) result = _mm512_loadu_pd(source);
  }
  template <class T>
  VRNN_AVX512 static void store(T* target, const Register<T>& value) {
    if constexpr (sizeof(T) == 4) _mm512_storeu_ps(target, value);
    if constexpr (sizeof(T) == 8) _mm512_storeu_pd(target, value);
  }
  template <class T>
  VRNN_AVX512 static void load_partial(Register<T>& result, const T* source, size_t count) {
    const auto mask = static_cast<MaskRegister<T>>((1U << count) - 1);
    if constexpr (sizeof(T) == 4) result = _mm512_maskz_loadu_ps(mask, source);
    if constexpr (sizeof(T) == 8) result = _mm512_maskz_loadu_pd(mask, source);
  }
  template <class T>
  VRNN_AVX512 static void store_partial(T* target, const Register<T>& value, size_t count) {
    const auto mask = static_cast<MaskRegister<T>>((1U << count) - 1);
    if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(target, mask, value);
    if constexpr (sizeof(T) == 8) _mm512_mask_storeu_pd(target, mask, value);
  }
  template <class T>
  VRNN_AVX512 static void load_blocks(Register<T>& result, const T* source, size_t stride) {
    const auto get_block = [=](size_t i) { return reinterpret_cast<const float*>(source + i * stride); };
    __m512 blocks = _mm512_zextps128_ps512(_mm_loadu_ps(get_block(0)));
    blocks = _mm512_mask_broadcast_f32x4(blocks, 0x00f0, _mm_loadu_ps(get_block(1)));
    blocks = _mm512_mask_broadcast_f32x4(blocks, 0x0f00, _mm_loadu_ps(get_block(2)));
    blocks = _mm512_mask_broadcast_f32x4(blocks, 0xf000, _mm_loadu_ps(get_block(3)));
    result = reinterpret_cast<Register<T>>(blocks);
  }

  template <class R>
  VRNN_AVX512 static void multiply_add(R& result, const R& a, const R& b, const R& c) {
    if constexpr (sizeof(a[0]) == 4) result = _mm512_fmadd_ps(a, b, c);
    if constexpr (sizeof(a[0]) == 8) result = _mm512_fmadd_pd(a, b, c);
  }
  template <class R>
  VRNN_AVX512 static void sqrt(R& result, const R& a) {
    if constexpr (sizeof(a[0]) == 4) result = _mm512_maskz_sqrt_ps(0xffff, a);
    if constexpr (sizeof(a[0]) == 8) result = _mm512_maskz_sqrt_pd(0xff, a);
  }
  template <class R>
  VRNN_AVX512 static void max(R& result, const R& a, const R& b) {
    if constexpr (sizeof(a[0]) == 4) result = _mm512_maskz_max_ps(0xffff, a, b);
    if constexpr (sizeof(a[0]) == 8) result = _mm512_maskz_max_pd(0xff, a, b);
  }

  template <class M, class R>
  VRNN_AVX512 static void compare_less(M& result, const R& a, const R& b) {
    compare<_CMP_LT_OQ>(result, a, b);
  }
  template <class M, class R>
  VRNN_AVX512 static void compare_less_equal(M& result, const R& a, const R& b) {
    compare<_CMP_LE_OQ>(result, a, b);
  }
  template <class M, class R>
  VRNN_AVX512 static void compare_equal(M& result, const R& a, const R& b) {
    compare<_CMP_EQ_OQ>(result, a, b);
  }
  template <class M, class R>
  VRNN_AVX512 static void select(R& result, const M& mask, const R& a, const R& b) {
    if constexpr (sizeof(a[0]) == 4) result = _mm512_mask_blend_ps(mask, b, a);
    if constexpr (sizeof(a[0]) == 8) result = _mm512_mask_blend_pd(mask, b, a);
  }
  template <class T>
  static bool any(const MaskRegister<T>& mask) {
    return mask != 0;
  }

  /// Stores the lanes that `mask` selects contiguously, and returns their count. Only AVX-512 has this.
  VRNN_AVX512 static size_t store_compressed(float* target, const Register<float>& value, __mmask16 mask) {
    const auto count = static_cast<size_t>(__builtin_popcount(mask));
    store_partial<float>(target, _mm512_maskz_compress_ps(mask, value), count);
    return count;
  }

  template <class R>
  VRNN_AVX512 static void keep_in_register(R& value) {
    asm("" : "+v"(value));
  }

 private:
  template <int Predicate, class M, class R>
  VRNN_AVX512 static void compare(M& result, const R& a, const R& b) {
    if constexpr (sizeof(a[0]) == 4) result = _mm512_cmp_ps_mask(a, b, Predicate);
    if constexpr (sizeof(a[0]) == 8) result = _mm512_cmp_pd_mask(a, b, Predicate);
  }
};

/// AVX-512 with its vector neural network instructions, for int8.
struct Avx512Vnni : Avx512 {
  static constexpr int activation_offset = 0;

  template <auto Function, class... Arguments>
  [[gnu::target("avx512vnni,avx512f,avx2,fma"), gnu::flatten, gnu::noinline]] static auto call(Arguments... arguments) {
    return Function(arguments...);
  }

  [[gnu::target("avx512vnni,avx512f")]] static void add_byte_dots(Register<std::int32_t>& sums,
                                                                  const Register<float>& x0, const Register<float>& w0,
                                                                  const Register<float>& x1,
                                                                  const Register<float>& w1) {
    auto dots = reinterpret_cast<__m512i>(sums);
    dots = _mm512_dpbusd_epi32(dots, _mm512_castps_si512(x0), _mm512_castps_si512(w0));
    dots = _mm512_dpbusd_epi32(dots, _mm512_castps_si512(x1), _mm512_castps_si512(w1));
    sums = reinterpret_cast<Register<std::int32_t>>(dots);
  }
};

/// AVX-512 in which the factors of multiply_add are words of two bf16 numbers, and both products are added.
struct Avx512Bf16 : Avx512 {
  static constexpr bool multiplies_bf16 = true;

  template <auto Function, class... Arguments>
  [[gnu::target("avx512bf16,avx512bw,avx512f,avx2,fma"), gnu::flatten, gnu::noinline]] static auto call(
      Arguments... arguments) {
    return Function(arguments...);
  }

  [[gnu::target("avx512bf16,avx512bw,avx512f")]] static void multiply_add(Register<float>& result,
                                                                          const Register<float>& a,
                                                                          const Register<float>& b,
                                                                          const Register<float>& c) {
    result = _mm512_dpbf16_ps(c, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
  }
};

}  // namespace vrnn::kernel

#undef VRNN_AVX512
#endif
