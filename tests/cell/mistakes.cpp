// Each cell and model here has one mistake. mistakes.py checks that each gets one error, with the words in its comment.
#include <set>
#include <vrnn/stream.hpp>

using namespace vrnn;
using namespace vrnn::sym;

// clang-format off
// says: needs a `static constexpr auto step()`
struct NoStep {};
// says: step() must return next(
struct NoNext { static constexpr auto step() { return tanh(gate<"h">); } };
// says: reads a state with prev<> that next() does not set
struct Unset { static constexpr auto step() { return next(set<"h">(gate<"h"> * prev<"c">)); } };
// says: sets the same state twice
struct Twice { static constexpr auto step() { return next(set<"h">(gate<"a">), set<"h">(gate<"b">)); } };
// says: never uses its input
struct Deaf { static constexpr auto step() { return next(set<"h">(tanh(prev<"h">))); } };
// says: input<>() takes only x
struct WrongOperand { static constexpr auto step() { return next(set<"h">(gate<"a"> + input<"b">(prev<"h">))); } };
// says: multiply two different operands
struct Reused { static constexpr auto step() { return next(set<"h">(gate<"a"> + recurrent<"a">(tanh(prev<"h">)))); } };
// says: must list each gate
struct Unlisted : LSTM { static constexpr Gates<"i", "f", "g"> gates{}; };
// says: mixes values of the hidden width
struct Mixed { static constexpr auto step() { return next(set<"h">(project(gate<"a">) + gate<"b">)); } };
// says: each need a name of their own
struct Clash { static constexpr auto step() { return next(set<"h">(gate<"a"> * gain<"v"> + offset<"v">)); } };
// says: at most 16 gates
template <Name... Names> struct SumOfGates { static constexpr auto step() { return next(set<"h">((gate<Names> + ...))); } };
using TwentyGates = SumOfGates<"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n", "o", "p", "q", "r", "s", "t">;
// says: at most 192 distinct subexpressions
struct Deep { static constexpr auto step() { return []<size_t... I>(std::index_sequence<I...>) { return next(set<"h">((gate<"a"> + ... + (constant<I> * x)))); }(std::make_index_sequence<70>{}); } };
// says: must be written as constant<2>
struct Number { static constexpr auto step() { return next(set<"h">(tanh(2 * gate<"a">))); } };
// clang-format on

template <class... Cells>
void use() {
  (RecurrentWeights<Cells>({.input = 1, .hidden = 1}), ...);
}
template void
use<NoStep, NoNext, Unset, Twice, Deaf, WrongOperand, Reused, Unlisted, Mixed, Clash, TwentyGates, Deep, Number>();

template <class Field>
struct Model {
  Field field;
  void fields(auto& visit) { visit("field", field); }
};

struct NoFields {
  Parameter<float> weight;
};

struct ListsCopy {
  Parameter<float> weight;
  void fields(auto& visit) { visit("weight", Parameter<float>(weight)); }
};

// Each model is traversed twice, and must still get one error.
template <class... Fields>
void traverse(Model<Fields>&... models) {
  (parameter_count(models), ...);
  (freeze(models), ...);
}
// says: a field must have `void fields(auto& visit)`
template void traverse(Model<NoFields>&);
// says: a field must have `void fields(auto& visit)`
template void traverse(Model<std::vector<Parameter<float>*>>&);
// says: a field must have `void fields(auto& visit)`
template void traverse(Model<std::set<std::shared_ptr<Parameter<float>>>>&);
// says: a field must have `void fields(auto& visit)`
template void traverse(Model<std::unique_ptr<Parameter<float>[]>>&);
// says: a field must not be const
template void traverse(Model<std::shared_ptr<const LinearWeights<float>>>&);
// says: a field must not be a temporary
template void traverse(Model<ListsCopy>&);
