#pragma once

#include <cstdio>
#include <format>

namespace program {

/// Shows progress at once. Not std::print, which throws: a closed terminal or a full log must not end a run.
/// A failed write to standard output is reported at exit, by `flush_output`.
template <class... Values>
void log(std::FILE* out, std::format_string<Values...> format, Values&&... values) {
  std::fputs(std::format(format, std::forward<Values>(values)...).c_str(), out);
  std::fflush(out);
}

}  // namespace program
