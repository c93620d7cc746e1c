#pragma once

#include "vrnn/kernel/isa_baseline.hpp"

// SIMD vectors, generic over the instruction set. They are fast only inside a kernel: see dispatch.hpp.
namespace vrnn::kernel {

/// The result of comparing two vectors.
template <class T, class Isa>
struct VectorMask {
  using Register = Isa::template MaskRegister<T>;

  alignas(sizeof(Register)) Register data;

  VectorMask() = default;
  VRNN_INLINE explicit VectorMask(const Register& bits) : data(bits) {}
  VRNN_INLINE VectorMask(const VectorMask& other) : data(other.data) {}  // as in Vector
  VectorMask& operator=(const VectorMask&) = default;

  // clang-format off
  VRNN_INLINE friend VectorMask operator&(const VectorMask& a, const VectorMask& b) { return VectorMask(Register(a.data & b.data)); }
  VRNN_INLINE friend VectorMask operator|(const VectorMask& a, const VectorMask& b) { return VectorMask(Register(a.data | b.data)); }
  VRNN_INLINE friend VectorMask operator&&(const VectorMask& a, const VectorMask& b) { return a & b; }
  VRNN_INLINE friend VectorMask operator||(const VectorMask& a, const VectorMask& b) { return a | b; }
  VRNN_INLINE friend VectorMask operator!(const VectorMask& a) { return VectorMask(Register(~a.data)); }
  VRNN_INLINE friend bool any(const VectorMask& a) { return Isa::template any<T>(a.data); }
  // clang-format on
};

/// A number converts to a vector of copies of it, so `1 + x` works.
template <class T, class InstructionSet>
struct Vector {
  using Isa = InstructionSet;
  using value_type = T;
  using Register = Isa::template Register<T>;
  using Bits = Isa::template Register<SignedBitsOf<T>>;
  using Mask = VectorMask<T, Isa>;

  static constexpr size_t size = Isa::vector_bytes / sizeof(T);
  /// The lanes of one block: see block_bytes.
  static constexpr size_t block_size = block_bytes / sizeof(T);

  alignas(Isa::vector_bytes) Register data;

  Vector() = default;
  template <class Number>
    requires std::is_arithmetic_v<Number>
  VRNN_INLINE Vector(Number value) {
    Isa::template broadcast<T>(data, static_cast<T>(value));
  }
  VRNN_INLINE explicit Vector(const Register& lanes) : data(lanes) {}
  /// User-provided, so that a vector is passed in memory, whatever the target attributes of caller and callee.
  VRNN_INLINE Vector(const Vector& other) : data(other.data) {}
  Vector& operator=(const Vector&) = default;

  VRNN_INLINE static Vector load(const T* source) {
    Vector result;
    Isa::template load<T>(result.data, source);
    return result;
  }
  VRNN_INLINE void store(T* target) const { Isa::template store<T>(target, data); }

  // clang-format off
  VRNN_INLINE friend Vector operator+(const Vector& a, const Vector& b) { return Vector(a.data + b.data); }
  VRNN_INLINE friend Vector operator-(const Vector& a, const Vector& b) { return Vector(a.data - b.data); }
  VRNN_INLINE friend Vector operator*(const Vector& a, const Vector& b) { return Vector(a.data * b.data); }
  VRNN_INLINE friend Vector operator/(const Vector& a, const Vector& b) { return Vector(a.data / b.data); }
  VRNN_INLINE friend Vector operator-(const Vector& a) { return Vector(-a.data); }
  VRNN_INLINE Vector& operator+=(const Vector& b) { data += b.data; return *this; }
  VRNN_INLINE Vector& operator-=(const Vector& b) { data -= b.data; return *this; }
  VRNN_INLINE Vector& operator*=(const Vector& b) { data *= b.data; return *this; }
  VRNN_INLINE Vector& operator/=(const Vector& b) { data /= b.data; return *this; }

  VRNN_INLINE friend Mask operator<(const Vector& a, const Vector& b) { Mask m; Isa::compare_less(m.data, a.data, b.data); return m; }
  VRNN_INLINE friend Mask operator<=(const Vector& a, const Vector& b) { Mask m; Isa::compare_less_equal(m.data, a.data, b.data); return m; }
  VRNN_INLINE friend Mask operator==(const Vector& a, const Vector& b) { Mask m; Isa::compare_equal(m.data, a.data, b.data); return m; }
  VRNN_INLINE friend Mask operator>(const Vector& a, const Vector& b) { return b < a; }
  VRNN_INLINE friend Mask operator>=(const Vector& a, const Vector& b) { return b <= a; }
  VRNN_INLINE friend Mask operator!=(const Vector& a, const Vector& b) { return !(a == b); }

  VRNN_INLINE friend Vector select(const Mask& m, const Vector& a, const Vector& b) { Vector r; Isa::select(r.data, m.data, a.data, b.data); return r; }
  /// a * b + c, rounded once if the instruction set has FMA.
  VRNN_INLINE friend Vector fma(const Vector& a, const Vector& b, const Vector& c) { Vector r; Isa::multiply_add(r.data, a.data, b.data, c.data); return r; }
  VRNN_INLINE friend Vector sqrt(const Vector& a) { Vector r; Isa::sqrt(r.data, a.data); return r; }
  /// Both give `b` if either is NaN.
  VRNN_INLINE friend Vector max(const Vector& a, const Vector& b) { Vector r; Isa::max(r.data, a.data, b.data); return r; }
  VRNN_INLINE friend Vector min(const Vector& a, const Vector& b) { return select(a < b, a, b); }
  // clang-format on

  VRNN_INLINE friend Vector abs(const Vector& a) {
    const Vector sign(T(-1)), one(T(1));  // they differ in the sign bit alone
    const Bits sign_bit = reinterpret_cast<Bits>(sign.data) ^ reinterpret_cast<Bits>(one.data);
    return Vector(reinterpret_cast<Register>(reinterpret_cast<Bits>(a.data) & ~sign_bit));
  }

  /// Hides the value's origin, so that the compiler can neither reload it nor reassociate its arithmetic.
  VRNN_INLINE void keep_in_register() { Isa::keep_in_register(data); }
};

template <class V>
concept SimdVector = requires { typename V::Isa; };

template <class V>
concept Bf16Vector = V::Isa::multiplies_bf16;

template <class V>
using ScalarOf = V::value_type;

/// Whether a result replaces the contents of its destination.
enum class WriteMode : bool { overwrite, accumulate };

/// The first `count` lanes of a vector, for the end of a row. It never touches memory beyond them.
template <class V>
class LaneMask {
  using T = ScalarOf<V>;

 public:
  VRNN_INLINE explicit LaneMask(size_t count) : count_(count) {}

  /// The other lanes are zero.
  VRNN_INLINE V load(const T* source) const {
    if (count_ >= V::size) [[likely]] {
      return V::load(source);
    }
    V result;
    V::Isa::template load_partial<T>(result.data, source, count_);
    return result;
  }

  VRNN_INLINE void store(T* target, const V& value) const {
    if (count_ >= V::size) [[likely]] {
      return value.store(target);
    }
    V::Isa::template store_partial<T>(target, value.data, count_);
  }

  VRNN_INLINE void accumulate(T* target, const V& value) const { store(target, load(target) + value); }

  VRNN_INLINE void write(T* target, const V& value, WriteMode mode) const {
    store(target, mode == WriteMode::accumulate ? load(target) + value : value);
  }

  /// `value`, with `padding` in the other lanes.
  [[nodiscard]] VRNN_INLINE V pad(const V& value, T padding = 0) const {
    static constexpr T lane_indices[16]{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    if (count_ >= V::size) [[likely]] {
      return value;
    }
    return select(V::load(lane_indices) < V(static_cast<int>(count_)), value, V(padding));
  }

 private:
  size_t count_;
};

/// Calls `body(offset, lanes)` for each vector of a row of `count` elements.
template <class V, class Body>
VRNN_INLINE void for_each_vector(size_t count, const Body& body) {
  size_t i = 0;
  for (; i + V::size <= count; i += V::size) body(i, LaneMask<V>(V::size));
  if (i < count) body(i, LaneMask<V>(count % V::size));
}

/// Within each block, interleaves the lower (Half = 0) or upper halves of `a` and `b`.
template <size_t Half, class V, size_t... I>
VRNN_INLINE V interleave(const V& a, const V& b, std::index_sequence<I...> /*lanes*/) {
  constexpr size_t n = V::block_size;
  return V(__builtin_shufflevector(a.data, b.data, (I % 2 * V::size + I / n * n + Half * n / 2 + I % n / 2)...));
}
template <size_t Half, class V>
VRNN_INLINE V interleave(const V& a, const V& b) {
  return interleave<Half>(a, b, std::make_index_sequence<V::size>{});
}

/// Lane `i` of each block of the result is the sum of that block of `vectors[i]`, for i < V::block_size.
template <class V>
VRNN_INLINE V sum_within_blocks(const V* vectors) {
  const auto fold = [](const V& a, const V& b) VRNN_INLINE_LAMBDA { return interleave<0>(a, b) + interleave<1>(a, b); };
  if constexpr (V::block_size == 2) {
    return fold(vectors[0], vectors[1]);
  } else {
    return fold(fold(vectors[0], vectors[2]), fold(vectors[1], vectors[3]));
  }
}

/// Lane `i` of the result is lane `i ^ Distance`.
template <size_t Distance, class V, size_t... I>
VRNN_INLINE V swap_lanes(const V& value, std::index_sequence<I...> /*lanes*/) {
  return V(__builtin_shufflevector(value.data, value.data, (I ^ Distance)...));
}

/// Each lane of the result is the sum of the lanes that are a multiple of Stride away.
template <size_t Stride, class V>
VRNN_INLINE V sum_strided(const V& value) {
  if constexpr (Stride >= V::size) {
    return value;
  } else {
    return sum_strided<Stride * 2>(value + swap_lanes<Stride>(value, std::make_index_sequence<V::size>{}));
  }
}

/// target[0, V::block_size) += the first block of `value`.
template <class V, class T>
VRNN_INLINE void accumulate_first_block(T* target, const V& value) {
  Baseline::Register<T> block;
  Baseline::load(block, target);
  if constexpr (V::block_size == 4) block += __builtin_shufflevector(value.data, value.data, 0, 1, 2, 3);
  if constexpr (V::block_size == 2) block += __builtin_shufflevector(value.data, value.data, 0, 1);
  Baseline::store(target, block);
}

template <class V>
VRNN_INLINE ScalarOf<V> sum_lanes(const V& value) {
  return sum_strided<1>(value).data[0];
}

/// The largest lane. None may be NaN.
template <size_t Stride = 1, class V>
VRNN_INLINE ScalarOf<V> max_lanes(const V& value) {
  if constexpr (Stride >= V::size) {
    return value.data[0];
  } else {
    return max_lanes<Stride * 2>(max(value, swap_lanes<Stride>(value, std::make_index_sequence<V::size>{})));
  }
}

}  // namespace vrnn::kernel
