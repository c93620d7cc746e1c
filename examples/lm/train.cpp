// The training command: its loop, and the files of its directory.
#include <sys/file.h>

#include <iostream>

#include "lm/corpus.hpp"
#include "lm/progress.hpp"
#include "lm/run.hpp"
#include "lm/stop_signals.hpp"

namespace lm {
namespace {

using Json = nlohmann::ordered_json;
using std::filesystem::exists;

constexpr const char *checkpoint_file = "checkpoint.safetensors", *metrics_file = "metrics.jsonl";

/// The lock lasts until the process ends.
void lock_output_directory(const TrainRequest& request) {
  std::filesystem::create_directories(request.out);
  const int directory = open(request.out.c_str(), O_RDONLY | O_CLOEXEC);
  vrnn::require(flock(directory, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK, "another run is using ",
                request.out.string());
  vrnn::require(access(request.out.c_str(), W_OK) == 0, "cannot write to ", request.out.string());
  if (request.resume && exists(request.out / checkpoint_file)) return;
  for (const char* name : {checkpoint_file, model_file, vocabulary_file, metrics_file}) {
    vrnn::require(!exists(request.out / name), (request.out / name).string(), " exists already",
                  request.resume ? ", but there is no checkpoint to resume from"
                                 : ": pass --resume to continue that run, or choose another --out");
  }
}

template <class Model>
class Trainer {
 public:
  Trainer(const TrainRequest& request, const Corpus& corpus, const Settings& settings, Model model)
      : request_(request),
        corpus_(corpus),
        run_(settings, std::move(model)),
        progress_(request.json ? stderr : stdout) {}

  int train() {
    const int stop_signal = run_steps();
    if (run_.step < run_.settings.epochs * epoch_steps())
      progress_.log_line("stopped after step {}; --resume continues", run_.step);
    if (stop_signal != 0) return 128 + stop_signal;

    Json result{{"steps", run_.step},
                {"epochs", run_.step / epoch_steps()},
                {"valid", run_.best_valid},
                {"valid_unknown", corpus_.valid.unknown_fraction},
                {"ms_per_step", progress_.ms_per_step()}};
    if (!corpus_.test.ids.empty()) result.update(score_test());
    if (request_.json) std::cout << result << '\n';
    return 0;
  }

 private:
  [[nodiscard]] size_t epoch_steps() const { return corpus_.train.size(); }

  /// Trains and saves a checkpoint. Returns the signal that stopped training, or 0.
  int run_steps() {
    const StopSignals signals;
    progress_.log_line("{}: {} parameters, {} tokens in the vocabulary, {} steps an epoch", run_.settings.recipe,
                       vrnn::parameter_count(run_.model), corpus_.vocabulary.size(), epoch_steps());
    if (exists(request_.out / checkpoint_file)) resume();
    const size_t last_step = std::min(run_.settings.epochs * epoch_steps(), request_.max_steps.value_or(SIZE_MAX));
    while (run_.step < last_step && StopSignals::get_received() == 0) take_step(last_step);
    if (saved_step_ != run_.step) save_inside_epoch();
    replace_missing_model();
    return StopSignals::get_received();
  }

  void take_step(size_t last_step) {
    const Stopwatch stopwatch;
    run_.take_step(corpus_.train, precision_);
    run_.epoch_seconds += stopwatch.seconds();
    const size_t epoch = (run_.step - 1) / epoch_steps() + 1, done = run_.step - (epoch - 1) * epoch_steps();
    const double train_perplexity = std::exp(run_.epoch_loss / static_cast<double>(done));
    progress_.count_step(
        {epoch, run_.settings.epochs, vrnn::schedule::progress(done, epoch_steps()), train_perplexity,
         corpus_.train_unknown_fraction, run_.settings.batch * run_.settings.window, last_step - run_.step},
        stopwatch.seconds());
    if (done == epoch_steps()) finish_epoch(epoch, train_perplexity);
  }

  void finish_epoch(size_t epoch, double train) {
    const Stopwatch stopwatch;
    const double valid = score_validation();
    const double seconds = std::round((run_.epoch_seconds + stopwatch.seconds()) * 1e3) / 1e3;
    run_.require_finite(train + valid);
    run_.metrics += Json{{"epoch", epoch},
                         {"train", train},
                         {"valid", valid},
                         {"seconds", seconds},
                         {"train_unknown", corpus_.train_unknown_fraction},
                         {"valid_unknown", corpus_.valid.unknown_fraction}}
                        .dump() +
                    '\n';
    if (valid < run_.best_valid) {
      run_.best_valid = valid;
      run_.best_step = run_.step;
    }
    run_.epoch_loss = run_.epoch_seconds = 0;
    save();
    progress_.log_line("epoch {}  train {:.2f} ({})  valid {:.2f} ({})  {:.1f} s", epoch, train,
                       format_unknown(corpus_.train_unknown_fraction), valid,
                       format_unknown(corpus_.valid.unknown_fraction), seconds);
  }

  void save_inside_epoch() {
    // The last update has not been seen in any loss yet.
    run_.require_finite(compute_perplexity({corpus_.valid.ids[0], corpus_.valid.ids[1]}, 1));
    if (run_.step < epoch_steps()) run_.best_step = run_.step;  // until an epoch has been validated
    save();
  }

  double score_validation() { return compute_perplexity(corpus_.valid.ids, corpus_.get_validation_stream_count()); }

  double compute_perplexity(const std::vector<vrnn::Token>& ids, size_t stream_count) {
    return run_.with_result([&](const Model& model) { return vrnn::score(model, ids, stream_count).perplexity(); });
  }

  /// The checkpoint goes first. The other files follow from it, so a crash in between is repaired by --resume.
  void save() {
    vrnn::SaveOptions options{.metadata = {{"train", corpus_.train_checksum}, {"valid", corpus_.valid_checksum}}};
    if (precision_ == vrnn::Precision::bf16) options.metadata["precision"] = "bf16";
    vrnn::save(request_.out / checkpoint_file, run_, options);
    saved_step_ = run_.step;
    write_model();
    vrnn::write_file(request_.out / metrics_file, run_.metrics);
  }

  void write_model() {
    const std::string listing = corpus_.vocabulary.listing();
    vrnn::write_file(request_.out / vocabulary_file, listing);
    if (run_.best_step != run_.step) return;
    run_.with_result([&](const Model& model) {
      vrnn::save(request_.out / model_file, ModelFile<Model>{run_.settings, model},
                 {.metadata = {{vocabulary_checksum_key, checksum_of(listing)}}});
    });
  }

  /// The checkpoint holds only the latest weights. If the best ones were deleted, these become the best so far.
  void replace_missing_model() {
    const Path path = request_.out / model_file;
    if (exists(path)) return;
    const double valid = score_validation();
    run_.require_finite(valid);
    program::log(stderr, "{} (step {}) is missing; replacing it with the weights of step {}, valid {:.2f} ({})\n",
                 path.string(), run_.best_step, run_.step, valid, format_unknown(corpus_.valid.unknown_fraction));
    run_.best_valid = valid;
    run_.best_step = run_.step;
    save();
  }

  /// Throws if model.safetensors is corrupt or has another vocabulary, since training might never overwrite it.
  void check_model_file() const {
    const Path path = request_.out / model_file;
    try {
      vrnn::require(
          vrnn::Safetensors::read(path).note(vocabulary_checksum_key) == checksum_of(corpus_.vocabulary.listing()),
          path.string(), " belongs to another run");
    } catch (const vrnn::Error& error) {
      vrnn::fail("cannot resume: ", error.what(), ". Restore that file, or delete it to use the checkpoint's weights");
    }
  }

  void resume() {
    const auto file = vrnn::Safetensors::read(request_.out / checkpoint_file);
    vrnn::require(file.note("train") == corpus_.train_checksum,
                  "cannot resume: --train is not the text that this run began with");
    vrnn::require(file.note("valid") == corpus_.valid_checksum,
                  "cannot resume: --valid is not the text that this run began with");
    if (!request_.precision && file.metadata.contains("precision")) {
      vrnn::require(vrnn::has_bf16(),
                    "cannot resume: this run trains in bf16, which this CPU lacks; pass --precision float32");
      precision_ = vrnn::Precision::bf16;
    }
    const size_t epochs = run_.settings.epochs;
    vrnn::load(file, run_);
    saved_step_ = run_.step;
    run_.settings.epochs = epochs;
    write_model();
    replace_missing_model();
    check_model_file();
    const Path metrics = request_.out / metrics_file;  // it may have a line of test scores as well
    if (!exists(metrics) || !vrnn::read_file(metrics).starts_with(run_.metrics))
      vrnn::write_file(metrics, run_.metrics);
    progress_.log_line("resuming after step {}", run_.step);
  }

  Json score_test() {
    const double last = compute_perplexity(corpus_.test.ids, 1);
    double best = last;
    if (run_.best_step != run_.step) {
      vrnn::load(request_.out / model_file, run_.model);
      best = vrnn::score(run_.model, corpus_.test.ids).perplexity();
    }
    Json line{{"test", best}, {"test_last", last}, {"test_unknown", corpus_.test.unknown_fraction}};
    vrnn::write_file(request_.out / metrics_file, run_.metrics + line.dump() + '\n');
    progress_.log_line("test {:.2f} with the kept model, and {:.2f} with the last weights ({})", best, last,
                       format_unknown(corpus_.test.unknown_fraction));
    return line;
  }

  const TrainRequest& request_;
  const Corpus& corpus_;
  Run<Model> run_;
  Progress progress_;
  vrnn::Precision precision_ = request_.precision.value_or(vrnn::Precision::float32);
  std::optional<size_t> saved_step_;
};

}  // namespace

std::optional<Settings> saved_settings(const Path& directory) {
  if (!exists(directory / checkpoint_file)) return std::nullopt;
  return settings_in(vrnn::Safetensors::read(directory / checkpoint_file));
}

int train(const TrainRequest& request, const Settings& settings) {
  if (request.precision == vrnn::Precision::bf16) vrnn::detail::require_bf16();
  const Corpus corpus = Corpus::read(request, settings);
  return with_model(settings, corpus.vocabulary.size(), [&](auto model) {
    Trainer trainer(request, corpus, settings, std::move(model));
    lock_output_directory(request);
    return trainer.train();
  });
}

}  // namespace lm
