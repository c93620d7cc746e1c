#pragma once

#include "vrnn/dropout/rate.hpp"
#include "vrnn/io/tensor_matcher.hpp"

namespace vrnn {

enum class DropoutSource { file, model };

struct LoadOptions {
  std::string prefix{};  ///< selects the names that start with it
  /// Which dropout and zoneout settings apply. By default the file's do, and one that differs from a nonzero setting of
  /// the model is an Error.
  std::optional<DropoutSource> dropout{};
  bool allow_cell_mismatch = false;  ///< loads weights that were saved from a cell with other equations
};

namespace detail {

/// Checks each field against the file, and defers the assignments until all have passed.
class Loader {
 public:
  Loader(const Safetensors& file, const LoadOptions& options) : file_(file), options_(options) {}

  template <class T>
  void operator()(const std::string& name, Tensor<T>& tensor) {
    const Match& match = matcher_.match<T>(name, &tensor, &tensor.shape());
    assignments_.emplace_back([&] { tensor = match.read<T>(); });
  }

  template <class T>
  void operator()(const std::string& name, Parameter<T>& parameter) {
    const Match& match = matcher_.match<T>(name, &parameter, &parameter.shape());
    assignments_.emplace_back([&] { parameter.value() = match.read<T>(); });
  }

  template <class T>
  void operator()(const std::string& name, std::optional<Tensor<T>>& tensor) {
    load_optional_tensor<T>(name, tensor);
  }

  template <class T>
  void operator()(const std::string& name, Var<T>& x) {
    load_optional_tensor<T>(name, x);
  }

  template <class T>
  void operator()(const std::string& name, GateBiases<T>& biases) {
    const Match& input = matcher_.match<T>(name, &biases.input, &biases.input.shape());
    const Match& recurrent = matcher_.match<T>(biases.recurrent_name, &biases.recurrent, &biases.input.shape());
    assignments_.emplace_back([biases, &input, &recurrent] {
      Tensor<T> merged = input.read<T>(), addend = recurrent.read<T>();
      for (size_t k = 0; k < biases.unmerged_gates.size(); ++k) {
        T* unmerged = addend.data() + biases.unmerged_gates[k] * biases.width;
        std::copy_n(unmerged, biases.width, biases.recurrent.value().data() + k * biases.width);
        std::fill_n(unmerged, biases.width, T{0});
      }
      for (size_t i = 0; i < merged.size(); ++i) merged.data()[i] += addend.data()[i];
      biases.input.value() = std::move(merged);
    });
  }

  template <ScalarField V>
  void operator()(const std::string& name, V& field) {
    auto saved = parse_scalar<std::remove_const_t<V>>(name);
    if constexpr (!std::is_const_v<V>) {
      assignments_.emplace_back([&field, saved = std::move(saved)] { field = saved; });
    } else if (saved != field) {
      mismatches_.add(name, " is ", file_.note(name), ", but the model has the constant ", format_scalar(field));
    }
  }

  template <class V>
  void operator()(const std::string& name, Setting<V>& setting) {
    if (!file_.metadata.contains(name)) return;
    const V saved = parse_scalar<V>(name);
    if (setting.is_probability) require_rate(file_.source + ": " + name, static_cast<double>(saved));
    if (options_.dropout == DropoutSource::model) return;
    if (!options_.dropout && setting.value != V{} && setting.value != saved) {
      mismatches_.add(name, " is ", file_.note(name), " in the file, but ", format_scalar(setting.value),
                      " in the model (choose with {.dropout = DropoutSource::file} or DropoutSource::model)");
    }
    (*this)(name, setting.value);
  }

  void visit_cell(const std::string& name, const auto& layer) { check_cell(name, CellRecord::from_layer(layer)); }

  void visit_variant(const std::string& name, size_t index) {
    if (file_.metadata.contains(name)) (*this)(name, std::as_const(index));
  }

  /// Unused tensors reveal most surplus elements. This finds those that consist only of numbers and strings.
  void visit_container(const std::string& name, size_t size, auto get_element_name) {
    const auto get_first_component = [](const std::string& path) { return path.substr(0, path.find('.')); };
    std::unordered_set<std::string> element_names;
    for (size_t k = 0; k < size; ++k) element_names.insert(get_first_component(get_element_name(k)));
    if (file_.metadata.contains(name)) surplus_candidates_.push_back(name);
    const std::string prefix = name + ".";
    for (auto it = file_.metadata.lower_bound(prefix); it != file_.metadata.end(); ++it) {
      if (!it->first.starts_with(prefix)) break;
      const std::string element_name = get_first_component(it->first.substr(prefix.size()));
      if (!element_names.contains(element_name) && !has_layer_suffix(it->first)) {
        surplus_candidates_.push_back(it->first);
      }
    }
  }

  void commit() {
    matcher_.report_unmatched(options_.prefix);
    for (const std::string& key : surplus_candidates_) {
      if (used_keys_.insert(key).second) mismatches_.add(key, " has no element to load into");
    }
    mismatches_.throw_if_any(file_.source);
    for (const auto& assignment : assignments_) assignment();
  }

 private:
  using Match = TensorMatcher::Match;

  /// True for a recurrent layer's key, such as dropout_state_l2, which a layer without that wrapper ignores.
  static bool has_layer_suffix(std::string_view key) {
    if (key.ends_with("_reverse")) key.remove_suffix(8);
    const std::string_view stem = key.substr(0, key.find_last_not_of("0123456789") + 1);
    return stem.size() < key.size() && stem.ends_with("_l");
  }

  void check_cell(const std::string& name, const CellRecord& expected) {
    if (options_.allow_cell_mismatch || !file_.metadata.contains(name)) return;
    const CellRecord saved = CellRecord::parse(file_.note(name));
    if (saved.is_compatible(expected)) return;
    mismatches_.add(name, " is ", saved.type_name, ", but the model's ", expected.type_name,
                    " has other equations or another gate order (override with {.allow_cell_mismatch = true})");
  }

  template <class T, class Field>
  void load_optional_tensor(const std::string& name, Field& field) {
    const Match& match = matcher_.match<T>(name, &field, nullptr);
    assignments_.emplace_back([&] { field = match.tensor ? Field(match.read<T>()) : Field(); });
  }

  template <class V>
  V parse_scalar(const std::string& name) {
    const std::string& text = file_.note(name);
    used_keys_.insert(name);
    if constexpr (std::same_as<V, std::string>) {
      return text;
    } else if constexpr (std::is_enum_v<V>) {
      return static_cast<V>(parse_scalar<std::underlying_type_t<V>>(name));
    } else {
      decltype(+V{}) number{};  // from_chars does not take bool
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
      const bool is_in_range = std::floating_point<V> || +static_cast<V>(number) == number;
      require(error == std::errc() && end == text.data() + text.size() && is_in_range, file_.source, ": ", name,
              " is not a number of the field's type and range: ", text);
      return static_cast<V>(number);
    }
  }

  const Safetensors& file_;
  const LoadOptions& options_;
  MismatchList mismatches_;
  TensorMatcher matcher_{file_, mismatches_};
  std::unordered_set<std::string> used_keys_;
  std::vector<std::string> surplus_candidates_;
  std::vector<std::function<void()>> assignments_;
};

}  // namespace detail

/// Fills `model` from the names that start with `options.prefix`. Throws an Error, and changes nothing, if a tensor is
/// missing, unused or of the wrong shape, if tied tensors differ, if the file records another cell, or if its dropout
/// settings conflict with the model's.
template <class Model>
void load(const Safetensors& file, Model& model, const LoadOptions& options = {}) {
  static_assert(!std::is_const_v<Model>, "vrnn: load needs a model that is not const");
  detail::Loader loader(file, options);
  detail::visit_fields(model, loader, options.prefix);
  loader.commit();
}

template <class Model>
void load(const Safetensors& file, Model& model, const std::string& prefix) {
  load(file, model, LoadOptions{.prefix = prefix});
}

template <class Model>
void load(const Path& path, Model& model, const LoadOptions& options = {}) {
  load(Safetensors::read(path), model, options);
}

template <class Model>
void load(const Path& path, Model& model, const std::string& prefix) {
  load(Safetensors::read(path), model, prefix);
}

}  // namespace vrnn
