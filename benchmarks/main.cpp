// vrnn-bench's command line.
#include "bench.hpp"
#include "common/program.hpp"

namespace {

using Sizes = std::initializer_list<std::pair<const char*, size_t*>>;

CLI::App& add_command(CLI::App& parent, const char* name, const char* description, int threads, Sizes sizes,
                      std::string* cell = nullptr) {
  CLI::App& command = *parent.add_subcommand(name, description);
  if (cell) command.add_option("--cell", *cell)->check(CLI::IsMember({"lstm", "gru"}));
  for (const auto& [flag, size] : sizes) command.add_option(flag, *size)->check(program::at_least(1));
  program::add_threads(command)
      ->description("Threads to use, by default as many as the peer's")
      ->default_str(std::to_string(threads));
  command.preparse_callback([=](size_t /*arguments*/) { program::use_threads(threads); });
  command.add_flag("--json")->description("The result is always one line of JSON");
  return command;
}

int run(CLI::App& app, int argc, char** argv) {
  app.require_subcommand(1);
  bench::Json result;

  bench::LanguageModelSettings lm;
  CLI::App& lm_command = *app.add_subcommand("lm", "A language model, as in peers/torch_lm.py")->require_subcommand(1);
  for (const auto& [mode, description] : {std::pair("train", "Masks, forward, backward, clipping and the update"),
                                          {"eval", "Forward and loss"},
                                          {"mc", "Forward and loss, with each row one Monte Carlo sample"}}) {
    CLI::App& command = add_command(lm_command, mode, description, 2,
                                    {{"--hidden", &lm.hidden},
                                     {"--layers", &lm.layers},
                                     {"--vocab", &lm.vocab},
                                     {"--batch", &lm.batch},
                                     {"--window", &lm.window},
                                     {"--steps", &lm.steps}},
                                    &lm.cell);
    command.add_option("--drop", lm.drop, "The rate of every mask");
    command.add_flag("--per-gate", lm.per_gate, "Each gate has masks of its own");
    if (mode == std::string_view("train")) program::add_precision(command, lm.precision, true);
    command.callback([&, name = mode] { lm.mode = name, result = bench::language_model(lm); });
  }

  bench::LayerSettings layer;
  CLI::App& layer_command =
      add_command(app, "layer", "One prepared layer's forward pass, as in peers/onnxruntime_rnn.py", 1,
                  {{"--input", &layer.input},
                   {"--hidden", &layer.hidden},
                   {"--batch", &layer.batch},
                   {"--window", &layer.window},
                   {"--steps", &layer.steps},
                   {"--workers", &layer.workers}},
                  &layer.cell);
  layer_command.get_option("--workers")
      ->description("Threads that each make their own calls to the one layer")
      ->check(CLI::Range(1, 1024));
  layer_command.add_flag("--unprepared", layer.unprepared, "Run the layer without prepare_for_inference")
      ->excludes(program::add_precision(layer_command, layer.precision));
  layer_command.callback([&] { result = bench::layer(layer); });

  bench::ModelSettings models;
  add_command(app, "models", "Training steps of models that each use one feature, as in peers/torch_models.py", 2,
              {{"--hidden", &models.hidden},
               {"--vocab", &models.vocab},
               {"--batch", &models.batch},
               {"--window", &models.window},
               {"--steps", &models.steps}})
      .callback([&] { result = bench::models(models); })
      ->add_option("names", models.names, "Only these models");

  bench::StreamSettings stream;
  add_command(app, "stream", "One streaming step with one input", 1,
              {{"--hidden", &stream.hidden}, {"--steps", &stream.steps}}, &stream.cell)
      .callback([&] { result = bench::stream(stream); })
      ->add_flag("--dynamic", stream.dynamic, "Sizes given at run time, even for 8, 16, 32 or 64 units");

  add_command(app, "peak", "The machine's peak of multiply-adds", 2, {}).callback([&] { result = bench::peak(); });

  app.parse(argc, argv);
  std::cout << result << '\n';
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return program::main("vrnn-bench", "Times vrnn through its public interface",
                       [=](CLI::App& app) { return run(app, argc, argv); });
}
