#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "vrnn/autodiff/parameter.hpp"

namespace vrnn {
template <Real T>
class Var;  // not included, so that <vrnn/stream.hpp> has no tape
}

// Classifies the types that `fields` may list.
namespace vrnn::detail {

/// A dropout probability or flag. Other libraries' files omit it, and `V{}` means that the caller did not set it.
template <class V>
struct Setting {
  V& value;
  bool is_probability = false;
};

/// A recurrent layer's biases, which files store as two for every gate.
template <class T>
struct GateBiases {
  Parameter<T>&input, &recurrent;
  std::string recurrent_name;
  size_t width;
  std::vector<size_t> unmerged_gates;  // those in `recurrent`. For the other gates, `input` holds the sum of both
};

template <class Type, template <class...> class Template>
inline constexpr bool is_specialization = false;
template <class... Arguments, template <class...> class Template>
inline constexpr bool is_specialization<Template<Arguments...>, Template> = true;

template <class Type, template <class...> class... Templates>
concept SpecializationOf = (is_specialization<std::remove_const_t<Type>, Templates> || ...);

template <class Field, class... Bases>
concept DerivedFromAny = (std::derived_from<Field, Bases> || ...);

template <class Field, class T>
concept TensorFieldOf = DerivedFromAny<Field, Tensor<T>, std::optional<Tensor<T>>>;

template <class Field>
inline constexpr bool is_var = false;
template <class T>
inline constexpr bool is_var<Var<T>> = true;

/// Stored as a tensor.
template <class Field>
concept TensorField = !std::is_const_v<Field> &&
                      (DerivedFromAny<Field, Parameter<float>, Parameter<double>> || is_var<Field> ||
                       TensorFieldOf<Field, float> || TensorFieldOf<Field, double> || TensorFieldOf<Field, Token>);

/// Stored as text in the metadata.
template <class Field>
concept ScalarField =
    std::is_arithmetic_v<Field> || std::is_enum_v<Field> || std::same_as<std::remove_const_t<Field>, std::string>;

template <class Field>
concept LeafField = TensorField<Field> || ScalarField<Field> || SpecializationOf<Field, Setting, GateBiases>;

/// Excludes pointers to arrays, whose length is unknown.
template <class Field>
concept NullableField =
    SpecializationOf<Field, std::optional, std::unique_ptr, std::shared_ptr> && requires(Field& field) { *field; };

template <class Key>
concept MapKey = std::convertible_to<const Key&, std::string_view> || std::integral<Key> || std::is_enum_v<Key>;

template <class Field>
concept MapField = MapKey<typename Field::key_type> && requires { typename Field::mapped_type; };

/// Excludes sets, whose order may depend on addresses or hashes, other libraries' tensors, and character strings.
template <class Field>
concept SequenceField = std::ranges::forward_range<Field> && !requires { typename Field::key_type; } &&
                        !requires(Field& field) { field.shape(); } && !std::convertible_to<Field&, std::string_view>;

/// A temporary of this type refers to storage elsewhere, so updating or loading it has an effect.
template <class Field>
concept NonOwningField = std::is_trivially_destructible_v<Field> || SpecializationOf<Field, std::shared_ptr>;

// Each of these is a class, so that the compiler reports a type once and not once for every kind of traversal.
template <class Field>
struct UnsupportedField {
  static_assert(false,
                "vrnn: a field must have `void fields(auto& visit)`, or be a Parameter, Tensor, Var, number, enum or "
                "string, or a standard sequence, map, tuple, optional, variant or smart pointer of those");
};

template <class Field>
struct UnsupportedField<const Field> {
  static_assert(false, "vrnn: a field must not be const, because update and load write to it");
};

template <class Field>
struct TemporaryField {
  static_assert(false, "vrnn: a field must not be a temporary, because update and load would write to the copy");
};

template <class Model>
struct UnsupportedModel {
  static_assert(false,
                "vrnn: a model needs `void fields(auto& visit)`, which calls visit(\"name\", part) for each part");
};

}  // namespace vrnn::detail
