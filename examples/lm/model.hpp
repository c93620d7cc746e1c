#pragma once

#include <vrnn/vrnn.hpp>

#include "lm/settings.hpp"

// From settings to a model, and the files that hold one.
namespace lm {

inline constexpr const char *model_file = "model.safetensors", *vocabulary_file = "vocab.txt";
inline constexpr const char* vocabulary_checksum_key = "vocabulary_checksum";

inline vrnn::TextUnit unit_of(const Settings& settings) {
  return settings.unit == "char" ? vrnn::TextUnit::character : vrnn::TextUnit::word;
}

inline std::string checksum_of(std::string_view text) { return vrnn::Checksum().add(text).text(); }

/// Calls `body` with a new model, whose type depends on the settings.
template <class Body>
auto with_model(const Settings& s, size_t vocabulary, Body body) {
  const auto build = [&]<class Cell>(Cell) {
    return body(vrnn::LanguageModel<vrnn::WeightDrop<Cell>>(
        {.vocabulary = vocabulary,
         .hidden = s.hidden,
         .layers = s.layers,
         .tied = s.tied,
         .dropout = {s.drop_input, s.drop_state, s.drop_output, s.masks == "per-gate"},
         .word_dropout = s.drop_word,
         .weight_drop = s.drop_weight,
         .init = s.init},
        vrnn::Key(s.seed).fold(0)));
  };
  const auto wrap = [&]<class Cell>(Cell) {
    return s.masks == "per-step" ? build(vrnn::StepDropout<Cell>{}) : build(vrnn::VariationalDropout<Cell>{});
  };
  return s.cell == "gru" ? wrap(vrnn::GRU{}) : wrap(vrnn::LSTM{});
}

/// What model.safetensors holds.
template <class Model>
struct ModelFile {
  Settings settings;
  const Model& model;

  void fields(auto& visit) {
    visit("config", settings);
    visit("", const_cast<Model&>(model));
  }
};

/// A model's file or a checkpoint.
inline Settings settings_in(const vrnn::Safetensors& file) {
  Settings settings;
  vrnn::load(file, settings, "config.");
  return settings;
}

/// Calls `body(model, vocabulary, settings)` with what training left in `directory`. With a precision, the model is
/// prepared.
template <class Body>
void with_saved_model(const vrnn::Path& directory, std::optional<vrnn::Precision> precision, Body body) {
  vrnn::Safetensors file = vrnn::Safetensors::read(directory / model_file);
  const Settings settings = settings_in(file);
  const std::string listing = vrnn::read_text(directory / vocabulary_file);
  const auto vocabulary = vrnn::Vocabulary::from_listing(listing, unit_of(settings));
  vrnn::require(checksum_of(vocabulary.listing()) == file.note(vocabulary_checksum_key),
                (directory / vocabulary_file).string(), " is damaged, or belongs to another model");
  with_model(settings, vocabulary.size(), [&](auto model) {
    vrnn::load(std::exchange(file, {}), model);
    if (precision) model = vrnn::prepare_for_inference(model, {*precision});
    body(model, vocabulary, settings);
  });
}

}  // namespace lm
