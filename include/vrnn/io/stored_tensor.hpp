#pragma once

#include <bit>
#include <cmath>
#include <cstring>
#include <memory>
#include <string>

#include "vrnn/core/finite.hpp"
#include "vrnn/core/tensor.hpp"

namespace vrnn {

static_assert(std::endian::native == std::endian::little, "vrnn: safetensors files need a little-endian machine");

/// A tensor's bytes, as a safetensors file stores them.
struct StoredTensor {
  static constexpr size_t max_rank = 16;

  std::string dtype;
  Shape shape;
  std::string_view bytes;
  std::shared_ptr<const void> owner{};  ///< keeps `bytes` alive, unless they are borrowed

  /// Borrows the tensor's memory.
  template <class T>
  static StoredTensor view(const Tensor<T>& tensor) {
    static_assert(Real<T> || std::same_as<T, Token>);
    const char* real_dtype = std::same_as<T, float> ? "F32" : "F64";
    return {Real<T> ? real_dtype : "I64",
            tensor.shape(),
            {reinterpret_cast<const char*>(tensor.data()), tensor.size() * sizeof(T)}};
  }

  template <class T>
  static StoredTensor own(Tensor<T> tensor) {
    const auto shared = std::make_shared<const Tensor<T>>(std::move(tensor));
    StoredTensor stored = view(*shared);
    stored.owner = shared;
    return stored;
  }

  /// 0 if the safetensors format does not define `dtype`.
  [[nodiscard]] size_t get_element_bits() const {
    static constexpr std::pair<std::string_view, size_t> dtypes[]{
        {"F32", 32},        {"F64", 64},    {"I64", 64},    {"F16", 16},    {"BF16", 16},   {"U64", 64},
        {"C64", 64},        {"I32", 32},    {"U32", 32},    {"I16", 16},    {"U16", 16},    {"I8", 8},
        {"U8", 8},          {"BOOL", 8},    {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8},
        {"F8_E5M2FNUZ", 8}, {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"F4", 4}};
    for (const auto& [name, bits] : dtypes) {
      if (name == dtype) return bits;
    }
    return 0;
  }

  /// Throws unless `dtype` and `shape` are valid, and take `byte_count` bytes.
  void require_layout(std::string_view name, size_t byte_count) const {
    const size_t bits = get_element_bits();
    require(bits > 0, name, " has the unknown dtype ", dtype);
    require(shape.size() <= max_rank, name, " has ", shape.size(), " axes, which is beyond the limit of ", max_rank);
    require(detail::element_count(shape) * bits == byte_count * 8, name, " has ", byte_count,
            " bytes, which does not fit its shape ", detail::Dims{shape}, " and dtype ", dtype);
  }

  /// Throws unless every element converts to T.
  template <class T>
  void require_readable(std::string_view name) const {
    const bool is_real = dtype == "F32" || dtype == "F64" || dtype == "F16" || dtype == "BF16";
    require(Real<T> ? is_real : dtype == "I64", name, " has type ", dtype, ", but must have ",
            Real<T> ? "F32, F64, F16 or BF16" : "I64");
    require_layout(name, bytes.size());
    if (!std::same_as<T, float> || dtype != "F64") return;
    for (size_t i = 0; i < bytes.size() / sizeof(double); ++i) {
      const auto value = read_element<double>(i);
      require(!detail::is_finite(value) || detail::is_finite(static_cast<float>(value)), name, " holds ", value,
              ", which overflows float");
    }
  }

  /// A converted copy. `name` is for error messages.
  template <class T>
  [[nodiscard]] Tensor<T> as(std::string_view name) const {
    require_readable<T>(name);
    Tensor<T> tensor = uninitialised<T>(shape);
    const auto convert = [&]<class Raw>(Raw, auto decode) {
      for (size_t i = 0; i < tensor.size(); ++i) tensor.data()[i] = static_cast<T>(decode(read_element<Raw>(i)));
    };
    if (dtype == "F32") convert(float{}, std::identity{});
    if (dtype == "F64") convert(double{}, std::identity{});
    if (dtype == "I64") convert(Token{}, std::identity{});
    if (dtype == "F16") convert(std::uint16_t{}, decode_half);
    if (dtype == "BF16") convert(std::uint16_t{}, [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); });
    return tensor;
  }

 private:
  /// `bytes` may be unaligned.
  template <class Raw>
  [[nodiscard]] Raw read_element(size_t index) const {
    Raw raw{};
    std::memcpy(&raw, bytes.data() + index * sizeof raw, sizeof raw);
    return raw;
  }

  /// IEEE binary16: 1 sign bit, 5 exponent bits with bias 15, and 10 fraction bits.
  static float decode_half(std::uint32_t bits) {
    const std::uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
    std::uint32_t magnitude = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    if (exponent == 0) magnitude = std::bit_cast<std::uint32_t>(static_cast<float>(fraction) * 0x1p-24F);
    return std::bit_cast<float>(bits >> 15 << 31 | magnitude);
  }
};

}  // namespace vrnn
