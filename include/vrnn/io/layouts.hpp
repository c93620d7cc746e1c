#pragma once

#include "vrnn/cell/gru.hpp"
#include "vrnn/cell/lstm.hpp"
#include "vrnn/cell/rnn.hpp"
#include "vrnn/io/load.hpp"

// Weights in other libraries' layouts. Each function converts them to PyTorch's layout, and passes that to `load`.
namespace vrnn {
namespace detail {

/// True if `Cell`, without its dropout and zoneout wrappers, has the equations of `Reference`.
template <class Cell, class Reference>
concept HasEquationsOf = std::same_as<BaseStep<Cell>, BaseStep<Reference>>;

/// Converts one layer's tensors, whose gates are in another order.
template <class T>
class LayoutConverter {
 public:
  LayoutConverter(const char* function, const CellWeights<T>& layer, const std::vector<std::string_view>& lstm_order)
      : layer_(layer), hidden_(layer.sizes().hidden) {
    file.source = function;
    const auto& gates = layer.plan().gates(cell::Kind::input_product);
    std::vector<std::string_view> source_gate_order{"z", "r", "n"};
    if (gates.size() == 4) source_gate_order = lstm_order;
    if (gates.size() == 1) source_gate_order = {gates[0]};
    require(std::ranges::is_permutation(gates, source_gate_order) &&
                std::ranges::equal(gates, layer.plan().gates(cell::Kind::recurrent_product)),
            function, ": the cell's gates are not those of an LSTM, a GRU or a plain RNN");
    for (const std::string_view name : gates) {
      source_indices_.push_back(
          static_cast<size_t>(std::ranges::find(source_gate_order, name) - source_gate_order.begin()));
    }
  }

  Safetensors file;

  [[nodiscard]] size_t get_gate_count() const { return source_indices_.size(); }
  [[nodiscard]] size_t get_row_count() const { return get_gate_count() * hidden_; }

  void require_reset_after(bool reset_after) const {
    require(get_gate_count() != 3 || reset_after == (layer_.bias_hh.size() > 0), file.source, ": these weights reset ",
            reset_after ? "after the recurrent GEMM, so the cell must be GRU"
                        : "before the recurrent GEMM, so the cell must be ResetBeforeGRU");
  }

  /// Element (row, column) is `data[row * row_stride + column * column_stride]`. Null `data` gives zeros.
  void add_gates(const std::string& name, const Shape& shape, const T* data, size_t row_stride = 1,
                 size_t column_stride = 0) {
    Tensor<T> tensor = zeros<T>(shape);
    const size_t column_count = tensor.size() / get_row_count();
    for (size_t i = 0; data && i < tensor.size(); ++i) {
      const size_t row = i / column_count, source_row = source_indices_[row / hidden_] * hidden_ + row % hidden_;
      tensor.data()[i] = data[source_row * row_stride + i % column_count * column_stride];
    }
    file.tensors[name] = StoredTensor::own(std::move(tensor));
  }

  /// Null biases are zero, and a layer without biases accepts only those.
  void add_biases(const T* input, const T* recurrent) {
    if (!input && !layer_.has_bias()) return;
    add_gates("bias_ih", {get_row_count()}, input);
    add_gates("bias_hh", {get_row_count()}, recurrent);
  }

 private:
  const CellWeights<T>& layer_;
  size_t hidden_;
  std::vector<size_t> source_indices_;  // for each of the layer's gates
};

}  // namespace detail

/// A Keras LSTM, GRU or SimpleRNN: its `get_weights()`, and the entries of its `get_config()` that change the output.
template <Real T = float>
struct KerasWeights {
  Tensor<T> kernel;                   ///< [input, gates * hidden]
  Tensor<T> recurrent_kernel;         ///< [hidden, gates * hidden]
  std::optional<Tensor<T>> bias{};    ///< [gates * hidden], or [2, gates * hidden] for a GRU with reset_after
  std::optional<bool> reset_after{};  ///< required for a GRU without `bias`
  std::string activation = "tanh";    ///< "relu" for a ReluRNN
  std::string recurrent_activation = "sigmoid";
  bool go_backwards = false;
};

/// Throws an Error, and changes nothing, if a shape is wrong or the layer would not compute what Keras does.
template <Real T, class Cell>
void load_keras(const KerasWeights<T>& weights, RecurrentWeights<Cell, T>& layer) {
  detail::LayoutConverter<T> converter("load_keras", layer, {"i", "f", "g", "o"});
  const std::string_view activation = detail::HasEquationsOf<Cell, ReluRNN> ? "relu" : "tanh";
  require(weights.activation == activation, "load_keras: activation is ", weights.activation,
          ", but this cell requires ", activation);
  require(weights.recurrent_activation == "sigmoid", "load_keras: recurrent_activation must be sigmoid, got ",
          weights.recurrent_activation);
  require(!weights.go_backwards, "load_keras: go_backwards is not supported; omit it, and reverse the input in time");

  const size_t rows = converter.get_row_count(), input = layer.input_width(), output = layer.output_width();
  detail::require_shape("load_keras", "kernel", weights.kernel.shape(), {input, rows});
  detail::require_shape("load_keras", "recurrent_kernel", weights.recurrent_kernel.shape(), {output, rows});
  const bool is_gru = converter.get_gate_count() == 3;
  require(is_gru || !weights.reset_after, "load_keras: reset_after is given, but the cell is not a GRU");
  require(!is_gru || weights.bias || weights.reset_after,
          "load_keras: a GRU without bias needs reset_after, because both variants have the same shapes");
  const bool reset_after = weights.reset_after.value_or(weights.bias && weights.bias->dimension() == 2);
  converter.require_reset_after(reset_after);
  if (weights.bias) {
    detail::require_shape("load_keras", "bias", weights.bias->shape(), reset_after ? Shape{2, rows} : Shape{rows});
  }

  converter.add_gates("weight_ih", {rows, input}, weights.kernel.data(), 1, rows);
  converter.add_gates("weight_hh", {rows, output}, weights.recurrent_kernel.data(), 1, rows);
  const T* biases = weights.bias ? weights.bias->data() : nullptr;
  converter.add_biases(biases, biases && reset_after ? biases + rows : nullptr);
  load(converter.file, layer);
}

/// A Keras Dense layer: kernel [input, output] and bias [output]. Throws an Error if a shape is wrong.
template <Real T>
void load_keras(const std::type_identity_t<Tensor<T>>& kernel, const std::type_identity_t<Tensor<T>>& bias,
                LinearWeights<T>& layer) {
  const size_t output = layer.weight.shape()[0], input = layer.weight.shape()[1];
  detail::require_shape("load_keras", "kernel", kernel.shape(), {input, output});
  detail::require_shape("load_keras", "bias", bias.shape(), layer.bias.shape());
  Tensor<T> weight = uninitialised<T>({output, input});
  for (size_t i = 0; i < weight.size(); ++i) weight.data()[i] = kernel.data()[i % input * output + i / input];
  layer.weight.value() = std::move(weight);
  layer.bias.value() = bias;
}

/// An ONNX LSTM, GRU or RNN node: its weight inputs, and the attributes that change the output.
template <Real T = float>
struct OnnxWeights {
  Tensor<T> w;                   ///< [directions, gates * hidden, input]
  Tensor<T> r;                   ///< [directions, gates * hidden, hidden]
  std::optional<Tensor<T>> b{};  ///< [directions, 2 * gates * hidden]; zero by default
  std::optional<Tensor<T>> p{};  ///< [directions, 3 * hidden], for a PeepholeLSTM; zero by default
  bool linear_before_reset = false;
  std::optional<std::string> direction{};  ///< by default "forward" or "bidirectional", from the shape of `w`
  std::vector<std::string> activations{};  ///< ONNX's defaults if empty; "Relu" for a ReluRNN
  std::optional<double> clip{};
  bool input_forget = false;
};

namespace detail {

template <class Cell, class T>
void require_onnx_attributes(const OnnxWeights<T>& weights, size_t gate_count, size_t direction_count,
                             size_t direction_index) {
  require(!weights.clip, "load_onnx: clip is not supported, got ", weights.clip.value_or(0));
  require(!weights.input_forget, "load_onnx: input_forget is not supported");
  require(gate_count == 3 || !weights.linear_before_reset,
          "load_onnx: linear_before_reset is set, but the cell is not a GRU");
  require(weights.direction != "reverse",
          "load_onnx: direction reverse is not supported; omit it, and reverse the input and the output in time");
  const std::string direction = direction_count == 2 ? "bidirectional" : "forward";
  require(weights.direction.value_or(direction) == direction, "load_onnx: direction is ",
          weights.direction.value_or(""), ", but the shape of W implies ", direction);

  std::vector<std::string_view> expected{HasEquationsOf<Cell, ReluRNN> ? "Relu" : "Tanh"};
  if (gate_count == 3) expected = {"Sigmoid", "Tanh"};
  if (gate_count == 4) expected = {"Sigmoid", "Tanh", "Tanh"};
  if (weights.activations.empty()) {
    require(expected[0] != "Relu", "load_onnx: activations defaults to Tanh, but this cell requires Relu");
    return;
  }
  require(weights.activations.size() == direction_count * expected.size(), "load_onnx: activations must have ",
          direction_count * expected.size(), " names, got ", weights.activations.size());
  for (size_t k = 0; k < expected.size(); ++k) {
    const std::string& activation = weights.activations[direction_index * expected.size() + k];
    require(activation == expected[k], "load_onnx: activations has ", activation, " where this cell requires ",
            expected[k]);
  }
}

}  // namespace detail

/// Loads one direction: `direction_index` is 0 or 1 for a bidirectional node, and optional otherwise. Throws an Error,
/// and changes nothing, if a shape is wrong or the layer would not compute what the node does.
template <Real T, class Cell>
void load_onnx(const OnnxWeights<T>& weights, RecurrentWeights<Cell, T>& layer,
               std::optional<size_t> direction_index = {}) {
  detail::LayoutConverter<T> converter("load_onnx", layer, {"i", "o", "f", "g"});
  const size_t rows = converter.get_row_count(), input = layer.input_width(), hidden = layer.sizes().hidden;
  const size_t direction_count = weights.w.dimension() == 3 && weights.w.shape()[0] == 2 ? 2 : 1;
  require(direction_index || direction_count == 1,
          "load_onnx: the node is bidirectional, so direction_index is required: 0 for forward, 1 for reverse");
  const size_t index = direction_index.value_or(0);
  require(index < direction_count, "load_onnx: direction_index must be below ", direction_count, ", got ", index);
  detail::require_onnx_attributes<Cell>(weights, converter.get_gate_count(), direction_count, index);
  converter.require_reset_after(weights.linear_before_reset);

  const auto get_direction_data = [&](const char* name, const Tensor<T>& tensor, Shape shape) {
    shape.insert(shape.begin(), direction_count);
    detail::require_shape("load_onnx", name, tensor.shape(), shape);
    return tensor.data() + index * (tensor.size() / direction_count);
  };
  converter.add_gates("weight_ih", {rows, input}, get_direction_data("W", weights.w, {rows, input}), input, 1);
  converter.add_gates("weight_hh", {rows, hidden}, get_direction_data("R", weights.r, {rows, hidden}), hidden, 1);
  const T* biases = weights.b ? get_direction_data("B", *weights.b, {2 * rows}) : nullptr;
  converter.add_biases(biases, biases ? biases + rows : nullptr);
  if (weights.p || layer.vectors.contains("peephole_i")) {
    const Tensor<T> peepholes = weights.p.value_or(zeros<T>({direction_count, 3 * hidden}));
    const T* data = get_direction_data("P", peepholes, {3 * hidden});
    for (const char* name : {"peephole_i", "peephole_o", "peephole_f"}) {
      converter.file.tensors[name] = StoredTensor::own(to_tensor(std::span(data, hidden), {hidden}));
      data += hidden;
    }
  }
  load(converter.file, layer);
}

}  // namespace vrnn
