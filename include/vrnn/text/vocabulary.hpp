#pragma once

#include <numeric>
#include <optional>
#include <unordered_map>

#include "vrnn/core/tensor.hpp"
#include "vrnn/text/text.hpp"

namespace vrnn {

struct VocabularyOptions {
  TextUnit unit = TextUnit::word;
  size_t most_tokens = 0;  ///< keeps only the commonest, counting <unk>; 0 for no cap
  /// Rarer tokens become <unk>. By default 2, so that <unk> is learned, or 1 if the text has <unk> already.
  std::optional<size_t> least_count{};
};

/// Tokens and their ids. It always has <unk>, which stands for every other token.
class Vocabulary {
 public:
  /// Ids follow the order of first appearance in a clean text.
  explicit Vocabulary(std::string_view text, const VocabularyOptions& options = {}) : unit_(options.unit) {
    require(options.most_tokens == 0 || options.most_tokens >= 3, "a vocabulary's cap must be at least 3");
    std::unordered_map<std::string_view, size_t> counts;
    std::vector<std::string_view> seen;
    for_each_token(text, unit_, [&](std::string_view token) {
      if (counts[token]++ == 0) seen.push_back(token);
    });
    const size_t least = options.least_count.value_or(counts.contains(unknown_token) ? 1 : 2);
    if (!counts.contains(unknown_token)) seen.push_back(unknown_token);
    for (const std::string_view always : {unknown_token, end_of_line}) counts[always] = ~size_t{0};

    std::vector<size_t> by_count(seen.size());  // ties go to the token that came first
    std::ranges::iota(by_count, 0);
    if (options.most_tokens > 0)
      std::ranges::sort(by_count, {}, [&](size_t i) { return std::pair(~counts[seen[i]], i); });
    for (size_t rank = options.most_tokens; options.most_tokens > 0 && rank < seen.size(); ++rank)
      counts.erase(seen[by_count[rank]]);
    for (const std::string_view token : seen) {
      if (counts.contains(token) && counts[token] >= least) add(token);
    }
  }

  /// Reads what `listing` wrote.
  static Vocabulary from_listing(std::string_view listing, TextUnit unit) {
    Vocabulary vocabulary(unit);
    for (size_t begin = 0, end = 0; begin < listing.size(); begin = end + 1) {
      end = std::min(listing.find('\n', begin), listing.size());
      std::string_view token = listing.substr(begin, end - begin);
      if (unit == TextUnit::character && token.size() == 2 && token[0] == '\\' && escapes.contains(token[1])) {
        token = detail::white_space.substr(escapes.find(token[1]), 1);
      }
      require(!token.empty() && vocabulary.add(token), "line ", vocabulary.size() + 1,
              " of the vocabulary is empty or repeats a token");
    }
    require(vocabulary.ids_.contains(unknown_token), "the vocabulary has no ", unknown_token);
    return vocabulary;
  }

  /// One token a line, in id order. A white-space character is written \s, \t, \n, \r, \v or \f.
  [[nodiscard]] std::string listing() const {
    std::string text;
    for (const std::string& token : tokens_) {
      const size_t space = detail::white_space.find(token[0]);
      (text += space == token.npos ? token : std::string{'\\', escapes[space]}) += '\n';
    }
    return text;
  }

  [[nodiscard]] size_t size() const { return tokens_.size(); }
  [[nodiscard]] TextUnit unit() const { return unit_; }
  [[nodiscard]] Token unknown() const { return ids_.find(unknown_token)->second; }

  [[nodiscard]] Token id(std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? unknown() : found->second;
  }

  [[nodiscard]] const std::string& token(Token id) const {
    require(id >= 0 && id < std::ssize(tokens_), "token id ", id, " is out of range: there are ", size(), ", from 0");
    return tokens_[static_cast<size_t>(id)];
  }

  [[nodiscard]] std::vector<Token> encode(std::string_view text) const {
    std::vector<Token> ids;
    for_each_token(text, unit_, [&](std::string_view token) { ids.push_back(id(token)); });
    return ids;
  }

  [[nodiscard]] std::string decode(std::span<const Token> ids) const {
    std::string text;
    for (const Token id : ids) {
      const std::string& next = token(id);
      if (unit_ == TextUnit::word && next != end_of_line && !text.empty() && text.back() != '\n') text += ' ';
      text += next == end_of_line ? "\n" : next;
    }
    return text;
  }

 private:
  static constexpr std::string_view escapes = "stnrvf";  // in the order of detail::white_space

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  explicit Vocabulary(TextUnit unit) : unit_(unit) {}

  bool add(std::string_view token) {
    const bool is_new = ids_.emplace(token, std::ssize(tokens_)).second;
    if (is_new) tokens_.emplace_back(token);
    return is_new;
  }

  TextUnit unit_;
  std::vector<std::string> tokens_;
  std::unordered_map<std::string, Token, Hash, std::equal_to<>> ids_;
};

}  // namespace vrnn
