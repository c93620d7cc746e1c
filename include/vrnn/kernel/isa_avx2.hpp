#pragma once

#include "vrnn/kernel/isa_baseline.hpp"

#ifdef __x86_64__
#include <immintrin.h>

#define VRNN_AVX2 [[gnu::target("avx2,fma")]]

namespace vrnn::kernel {

/// Baseline documents the members.
struct Avx2 {
  static constexpr size_t vector_bytes = 32, register_count = 16;
  static constexpr bool has_fma = true;

  template <class T>
  using Register = RegisterOf<T, vector_bytes>::Type;
  template <class T>
  using MaskRegister = Register<SignedBitsOf<T>>;

  template <auto Function, class... Arguments>
  VRNN_AVX2 [[gnu::flatten, gnu::noinline]] static auto call(Arguments... arguments) {
    return Function(arguments...);
  }

  template <class T>
  VRNN_AVX2 static void broadcast(Register<T>& result, T value) {
    if constexpr (sizeof(T) == 4) result = _mm256_set1_ps(value);
    if constexpr (sizeof(T) == 8) result = _mm256_set1_pd(value);
  }
  template <class T>
  VRNN_AVX2 static void load(Register<T>& result, const T* source) {
    if constexpr (sizeof(T) == 4) result = _mm256_loadu_ps(source);
    if constexpr (sizeof(T) == 8) result = _mm256_loadu_pd(source);
  }
  template <class T>
  VRNN_AVX2 static void store(T* target, const Register<T>& value) {
    if constexpr (sizeof(T) == 4) _mm256_storeu_ps(target, value);
    if constexpr (sizeof(T) == 8) _mm256_storeu_pd(target, value);
  }
  template <class T>
  VRNN_AVX2 static void load_partial(Register<T>& result, const T* source, size_t count) {
    const __m256i mask = _mm256_loadu_si256(get_prefix_mask(count * sizeof(T)));
    if constexpr (sizeof(T) == 4) result = _mm256_maskload_ps(source, mask);
    if constexpr (sizeof(T) == 8) result = _mm256_maskload_pd(source, mask);
  }
  template <class T>
  VRNN_AVX2 static void store_partial(T* target, const Register<T>& value, size_t count) {
    const __m256i mask = _mm256_loadu_si256(get_prefix_mask(count * sizeof(T)));
    if constexpr (sizeof(T) == 4) _mm256_maskstore_ps(target, mask, value);
    if constexpr (sizeof(T) == 8) _mm256_maskstore_pd(target, mask, value);
  }
  template <class T>
  VRNN_AVX2 static void load_blocks(Register<T>& result, const T* source, size_t stride) {
    if constexpr (sizeof(T) == 4) result = _mm256_loadu2_m128(source + stride, source);
    if constexpr (sizeof(T) == 8) result = _mm256_loadu2_m128d(source + stride, source);
  }

  template <class R>
  VRNN_AVX2 static void multiply_add(R& result, const R& a, const R& b, const R& c) {
    if constexpr (sizeof(a[0]) == 4) result = _mm256_fmadd_ps(a, b, c);
    if constexpr (sizeof(a[0]) == 8) result = _mm256_fmadd_pd(a, b, c);
  }
  template <class R>
  VRNN_AVX2 static void sqrt(R& result, const R& a) {
    if constexpr (sizeof(a[0]) == 4) result = _mm256_sqrt_ps(a);
    if constexpr (sizeof(a[0]) == 8) result = _mm256_sqrt_pd(a);
  }
  template <class R>
  VRNN_AVX2 static void max(R& result, const R& a, const R& b) {
    if constexpr (sizeof(a[0]) == 4) result = _mm256_max_ps(a, b);
    if constexpr (sizeof(a[0]) == 8) result = _mm256_max_pd(a, b);
  }

  template <class M, class R>
  VRNN_AVX2 static void compare_less(M& result, const R& a, const R& b) {
    result = reinterpret_cast<M>(a < b);
  }
  template <class M, class R>
  VRNN_AVX2 static void compare_less_equal(M& result, const R& a, const R& b) {
    result = reinterpret_cast<M>(a <= b);
  }
  template <class M, class R>
  VRNN_AVX2 static void compare_equal(M& result, const R& a, const R& b) {
    result = reinterpret_cast<M>(a == b);
  }
  template <class M, class R>
  VRNN_AVX2 static void select(R& result, const M& mask, const R& a, const R& b) {
    result = mask ? a : b;
  }
  template <class T>
  VRNN_AVX2 static bool any(const MaskRegister<T>& mask) {
    return _mm256_movemask_ps(reinterpret_cast<__m256>(mask)) != 0;
  }

  VRNN_AVX2 static void add_byte_dots(Register<std::int32_t>& sums, const Register<float>& x0,
                                      const Register<float>& w0, const Register<float>& x1, const Register<float>& w1) {
    const __m256i halves = _mm256_add_epi16(_mm256_maddubs_epi16(_mm256_castps_si256(x0), _mm256_castps_si256(w0)),
                                            _mm256_maddubs_epi16(_mm256_castps_si256(x1), _mm256_castps_si256(w1)));
    sums += reinterpret_cast<Register<std::int32_t>>(_mm256_madd_epi16(halves, _mm256_set1_epi16(1)));
  }
  static constexpr int activation_offset = 0;

  template <class R>
  VRNN_AVX2 static void keep_in_register(R& value) {
    asm("" : "+x"(value));
  }

 private:
  /// 32 bytes, of which the first `byte_count` are set.
  static const __m256i_u* get_prefix_mask(size_t byte_count) {
    alignas(detail::cache_line) static constexpr std::int32_t words[16]{-1, -1, -1, -1, -1, -1, -1, -1};
    return reinterpret_cast<const __m256i_u*>(words + 8 - byte_count / 4);
  }
};

}  // namespace vrnn::kernel

#undef VRNN_AVX2
#endif
