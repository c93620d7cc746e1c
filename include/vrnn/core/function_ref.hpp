#pragma once

#include "vrnn/core/config.hpp"

namespace vrnn::detail {

/// A non-owning reference to a callable. It keeps the threading code out of every caller's instantiation.
template <class... Arguments>
class FunctionRef {
 public:
  template <class Body>
  FunctionRef(const Body& body)
      : body_(&body),
        invoke_([](const void* self, Arguments... arguments) { (*static_cast<const Body*>(self))(arguments...); }) {}

  void operator()(Arguments... arguments) const { invoke_(body_, arguments...); }

 private:
  const void* body_;
  void (*invoke_)(const void*, Arguments...);
};

}  // namespace vrnn::detail
