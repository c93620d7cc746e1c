#pragma once

#include <cstdio>
#include <iostream>

#include "vrnn/core/error.hpp"

namespace program {

/// Flushes standard output. Throws if this or any earlier write to it failed, as on a full disk.
inline void flush_output() {
  std::cout.flush();
  const bool is_flushed = std::fflush(stdout) == 0;
  vrnn::require(is_flushed && std::ferror(stdout) == 0 && std::cout.good(), "cannot write to standard output");
}

}  // namespace program
