#pragma once

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>
#include <vrnn/kernel/precision.hpp>

namespace bench {

using Json = nlohmann::ordered_json;
using std::size_t;

/// The flags of peers/torch_lm.py.
struct LanguageModelSettings {
  std::string mode, cell = "lstm";
  size_t hidden = 650, layers = 2, vocab = 10000, batch = 20, window = 35, steps = 10;
  double drop = 0.5;
  bool per_gate = false;
  vrnn::Precision precision = vrnn::Precision::float32;
};

/// The flags of peers/onnxruntime_rnn.py.
struct LayerSettings {
  std::string cell = "lstm";
  size_t input = 256, hidden = 256, batch = 1, window = 100, steps = 30;
  vrnn::Precision precision = vrnn::Precision::float32;
  bool unprepared = false;
  size_t workers = 1;
};

/// The flags of peers/torch_models.py.
struct ModelSettings {
  std::vector<std::string> names;
  size_t hidden = 650, vocab = 100, batch = 20, window = 35, steps = 10;
};

struct StreamSettings {
  std::string cell = "lstm";
  size_t hidden = 16, steps = 480'000;
  bool dynamic = false;
};

Json language_model(const LanguageModelSettings& settings);
Json layer(const LayerSettings& settings);
Json models(const ModelSettings& settings);
Json stream(const StreamSettings& settings);
Json peak();

template <class Body>
double seconds_of(Body body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double quantile(std::vector<double> values, double level) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(level * static_cast<double>(values.size()))];
}

/// The median time of `step(number)`, after some calls to warm up, as the peers take it.
template <class Step>
double median_ms(size_t warm_up, size_t steps, Step step) {
  std::vector<double> times;
  for (size_t number = 0; number < warm_up + steps; ++number) {
    const double seconds = seconds_of([&] { step(number); });
    if (number >= warm_up) times.push_back(seconds * 1e3);
  }
  return quantile(times, 0.5);
}

}  // namespace bench
