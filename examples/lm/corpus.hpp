#pragma once

#include "lm/commands.hpp"
#include "lm/encoded_text.hpp"
#include "lm/model.hpp"

namespace lm {

/// A run's texts as tokens. All are read at the start, so that an invalid one is reported before training.
struct Corpus {
  vrnn::Vocabulary vocabulary;
  vrnn::Batches train;
  double train_unknown_fraction;
  EncodedText valid, test;
  std::string train_checksum, valid_checksum;

  static Corpus read(const TrainRequest& request, const Settings& settings) {
    const std::string text = vrnn::read_text(request.train);
    vrnn::VocabularyOptions options{unit_of(settings), settings.max_vocab};
    if (settings.min_count > 0) options.least_count = settings.min_count;
    const vrnn::Vocabulary vocabulary(text, options);
    EncodedText train = encode_text(text, vocabulary);
    const std::string train_checksum = checksum_of(compute_checksum(train.ids) + vocabulary.listing());
    vrnn::Batches batches = make_batches(train, request, settings);
    const EncodedText valid = read_encoded_text(request.valid, vocabulary, request.max_unknown);
    EncodedText test;
    if (!request.test.empty()) test = read_encoded_text(request.test, vocabulary, request.max_unknown);
    return {.vocabulary = vocabulary,
            .train = std::move(batches),
            .train_unknown_fraction = train.unknown_fraction,
            .valid = valid,
            .test = std::move(test),
            .train_checksum = train_checksum,
            .valid_checksum = compute_checksum(valid.ids)};
  }

  /// Fewer for a short text, because each stream starts without context.
  [[nodiscard]] size_t get_validation_stream_count() const {
    return std::clamp<size_t>(valid.ids.size() / 1000, 1, 20);
  }

 private:
  /// A text without spaces is often too short by word as well as mostly unknown; the error then reports both.
  static vrnn::Batches make_batches(EncodedText& text, const TrainRequest& request, const Settings& settings) {
    std::optional<vrnn::Batches> batches;
    std::string length_error;
    try {
      batches.emplace(std::move(text.ids), vrnn::BatchOptions{settings.batch, settings.window});
    } catch (const vrnn::Error& error) {
      length_error = std::format("{}; see --batch and --window", error.what());
    }
    check_unknown_fraction(text.unknown_word_fraction, request.max_unknown, request.train, unit_of(settings),
                           length_error);
    vrnn::require(batches.has_value(), request.train.string(), ": ", length_error);
    return std::move(*batches);
  }

  static std::string compute_checksum(const std::vector<vrnn::Token>& ids) {
    return checksum_of({reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(vrnn::Token)});
  }
};

}  // namespace lm
