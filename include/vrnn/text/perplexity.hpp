#pragma once

#include <functional>

#include "vrnn/nn/cross_entropy.hpp"
#include "vrnn/text/batches.hpp"
#include "vrnn/text/model_interface.hpp"

namespace vrnn {

struct Score {
  double total_loss = 0;  ///< in nats
  size_t tokens = 0;      ///< how many were predicted

  [[nodiscard]] double perplexity() const { return std::exp(total_loss / static_cast<double>(tokens)); }
};

namespace detail {

/// Calls `body(index, loss)` for each prediction, in batch order. Each stream occupies `copy_count` batch rows.
template <class Model, class Body>
void for_each_loss(const Model& model, const Pass& pass, const Batches& batches, size_t copy_count, Body body) {
  const auto repeat_columns = [=](const Tokens& tokens) {
    Tokens result = uninitialised<Token>({tokens.shape()[0], tokens.shape()[1] * copy_count});
    for (size_t i = 0; i < result.size(); ++i) result.data()[i] = tokens.data()[i / copy_count];
    return result;
  };
  auto state = make_initial_state(model);
  size_t offset = 0;
  for (const auto& [inputs, targets] : batches) {
    const auto losses = cross_entropy(model(pass, repeat_columns(inputs), state), repeat_columns(targets),
                                      {.reduction = Reduction::none});
    for (size_t i = 0; i < losses.size(); ++i) body(offset + i / copy_count, losses.value().data()[i]);
    offset += targets.size();
  }
}

/// Time steps per call: enough to amortise weight packing, within `max_tokens`, which is at least `batch_size`.
constexpr size_t get_scoring_window(size_t batch_size, size_t max_tokens) {
  return std::min(std::max<size_t>(1024 / batch_size, 48), max_tokens / batch_size);
}

/// A sum of exp(-loss), stored relative to its largest term so that it cannot underflow.
class ProbabilitySum {
 public:
  void add_loss(double loss) {
    if (loss < min_loss_) {
      relative_sum_ = relative_sum_ * std::exp(loss - min_loss_) + 1;
      min_loss_ = loss;
    } else {
      relative_sum_ += std::exp(min_loss_ - loss);
    }
  }

  /// -log(sum / sample_count)
  [[nodiscard]] double get_loss(size_t sample_count) const {
    return min_loss_ - std::log(relative_sum_ / static_cast<double>(sample_count));
  }

 private:
  double min_loss_ = std::numeric_limits<double>::max(), relative_sum_ = 0;
};

}  // namespace detail

/// Predicts each token but the first from those before it. With several `streams`, the text is split into that many
/// equal parts, each scored from the initial state; `Score::tokens` counts the predictions. Throws if a stream would
/// have fewer than two tokens.
template <class Model>
Score score(const Model& model, const std::vector<Token>& ids, size_t streams = 1) {
  require(streams > 0, "score: there must be at least one stream");
  const size_t stream_length = ids.size() / streams;
  require(stream_length > 1, "score: the text is too short: it has ", ids.size(), " tokens, but needs ", streams,
          " streams of at least 2");
  const size_t max_tokens = detail::get_max_tokens_per_call(model, ids.front());
  Score result;
  for (size_t first_stream = 0; first_stream < streams; first_stream += max_tokens) {
    const size_t batch_size = std::min(max_tokens, streams - first_stream);
    const auto group = std::span(ids).subspan(first_stream * stream_length, batch_size * stream_length);
    const Batches batches({group.begin(), group.end()},
                          {batch_size, detail::get_scoring_window(batch_size, max_tokens), true});
    detail::for_each_loss(model, Pass::eval(), batches, 1, [&](size_t /*index*/, double loss) {
      result.total_loss += loss;
      ++result.tokens;
    });
  }
  return result;
}

/// Each sample keeps one set of masks, and its own state, for the whole text. The samples' probabilities of each
/// token are averaged before the logarithm. After every 50 samples or fewer, `report` gets their count and score so
/// far. Throws unless `samples` is in [1, 2^24] and `ids` has at least two tokens.
template <class Model>
Score monte_carlo_score(const Model& model, const std::vector<Token>& ids, size_t samples, Key key,
                        const std::function<void(size_t, Score)>& report = {}) {
  constexpr size_t max_sample_count = size_t{1} << 24;
  require(samples > 0 && samples <= max_sample_count, "monte_carlo_score: samples must be in [1, ", max_sample_count,
          "], got ", samples);
  require(ids.size() > 1, "monte_carlo_score: the text is too short: it has ", ids.size(), " tokens, but needs 2");
  const size_t max_tokens = detail::get_max_tokens_per_call(model, ids.front());
  const size_t max_batch_size = std::min({samples, size_t{50}, max_tokens});
  const Batches batches(ids, {1, detail::get_scoring_window(max_batch_size, max_tokens), true});
  std::vector<detail::ProbabilitySum> sums(ids.size() - 1);
  const size_t chunk_count = detail::ceil_div(samples, max_batch_size);
  Score result;
  for (size_t chunk = 0; chunk < chunk_count; ++chunk) {
    const detail::Range rows = detail::partition_range(samples, chunk_count, chunk);
    detail::for_each_loss(model, Pass::sample(key, rows.begin), batches, rows.size(),
                          [&](size_t index, double loss) { sums[index].add_loss(loss); });
    result = {.tokens = sums.size()};
    for (const detail::ProbabilitySum& sum : sums) result.total_loss += sum.get_loss(rows.end);
    if (report) report(rows.end, result);
  }
  return result;
}

}  // namespace vrnn
