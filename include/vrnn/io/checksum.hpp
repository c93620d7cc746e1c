#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "vrnn/core/arithmetic.hpp"

namespace vrnn {

/// Detects damage, not forgery. Each step is one-to-one, so a change within any one 8-byte word always shows.
class Checksum {
 public:
  /// Mixes in the length, then the bytes as little-endian words, the last filled up with zeros.
  Checksum& add(std::string_view bytes) {
    mix(bytes.size());
    for (size_t i = 0; i < bytes.size(); i += 8) {
      std::uint64_t word = 0;
      if (i + 8 <= bytes.size()) {
        std::memcpy(&word, bytes.data() + i, 8);  // a constant size compiles to one load
      } else {
        std::memcpy(&word, bytes.data() + i, bytes.size() - i);
      }
      mix(word);
    }
    return *this;
  }

  [[nodiscard]] std::string text() const { return std::to_string(state_); }

 private:
  void mix(std::uint64_t word) { state_ = std::rotl((state_ ^ word) * 0x9e3779b97f4a7c15U, 29); }

  std::uint64_t state_ = 1;
};

}  // namespace vrnn
