#pragma once

#include "vrnn/cell/symbols.hpp"

namespace vrnn {

/// Krueger and others (2017): at each step, each state unit keeps its old value with some probability. Evaluation
/// takes the expectation.
template <class Cell>
struct Zoneout : Cell {
  static constexpr bool zones_out = true;

  static constexpr auto step() { return hold(Cell::step()); }

 private:
  template <Name... States, class... Values>
  static constexpr auto hold(cell::Next<cell::Set<States, Values>...> /*step*/) {
    return sym::next(sym::set<States>(blend<States>(Values{}))...);
  }
  static constexpr auto hold(auto faulty_step) { return faulty_step; }

  template <Name State>
  static constexpr auto blend(auto value) {
    const cell::Leaf<cell::Kind::noise, State> keep;
    return keep * sym::prev<State> + (sym::constant<1> - keep) * value;
  }
};

/// One rate for every state, or one for each in the order of the cell's `next()`.
template <size_t States>
struct ZoneoutRates {
  std::array<double, States> each{};

  constexpr ZoneoutRates(double all = 0) { each.fill(all); }
  template <class... Rates>
    requires(sizeof...(Rates) == States && States > 1)
  constexpr ZoneoutRates(Rates... rates) : each{static_cast<double>(rates)...} {}
};

namespace detail {
template <class Cell>
concept HasZoneout = Cell::zones_out;
}

}  // namespace vrnn
