#pragma once

#include <format>

#include "vrnn/text/vocabulary.hpp"

namespace lm {

/// A text file as token ids.
struct EncodedText {
  std::vector<vrnn::Token> ids;
  double unknown_fraction = 0;  ///< of `ids` that are <unk>
  /// The same without white space and line ends, of which a text without spaces has one for each unknown word.
  double unknown_word_fraction = 0;
};

/// As in "3.10% unknown". It accompanies every printed perplexity, because <unk> is easy to predict.
inline std::string format_unknown(double unknown_fraction) {
  return std::format("{:.2f}% unknown", 100 * unknown_fraction);
}

inline EncodedText encode_text(std::string_view text, const vrnn::Vocabulary& vocabulary) {
  std::vector<vrnn::Token> ids = vocabulary.encode(text);
  const auto unknown_count = static_cast<double>(std::ranges::count(ids, vocabulary.unknown()));
  const auto token_count = static_cast<double>(ids.size());
  const auto word_count = static_cast<double>(std::ranges::count_if(ids, [&](vrnn::Token id) {
    const std::string& token = vocabulary.token(id);
    return token != vrnn::end_of_line && !vrnn::detail::white_space.contains(token[0]);
  }));
  return {std::move(ids), unknown_count / std::max(token_count, 1.0), unknown_count / std::max(word_count, 1.0)};
}

/// Throws if `unknown_word_fraction` of the text in `path` exceeds `max_unknown`. `other_error` is appended.
inline void check_unknown_fraction(double unknown_word_fraction, double max_unknown, const vrnn::Path& path,
                                   vrnn::TextUnit unit, std::string_view other_error = "") {
  if (unknown_word_fraction <= max_unknown) return;
  const bool is_by_word = unit == vrnn::TextUnit::word;
  vrnn::fail(
      std::format(
          "{}: {:.1f}% of the {} are unknown (<unk>), which would make the perplexity misleadingly low. {}Check the "
          "text's language and letter case, and the vocabulary's --min-count and --max-vocab. The limit is "
          "--max-unknown {}; 1 accepts any text",
          path.string(), 100 * unknown_word_fraction, is_by_word ? "words" : "characters",
          is_by_word ? "For a text without spaces between words, train with --unit char. " : "", max_unknown),
      other_error.empty() ? "" : ". Also, ", other_error);
}

/// A text to score. Throws if it has fewer than two tokens, or too many unknown ones.
inline EncodedText read_encoded_text(const vrnn::Path& path, const vrnn::Vocabulary& vocabulary, double max_unknown) {
  EncodedText text = encode_text(vrnn::read_text(path), vocabulary);
  vrnn::require(text.ids.size() > 1, path.string(), " is too short: it has only one token");
  check_unknown_fraction(text.unknown_word_fraction, max_unknown, path, vocabulary.unit());
  return text;
}

}  // namespace lm
