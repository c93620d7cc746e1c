#pragma once

#include <map>
#include <string>

#include "vrnn/autodiff/parameter.hpp"

namespace vrnn::detail {

/// Parameters by name. Assignment assigns to each existing element, where std::map would replace it and so lose the
/// identity by which gradients find it.
template <Real T>
class ParameterMap : public std::map<std::string, Parameter<T>, std::less<>> {
 public:
  ParameterMap() = default;
  ParameterMap(const ParameterMap&) = default;
  ParameterMap(ParameterMap&&) noexcept = default;
  ~ParameterMap() = default;

  ParameterMap& operator=(ParameterMap other) noexcept {
    std::erase_if(*this, [&](const auto& entry) { return !other.contains(entry.first); });
    this->merge(other);  // leaves in `other` the names that both have
    for (auto& [name, parameter] : other) this->find(name)->second = std::move(parameter);
    return *this;
  }
};

}  // namespace vrnn::detail
