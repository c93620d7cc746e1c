#pragma once

#include <string_view>

namespace vrnn {

enum class Precision {
  float32,  ///< the model's own type, with no loss
  int8,     ///< for inference: 8-bit weights and activations in GEMMs, and float everywhere else
  bf16      ///< bfloat16 operands in GEMMs, and float everywhere else. It needs has_bf16()
};

constexpr std::string_view get_name(Precision precision) {
  if (precision == Precision::float32) return "float32";
  return precision == Precision::int8 ? "int8" : "bf16";
}

}  // namespace vrnn
