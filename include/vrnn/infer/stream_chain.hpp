#pragma once

#include <tuple>

#include "vrnn/infer/stream.hpp"

// Whole models from streams. Every stream here has the members of Stream, and keeps its promises.
namespace vrnn {
namespace detail {

/// The stream that a chain's part is, or is a vector of.
template <class Part>
struct StreamOf : std::type_identity<Part> {};
template <std::ranges::range Part>
struct StreamOf<Part> : std::type_identity<std::ranges::range_value_t<Part>> {};

/// The elements that a stream takes: tokens, or else its Scalar.
template <class Part>
struct InputOf : std::type_identity<typename Part::Scalar> {};
template <class Part>
  requires requires { typename Part::Input; }
struct InputOf<Part> : std::type_identity<typename Part::Input> {};

}  // namespace detail

/// Streams that feed one another. A part may also be a vector of streams, for a stack of any depth.
template <class First, class... Rest>
class StreamChain {
 public:
  using Scalar = detail::StreamOf<First>::type::Scalar;
  using Input = detail::InputOf<typename detail::StreamOf<First>::type>::type;

  /// Throws Error if there is no stream, or if one's input width is not the previous one's output width.
  explicit StreamChain(First first, Rest... rest) : parts_(std::move(first), std::move(rest)...) {
    size_t max_width = 0;
    for_each_stream([&](const auto& stream) {
      if (input_width_ == 0) input_width_ = output_width_ = stream.input_width();
      require(stream.input_width() == output_width_, "StreamChain: a part takes ", stream.input_width(),
              " numbers, but gets ", output_width_);
      output_width_ = stream.output_width();
      max_width = std::max(max_width, output_width_);
      state_size_ += stream.state_size();
      ++stream_count_;
    });
    require(stream_count_ > 0, "StreamChain: there are no streams");
    chunk_steps_ = detail::get_chunk_steps(2 * max_width * sizeof(Scalar));
    for (auto& buffer : buffers_) buffer.assign(chunk_steps_ * max_width, 0);
  }

  [[nodiscard]] size_t input_width() const noexcept { return input_width_; }
  [[nodiscard]] size_t output_width() const noexcept { return output_width_; }
  [[nodiscard]] size_t state_size() const noexcept { return state_size_; }

  /// Part number I, for example to reach its states.
  template <size_t I>
  [[nodiscard]] auto& get(this auto& self) noexcept {
    return std::get<I>(self.parts_);
  }

  std::span<const Scalar> step(std::span<const Input> x) noexcept {
    [[maybe_unused]] const detail::FlushDenormals flush;  // once for all the parts
    std::span<const Scalar> y;
    if constexpr (std::same_as<Input, Scalar>) y = x;
    for_each_stream([&]<class Part>(Part& stream) {
      if constexpr (takes_scalars<Part>) {
        y = stream.step(y);
      } else {
        y = stream.step(x);
      }
    });
    return y;
  }

  bool process(std::span<const Input> x, std::span<Scalar> y) noexcept {
    return accepts(x) && detail::process_in_chunks(x, y, input_width_, output_width_, chunk_steps_,
                                                   [&](auto... chunk) { process_chunk(chunk...); });
  }

  /// Whether every element of `x` is a valid input.
  [[nodiscard]] bool accepts([[maybe_unused]] std::span<const Input> x) const noexcept {
    if constexpr (!std::same_as<Input, Scalar>) return get<0>().accepts(x);
    return true;
  }

  void reset() noexcept {
    for_each_stream([](auto& stream) { stream.reset(); });
  }
  bool copy_state(std::span<Scalar> target) const noexcept {
    return for_each_state(target, [](const auto& stream, auto part) { stream.copy_state(part); });
  }
  bool restore(std::span<const Scalar> source) noexcept {
    return for_each_state(source, [](auto& stream, auto part) { stream.restore(part); });
  }

 private:
  template <class Part>
  static constexpr bool takes_scalars = std::same_as<typename detail::InputOf<Part>::type, Scalar>;
  static_assert((takes_scalars<typename detail::StreamOf<Rest>::type> && ...),
                "vrnn: only a chain's first part can take tokens");

  void for_each_stream(this auto& self, auto body) {
    detail::unroll<1 + sizeof...(Rest)>([&](auto k) {
      if constexpr (auto& part = std::get<k>(self.parts_); std::ranges::range<decltype(part)>) {
        for (auto& stream : part) body(stream);
      } else {
        body(part);
      }
    });
  }

  bool for_each_state(this auto& self, auto state, auto body) {
    if (state.size() != self.state_size_) return false;
    self.for_each_stream([&](auto& stream) {
      body(stream, state.first(stream.state_size()));
      state = state.subspan(stream.state_size());
    });
    return true;
  }

  void process_chunk(const Input* x, Scalar* y, size_t step_count) {
    std::span<const Scalar> input;
    if constexpr (std::same_as<Input, Scalar>) input = {x, step_count * input_width_};
    size_t index = 0;
    for_each_stream([&]<class Part>(Part& stream) {
      const std::span output(buffers_[index++ % 2].data(), step_count * stream.output_width());
      if constexpr (takes_scalars<Part>) {
        stream.process(input, output);
      } else {
        stream.process({x, step_count * input_width_}, output);
      }
      input = output;
    });
    std::ranges::copy(input, y);
  }

  std::tuple<First, Rest...> parts_;
  size_t input_width_ = 0, output_width_ = 0, state_size_ = 0, stream_count_ = 0, chunk_steps_ = 0;
  std::array<detail::Buffer<Scalar>, 2> buffers_;
};

/// x + inner(x), where `inner` is any stream or chain whose input and output are equally wide.
template <class Inner>
class ResidualStream {
 public:
  using Scalar = Inner::Scalar;

  /// Throws Error if the widths differ.
  explicit ResidualStream(Inner stream)
      : inner(std::move(stream)),
        chunk_steps_(detail::get_chunk_steps(inner.input_width() * sizeof(Scalar))),
        sums_(chunk_steps_ * inner.input_width(), Scalar{0}) {
    require(inner.input_width() == inner.output_width(), "ResidualStream: the input width ", inner.input_width(),
            " must equal the output width ", inner.output_width());
  }

  Inner inner;

  [[nodiscard]] size_t input_width() const noexcept { return inner.input_width(); }
  [[nodiscard]] size_t output_width() const noexcept { return inner.output_width(); }
  [[nodiscard]] size_t state_size() const noexcept { return inner.state_size(); }

  std::span<const Scalar> step(std::span<const Scalar> x) noexcept {
    if (x.size() != input_width()) return {};
    [[maybe_unused]] const detail::FlushDenormals flush;
    if (x.data() != sums_.data()) std::ranges::copy(x, sums_.data());
    kernel::copy_row(inner.step(x).data(), sums_.data(), x.size(), kernel::WriteMode::accumulate);
    return {sums_.data(), x.size()};
  }

  bool process(std::span<const Scalar> x, std::span<Scalar> y) noexcept {
    const auto run = [&](const Scalar* inputs, Scalar* outputs, size_t step_count) {
      const size_t size = step_count * input_width();
      std::memmove(sums_.data(), inputs, size * sizeof(Scalar));
      inner.process({sums_.data(), size}, {outputs, size});
      kernel::copy_row(sums_.data(), outputs, size, kernel::WriteMode::accumulate);
    };
    return detail::process_in_chunks(x, y, input_width(), output_width(), chunk_steps_, run);
  }

  void reset() noexcept { inner.reset(); }
  bool copy_state(std::span<Scalar> target) const noexcept { return inner.copy_state(target); }
  bool restore(std::span<const Scalar> source) noexcept { return inner.restore(source); }

 private:
  size_t chunk_steps_;
  detail::Buffer<Scalar> sums_;
};

/// A stream for each of a Stack's `layers`, as one part of a chain.
template <class Layer>
auto streams_of(const std::vector<Layer>& layers) {
  return std::vector<decltype(Stream(layers[0]))>(layers.begin(), layers.end());
}

}  // namespace vrnn
