#pragma once

#include "vrnn/cell/plan.hpp"
#include "vrnn/nn/linear_weights.hpp"
#include "vrnn/nn/parameter_map.hpp"
#include "vrnn/sequence/prepared_layer.hpp"

namespace vrnn {

/// The parameters that a cell's equations call for, in PyTorch's layout. Those that it does not use are empty.
template <Real T>
class CellWeights {
 public:
  Parameter<T> weight_ih;  ///< [gates * hidden, input]
  Parameter<T> weight_hh;  ///< [gates * hidden, output]
  Parameter<T> weight_hr;  ///< [projection, hidden]
  Parameter<T> bias_ih;    ///< [gates * hidden], starting at zero
  Parameter<T> bias_hh;    ///< only for the gates that have a recurrent_bias<>
  /// Each weight<>, gain<> and offset<>, and each learned initial state as "initial_h" and so on.
  detail::ParameterMap<T> vectors;

  [[nodiscard]] const cell::Plan& plan() const { return *plan_; }
  [[nodiscard]] cell::Sizes sizes() const { return sizes_; }
  [[nodiscard]] bool has_bias() const { return has_bias_; }
  [[nodiscard]] size_t input_width() const { return sizes_.input; }
  [[nodiscard]] size_t output_width() const { return sizes_[plan_->nodes[0].width]; }

  /// Throws an Error that names the parameter if one was assigned a shape other than the constructor gave it.
  [[gnu::noinline]] void check_shapes() const {
    const auto parameters = get_gate_parameters();
    for (size_t k = 0; k < parameters.size(); ++k) {
      const auto& [name, parameter] = parameters[k];
      const Shape& expected = gate_parameter_shapes_[k];
      if (expected[0] == 0 && parameter->size() == 0) continue;
      detail::require_shape("Recurrent", name, parameter->shape(), expected);
    }
    for (size_t i = 0; i < plan_->nodes.size(); ++i) {
      const cell::Node& node = plan_->nodes[i];
      if (node.is_learned() && !node.has_gate()) {
        const auto found = vectors.find(node.name);
        require(found != vectors.end(), "Recurrent: vectors has no parameter named ", node.name);
        detail::require_shape("Recurrent", node.name, found->second.shape(), {sizes_[node.width]});
      } else if (node.kind == cell::Kind::state && !vectors.empty() && initial_state(i)) {
        detail::require_shape("Recurrent", initial_name(i), initial_state(i)->shape(), {sizes_[node.width]});
      }
    }
  }

  [[nodiscard]] const Parameter<T>& matrix(cell::Kind kind) const {
    return kind == cell::Kind::input_product       ? weight_ih
           : kind == cell::Kind::recurrent_product ? weight_hh
                                                   : weight_hr;
  }

  /// The parameter that holds a learned node, and where the node starts in it.
  [[nodiscard]] std::pair<const Parameter<T>&, size_t> place_of(const cell::Node& node) const {
    if (!node.has_gate()) return {vectors.find(node.name)->second, 0};
    return {node.kind == cell::Kind::bias ? bias_ih : bias_hh, node.gate * sizes_.hidden};
  }

  /// Null unless it is learned.
  [[nodiscard, gnu::noinline]] const Parameter<T>* initial_state(size_t state) const {
    const auto found = vectors.find(initial_name(state));
    return found == vectors.end() ? nullptr : &found->second;
  }

  /// For each gate of `bias_hh`, its place in `bias_ih`. Nothing if the two do not pair up as PyTorch's do.
  [[nodiscard, gnu::noinline]] std::optional<std::vector<size_t>> unmerged_gates() const {
    std::vector<size_t> places;
    for (const std::string_view name : plan_->gates(cell::Kind::recurrent_bias)) {
      places.push_back(plan_->gates(cell::Kind::bias).find(name));
    }
    if (bias_ih.size() == 0 || std::ranges::contains(places, cell::npos)) return std::nullopt;
    return places;
  }

 protected:
  /// What prepare_for_inference made of this layer, and the parameter values that it made it from.
  struct Preparation {
    std::shared_ptr<const sequence::PreparedLayer<T>> layer;
    std::vector<std::shared_ptr<const Tensor<T>>> sources;
  };

  /// Calls `body` with each parameter, empty ones included.
  void for_each_own_parameter(this auto& self, const auto& body) {
    for (auto* parameter : {&self.weight_ih, &self.weight_hh, &self.weight_hr, &self.bias_ih, &self.bias_hh})
      body(*parameter);
    for (auto& [name, vector] : self.vectors) body(vector);
  }

  /// False if the layer is not prepared, or if a parameter was replaced afterwards.
  [[nodiscard]] bool is_preparation_current() const {
    if (!preparation_.layer) return false;
    size_t count = 0;
    bool is_current = true;
    for_each_own_parameter([&](const Parameter<T>& parameter) {
      is_current =
          is_current && count < preparation_.sources.size() && parameter.storage() == preparation_.sources[count];
      ++count;
    });
    return is_current && count == preparation_.sources.size();
  }

  Preparation preparation_;

  CellWeights(const cell::Plan& plan, cell::Sizes sizes, bool has_bias, bool learns_initial_state, double bound,
              Key key)
      : plan_(&plan), sizes_(sizes), has_bias_(has_bias) {
    using enum cell::Kind;
    require(!plan.reads_input_directly || sizes.input == sizes.hidden,
            "Recurrent: this cell uses x outside input<>(), so input (", sizes.input, ") must equal hidden (",
            sizes.hidden, ")");
    const auto rows = [&](cell::Kind kind) { return plan.gates(kind).size() * sizes.hidden; };
    weight_ih.value() = init::uniform<T>(key.fold(0), {rows(input_product), sizes.input}, bound);
    weight_hh.value() = init::uniform<T>(key.fold(1), {rows(recurrent_product), output_width()}, bound);
    weight_hr.value() = init::uniform<T>(key.fold(2), {plan.projects() ? sizes.projected : 0, sizes.hidden}, bound);
    bias_ih.value() = zeros<T>({rows(bias)});
    bias_hh.value() = zeros<T>({rows(recurrent_bias)});
    gate_parameter_shapes_ = {weight_ih.shape(), weight_hh.shape(), weight_hr.shape(), bias_ih.shape(),
                              bias_hh.shape()};
    bias_ih.frozen = bias_hh.frozen = !has_bias;
    for (size_t i = 0; i < plan.nodes.size(); ++i) {
      const cell::Node& node = plan.nodes[i];
      const Shape shape{sizes[node.width]};
      if (node.kind == state && learns_initial_state) vectors[initial_name(i)].value() = zeros<T>(shape);
      if (!node.is_learned() || node.has_gate()) continue;
      vectors[std::string(node.name)].value() = node.kind == weight ? init::uniform<T>(key.fold(3 + i), shape, bound)
                                                                    : full<T>(shape, node.kind == gain ? 1 : 0);
    }
  }

  [[gnu::cold]] void visit_weights(auto& visit) {
    check_shapes();
    if (weight_ih.size() > 0) visit("weight_ih", weight_ih);
    if (weight_hh.size() > 0) visit("weight_hh", weight_hh);
    if (auto unmerged = unmerged_gates(); has_bias_ && unmerged) {
      visit.biases(bias_ih, bias_hh, sizes_.hidden, std::move(*unmerged));
    } else if (has_bias_) {
      if (bias_ih.size() > 0) visit("bias_ih", bias_ih);
      if (bias_hh.size() > 0) visit("bias_hh", bias_hh);
    }
    if (weight_hr.size() > 0) visit("weight_hr", weight_hr);
    for (auto& [name, vector] : vectors) visit(name, vector);
  }

 private:
  [[nodiscard]] std::array<std::pair<std::string_view, const Parameter<T>*>, 5> get_gate_parameters() const {
    return {{{"weight_ih", &weight_ih},
             {"weight_hh", &weight_hh},
             {"weight_hr", &weight_hr},
             {"bias_ih", &bias_ih},
             {"bias_hh", &bias_hh}}};
  }

  [[nodiscard]] std::string initial_name(size_t state) const {
    return "initial_" + std::string(plan_->nodes[state].name);
  }

  const cell::Plan* plan_;
  cell::Sizes sizes_;
  bool has_bias_;
  std::array<Shape, 5> gate_parameter_shapes_;  // in the order of get_gate_parameters()
};

}  // namespace vrnn
