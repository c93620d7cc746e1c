#include <future>
#include <vrnn/vrnn.hpp>

#include "bench.hpp"

namespace bench {
namespace {

using namespace vrnn;

/// The milliseconds of every call, from all workers.
template <class Cell>
std::vector<double> time_layer(const LayerSettings& s) {
  constexpr size_t warm_up_count = 3;
  Recurrent<Cell> rnn({.input = s.input, .hidden = s.hidden, .init = 0.1}, Key());
  if (!s.unprepared) rnn = prepare_for_inference(rnn, {s.precision});
  std::vector<double> times(s.workers * s.steps);
  const auto run_worker = [&](size_t worker) {
    const Var x = init::normal(Key(1), {s.window, s.batch, s.input});
    for (size_t step = 0; step < warm_up_count; ++step) rnn(Pass::eval(), x);
    for (size_t step = 0; step < s.steps; ++step) {
      times[worker * s.steps + step] = 1e3 * seconds_of([&] { rnn(Pass::eval(), x); });
    }
  };
  std::vector<std::future<void>> others;
  for (size_t worker = 1; worker < s.workers; ++worker)
    others.push_back(std::async(std::launch::async, run_worker, worker));
  run_worker(0);
  for (std::future<void>& other : others) other.get();
  return times;
}

/// One input, as in audio. Its biases are zero, so in silence its state decays through the denormal numbers.
template <class Cell, size_t Hidden>
Json time_stream(const StreamSettings& s) {
  Stream<Cell, float, Hidden == 0 ? 0 : 1, Hidden> stream(RecurrentWeights<Cell>({.input = 1, .hidden = s.hidden}));
  const Tensor<float> noise = init::uniform(Key(), {s.steps});
  Tensor<float> impulse = zeros({s.steps});
  for (size_t i = 0; i < s.steps; i += 400) impulse.data()[i] = 1;

  [[maybe_unused]] volatile float observed = 0;
  const auto step = [&](const Tensor<float>& signal, size_t i) { observed = stream.step({signal.data() + i, 1})[0]; };
  const auto ns_per_step = [&](const Tensor<float>& signal) {
    const double ms = median_ms(1, 5, [&](size_t /*run*/) {
      for (size_t i = 0; i < s.steps; ++i) step(signal, i);
    });
    return ms * 1e6 / static_cast<double>(s.steps);
  };
  constexpr size_t block_steps = 64;
  std::vector<float> block_output(block_steps * s.hidden);
  const double block_ms = median_ms(1, 5, [&](size_t /*run*/) {
    for (size_t first = 0; first < s.steps; first += block_steps) {
      const size_t count = std::min(block_steps, s.steps - first);
      stream.process({noise.data() + first, count}, {block_output.data(), count * s.hidden});
      observed = block_output[0];
    }
  });
  std::vector<double> each(s.steps);  // these include reading the clock
  for (size_t i = 0; i < s.steps; ++i) each[i] = 1e9 * seconds_of([&] { step(noise, i); });
  return {{"cell", s.cell},
          {"hidden", s.hidden},
          {"fixed", Hidden != 0},
          {"ns_per_step", ns_per_step(noise)},
          {"ns_in_blocks_of_64", block_ms * 1e6 / static_cast<double>(s.steps)},
          {"ns_in_silence", ns_per_step(impulse)},
          {"ns_99.9th_percentile", quantile(each, 0.999)}};
}

template <class Cell, size_t... Fixed>
Json time_stream_of_any_size(const StreamSettings& s) {
  Json result;
  const bool fixed = ((!s.dynamic && s.hidden == Fixed && (result = time_stream<Cell, Fixed>(s), true)) || ...);
  return fixed ? result : time_stream<Cell, 0>(s);
}

}  // namespace

Json layer(const LayerSettings& s) {
  const std::vector<double> times = s.cell == "lstm" ? time_layer<LSTM>(s) : time_layer<GRU>(s);
  return {{"cell", s.cell},
          {"input", s.input},
          {"hidden", s.hidden},
          {"batch", s.batch},
          {"window", s.window},
          {"precision", get_name(s.precision)},
          {"ms_per_step", quantile(times, 0.5)},
          {"ms_99th_percentile", quantile(times, 0.99)}};
}

Json stream(const StreamSettings& s) {
  return s.cell == "lstm" ? time_stream_of_any_size<LSTM, 8, 16, 32, 64>(s)
                          : time_stream_of_any_size<GRU, 8, 16, 32, 64>(s);
}

}  // namespace bench
