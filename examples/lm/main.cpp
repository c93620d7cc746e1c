// vrnn-lm's command line.
#include <limits>
#include <map>

#include "common/program.hpp"
#include "lm/commands.hpp"
#include "vrnn/dropout/rate.hpp"

namespace {

using lm::Settings;

void add_settings(CLI::App& command, Settings& settings) {
  const std::map<std::string, std::vector<std::string>> choices{
      {"recipe", {lm::recipe_names.begin(), lm::recipe_names.end()}},
      {"cell", {"lstm", "gru"}},
      {"unit", {"word", "char"}},
      {"masks", {"tied", "per-gate", "per-step"}},
      {"optimiser", {"sgd", "adamw"}},
      {"loss", {"sum", "mean"}},
      {"schedule", {"hold", "linear", "cosine"}}};
  settings.describe([&]<class V>(const std::string& flag, V& setting, const char* help) {
    CLI::Option* option =
        command.add_option("--" + flag, setting, help)->group("Settings (the defaults are the default recipe's)");
    if constexpr (std::same_as<V, std::string>) option->check(CLI::IsMember(choices.at(flag)));
    if constexpr (std::same_as<V, size_t>)
      option->check(CLI::Range(0LL, std::numeric_limits<long long>::max()).description(""));
  });
  for (const char* flag : {"--hidden", "--layers", "--batch", "--window", "--epochs"})
    command.get_option(flag)->check(program::at_least(1));
}

void check(Settings& settings) {
  settings.describe([]<class V>(const std::string& flag, V& setting, const char* /*help*/) {
    if constexpr (std::same_as<V, double>) {
      const bool is_share = flag.starts_with("drop") || flag == "average" || flag == "shrink";
      const bool may_be_zero = is_share || flag == "decay";
      if (is_share) vrnn::detail::require_rate("--" + flag, setting);
      vrnn::require(std::isfinite(setting) && (setting > 0 || (may_be_zero && setting == 0)), "--", flag, " is ",
                    setting, may_be_zero ? ", but must be at least 0" : ", but must be above 0");
    }
  });
}

/// The recipe's settings, or the resumed run's, with the flags on top.
Settings resolve(const CLI::App& command, const Settings& parsed, const lm::TrainRequest& request,
                 std::optional<double> drop) {
  const std::optional<Settings> saved = request.resume ? lm::saved_settings(request.out) : std::nullopt;
  Settings settings = saved.value_or(lm::recipe(parsed.recipe));
  if (drop) vrnn::detail::require_rate("--drop", *drop);
  settings.describe([&]<class V>(const std::string& flag, V& setting, const char* /*help*/) {
    const V before = setting;
    if constexpr (std::same_as<V, double>) {
      if (drop && (flag == "drop-input" || flag == "drop-output")) setting = *drop;
    }
    if (command.count("--" + flag) > 0) command.get_option("--" + flag)->results(setting);
    vrnn::require(!saved || setting == before || flag == "epochs", "cannot resume: --", flag, " is ", setting,
                  ", but this run began with ", before);
  });
  if (!saved && command.count("--rate") == 0) settings.rate = lm::default_rate(settings);
  if (!saved && command.count("--drop-word") == 0) settings.drop_word = lm::default_drop_word(settings);
  for (const char* flag : {"--hold", "--factor"})
    vrnn::require(command.count(flag) == 0 || settings.schedule == "hold", flag, " needs --schedule hold");
  vrnn::require(command.count("--shrink") == 0 || settings.optimiser == "sgd", "--shrink needs --optimiser sgd");
  check(settings);
  return settings;
}

int run(CLI::App& app, int argc, char** argv) {
  app.require_subcommand(1);

  lm::TrainRequest training;
  Settings settings = lm::recipe(lm::recipe_names[0]);
  std::optional<double> drop;
  CLI::App& train = *app.add_subcommand("train", "Train a model on a text");
  train.add_option("--train", training.train, "UTF-8 text to learn from")->required();
  train.add_option("--valid", training.valid, "Text that decides which epoch's model is kept")->required();
  train.add_option("--test", training.test, "Text to score at the end");
  train.add_option("--out", training.out, "Directory for the model, its vocabulary, the metrics and the checkpoint")
      ->required();
  train.add_option("--max-steps", training.max_steps, "Stop after this many steps from the start of the run")
      ->check(program::at_least(0));
  train.add_flag("--resume", training.resume,
                 "Continue the run in --out, with its own settings; start it if there is none");
  train.add_option("--drop", drop, "Sets both --drop-input and --drop-output");
  program::add_precision(train, training.precision, true);
  add_settings(train, settings);

  lm::EvalRequest scoring;
  CLI::App& eval = *app.add_subcommand("eval", "Print a model's perplexity on a text");
  eval.add_option("--model", scoring.model, "The directory that training wrote")->required();
  eval.add_option("--text", scoring.text, "UTF-8 text, scored as one stream")->required();
  eval.add_option("--mc", scoring.samples, "Average the predictions of this many dropout samples")
      ->check(program::at_least(1))
      ->default_str("");
  eval.add_option("--seed", scoring.seed, "Seed of the samples");
  program::add_precision(eval, scoring.precision);

  lm::SampleRequest sampling;
  CLI::App& sample = *app.add_subcommand("sample", "Write text with a model");
  sample.add_option("--model", sampling.model, "The directory that training wrote")->required();
  sample.add_option("--prompt", sampling.prompt, "Text to continue");
  sample.add_option("--temperature", sampling.temperature, "Lower is more cautious; 0 takes the likeliest token");
  sample.add_option("--length", sampling.length, "Number of tokens to write")->check(program::at_least(0));
  sample.add_option("--seed", sampling.seed, "Seed of the choices");
  program::add_precision(sample, sampling.precision);

  for (const auto& [command, json] :
       {std::pair(&train, &training.json), {&eval, &scoring.json}, {&sample, &sampling.json}}) {
    command->add_flag("--json", *json, "Print the result as one line of JSON");
    program::add_threads(*command);
  }
  for (const auto& [command, max_unknown] : {std::pair(&train, &training.max_unknown), {&eval, &scoring.max_unknown}}) {
    command->add_option("--max-unknown", *max_unknown, "Refuse a text if a larger fraction of its words is <unk>");
  }
  app.parse(argc, argv);
  for (const double max_unknown : {training.max_unknown, scoring.max_unknown}) {
    vrnn::require(max_unknown >= 0 && max_unknown <= 1, "--max-unknown must be in [0, 1], got ", max_unknown);
  }

  if (train) return lm::train(training, resolve(train, settings, training, drop));
  if (eval) lm::eval(scoring);
  if (sample) lm::sample(sampling);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return program::main("vrnn-lm", "Recurrent language models with variational dropout",
                       [=](CLI::App& app) { return run(app, argc, argv); });
}
