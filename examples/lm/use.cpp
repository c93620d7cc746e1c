// The commands that use a trained model.
#include <iostream>
#include <print>
#include <set>

#include "common/output.hpp"
#include "lm/commands.hpp"
#include "lm/encoded_text.hpp"
#include "lm/model.hpp"
#include "lm/progress.hpp"

namespace lm {
namespace {

/// The tokens of `text` that are not in the vocabulary, each once.
std::set<std::string> find_unknown_tokens(std::string_view text, const vrnn::Vocabulary& vocabulary) {
  std::set<std::string> tokens;
  vrnn::for_each_token(text, vocabulary.unit(), [&](std::string_view token) {
    if (token != vrnn::unknown_token && vocabulary.id(token) == vocabulary.unknown()) tokens.emplace(token);
  });
  return tokens;
}

/// Writes the prompt and then each generated token to standard output, as plain text or as one JSON object. Nothing
/// is written before the first token, so that an invalid request produces no output.
class SampleWriter {
 public:
  SampleWriter(const std::string& prompt, const vrnn::Vocabulary& vocabulary, bool is_json)
      : vocabulary_(vocabulary), is_json_(is_json) {
    if (is_json_) pending_ = R"({"text":")";
    append_text(prompt);
  }

  void write_token(vrnn::Token id) {
    const std::string token = vocabulary_.decode({&id, 1});
    if (vocabulary_.unit() == vrnn::TextUnit::word && !ends_with_separator_ && token != "\n") append_text(" ");
    append_text(token);
    std::cout << std::exchange(pending_, {});
    program::flush_output();
  }

  void finish(const std::set<std::string>& unknown_tokens) const {
    std::cout << pending_;
    if (is_json_) std::cout << R"(","unknown_tokens":)" << nlohmann::json(unknown_tokens) << '}';
    std::cout << '\n';
  }

 private:
  void append_text(const std::string& text) {
    if (text.empty()) return;
    ends_with_separator_ = text.ends_with(' ') || text.ends_with('\n');
    if (is_json_) {
      const std::string quoted = nlohmann::json(text).dump();
      pending_.append(quoted, 1, quoted.size() - 2);
    } else {
      pending_ += text;
    }
  }

  const vrnn::Vocabulary& vocabulary_;
  bool is_json_, ends_with_separator_ = true;
  std::string pending_;
};

}  // namespace

void eval(const EvalRequest& request) {
  // In float32, Monte Carlo samples are faster on the training kernels, which skip the dropped units.
  const bool prepares = request.samples == 0 || request.precision != vrnn::Precision::float32;
  with_saved_model(
      request.model, prepares ? std::optional(request.precision) : std::nullopt,
      [&](const auto& model, const vrnn::Vocabulary& vocabulary, const Settings& settings) {
        // Word dropout and weight drop apply only in training.
        const bool has_dropout = settings.drop_input > 0 || settings.drop_state > 0 || settings.drop_output > 0;
        vrnn::require(request.samples == 0 || has_dropout,
                      "--mc needs a model with dropout, but this one was trained with --drop-input, --drop-state and "
                      "--drop-output all 0, so every sample would equal the plain score");
        const EncodedText text = read_encoded_text(request.text, vocabulary, request.max_unknown);
        const Stopwatch stopwatch;
        const auto log_progress = [&](size_t sample_count, vrnn::Score partial_score) {
          if (sample_count == request.samples) return;
          const double remaining_seconds = stopwatch.seconds() * static_cast<double>(request.samples - sample_count) /
                                           static_cast<double>(sample_count);
          program::log(stderr, "{}/{} samples  perplexity {:.2f} ({})  {} left\n", sample_count, request.samples,
                       partial_score.perplexity(), format_unknown(text.unknown_fraction),
                       clock_time(remaining_seconds));
        };
        vrnn::Score score;
        if (request.samples > 0) {
          score = vrnn::monte_carlo_score(model, text.ids, request.samples, vrnn::Key(request.seed), log_progress);
        } else {
          score = vrnn::score(model, text.ids);
        }
        vrnn::require(vrnn::detail::is_finite(score.perplexity()), "the perplexity is not finite: the weights in ",
                      (request.model / model_file).string(), " have diverged");
        if (request.json) {
          std::cout << nlohmann::ordered_json{{"perplexity", score.perplexity()},
                                              {"tokens", score.tokens},
                                              {"unknown", text.unknown_fraction}}
                    << '\n';
        } else {
          std::println("perplexity {:.2f} over {} tokens, {:.2f}% of them unknown", score.perplexity(), score.tokens,
                       100 * text.unknown_fraction);
        }
      });
}

void sample(const SampleRequest& request) {
  const std::string prompt = vrnn::clean_text(request.prompt, "the prompt");
  with_saved_model(
      request.model, request.precision, [&](const auto& model, const vrnn::Vocabulary& vocabulary, const Settings&) {
        const std::set<std::string> unknown_tokens = find_unknown_tokens(prompt, vocabulary);
        if (!unknown_tokens.empty()) {
          program::log(stderr, "vrnn-lm: --prompt has unknown tokens, which the model reads as <unk>: {}\n",
                       nlohmann::json(unknown_tokens).dump());
        }
        // The prompt starts a line, and ends it only with an explicit newline.
        std::vector<vrnn::Token> ids = vocabulary.encode('\n' + prompt);
        if (vocabulary.unit() == vrnn::TextUnit::word && !prompt.empty() && prompt.back() != '\n') ids.pop_back();
        SampleWriter writer(prompt, vocabulary, request.json);
        vrnn::generate(model, ids, {request.length, request.temperature, vrnn::Key(request.seed)},
                       [&](vrnn::Token id) { writer.write_token(id); });
        writer.finish(unknown_tokens);
      });
}

}  // namespace lm
