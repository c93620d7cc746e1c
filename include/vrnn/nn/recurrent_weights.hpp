#pragma once

#include "vrnn/cell/lower.hpp"
#include "vrnn/dropout/variational.hpp"
#include "vrnn/dropout/weight_drop.hpp"
#include "vrnn/dropout/zoneout.hpp"
#include "vrnn/nn/cell_weights.hpp"
#include "vrnn/sequence/inference.hpp"

namespace vrnn {

// What an option is when the cell lacks its wrapper. Setting it then fails to compile, with this name in the error.
// clang-format off
struct NeedsVariationalDropoutAroundTheCell {};
struct NeedsZoneoutAroundTheCell {};
struct NeedsWeightDropAroundTheCell {};
// clang-format on

namespace detail {
template <class Cell>
using DropoutOption = std::conditional_t<HasDropout<Cell>, DropoutRates, NeedsVariationalDropoutAroundTheCell>;
template <class Cell>
using ZoneoutOption =
    std::conditional_t<HasZoneout<Cell>, ZoneoutRates<cell::EquationsOf<Cell>::plan.states>, NeedsZoneoutAroundTheCell>;
template <class Cell>
using WeightDropOption = std::conditional_t<HasWeightDrop<Cell>, double, NeedsWeightDropAroundTheCell>;
}  // namespace detail

/// A Recurrent layer without the means to run it: enough to load, and to build a Stream from.
template <class Cell, Real T = float>
class RecurrentWeights : public CellWeights<T> {
 public:
  using Equations = cell::EquationsOf<Cell>;
  static constexpr bool is_recurrent_layer = true;

  struct Options {
    size_t input = 0, hidden = 0;
    size_t projection = 0;  ///< the output's width, for a cell that projects
    detail::DropoutOption<Cell> dropout{};
    detail::ZoneoutOption<Cell> zoneout{};
    detail::WeightDropOption<Cell> weight_drop{};
    bool bias = true;
    bool learn_initial_state = false;  ///< otherwise it is zero
    std::optional<double> init{};      ///< weights start uniform within this; by default 1 / sqrt(hidden)
  };

  [[no_unique_address]] detail::DropoutOption<Cell> dropout;
  [[no_unique_address]] detail::ZoneoutOption<Cell> zoneout;
  [[no_unique_address]] detail::WeightDropOption<Cell> weight_drop;

  explicit RecurrentWeights(const Options& options, Key key = Key())
      : CellWeights<T>(Equations::plan, sizes_of(options), options.bias, options.learn_initial_state,
                       detail::init_bound(options.init, options.hidden), key),
        dropout(options.dropout),
        zoneout(options.zoneout),
        weight_drop(options.weight_drop) {
    check_rates();
  }

  void fields(auto& visit) {
    auto own = visit.in_layer();
    own.record_cell(*this);
    this->visit_weights(own);
    // A probability that cannot apply to the cell is not listed, so `load` ignores it in a file.
    if constexpr (detail::HasDropout<Cell>) {
      if (has_input_gemm) own.rate("dropout_input", dropout.input);
      if (has_recurrent_gemm) own.rate("dropout_state", dropout.state);
      own.rate("dropout_output", dropout.output);
      own.setting("dropout_per_gate", dropout.per_gate);
    }
    if constexpr (detail::HasWeightDrop<Cell> && has_recurrent_gemm) own.rate("weight_drop", weight_drop);
    if constexpr (detail::HasZoneout<Cell>) {
      for (size_t s = 0; s < zoneout.each.size(); ++s) {
        own.rate("zoneout_" + std::string(Equations::plan.nodes[s].name), zoneout.each[s]);
      }
    }
  }

  /// Null unless prepare_for_inference prepared this layer as it is now.
  [[nodiscard]] const sequence::PreparedLayer<T>* find_prepared_layer() const {
    if (!this->is_preparation_current()) return nullptr;
    const sequence::PreparedLayer<T>& layer = *this->preparation_.layer;
    if constexpr (detail::HasZoneout<Cell>) {
      for (size_t i = 0; i < Equations::plan.nodes.size(); ++i) {
        if (Equations::plan.nodes[i].kind != cell::Kind::noise) continue;
        if (layer.constants[layer.layout->slots[i].row * layer.stride] != get_zoneout_probability(i)) return nullptr;
      }
    }
    return &layer;
  }

  /// For streams: the prepared layer to share, or else a new one in `precision`. Throws Error if a shape is wrong.
  [[nodiscard]] std::shared_ptr<const sequence::PreparedLayer<T>> get_prepared_layer(
      Precision precision = Precision::float32) const {
    if (find_prepared_layer()) return this->preparation_.layer;
    this->check_shapes();
    check_rates();
    constexpr const cell::Plan& plan = Equations::plan;
    const cell::Sizes sizes = this->sizes();
    const size_t stride = detail::round_up(std::max(sizes.hidden, sizes.projected), kernel::get_lane_count<T>());
    const auto layer = std::make_shared<sequence::PreparedLayer<T>>(&sequence::program<Equations, T, false>,
                                                                    &sequence::slot_layout<Equations>, sizes, stride);
    layer->run = &sequence::run_inference<T>;
    for (const cell::Kind kind : sequence::gemm_kinds) {
      const Parameter<T>& matrix = this->matrix(kind);
      if (matrix.size() == 0) continue;
      const bool projects = kind == cell::Kind::projection;
      layer->weights[kind] = std::make_shared<kernel::PreparedWeights<T>>(
          kernel::MatrixView<const T>{matrix.value().data(), matrix.shape()[0], matrix.shape()[1]},
          projects ? sizes.projected : sizes.hidden, projects ? 0 : stride, precision);
    }
    layer->constants.assign(layer->layout->constant_row_count * stride, 0);
    for (size_t i = 0; i < plan.nodes.size(); ++i) {
      const cell::Node& node = plan.nodes[i];
      const auto get_row = [&](size_t row) { return layer->constants.data() + row * stride; };
      if (node.is_learned()) {
        const auto [parameter, offset] = this->place_of(node);
        std::copy_n(parameter.value().data() + offset, sizes[node.width], get_row(layer->layout->slots[i].row));
      } else if (node.kind == cell::Kind::state && this->initial_state(i)) {
        std::copy_n(this->initial_state(i)->value().data(), sizes[node.width], get_row(i));
      } else if (node.kind == cell::Kind::noise) {
        std::fill_n(get_row(layer->layout->slots[i].row), stride, get_zoneout_probability(i));
      }
    }
    return layer;
  }

  /// For prepare_for_inference: packs the matrices in place, and makes every parameter immutable.
  void prepare(Precision precision) {
    if (find_prepared_layer()) return;
    const auto layer = get_prepared_layer(precision);
    this->weight_ih.prepare(layer->weights[cell::Kind::input_product]);
    this->weight_hh.prepare(layer->weights[cell::Kind::recurrent_product]);
    this->weight_hr.prepare(layer->weights[cell::Kind::projection]);
    this->preparation_ = {layer, {}};
    this->for_each_own_parameter([&](Parameter<T>& parameter) {
      if (!parameter.is_prepared()) parameter.prepare(nullptr);
      this->preparation_.sources.push_back(parameter.storage());
    });
  }

 protected:
  /// Of the state that a noise node belongs to.
  [[nodiscard]] T get_zoneout_probability([[maybe_unused]] size_t node) const {
    if constexpr (detail::HasZoneout<Cell>) {
      return static_cast<T>(zoneout.each[Equations::plan.state(Equations::plan.nodes[node].name)]);
    }
    return 0;
  }

  void check_rates() const {
    if constexpr (detail::HasDropout<Cell>) {
      detail::require_rate("Recurrent: dropout.input", dropout.input);
      detail::require_rate("Recurrent: dropout.state", dropout.state);
      detail::require_rate("Recurrent: dropout.output", dropout.output);
      require(has_input_gemm || dropout.input == 0, "Recurrent: dropout.input is ", dropout.input,
              ", but the cell has no input<>() GEMM to mask");
      require(has_recurrent_gemm || dropout.state == 0, "Recurrent: dropout.state is ", dropout.state,
              ", but the cell has no recurrent<>() GEMM to mask");
    }
    if constexpr (detail::HasWeightDrop<Cell>) {
      detail::require_rate("Recurrent: weight_drop", weight_drop);
      require(has_recurrent_gemm || weight_drop == 0, "Recurrent: weight_drop is ", weight_drop,
              ", but the cell has no recurrent<>() weights to mask");
    }
    if constexpr (detail::HasZoneout<Cell>) {
      for (const double rate : zoneout.each) detail::require_rate("Recurrent: zoneout", rate);
    }
  }

 private:
  static constexpr bool has_input_gemm = Equations::plan.gates(cell::Kind::input_product).size() > 0;
  static constexpr bool has_recurrent_gemm = Equations::plan.gates(cell::Kind::recurrent_product).size() > 0;

  static cell::Sizes sizes_of(const Options& options) {
    constexpr bool projects = Equations::plan.projects();
    require(projects || options.projection == 0, "Recurrent: projection is given, but the cell has no project()");
    return {detail::require_width("Recurrent: input", options.input),
            detail::require_width("Recurrent: hidden", options.hidden),
            projects ? detail::require_width("Recurrent: projection", options.projection) : options.hidden};
  }
};

}  // namespace vrnn
