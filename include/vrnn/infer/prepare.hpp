#pragma once

#include <map>
#include <set>

#include "vrnn/nn/fields.hpp"
#include "vrnn/nn/recurrent_weights.hpp"

namespace vrnn {

struct PrepareOptions {
  Precision precision = Precision::float32;
};

namespace detail {

/// Gives a copy of a model its own copy of every part that it holds by shared_ptr. Parts that were shared within the
/// model stay shared.
class SharedPartCloner {
 public:
  template <std::copy_constructible Part>
  void visit_pointer(std::shared_ptr<Part>& pointer) {
    std::shared_ptr<void>& clone = clones_[pointer.get()];
    if (!clone) {
      originals_.push_back(pointer);
      clone = std::make_shared<Part>(*pointer);
      clones_[clone.get()] = clone;
    }
    pointer = std::static_pointer_cast<Part>(clone);
  }

 private:
  std::map<const void*, std::shared_ptr<void>> clones_;
  std::vector<std::shared_ptr<void>> originals_;  // kept alive, so that no clone reuses an address in clones_
};

/// Packs a matrix that no cell owns. One that is already packed is returned as it is.
template <class T>
std::shared_ptr<const kernel::PreparedWeights<T>> pack_matrix(const Parameter<T>& matrix, Precision precision) {
  if (const auto packed = matrix.get_packed_weights(); packed && packed->has_one_gate()) return packed;
  const size_t rows = matrix.shape()[0];
  const kernel::MatrixView<const T> view{matrix.value().data(), rows, matrix.shape()[1]};
  return std::make_shared<kernel::PreparedWeights<T>>(view, rows, 0, precision);
}

template <class T>
void prepare_parameter(Parameter<T>& parameter, Precision precision) {
  if (parameter.is_prepared()) return;
  const bool is_matrix = parameter.shape().size() == 2 && parameter.size() > 0;
  parameter.prepare(is_matrix ? pack_matrix(parameter, precision) : nullptr);
}

/// Prepares the cells and the matrices that layers declare, which are all that may lose precision.
struct LayerPreparer {
  Precision precision;

  void visit_cell(const std::string& /*name*/, auto& layer) const { layer.prepare(precision); }
  void visit_matrix(auto& matrix) const { prepare_parameter(matrix, precision); }
};

}  // namespace detail

/// An immutable snapshot of `model`, of the same type, whose matrices are packed once. It runs through the model's own
/// `operator()` in Pass::eval and Pass::sample, and its copies, threads and streams all share its weights.
///
/// A model that cannot be copied must be passed as an rvalue. Throws Error if the model is prepared already, if it
/// holds a parameter by reference, for int8 or bf16 if it is in double, for int8 if a weight is not finite, and for
/// bf16 unless has_bf16().
template <class Source>
[[nodiscard]] std::remove_cvref_t<Source> prepare_for_inference(Source&& source, const PrepareOptions& options = {}) {
  using Model = std::remove_cvref_t<Source>;
  static_assert(std::constructible_from<Model, Source>,
                "vrnn: this model cannot be copied; call prepare_for_inference(std::move(model))");
  std::set<const void*> source_parameters;
  bool is_prepared = true;
  for_each_parameter(source, [&](const std::string& /*name*/, const auto& parameter) {
    source_parameters.insert(&parameter);
    is_prepared = is_prepared && parameter.is_prepared();
  });
  require(!is_prepared || source_parameters.empty(),
          "prepare_for_inference: the model is prepared already; pass the original");
  // An rvalue is copied too if it can be, since only a copy reveals the parameters that are held by reference.
  constexpr bool copies = std::copy_constructible<Model>;
  Model model = static_cast<std::conditional_t<copies, const Model&, Source&&>>(source);
  detail::visit_fields(model, detail::SharedPartCloner());
  for_each_parameter(model, [&](const std::string& name, const auto& parameter) {
    require(!copies || !source_parameters.contains(&parameter), "prepare_for_inference: a copy of the model shares ",
            name, " with the original; hold that part by value or by shared_ptr, or prepare it separately");
  });
  detail::visit_fields(model, detail::LayerPreparer{options.precision});
  for_each_parameter(model, [](const std::string& /*name*/, auto& parameter) {
    detail::prepare_parameter(parameter, Precision::float32);
  });
  return model;
}

}  // namespace vrnn
