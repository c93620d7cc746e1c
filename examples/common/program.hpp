#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <print>

#include "common/output.hpp"
#include "vrnn/core/thread_count.hpp"
#include "vrnn/kernel/blas.hpp"
#include "vrnn/kernel/precision.hpp"

// What the programs' main functions have in common.
namespace program {

using Json = nlohmann::ordered_json;

/// CLI11 would read -1 as the largest unsigned number.
inline CLI::Range at_least(long long least) { return {least, 1LL << 40, std::format("at least {}", least)}; }

inline void use_threads(int count) {
  vrnn::set_num_threads(static_cast<size_t>(count));
  if (vrnn::get_gemm_backend() == vrnn::GemmBackend::openblas) openblas_set_num_threads(count);
}

inline CLI::Option* add_threads(CLI::App& command) {
  return command.add_option_function<int>("--threads", use_threads, "Threads to use; by default, one for each core")
      ->check(CLI::Range(1, 1024));
}

/// `target` is a vrnn::Precision, or an optional one.
template <class Target>
CLI::Option* add_precision(CLI::App& command, Target& target, bool is_training = false) {
  using enum vrnn::Precision;
  std::map<std::string, vrnn::Precision> choices;
  for (const vrnn::Precision precision : {float32, bf16, int8}) {
    if (!is_training || precision != int8) choices.emplace(get_name(precision), precision);
  }
  const auto set_precision = [&target, choices](const std::string& name) { target = choices.at(name); };
  return command
      .add_option_function<std::string>("--precision", set_precision, "Type of the weights and activations in GEMMs")
      ->check(CLI::IsMember(choices))
      ->default_str("float32");
}

/// `body(app)` declares the options, parses them, runs and returns the exit status. Any error, a failed
/// write to standard output included, becomes one line on standard error and exit status 1.
template <class Body>
int main(const char* name, const char* description, Body body) noexcept {
  try {
    CLI::App app(description, name);
    app.option_defaults()->always_capture_default();
    int status = 0;
    try {
      status = body(app);
    } catch (const CLI::ParseError& error) {
      status = app.exit(error);
    }
    if (status == 0) flush_output();
    return status;
  } catch (const std::bad_alloc&) {
    std::cerr << name << ": out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << name << ": " << error.what() << '\n';
  }
  return 1;
}

}  // namespace program
