#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

namespace vrnn::detail {

/// A layer's identity, by which a pass finds its masks. A copy is another layer; a layer that is moved or assigned to
/// stays the same. The number is only compared, and never seeds a mask, so results are reproducible.
class LayerId {
 public:
  constexpr LayerId() = default;
  constexpr LayerId(const LayerId& /*other*/) noexcept {}
  LayerId(LayerId&& other) noexcept : number_(other.number_.exchange(0)) {}
  ~LayerId() = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): nothing is assigned
  LayerId& operator=(const LayerId& /*other*/) noexcept { return *this; }
  LayerId& operator=(LayerId&& other) noexcept {
    if (const std::uint64_t number = other.number_.exchange(0); number != 0) number_ = number;
    return *this;
  }

  /// Never 0. It is allocated on first use, so that a Dropout can be constexpr.
  [[nodiscard]] std::uint64_t get_number() const {
    if (number_.load() == 0) {
      std::uint64_t expected = 0;
      number_.compare_exchange_strong(expected, allocate_number());
    }
    return number_.load();
  }

 private:
  static std::uint64_t allocate_number() {
    // Shared libraries may each have a copy of the counter. Its hashed address keeps their ranges apart.
    static std::atomic<std::uint64_t> counter = 0;
    const std::uint64_t first = std::bit_cast<std::uintptr_t>(&counter) * 0x9e3779b97f4a7c15U;
    return (first >> 1) + ++counter;
  }

  mutable std::atomic<std::uint64_t> number_ = 0;
};

}  // namespace vrnn::detail
