#include "support/support.hpp"

using namespace test;

namespace {

/// What the speed of a cell depends on.
struct PlanSummary {
  size_t stage_count, loop_count, step_gemm_count;
  bool is_merged, is_in_place = true, guards_chain_rule = false;
};

template <class Cell>
void check_plan(const char* name, const PlanSummary& expected) {
  INFO(name);
  const cell::Plan& plan = cell::EquationsOf<Cell>::plan;
  CHECK(plan.stages == expected.stage_count);
  CHECK(plan.loops.size() == expected.loop_count);
  CHECK(plan.blocks.size() == expected.step_gemm_count);
  CHECK(plan.merged == expected.is_merged);
  CHECK(plan.in_place == expected.is_in_place);
  CHECK(plan.guards_chain_rule == expected.guards_chain_rule);
}

template <Name... Names>
struct SumOfGates {
  static constexpr auto step() { return sym::next(sym::set<"h">((tanh(sym::gate<Names>) + ...))); }
};

}  // namespace

TEST_CASE("each library cell has its expected plan") {
  // Stage 0 precedes the first GEMM, and has no loop in these cells.
  check_plan<LSTM>("LSTM", {2, 1, 1, true});
  check_plan<PeepholeLSTM>("PeepholeLSTM", {2, 1, 1, true});
  check_plan<Zoneout<LSTM>>("Zoneout<LSTM>", {2, 1, 1, true});
  check_plan<ProjectedLSTM>("ProjectedLSTM", {3, 2, 2, true});
  check_plan<LayerNormLSTM>("LayerNormLSTM", {4, 3, 1, true});
  check_plan<GRU>("GRU", {2, 1, 1, false});
  check_plan<ResetBeforeGRU>("ResetBeforeGRU", {3, 2, 2, true});
  check_plan<RNN>("RNN", {2, 1, 1, true});
  check_plan<ReluRNN>("ReluRNN", {2, 1, 1, true, true, true});
  static_assert(std::same_as<cell::EquationsOf<LSTM>, cell::EquationsOf<WeightDrop<VariationalDropout<LSTM>>>>);
}

TEST_CASE("a cell may have 16 gates") {
  using Cell = SumOfGates<"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n", "o", "p">;
  check_plan<Cell>("16 gates", {2, 1, 1, true});
  CHECK(RecurrentWeights<Cell>({.input = 2, .hidden = 3}).weight_hh.shape() == Shape{48, 3});
}
