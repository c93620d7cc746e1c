#include "support/support.hpp"

using namespace test;

namespace {

using Json = nlohmann::json;

// Other projects' files are not in this repository. See VRNN_DATA_DIR in docs/design.md.
constexpr bool has_models = !std::string_view(VRNN_MODELS_DIR).empty(),
               has_onnx_cases = !std::string_view(VRNN_ONNX_CASES).empty();

Path model_path(const std::string& name) { return Path(VRNN_MODELS_DIR) / name; }

Tensor<double> from_nested(const Json& rows) {
  if (!rows[0].is_array()) return to_tensor(std::span<const double>(rows.get<std::vector<double>>()), {rows.size()});
  std::vector<Var<double>> all;
  for (const Json& row : rows) all.emplace_back(from_nested(row));
  return stack(all).value();
}

Tensor<double> from_lines(const std::string& name) {
  std::istringstream text(read_file(model_path(name)));
  const std::vector<double> values(std::istream_iterator<double>(text), {});
  return to_tensor(std::span(values), {values.size(), 1, 1});
}

template <class Cell>
void check_torch_model(const std::string& name) {
  const std::string bytes = read_file(model_path(name + "_torch.safetensors"));
  RecurrentWeights<Cell> first({1, 8});
  std::vector rest(3, RecurrentWeights<Cell>({8, 8}));
  LinearWeights<float> dense({8, 1});
  load(Safetensors::parse(bytes), first, name + ".");
  load(Safetensors::parse(bytes), rest, name + "2.");
  load(Safetensors::parse(bytes), dense, "dense.");
  StreamChain chain{Stream(first), streams_of(rest), LinearStream(dense)};
  const auto io = Safetensors::read(model_path(name + "_torch.io.safetensors"));
  Tensor<float> signal = io.get("input");
  for (float& sample : signal) sample = chain.step({&sample, 1})[0];
  CHECK(distance(signal, io.get("output")) < 1e-6);
}

template <class Cell>
void check_keras_model(const std::string& name) {
  const auto pass = Pass::eval();
  Var x = from_lines(name + "_keras.input.csv");
  const Json model = Json::parse(read_file(model_path(name + "_keras.json")));
  for (const Json& layer : model["layers"]) {
    const Json& w = layer["weights"];
    if (layer["type"] == name) {
      Recurrent<Cell, double> rnn({8, 8}, Key());
      load_keras(KerasWeights<double>{from_nested(w[0]), from_nested(w[1]), from_nested(w[2])}, rnn);
      x = rnn(pass, x);
      continue;
    }
    Linear<double> dense({w[0].size(), w[1].size()}, Key());
    load_keras(from_nested(w[0]), from_nested(w[1]), dense);
    x = dense(pass, x);
    if (layer["activation"] == "tanh") x = tanh(x);
    if (layer["activation"] == "sigmoid") x = sigmoid(x);
  }
  CHECK(distance(x.value(), from_lines(name + "_keras.output.csv")) < 1e-6);
}

template <class Cell>
void check_onnx_case(const Json& node) {
  const auto get = [&](const char* name) {
    const auto shape = node[name]["shape"].get<std::vector<size_t>>();
    return to_tensor(std::span<const double>(node[name]["values"].get<std::vector<double>>()),
                     {shape.begin(), shape.end()});
  };
  OnnxWeights<double> weights{get("W"), get("R")};
  if (node.contains("B")) weights.b = get("B");
  if (node.contains("P")) weights.p = get("P");
  Recurrent<Cell, double> layer({weights.w.shape()[2], weights.r.shape()[2]}, Key());
  load_onnx(weights, layer);

  auto state = layer.start();
  SequenceOptions options{.layout = node.value("layout", 0) == 1 ? Layout::batch_major : Layout::time_major};
  if (node.contains("sequence_lens")) options.lengths = node["sequence_lens"]["values"].get<Lengths>();
  if (node.contains("initial_h")) state.values.front() = part(get("initial_h"), 0);
  if (node.contains("initial_c")) state.values.back() = part(get("initial_c"), 0);
  const Var y = layer(Pass::eval(), get("X"), state, options);
  CHECK(distance(state.values[0], reshape(Var(get("Y_h")), state.values[0].shape())) < 1e-6);
  if (node.contains("Y")) CHECK(distance(y, reshape(Var(get("Y")), y.shape())) < 1e-6);
}

/// Keras's documented equations on x [time, 1, input], with gates in the order i, f, c, o or z, r, h.
Tensor<double> run_keras_reference(const KerasWeights<double>& weights, const Tensor<double>& x) {
  using Row = std::vector<double>;
  const size_t units = weights.recurrent_kernel.shape()[0], width = weights.kernel.shape()[1];
  const bool reset_after = weights.reset_after.value_or(weights.bias && weights.bias->dimension() == 2);
  const auto logistic = [](double a) { return 1 / (1 + std::exp(-a)); };
  const auto affine = [&](const double* row, const Tensor<double>& matrix, size_t bias_offset) {
    Row result(width);
    for (size_t j = 0; j < width; ++j) {
      if (weights.bias && bias_offset < weights.bias->size()) result[j] = weights.bias->data()[bias_offset + j];
      for (size_t i = 0; i < matrix.shape()[0]; ++i) result[j] += row[i] * matrix(i, j);
    }
    return result;
  };
  Tensor<double> y = zeros<double>({x.shape()[0], 1, units});
  Row h(units), c(units);
  for (size_t t = 0; t < x.shape()[0]; ++t) {
    const Row from_x = affine(&x(t, 0, 0), weights.kernel, 0),
              from_h = affine(h.data(), weights.recurrent_kernel, width);
    const auto gate = [&](size_t index, size_t u) { return from_x[index * units + u] + from_h[index * units + u]; };
    Row reset_h = h;
    for (size_t u = 0; width == 3 * units && u < units; ++u) reset_h[u] *= logistic(gate(1, u));
    const Row from_reset_h = affine(reset_h.data(), weights.recurrent_kernel, width);
    for (size_t u = 0; u < units; ++u) {
      if (width == 4 * units) {
        c[u] = logistic(gate(1, u)) * c[u] + logistic(gate(0, u)) * std::tanh(gate(2, u));
        h[u] = logistic(gate(3, u)) * std::tanh(c[u]);
      } else if (width == 3 * units) {
        const size_t j = 2 * units + u;
        const double z = logistic(gate(0, u)),
                     recurrent = reset_after ? logistic(gate(1, u)) * from_h[j] : from_reset_h[j];
        h[u] = z * h[u] + (1 - z) * std::tanh(from_x[j] + recurrent);
      } else {
        h[u] = weights.activation == "relu" ? std::max(gate(0, u), 0.0) : std::tanh(gate(0, u));
      }
      y(t, 0, u) = h[u];
    }
  }
  return y;
}

KerasWeights<double> make_keras_weights(size_t gate_count, const Shape& bias_shape = {}) {
  KerasWeights<double> weights{random({4, gate_count * 5}, 1), random({5, gate_count * 5}, 2)};
  if (!bias_shape.empty()) weights.bias = random(bias_shape, 3);
  return weights;
}

template <class Cell>
double get_keras_error(const KerasWeights<double>& weights) {
  Recurrent<Cell, double> layer({4, 5}, Key());
  randomise(layer);
  load_keras(weights, layer);
  const Tensor<double> x = random({6, 1, 4}, 4);
  return distance(layer(Pass::eval(), x).value(), run_keras_reference(weights, x));
}

}  // namespace

TEST_CASE("models from PyTorch and Keras give their makers' output" * doctest::skip(!has_models)) {
  check_torch_model<LSTM>("lstm");
  check_torch_model<GRU>("gru");
  check_keras_model<LSTM>("lstm");
  check_keras_model<GRU>("gru");
}

TEST_CASE("a trained LSTMCell loads from among unrelated tensors" * doctest::skip(!has_models)) {
  const auto file = Safetensors::read(model_path("silero_vad_16k.safetensors"));
  Recurrent<LSTM, double> layer({128, 128}, Key());
  load(file, layer, "lstm_cell.");
  const auto get = [&](const std::string& name) { return Var(file.get<double>("lstm_cell." + name)); };
  const Var x = random({1, 128}, 1), h = random({1, 128}, 2);
  const Var gates =
      reshape(linear(x, get("weight_ih"), get("bias_ih")) + linear(h, get("weight_hh"), get("bias_hh")), {4, 1, 128});
  auto state = layer.start();
  state.get<"h">() = h;
  CHECK(distance<double>(
            layer.step(Pass::eval(), x, state),
            sigmoid(select(gates, 0, 3)) * tanh(sigmoid(select(gates, 0, 0)) * tanh(select(gates, 0, 2)))) < 1e-12);
}

TEST_CASE("ONNX's twelve backend cases pass" * doctest::skip(!has_onnx_cases)) {
  const Json cases = Json::parse(read_file(VRNN_ONNX_CASES));
  CHECK(cases.size() == 12);
  for (const auto& item : cases.items()) {
    CAPTURE(item.key());
    const Json& node = item.value();
    if (node["op"] == "LSTM") node.contains("P") ? check_onnx_case<PeepholeLSTM>(node) : check_onnx_case<LSTM>(node);
    if (node["op"] != "LSTM") node["op"] == "GRU" ? check_onnx_case<ResetBeforeGRU>(node) : check_onnx_case<RNN>(node);
  }
}

TEST_CASE("random weights in ONNX's layout give ONNX Runtime's output, in both directions") {
  const auto file = Safetensors::read(reference_directory() / "onnxruntime.safetensors");
  const auto check = [&]<class Cell>(Cell, const std::string& name) {
    CAPTURE(name);
    const auto get = [&](const char* tensor) { return file.get<double>(name + "." + tensor); };
    OnnxWeights<double> weights{get("W"), get("R"), get("B"), {}, name == "gru_linear_before_reset"};
    if (name == "peephole") weights.p = get("P");
    if (name == "relu") weights.activations = {"Relu", "Relu"};
    Bidirectional<Recurrent<Cell, double>> layer({4, 5}, Key());
    load_onnx(weights, layer.forward, 0);
    load_onnx(weights, layer.reverse, 1);
    CHECK(distance(layer(Pass::eval(), get("X")), reshape(transpose(Var(get("Y")), 1, 2), {6, 3, 10})) < 1e-6);
  };
  check(LSTM{}, "lstm");
  check(PeepholeLSTM{}, "peephole");
  check(ResetBeforeGRU{}, "gru");
  check(GRU{}, "gru_linear_before_reset");
  check(RNN{}, "rnn");
  check(ReluRNN{}, "relu");
  check(PeepholeLSTM{}, "lstm");  // P defaults to 0
  CHECK_REFUSED(check(RNN{}, "relu"), "activations has Relu where this cell requires Tanh");
  CHECK_REFUSED(check(ReluRNN{}, "rnn"), "activations defaults to Tanh");
  CHECK_REFUSED(check(GRU{}, "gru"), "the cell must be ResetBeforeGRU");
  CHECK_REFUSED(check(LSTM{}, "peephole"), "peephole_f is not used");
  auto after = layer_of<GRU>(2);
  CHECK_REFUSED(load_keras(KerasWeights<double>{random({2, 6}), random({2, 6}), random({6})}, after),
                "the cell must be ResetBeforeGRU");
}

TEST_CASE("ONNX attributes that the layer would not reproduce are refused") {
  const auto load_with = [](auto set_attribute) {
    OnnxWeights<double> weights{random({1, 20, 4}), random({1, 20, 5})};
    set_attribute(weights);
    RecurrentWeights<LSTM, double> layer({4, 5});
    load_onnx(weights, layer);
  };
  CHECK_NOTHROW(load_with([](auto& w) { w.direction = "forward"; }));
  CHECK_NOTHROW(load_with([](auto& w) { w.activations = {"Sigmoid", "Tanh", "Tanh"}; }));
  CHECK_REFUSED(load_with([](auto& w) { w.clip = 3; }), "clip is not supported");
  CHECK_REFUSED(load_with([](auto& w) { w.input_forget = true; }), "input_forget is not supported");
  CHECK_REFUSED(load_with([](auto& w) { w.direction = "reverse"; }), "direction reverse is not supported");
  CHECK_REFUSED(load_with([](auto& w) { w.direction = "bidirectional"; }), "the shape of W implies forward");
  CHECK_REFUSED(load_with([](auto& w) { w.activations = {"HardSigmoid", "Tanh", "Tanh"}; }), "has HardSigmoid");
  CHECK_REFUSED(load_with([](auto& w) { w.w = random({2, 20, 4}); }), "direction_index is required");
}

TEST_CASE("random weights in Keras's layout give the output of Keras's equations") {
  CHECK(get_keras_error<LSTM>(make_keras_weights(4, {20})) < 1e-12);
  CHECK(get_keras_error<LSTM>(make_keras_weights(4)) < 1e-12);
  CHECK(get_keras_error<GRU>(make_keras_weights(3, {2, 15})) < 1e-12);
  CHECK(get_keras_error<ResetBeforeGRU>(make_keras_weights(3, {15})) < 1e-12);

  KerasWeights<double> simple = make_keras_weights(1, {5});
  CHECK(get_keras_error<RNN>(simple) < 1e-12);
  CHECK_REFUSED(get_keras_error<ReluRNN>(simple), "activation is tanh, but this cell requires relu");
  simple.activation = "relu";
  CHECK(get_keras_error<ReluRNN>(simple) < 1e-12);

  KerasWeights<double> lstm = make_keras_weights(4);
  lstm.go_backwards = true;
  CHECK_REFUSED(get_keras_error<LSTM>(lstm), "go_backwards");
  lstm.recurrent_activation = "hard_sigmoid";
  CHECK_REFUSED(get_keras_error<LSTM>(lstm), "got hard_sigmoid");

  Linear<double> dense({.input = 2, .output = 3}, Key());
  load_keras(Tensor<double>{{1, 2, 3}, {4, 5, 6}}, Tensor<double>{0.5, 0.25, 0}, dense);
  const Var<double> x = Tensor<double>{{10.0, 1.0}};
  CHECK(distance(dense(Pass::eval(), x).value(), Tensor<double>{{14.5, 25.25, 36.0}}) == 0);
}

TEST_CASE("a Keras GRU without biases needs reset_after") {
  KerasWeights<double> weights = make_keras_weights(3);
  CHECK_REFUSED(get_keras_error<GRU>(weights), "needs reset_after");
  weights.reset_after = true;
  CHECK(get_keras_error<GRU>(weights) < 1e-12);
  CHECK_REFUSED(get_keras_error<ResetBeforeGRU>(weights), "the cell must be GRU");
  weights.reset_after = false;
  CHECK(get_keras_error<ResetBeforeGRU>(weights) < 1e-12);
  weights.bias = random({2, 15});
  CHECK_REFUSED(get_keras_error<ResetBeforeGRU>(weights), "bias has shape [2, 15]");
}
