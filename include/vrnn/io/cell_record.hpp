#pragma once

#include "vrnn/io/cell_signature.hpp"
#include "vrnn/nn/recurrent_weights.hpp"

namespace vrnn::detail {

/// What a file states about a recurrent layer's cell. Its text is "<signature> <zoneout> <type name>".
struct CellRecord {
  static constexpr std::string_view no_zoneout = "no-zoneout", zero_zoneout = "zero-zoneout",
                                    active_zoneout = "zoneout";

  std::string signature;
  std::string zoneout;
  std::string type_name;  // only for error messages

  template <class Cell, class T>
  static CellRecord from_layer(const RecurrentWeights<Cell, T>& layer) {
    CellRecord record{std::to_string(cell_signature<Cell>), std::string(no_zoneout), get_type_name<Cell>()};
    if constexpr (HasZoneout<Cell>) {
      const bool is_active = std::ranges::any_of(layer.zoneout.each, [](double rate) { return rate != 0; });
      record.zoneout = is_active ? active_zoneout : zero_zoneout;
    }
    return record;
  }

  static CellRecord parse(const std::string& text) {
    CellRecord record;
    std::istringstream(text) >> record.signature >> record.zoneout >> record.type_name;
    return record;
  }

  [[nodiscard]] std::string to_string() const { return signature + " " + zoneout + " " + type_name; }

  /// Zoneout with probability 0 is the identity. If both cells have zoneout, the file has probabilities to compare.
  [[nodiscard]] bool is_compatible(const CellRecord& other) const {
    return signature == other.signature &&
           (zoneout == other.zoneout || zoneout == zero_zoneout || other.zoneout == zero_zoneout);
  }
};

}  // namespace vrnn::detail
