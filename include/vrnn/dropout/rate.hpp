#pragma once

#include <string_view>

#include "vrnn/core/config.hpp"
#include "vrnn/core/error.hpp"
#include "vrnn/core/finite.hpp"

namespace vrnn::detail {

inline void require_rate(std::string_view name, double rate) {
  require(is_finite(rate) && rate >= 0 && rate < 1, name, " is ", rate, ", but a rate must be at least 0 and below 1");
}

}  // namespace vrnn::detail
