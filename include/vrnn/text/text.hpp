#pragma once

#include <locale>

#include "vrnn/io/file.hpp"

namespace vrnn {

enum class TextUnit {
  word,       ///< separated by ASCII white space. Every line ends in <eos>, a blank one too
  character,  ///< a Unicode code point. A line ends in a newline, as it is written
};

inline constexpr std::string_view end_of_line = "<eos>", unknown_token = "<unk>";

namespace detail {

inline constexpr std::string_view white_space = " \t\n\r\v\f";

/// The length of the longest start of `bytes` that is UTF-8.
inline size_t valid_utf8_length(std::string_view bytes) {
  using Decoder = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  const auto& decoder = std::use_facet<Decoder>(std::locale::classic());
  const auto* first = reinterpret_cast<const char8_t*>(bytes.data());
  std::mbstate_t state{};
  return static_cast<size_t>(decoder.length(state, first, first + bytes.size(), bytes.size()));
}

}  // namespace detail

/// Checks that `bytes` are UTF-8 text, drops a byte-order mark, and ends lines with \n alone.
inline std::string clean_text(std::string bytes, const std::string& source = "the text") {
  require(bytes.size() <= size_t{1} << 30, source, " is larger than the limit of 1 GiB");
  // Zero bytes are valid UTF-8, but in a text file they mean UTF-16.
  const size_t bad = std::min(detail::valid_utf8_length(bytes), bytes.find('\0'));
  if (bad < bytes.size()) {
    const std::string_view before(bytes.data(), bad);
    fail(source, " is not UTF-8 text: see line ", std::ranges::count(before, '\n') + 1, ", byte ",
         bad - before.rfind('\n'));
  }
  size_t kept = 0;
  for (size_t i = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r' || bytes[i + 1] != '\n') bytes[kept++] = bytes[i] == '\r' ? '\n' : bytes[i];
  }
  bytes.resize(kept);
  return bytes;
}

/// A text file of up to 1 GiB, cleaned.
inline std::string read_text(const Path& path) {
  std::string text = clean_text(read_file(path), path.string());
  require(text.find_first_not_of(detail::white_space) != std::string::npos, path.string(), " is empty");
  return text;
}

/// Calls `body` with each token of a clean text.
template <class Body>
void for_each_token(std::string_view text, TextUnit unit, Body body) {
  for (size_t begin = 0, end = 1; begin < text.size(); begin = end++) {
    if (unit == TextUnit::character) {
      while (end < text.size() && (text[end] & 0xC0) == 0x80) ++end;  // a code point's further bytes are 10xxxxxx
      body(text.substr(begin, end - begin));
    } else if (text[begin] == '\n') {
      body(end_of_line);
    } else if (!detail::white_space.contains(text[begin])) {
      end = std::min(text.find_first_of(detail::white_space, begin), text.size());
      body(text.substr(begin, end - begin));
    }
  }
  if (unit == TextUnit::word && !text.empty() && text.back() != '\n') body(end_of_line);
}

}  // namespace vrnn
