#pragma once

#include <tuple>

#include "vrnn/nn/sequence_layer.hpp"

namespace vrnn {

/// Layers of one type, each feeding the next. Their widths and rates may differ.
template <class Layer>
class Stack : public detail::SequenceLayer<typename Layer::Scalar> {
  using T = typename Layer::Scalar;

 public:
  struct State {
    std::vector<typename Layer::State> layers;

    void fields(auto& visit) { visit("", layers); }
  };

  std::vector<Layer> layers;

  explicit Stack(std::vector<Layer> given) : layers(std::move(given)) {
    require(!layers.empty(), "Stack: there are no layers");
  }

  /// `count` layers with the same options, but for the input's width after the first.
  Stack(size_t count, typename Layer::Options options, Key key) {
    require(count >= 1 && count <= 1024, "Stack: layer_count must be in [1, 1024], got ", count);
    for (size_t k = 0; k < count; ++k) options.input = layers.emplace_back(options, key.fold(k)).output_width();
  }

  Stack(const Stack&) = default;
  Stack(Stack&&) noexcept = default;
  Stack& operator=(const Stack&) = default;
  ~Stack() = default;

  /// Assigns layer by layer if the counts match, so that pending gradients still find their parameters.
  Stack& operator=(Stack&& other) noexcept {
    if (this == &other) return *this;
    if (layers.size() == other.layers.size()) {
      std::ranges::move(other.layers, layers.begin());
    } else {
      layers = std::move(other.layers);
    }
    return *this;
  }

  [[nodiscard]] size_t output_width() const { return layers.back().output_width(); }

  /// A state with a place for each layer, to fill in or to load into.
  [[nodiscard]] State start() const { return {std::vector<typename Layer::State>(layers.size())}; }

  Var<T> run(const Pass& pass, Var<T> x, State& state, const Lengths& lengths) const {
    if (state.layers.empty()) state = start();
    require(state.layers.size() == layers.size(), "Stack: the state has ", state.layers.size(),
            " layers, and the stack ", layers.size());
    for (size_t k = 0; k < layers.size(); ++k) x = layers[k].run(pass, x, state.layers[k], lengths);
    return x;
  }

  void fields(auto& visit) { visit("", layers); }
};

/// Layers of different types, each feeding the next.
template <class First, class... Rest>
class MixedStack : public detail::SequenceLayer<typename First::Scalar> {
  using T = typename First::Scalar;
  static constexpr size_t count = 1 + sizeof...(Rest);

 public:
  struct State {
    std::tuple<typename First::State, typename Rest::State...> layers;

    void fields(auto& visit) {
      detail::unroll<count>([&](auto k) { visit.nth_layer(k, std::get<k>(layers)); });
    }
  };

  std::tuple<First, Rest...> layers;

  explicit MixedStack(First first, Rest... rest) : layers(std::move(first), std::move(rest)...) {}

  [[nodiscard]] size_t output_width() const { return std::get<count - 1>(layers).output_width(); }
  [[nodiscard]] State start() const { return {}; }

  Var<T> run(const Pass& pass, Var<T> x, State& state, const Lengths& lengths) const {
    detail::unroll<count>([&](auto k) { x = std::get<k>(layers).run(pass, x, std::get<k>(state.layers), lengths); });
    return x;
  }

  void fields(auto& visit) {
    detail::unroll<count>([&](auto k) { visit.nth_layer(k, std::get<k>(layers)); });
  }
};

}  // namespace vrnn
