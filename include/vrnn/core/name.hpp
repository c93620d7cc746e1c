#pragma once

#include <string_view>

#include "vrnn/core/arithmetic.hpp"

namespace vrnn {

/// A string as a template argument, as in prev<"h">.
template <size_t Size>
struct Name {
  char text[Size]{};

  constexpr Name(const char (&literal)[Size]) { std::copy_n(literal, Size, text); }
  [[nodiscard]] constexpr std::string_view view() const { return {text, Size - 1}; }
};

}  // namespace vrnn
