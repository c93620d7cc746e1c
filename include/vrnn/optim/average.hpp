#pragma once

#include <optional>

#include "vrnn/core/finite.hpp"
#include "vrnn/core/parallel.hpp"
#include "vrnn/optim/parameter_tables.hpp"

namespace vrnn {

/// A running average of a model's weights: of all that it is shown equally or, with a decay, exponentially.
class WeightAverage {
 public:
  template <class Model>
  explicit WeightAverage(const Model& model, std::optional<double> decay = {}) : decay_(decay), tables_(model) {
    require(!decay || (detail::is_finite(*decay) && *decay >= 0 && *decay < 1), "WeightAverage: the decay is ",
            decay.value_or(0), ", but must be at least 0 and below 1");
  }

  template <class Model>
  void add(const Model& model) {
    for_each(model, [&]<class T>(const Parameter<T>& parameter, auto& entry) {
      const size_t count = ++entry.updates;
      const auto weight = static_cast<T>(decay_ && count > 1 ? 1 - *decay_ : 1 / static_cast<double>(count));
      const auto blend = [=, weights = parameter.value().data(), averages = entry.tensors[0].data()](detail::Range r) {
        kernel::dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
          const auto interpolate = [=](const V& average, const V& current)
                                       VRNN_INLINE_LAMBDA { return average + weight * (current - average); };
          kernel::map_row<V>(r.size(), averages + r.begin, interpolate, averages + r.begin, weights + r.begin);
        });
      };
      detail::parallel_ranges(parameter.size(), detail::element_work, blend, detail::cache_line);
    });
  }

  /// A copy of the model with the averaged weights, or with its own if nothing has been added yet. Throws if
  /// the copy would share parameters with `source`, as through a shared_ptr. Pass an rvalue to overwrite them.
  template <class Source>
  [[nodiscard]] std::remove_cvref_t<Source> applied_to(Source&& source) {
    std::vector<const void*> source_parameters;
    if constexpr (std::is_lvalue_reference_v<Source>) {
      for_each_parameter(
          source, [&](const std::string& /*name*/, const auto& parameter) { source_parameters.push_back(&parameter); });
    }
    std::remove_cvref_t<Source> model = std::forward<Source>(source);
    for_each_parameter(model, [&](const std::string& name, const auto& parameter) {
      require(!std::ranges::contains(source_parameters, &parameter), "applied_to: a copy of the model shares ", name,
              " with the original, whose weights would be overwritten; pass a deep copy as an rvalue");
    });
    for_each(model, [](auto& parameter, const auto& entry) {
      if (entry.updates > 0) parameter.value() = entry.tensors[0];
    });
    return model;
  }

  void fields(auto& visit) { tables_.fields(visit); }

 private:
  void for_each(auto& model, auto body) {
    tables_.for_each<float>(model, body);
    tables_.for_each<double>(model, body);
  }

  std::optional<double> decay_;
  detail::ParameterTables<1> tables_;
};

}  // namespace vrnn
