#pragma once

#include <tuple>

#include "vrnn/nn/fields.hpp"

namespace vrnn::detail {

/// `Count` tensors and a counter beside each of a model's parameters, found by name so that they serve its copies too.
template <size_t Count>
class ParameterTables {
 public:
  template <class T>
  struct Entry {
    std::string name;
    std::array<Tensor<T>, Count> tensors{};
    size_t updates = 0;
  };

  template <class Model>
  explicit ParameterTables(const Model& model) {
    std::vector<const void*> seen;
    for_each_parameter(model, [&]<class T>(const std::string& name, const Parameter<T>& parameter) {
      if (std::ranges::contains(seen, &parameter)) return;  // listed twice, but to be updated once
      seen.push_back(&parameter);
      auto& entries = std::get<std::vector<Entry<T>>>(entries_);
      require(!std::ranges::contains(entries, name, &Entry<T>::name), "the model has two parameters named ", name);
      for (Tensor<T>& tensor : entries.emplace_back(Entry<T>{name}).tensors) tensor = zeros<T>(parameter.shape());
    });
  }

  /// Calls `body(parameter, entry)` once for each parameter of type T.
  template <class T, class Model, class Body>
  void for_each(Model& model, Body body) {
    auto& entries = std::get<std::vector<Entry<T>>>(entries_);
    std::vector<std::pair<Parameter<T>*, Entry<T>*>> pairs;  // all are checked before any is changed
    visit_fields(model, [&](const std::string& name, Parameter<T>& parameter) {
      if (std::ranges::contains(pairs, &parameter, [](const auto& pair) { return pair.first; })) return;
      const auto entry = std::ranges::find(entries, name, &Entry<T>::name);
      require(entry != entries.end(), "the optimiser was made for another model, without ", name);
      for (const Tensor<T>& tensor : entry->tensors)
        require_shape("the optimiser", name, parameter.shape(), tensor.shape());
      pairs.emplace_back(&parameter, &*entry);
    });
    for (const auto& [parameter, entry] : pairs) body(*parameter, *entry);
  }

  void fields(auto& visit) {
    const auto visit_all = [&](auto& entries) {
      for (auto& entry : entries) {
        visit(entry.name + ".updates", entry.updates);
        for (size_t k = 0; k != Count; ++k) visit(entry.name + "." + std::to_string(k), entry.tensors[k]);
      }
    };
    visit_all(std::get<0>(entries_));
    visit_all(std::get<1>(entries_));
  }

 private:
  std::tuple<std::vector<Entry<float>>, std::vector<Entry<double>>> entries_;
};

}  // namespace vrnn::detail
