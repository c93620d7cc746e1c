#pragma once

#include "vrnn/core/config.hpp"

namespace vrnn::detail {

/// Treats denormal numbers as zero during its lifetime: on some x86 CPUs each one costs a hundred cycles.
class FlushDenormals {
 public:
#ifdef __x86_64__
  FlushDenormals() {
    if ((saved_mode_ & flush_flags) != flush_flags) __builtin_ia32_ldmxcsr(saved_mode_ | flush_flags);
  }
  ~FlushDenormals() {
    if ((saved_mode_ & flush_flags) != flush_flags) __builtin_ia32_ldmxcsr(saved_mode_);
  }

 private:
  static constexpr unsigned flush_flags = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero
  unsigned saved_mode_ = __builtin_ia32_stmxcsr();
#endif
};

}  // namespace vrnn::detail
