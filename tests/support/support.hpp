#pragma once

#include <doctest/doctest.h>
#include <unistd.h>

#include <vrnn/vrnn.hpp>

#if __has_include(<xtensor/misc/xmanipulation.hpp>)
#include <xtensor/misc/xmanipulation.hpp>
#else
#include <xtensor/xmanipulation.hpp>
#endif

namespace test {

using namespace vrnn;

#ifdef VRNN_EMULATED
inline constexpr bool is_emulated = true;
#else
inline constexpr bool is_emulated = false;
#endif

/// The largest of |a - b| / max(1, |b|). Infinite if the shapes differ or anything is NaN.
template <class T, class U>
double distance(const Tensor<T>& a, const Tensor<U>& b) {
  if (a.shape() != b.shape()) return HUGE_VAL;
  double worst = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double x = a.data()[i], y = b.data()[i], error = std::abs(x - y) / std::max(1.0, std::abs(y));
    worst = std::isnan(error) ? HUGE_VAL : std::max(worst, error);
  }
  return worst;
}

template <class T>
double distance(const Var<T>& a, const Var<T>& b) {
  return distance(a.value(), b.value());
}

template <class T>
inline constexpr double rounding = std::same_as<T, float> ? 1e-4 : 1e-12;

template <class T = double>
Tensor<T> random(const Shape& shape, std::uint64_t seed = 0) {
  return init::uniform<T>(Key(seed).fold(77), shape);
}

inline Tokens random_tokens(const Shape& shape, size_t count, std::uint64_t seed = 0) {
  Tokens tokens = uninitialised<Token>(shape);
  for (size_t i = 0; i < tokens.size(); ++i) tokens.data()[i] = static_cast<Token>(Key(seed).below(count, i));
  return tokens;
}

template <class T>
Tensor<T> column(std::initializer_list<T> values) {
  return to_tensor(std::span(values.begin(), values.size()), {values.size(), 1});
}

/// tensor[index], as a copy.
template <class T>
Tensor<T> part(const Tensor<T>& tensor, size_t index) {
  const size_t size = tensor.size() / tensor.shape()[0];
  return to_tensor(std::span(tensor.data() + index * size, size), {tensor.shape().begin() + 1, tensor.shape().end()});
}

/// So that no bias is zero and no gain is one.
template <class Model>
void randomise(Model& model, double bound = 0.5) {
  size_t count = 0;
  for_each_parameter(model, [&]<class T>(const std::string&, Parameter<T>& parameter) {
    parameter.value() = init::uniform<T>(Key(++count), parameter.shape(), bound);
  });
}

/// A loss to which every element matters differently.
template <class T>
Var<T> weighted_sum(const Var<T>& y) {
  return sum(y * Var<T>(random<T>(y.shape(), 99)));
}

/// A model, and an input that takes gradients too.
template <class Model, class T = double>
struct WithInput {
  Model model;
  Parameter<T> x;

  void fields(auto& visit) {
    visit("model", model);
    visit("x", x);
  }
};

/// The largest distance between the gradients that two models of one kind got.
template <class A, class B, class T>
double gradient_distance(const A& a, const Gradients<T>& of_a, const B& b, const Gradients<T>& of_b) {
  std::vector<Tensor<T>> first;
  for_each_parameter(a, [&](const std::string&, const Parameter<T>& parameter) { first.push_back(of_a[parameter]); });
  double worst = 0;
  size_t i = 0;
  for_each_parameter(b, [&](const std::string&, const Parameter<T>& parameter) {
    worst = std::max(worst, distance(first.at(i++), of_b[parameter]));
  });
  return i == first.size() && i > 0 ? worst : HUGE_VAL;
}

template <class A, class B>
bool same_weights(const A& a, const B& b) {
  const auto flatten = [](const auto& model) {
    std::vector<double> all;
    for_each_parameter(model, [&](const std::string&, const auto& parameter) {
      all.insert(all.end(), parameter.value().data(), parameter.value().data() + parameter.size());
    });
    return all;
  };
  return flatten(a) == flatten(b);
}

template <class Body>
std::string error_of(Body body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

#define CHECK_REFUSED(expression, words)                                     \
  do {                                                                       \
    const std::string message = test::error_of([&] { (void)(expression); }); \
    CHECK_MESSAGE(message.contains(words), message);                         \
  } while (false)

class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    std::string pattern = std::filesystem::temp_directory_path() / "vrnn-XXXXXX";
    require(mkdtemp(pattern.data()) != nullptr, "cannot make a temporary directory");
    path_ = pattern;
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  Path operator/(const char* name) const { return path_ / name; }

 private:
  Path path_;
};

/// What `body` returns when run on `count` threads.
template <class Body>
auto on_threads(int count, Body body) {
  const ScopedNumThreads threads(static_cast<size_t>(count));
  detail::ThreadLimiter& limiter = detail::ThreadLimiter::get_for_this_thread();
  limiter = {};
  limiter.is_enabled = false;  // or it would lower the count on a machine with fewer cores
  return body();
}

inline Path reference_directory() { return VRNN_REFERENCE_DIR; }

/// What reference/make_torch_cases.py wrote.
inline const Safetensors& torch_cases() {
  static const Safetensors file = Safetensors::read(reference_directory() / "torch.safetensors");
  return file;
}
inline Tensor<double> torch(const std::string& name) { return torch_cases().get<double>(name); }

/// Runs `body(Cell{})` for each of the cells.
template <class... Cells>
void for_cells(auto body) {
  size_t number = 0;
  const auto run = [&](auto cell) {
    const size_t cell_number = ++number;
    CAPTURE(cell_number);
    body(cell);
  };
  (run(Cells{}), ...);
}

/// A cell that takes the planner's rarer paths: it reads x directly, and reads one product in two stages.
struct Highway {
  static constexpr auto step() {
    using namespace sym;
    auto t = sigmoid(input<"t">(x) * recurrent<"t">(prev<"h">) + bias<"t">);
    auto mixed = recurrent<"m">(t * prev<"h">) + softmax(prev<"m"> * constant<2.5>) - row_mean(t);
    return next(set<"h">(t * x + (constant<1> - t) * tanh(mixed)), set<"m">(t));
  }
};

/// A cell with no recurrent product at all.
struct Leaky {
  static constexpr auto step() {
    using namespace sym;
    return next(set<"h">(sigmoid(weight<"leak">) * prev<"h"> + tanh(input<"u">(x))));
  }
};

void for_every_cell(auto body) {
  for_cells<LSTM, GRU, ResetBeforeGRU, RNN, ReluRNN, PeepholeLSTM, ProjectedLSTM, LayerNormLSTM, Highway, Leaky>(body);
}

/// With as many inputs as units, and random weights.
template <class Cell, class T = double>
Recurrent<Cell, T> layer_of(size_t width, typename Recurrent<Cell, T>::Options options = {}) {
  options.input = options.hidden = width;
  options.projection = cell::EquationsOf<Cell>::plan.projects() ? width - 2 : 0;
  if constexpr (cell::EquationsOf<Cell>::plan.gates(cell::Kind::recurrent_product).size() == 0) {
    if constexpr (detail::HasDropout<Cell>) options.dropout.state = 0;
    if constexpr (detail::HasWeightDrop<Cell>) options.weight_drop = 0;
  }
  Recurrent<Cell, T> layer(options, Key());
  randomise(layer, 1 / std::sqrt(width));
  return layer;
}

}  // namespace test
