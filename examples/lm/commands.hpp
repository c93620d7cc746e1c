#pragma once

#include <filesystem>
#include <optional>
#include <vrnn/kernel/precision.hpp>

#include "lm/settings.hpp"

namespace lm {

using Path = std::filesystem::path;

/// The largest fraction of a text's words or characters that may be <unk>.
inline constexpr double default_max_unknown = 0.5;

struct TrainRequest {
  Path train, valid, test, out;
  std::optional<size_t> max_steps;
  std::optional<vrnn::Precision> precision;  // by default float32, or that of the resumed run
  double max_unknown = default_max_unknown;
  bool resume = false, json = false;
};

struct EvalRequest {
  Path model, text;
  size_t samples = 0, seed = 1;
  vrnn::Precision precision = vrnn::Precision::float32;
  double max_unknown = default_max_unknown;
  bool json = false;
};

struct SampleRequest {
  Path model;
  std::string prompt;
  double temperature = 1;
  size_t length = 200, seed = 1;
  vrnn::Precision precision = vrnn::Precision::float32;
  bool json = false;
};

/// Those of the run in `directory`, if it has a checkpoint.
std::optional<Settings> saved_settings(const Path& directory);

/// Returns the exit status.
int train(const TrainRequest& request, const Settings& settings);
void eval(const EvalRequest& request);
void sample(const SampleRequest& request);

}  // namespace lm
