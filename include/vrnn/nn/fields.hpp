#pragma once

#include <typeinfo>
#include <unordered_set>

#include "vrnn/nn/field_traits.hpp"

// A model lists its parts once, in `void fields(auto& visit)`, by calling `visit("name", part)`. Optimisers, files and
// the gradient checker all find the parameters that way.
namespace vrnn {
namespace detail {

// Not inlined, since each traversal of each model would otherwise compile its own string handling.
[[gnu::noinline]] inline std::string join_name(std::string_view prefix, std::string_view name,
                                               std::string_view suffix) {
  return std::string(prefix).append(name).append(suffix);
}

[[gnu::noinline]] inline std::string get_layer_suffix(size_t layer, bool is_reverse) {
  return join_name("_l", std::to_string(layer), is_reverse ? "_reverse" : "");
}

/// Calls `leaf(name, field)` for each leaf field that `leaf` accepts, with PyTorch's names. A field that is listed
/// twice is passed twice. `leaf` may also define `visit_cell`, `visit_matrix`, `visit_pointer`, `visit_variant` and
/// `visit_container`.
template <class Leaf>
struct Visitor {
  Leaf& leaf;
  std::string prefix{}, suffix{};
  size_t layer = 0;
  bool is_reverse = false;

  template <class Field>
  void operator()(std::string_view name, Field&& field) const {
    visit_argument(join_name(name, "", ""), std::forward<Field>(field), std::nullopt);
  }

  /// The weights of a GEMM, or an embedding table: prepare_for_inference may quantize them.
  template <class T>
  void matrix(std::string_view name, Parameter<T>& weights) const {
    if constexpr (requires { leaf.visit_matrix(weights); }) leaf.visit_matrix(weights);
    (*this)(name, weights);
  }

  /// A dropout probability.
  void rate(std::string_view name, double& value) const { (*this)(name, Setting<double>{value, true}); }

  template <class V>
  void setting(std::string_view name, V& value) const {
    (*this)(name, Setting<V>{value});
  }

  template <class T>
  void biases(Parameter<T>& input, Parameter<T>& recurrent, size_t width, std::vector<size_t> unmerged_gates) const {
    GateBiases<T> both{input, recurrent, join_name(prefix, "bias_hh", suffix), width, std::move(unmerged_gates)};
    if constexpr (requires { leaf(prefix, both); }) {
      (*this)("bias_ih", both);
    } else {
      (*this)("bias_ih", input);
      if (recurrent.size() > 0) (*this)("bias_hh", recurrent);
    }
  }

  void record_cell(auto& weights) const {
    if constexpr (requires { leaf.visit_cell(prefix, weights); })
      leaf.visit_cell(join_name(prefix, "cell", suffix), weights);
  }

  /// A recurrent layer has the index as a suffix, as in "weight_ih_l2", and any other part as a prefix: "2.weight".
  template <class Part>
  void nth_layer(size_t index, Part&& part) const {
    visit_argument(std::to_string(index), std::forward<Part>(part), index);
  }

  void reversed(auto& part) const {
    Visitor inner{leaf, prefix, "", layer, true};
    part.fields(inner);
  }

  /// For a recurrent layer's own fields, whose names end as in weight_ih_l1_reverse.
  [[nodiscard, gnu::noinline]] Visitor in_layer() const {
    return {leaf, join_name(prefix, "", ""), get_layer_suffix(layer, is_reverse)};
  }

 private:
  using ElementIndex = std::optional<size_t>;  // set for an element of a sequence or tuple

  [[nodiscard, gnu::noinline]] Visitor make_child(const std::string& name) const {
    return {leaf, join_name(prefix, name, name.empty() ? "" : ".")};
  }

  template <class Field>
  void visit_argument(const std::string& name, Field&& field, ElementIndex index) const {
    if constexpr (ScalarField<Field>) {
      visit_field(name, std::as_const(field), index);  // a temporary: load can only compare with it
    } else if constexpr (std::is_lvalue_reference_v<Field> || NonOwningField<Field>) {
      visit_field(name, field, index);
    } else {
      static_cast<void>(TemporaryField<Field>{});
    }
  }

  template <class Field>
  void visit_field(const std::string& name, Field& field, ElementIndex index) const {
    if constexpr (requires(Visitor& inner) { field.fields(inner); }) {
      const bool has_layer_suffix = index && requires { field.is_recurrent_layer; };
      Visitor inner = make_child(has_layer_suffix ? "" : name);
      if (has_layer_suffix) inner.layer = *index;
      inner.is_reverse = index && is_reverse;
      field.fields(inner);
    } else if constexpr (LeafField<Field>) {
      if constexpr (requires { leaf(name, field); }) leaf(join_name(prefix, name, suffix), field);
    } else if constexpr (NullableField<Field>) {
      visit_nullable(name, field, index);
    } else if constexpr (SpecializationOf<Field, std::reference_wrapper>) {
      visit_field(name, field.get(), index);
    } else if constexpr (SpecializationOf<Field, std::variant>) {
      if constexpr (requires { leaf.visit_variant(name, field.index()); }) {
        leaf.visit_variant(make_child(name).prefix + "variant_index", field.index());
      }
      std::visit([&](auto& alternative) { visit_field(name, alternative, index); }, field);
    } else if constexpr (SpecializationOf<Field, std::tuple, std::pair>) {
      const Visitor child = make_child(name);
      unroll<std::tuple_size_v<Field>>([&](auto k) { child.nth_layer(k, std::get<k>(field)); });
    } else if constexpr (MapField<Field>) {
      visit_map(name, field);
    } else if constexpr (SequenceField<Field>) {
      visit_sequence(name, field);
    } else if constexpr (!std::same_as<std::remove_const_t<Field>, std::monostate>) {
      static_cast<void>(UnsupportedField<Field>{});
    }
  }

  void visit_nullable(const std::string& name, auto& field, ElementIndex index) const {
    if (!field) {
      report_container(name, 0, [](size_t) { return std::string(); });
      return;
    }
    if constexpr (requires { leaf.visit_pointer(field); }) leaf.visit_pointer(field);
    auto& target = *field;
#ifdef __cpp_rtti
    using Target = std::remove_cvref_t<decltype(target)>;
    if constexpr (std::is_polymorphic_v<Target>) {
      require(typeid(target) == typeid(Target), "fields: ", prefix, name,
              " points to a derived class, whose own fields are unreachable from its base; use a std::variant");
    }
#endif
    visit_field(name, target, index);
  }

  void visit_sequence(const std::string& name, auto& sequence) const {
    const Visitor child = make_child(name);
    size_t count = 0;
    for (auto&& element : sequence) child.nth_layer(count++, static_cast<decltype(*std::begin(sequence))>(element));
    report_container(name, count, [](size_t k) { return std::to_string(k); });
  }

  /// Visits in order of name, so that the order does not depend on a hash function.
  template <class Map>
  void visit_map(const std::string& name, Map& map) const {
    std::vector<std::pair<std::string, decltype(std::addressof(map.begin()->second))>> entries;
    entries.reserve(map.size());
    for (auto&& [key, value] : map) {
      if constexpr (std::convertible_to<const typename Map::key_type&, std::string_view>) {
        entries.emplace_back(std::string_view(key), std::addressof(value));
      } else {
        entries.emplace_back(std::to_string(static_cast<std::int64_t>(key)), std::addressof(value));
      }
    }
    std::ranges::sort(entries);
    const Visitor child = make_child(name);
    for (const auto& [key, value] : entries) child(key, *value);
    report_container(name, entries.size(), [&](size_t k) { return entries[k].first; });
  }

  /// Lets `load` detect a file that has more elements than the container.
  void report_container(const std::string& name, size_t size, auto get_element_name) const {
    if constexpr (requires { leaf.visit_container(name, size, get_element_name); }) {
      if (!name.empty()) leaf.visit_container(prefix + name, size, get_element_name);
    }
  }
};

template <class Model, class Leaf>
void visit_fields(Model& model, Leaf&& leaf, const std::string& prefix = "") {
  using MutableModel = std::remove_const_t<Model>;
  if constexpr (LeafField<MutableModel>) {
    static_cast<void>(UnsupportedModel<MutableModel>{});
  } else {
    // The cast lets one non-const `fields` serve for reading too.
    Visitor<std::remove_reference_t<Leaf>>{leaf, prefix}("", const_cast<MutableModel&>(model));
  }
}

}  // namespace detail

/// Calls `body(name, parameter)` once for each of the model's parameters. A shared one has the first of its names.
template <class Model, class Body>
void for_each_parameter(Model& model, Body body) {
  std::unordered_set<const void*> visited;
  detail::visit_fields(model, [&]<class T>(const std::string& name, Parameter<T>& parameter) {
    if (!visited.insert(&parameter).second) return;
    body(name, static_cast<std::conditional_t<std::is_const_v<Model>, const Parameter<T>, Parameter<T>>&>(parameter));
  });
}

template <class Model>
size_t parameter_count(const Model& model) {
  size_t count = 0;
  for_each_parameter(model, [&](const std::string&, const auto& parameter) { count += parameter.size(); });
  return count;
}

template <class Model>
void freeze(Model& model, bool frozen = true) {
  for_each_parameter(model, [=](const std::string&, auto& parameter) { parameter.frozen = frozen; });
}

}  // namespace vrnn
