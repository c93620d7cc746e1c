#pragma once

#include <charconv>

#include "vrnn/io/cell_record.hpp"
#include "vrnn/io/safetensors.hpp"
#include "vrnn/nn/fields.hpp"

namespace vrnn {

struct SaveOptions {
  std::string prefix{};  ///< prepended to every name
  Metadata metadata{};
  bool as_cell = false;  ///< names a single layer's tensors without _l0, as torch.nn.LSTMCell does
  /// Stores a tied tensor under each of its names, for `load_state_dict`. By default it is stored once, with aliases in
  /// the metadata, for `safetensors.torch.load_model`.
  bool duplicate_tied = false;
};

namespace detail {

/// Maps weight_ih_l0 to weight_ih.
inline std::string remove_layer_suffix(const std::string& name) {
  return name.ends_with("_l0") ? name.substr(0, name.size() - 3) : name;
}

/// A number is formatted as the shortest text that parses back exactly.
template <ScalarField V>
std::string format_scalar(const V& value) {
  if constexpr (std::same_as<V, std::string>) {
    return value;
  } else if constexpr (std::is_enum_v<V>) {
    return format_scalar(std::to_underlying(value));
  } else {
    std::array<char, 64> digits{};
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), +value).ptr};
  }
}

/// Adds tensor fields to the file's tensors, and scalar fields to its metadata.
class Saver {
 public:
  Saver(Safetensors& file, const SaveOptions& options) : file_(file), options_(options) {}

  template <class T>
  void operator()(const std::string& name, const Tensor<T>& tensor) {
    add_tensor(name, &tensor, StoredTensor::view(tensor));
  }

  template <class T>
  void operator()(const std::string& name, const Parameter<T>& parameter) {
    add_tensor(name, &parameter, StoredTensor::view(parameter.value()));
  }

  template <class T>
  void operator()(const std::string& name, const std::optional<Tensor<T>>& tensor) {
    if (tensor) add_tensor(name, &tensor, StoredTensor::view(*tensor));
  }

  template <class T>
  void operator()(const std::string& name, const Var<T>& x) {
    if (!x.empty()) add_tensor(name, &x, StoredTensor::view(x.value()));
  }

  template <class T>
  void operator()(const std::string& name, const GateBiases<T>& biases) {
    (*this)(name, biases.input);
    Tensor<T> recurrent = zeros<T>(biases.input.shape());
    const T* unmerged = std::as_const(biases.recurrent).value().data();
    for (size_t k = 0; k < biases.unmerged_gates.size(); ++k) {
      std::copy_n(unmerged + k * biases.width, biases.width,
                  recurrent.data() + biases.unmerged_gates[k] * biases.width);
    }
    add_tensor(biases.recurrent_name, &biases.recurrent, StoredTensor::own(std::move(recurrent)));
  }

  template <ScalarField V>
  void operator()(const std::string& name, const V& value) {
    add_metadata(name, format_scalar(value));
  }

  template <class V>
  void operator()(const std::string& name, const Setting<V>& setting) {
    if (setting.is_probability) require_rate("save: " + name, static_cast<double>(setting.value));
    (*this)(name, setting.value);
  }

  void visit_cell(const std::string& name, const auto& layer) {
    add_metadata(name, CellRecord::from_layer(layer).to_string());
  }

  void visit_variant(const std::string& name, size_t index) { (*this)(name, index); }

 private:
  void add_metadata(const std::string& name, const std::string& text) {
    require(file_.metadata.emplace(name, text).second, "save: two values are named ", name);
  }

  /// `field` identifies the tensor: the same address under a second name is a tied tensor.
  void add_tensor(const std::string& field_name, const void* field, StoredTensor tensor) {
    const std::string name = options_.as_cell ? remove_layer_suffix(field_name) : field_name;
    require(tensor_names_.insert(name).second, "save: two tensors are named ", name);
    const auto [first, is_first] = first_names_.emplace(field, name);
    if (is_first || options_.duplicate_tied) {
      file_.tensors.emplace(name, std::move(tensor));
    } else {
      add_metadata(name, first->second);
    }
  }

  Safetensors& file_;
  const SaveOptions& options_;
  std::unordered_set<std::string> tensor_names_;  // including aliases
  std::map<const void*, std::string> first_names_;
};

}  // namespace detail

/// Writes anything that has `fields`, atomically: a model, or a checkpoint of a model, its optimiser, state and step.
/// Throws an Error if two fields have one name or the file cannot be written.
template <class Model>
void save(const Path& path, const Model& model, const SaveOptions& options = {}) {
  Safetensors file;
  file.metadata = options.metadata;
  detail::visit_fields(model, detail::Saver(file, options), options.prefix);
  file.write(path);
}

}  // namespace vrnn
