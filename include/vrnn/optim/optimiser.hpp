#pragma once

#include "vrnn/optim/gradient_validation.hpp"
#include "vrnn/optim/parameter_tables.hpp"
#include "vrnn/optim/rules.hpp"

namespace vrnn {

/// Applies an update rule to a model, in one pass over memory. The rule's settings, such as `rate`, are its members.
template <class Rule>
class Optimiser : public Rule {
 public:
  template <class Model>
  Optimiser(const Model& model, const Rule& rule) : Rule(rule), tables_(model) {
    Rule::check();
  }

  /// Parameters that are frozen or have no gradient stay as they are. Throws, and changes nothing, if a gradient is not
  /// finite or belongs to a parameter that `model` does not list.
  template <class Model, Real T>
  void update(Model& model, const Gradients<T>& gradients) {
    if (const Gradient<T>* unlisted = detail::find_unlisted_gradient(model, gradients)) {
      fail("update: there is a gradient for a parameter of shape ", detail::Dims{unlisted->get_dense_shape()},
           " that the model does not list. Either `fields` omits it, or the gradients belong to another model or to a "
           "copy of this one. To train only a part of a model, freeze the rest or call update_part(part, gradients)");
    }
    update_part(model, gradients);
  }

  /// As `update`, but ignores the gradients of parameters outside `part`. Throws if all are outside it,
  /// unless the whole part is frozen.
  template <class Model, Real T>
  void update_part(Model& part, const Gradients<T>& gradients) {
    Rule::check();
    bool has_gradient = false, is_trainable = false;
    tables_.template for_each<T>(part, [&](const Parameter<T>& parameter, auto& /*entry*/) {
      if (gradients.find(parameter)) has_gradient = true;
      if (!parameter.frozen) is_trainable = true;
    });
    require(has_gradient || !is_trainable || gradients.entries.empty(),
            "update_part: no parameter of the part has a gradient; the gradients belong to another model, "
            "or to a copy of this one");
    detail::require_finite_gradients(part, gradients);
    tables_.template for_each<T>(part, [&](Parameter<T>& parameter, auto& entry) {
      const Gradient<T>* gradient = gradients.find(parameter);
      if (!gradient || parameter.frozen) return;
      const auto step = Rule::template step<T>(++entry.updates);
      T* const weights = parameter.value().data();
      for_each_segment(*gradient, [&](size_t offset, const T* values, size_t count) {
        std::array<T*, Rule::moments> moments;
        for (size_t k = 0; k != Rule::moments; ++k) moments[k] = entry.tensors[k].data() + offset;
        update_segment(step, weights + offset, values, static_cast<T>(gradients.scale), moments, count);
      });
    });
  }

  void fields(auto& visit) {
    visit("rate", this->rate);
    tables_.fields(visit);
  }

 private:
  /// Calls `body(offset, values, count)` over the whole parameter, but for zero rows that would change nothing.
  template <class T, class Body>
  void for_each_segment(const Gradient<T>& gradient, Body body) const {
    const T* values = gradient.values.data();
    const size_t size = gradient.parameter->size();
    if (!gradient.rows) {
      return detail::parallel_ranges(
          size, detail::element_work, [&](detail::Range r) { body(r.begin, values + r.begin, r.size()); },
          detail::cache_line);
    }
    const std::vector<size_t>& rows = *gradient.rows;
    const size_t height = gradient.parameter->shape()[0], width = size / height;
    const bool only_used = Rule::ignores_zero_gradients();
    const std::vector<T> zero(width);
    detail::parallel_ranges(only_used ? rows.size() : height, width * detail::element_work, [&](detail::Range range) {
      for (size_t i = range.begin; i < range.end; ++i) {
        const size_t row = only_used ? rows[i] : i;
        const auto index = static_cast<size_t>(std::ranges::lower_bound(rows, row) - rows.begin());
        body(row * width, index < rows.size() && rows[index] == row ? values + index * width : zero.data(), width);
      }
    });
  }

  template <class T, class Step>
  static void update_segment(Step step, T* weights, const T* gradient, T scale, std::array<T*, Rule::moments> moments,
                             size_t count) {
    kernel::dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
      kernel::for_each_vector<V>(count, [&](size_t i, kernel::LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
        std::array<V, Rule::moments> state;
        detail::unroll<Rule::moments>([&](size_t k) VRNN_INLINE_LAMBDA { state[k] = lanes.load(moments[k] + i); });
        lanes.store(weights + i, step(lanes.load(weights + i), lanes.load(gradient + i) * scale, state));
        detail::unroll<Rule::moments>([&](size_t k) VRNN_INLINE_LAMBDA { lanes.store(moments[k] + i, state[k]); });
      });
    });
  }

  detail::ParameterTables<Rule::moments> tables_;
};

using Sgd = Optimiser<rule::Sgd>;
using Momentum = Optimiser<rule::Momentum>;
using Adam = Optimiser<rule::Adam>;
using AdamW = Optimiser<rule::AdamW>;

/// Scales the gradients down, if necessary, so that their norm is at most `limit`. Returns the norm before clipping.
/// Throws if it is not finite. `update` reuses that check.
template <Real T>
double clip_norm(Gradients<T>& gradients, double limit) {
  require(!detail::is_nan(limit) && limit > 0, "clip_norm: limit must be above 0, got ", limit);
  gradients.cache_norm();
  const double norm = gradients.norm();
  require(detail::is_finite(norm), "clip_norm: the gradients are not finite");
  gradients *= std::min(1.0, limit / (norm + 1e-6));
  return norm;
}

}  // namespace vrnn
