#include <ranges>

#include "support/support.hpp"

using namespace test;

namespace {

/// Saves `source` and returns `destination` after loading into it.
template <class Source, class Destination>
Destination transfer(const Source& source, Destination destination, const LoadOptions& options = {}) {
  const TemporaryDirectory directory;
  save(directory / "model", source);
  load(directory / "model", destination, options);
  return destination;
}

template <class Cell>
RecurrentWeights<Cell> make_weights(std::uint64_t seed, typename RecurrentWeights<Cell>::Options options = {}) {
  options.input = options.hidden = 3;
  return RecurrentWeights<Cell>(options, Key(seed));
}

template <class Op>
struct CellWithOp {
  static constexpr auto step() { return sym::next(sym::set<"h">(elementwise<Op>(sym::gate<"h">))); }
};

struct CustomOp : op::Tanh {};
struct OtherCustomOp : op::Relu {};
struct RenamedCustomOp : op::Tanh {
  static constexpr std::string_view saved_name = "CustomOp";
};

struct RewrittenRNN {
  static constexpr auto step() {
    using namespace sym;
    return next(set<"h">(tanh(bias<"a"> + (recurrent<"a">(stop_gradient(prev<"h">)) + input<"a">(x)))));
  }
};

struct ReorderedGRU : GRU {
  static constexpr Gates<"z", "r", "n"> gates{};
};

template <int Factor>
struct ScaledRNN {
  static constexpr auto step() { return sym::next(sym::set<"h">(sym::constant<Factor> * sym::gate<"h">)); }
};

using TiedModel = LanguageModel<RNN>;

TiedModel make_language_model(bool tied) { return {{.vocabulary = 5, .hidden = 3, .layers = 1, .tied = tied}, Key(1)}; }

Safetensors read_tied_case(const std::string& name) {
  return Safetensors::read(reference_directory() / "tied" / (name + ".safetensors"));
}

}  // namespace

TEST_CASE("a file is refused by a cell with other equations, and the model is unchanged") {
  const TemporaryDirectory directory;
  save(directory / "model", make_weights<RNN>(1));
  auto relu = make_weights<ReluRNN>(2);
  CHECK_REFUSED(load(directory / "model", relu), "cell_l0 is RNN, but the model's ReluRNN");
  CHECK(same_weights(relu, make_weights<ReluRNN>(2)));
  load(directory / "model", relu, {.allow_cell_mismatch = true});
  CHECK(same_weights(relu, make_weights<RNN>(1)));

  CHECK_REFUSED(transfer(make_weights<GRU>(1), make_weights<ResetBeforeGRU>(2)), "cell_l0 is GRU");
  CHECK_REFUSED(transfer(make_weights<GRU>(1), make_weights<ReorderedGRU>(2)), "cell_l0 is GRU");
  CHECK_REFUSED(transfer(make_weights<ScaledRNN<2>>(1), make_weights<ScaledRNN<3>>(2)), "cell_l0 is ScaledRNN<2>");
  CHECK_REFUSED(transfer(make_weights<CellWithOp<CustomOp>>(1), make_weights<CellWithOp<OtherCustomOp>>(2)),
                "cell_l0 is CellWithOp<CustomOp>");
  CHECK_REFUSED(transfer(std::tuple(make_weights<RNN>(1), make_weights<RNN>(1)),
                         std::tuple(make_weights<RNN>(1), make_weights<ReluRNN>(1))),
                "cell_l1 is RNN");
}

TEST_CASE("a file loads into a cell that computes the same function") {
  const auto plain = make_weights<RNN>(1);
  CHECK(same_weights(transfer(plain, make_weights<RewrittenRNN>(2)), plain));
  CHECK(same_weights(transfer(make_weights<CellWithOp<CustomOp>>(1), make_weights<CellWithOp<RenamedCustomOp>>(2)),
                     plain));
  const auto wrapped = transfer(plain, make_weights<WeightDrop<StepDropout<RNN>>>(2, {.dropout = {.state = 0.5}}));
  CHECK(wrapped.dropout.state == 0.5);
  CHECK(same_weights(transfer(wrapped, make_weights<RNN>(3)), plain));
}

TEST_CASE("zoneout is part of the cell unless its probability is 0") {
  using Wrapped = VariationalDropout<Zoneout<RNN>>;
  const auto plain = make_weights<RNN>(1);
  const auto active = make_weights<Wrapped>(1, {.zoneout = 0.25});
  CHECK_REFUSED(transfer(active, plain), "cell_l0 is VariationalDropout<Zoneout<RNN>>");
  CHECK_REFUSED(transfer(plain, active), "cell_l0 is RNN");
  CHECK_REFUSED(transfer(make_weights<Wrapped>(1), active), "zoneout_h_l0 is 0 in the file, but 0.25 in the model");
  CHECK(transfer(active, make_weights<Zoneout<RNN>>(2)).zoneout.each[0] == 0.25);
  CHECK(same_weights(transfer(plain, make_weights<Wrapped>(2)), plain));
  CHECK(same_weights(transfer(make_weights<Wrapped>(1), make_weights<RNN>(2)), plain));
}

TEST_CASE("cell signatures, which saved files contain, do not change") {
  CHECK(detail::cell_signature<RNN> == 13316038876369658848U);
  CHECK(detail::cell_signature<ReluRNN> == 13958011152788927281U);
  CHECK(detail::cell_signature<GRU> == 7648087945277064361U);
  CHECK(detail::cell_signature<ResetBeforeGRU> == 18441672821564956174U);
  CHECK(detail::cell_signature<LSTM> == 13263917326438619347U);
  CHECK(detail::cell_signature<PeepholeLSTM> == 8633646362597620155U);
  CHECK(detail::cell_signature<ProjectedLSTM> == 16473779833657698666U);
  CHECK(detail::cell_signature<LayerNormLSTM> == 8941255569497078137U);
  CHECK(detail::cell_signature<Highway> == 17602347936062398171U);
  CHECK(detail::cell_signature<CellWithOp<CustomOp>> == 12793924008157844370U);
}

TEST_CASE("a file without a cell record loads, whatever probabilities its cell could not apply") {
  const TemporaryDirectory directory;
  const auto original = make_weights<VariationalDropout<Leaky>>(1);
  save(directory / "model", original);
  Safetensors file = Safetensors::read(directory / "model");
  REQUIRE(file.metadata.erase("cell_l0") == 1);
  file.metadata["dropout_state_l0"] = "0.5";
  auto loaded = make_weights<VariationalDropout<Leaky>>(2);
  load(file, loaded);
  CHECK(same_weights(loaded, original));
  CHECK(loaded.dropout.state == 0);
}

TEST_CASE("a saved dropout setting conflicts only with another that the caller set") {
  const auto make_layer = [](DropoutRates rates) {
    return make_weights<VariationalDropout<RNN>>(1, {.dropout = rates});
  };
  const auto unset = make_layer({}), half = make_layer({.state = 0.5}), quarter = make_layer({.state = 0.25});
  CHECK(transfer(half, unset).dropout.state == 0.5);
  CHECK(transfer(half, half).dropout.state == 0.5);
  CHECK_REFUSED(transfer(unset, half), "dropout_state_l0 is 0 in the file, but 0.5 in the model");
  CHECK_REFUSED(transfer(half, make_layer({.state = 0.5, .per_gate = true})), "dropout_per_gate_l0 is 0 in the file");
  CHECK_REFUSED(transfer(Dropout{0.5}, Dropout{0.25}), "rate is 0.5 in the file");
  CHECK(transfer(half, quarter, {.dropout = DropoutSource::file}).dropout.state == 0.5);
  CHECK(transfer(half, quarter, {.dropout = DropoutSource::model}).dropout.state == 0.25);
  CHECK(transfer(half, unset, {.dropout = DropoutSource::model}).dropout.state == 0);
}

TEST_CASE("PyTorch's tied weights give PyTorch's logits, in a tied and an untied model") {
  const Safetensors expected = read_tied_case("outputs");
  for (const char* name : {"save_model", "state_dict"}) {
    for (const bool tied : {true, false}) {
      CAPTURE(name);
      CAPTURE(tied);
      TiedModel model = make_language_model(tied);
      load(read_tied_case(name), model);
      CHECK(distance(model(Pass::eval(), expected.get<Token>("tokens")).value(), expected.get("logits")) < 1e-6);
    }
  }
  Embedding<float> embedding({.vocabulary = 5, .width = 3}, Key());
  load(read_tied_case("save_model"), embedding, "embedding.");
  CHECK(embedding.weight.value() == read_tied_case("state_dict").get("embedding.weight"));
  CHECK_REFUSED(transfer(make_language_model(false), make_language_model(true)),
                "embedding.weight and decoder.weight are tied in the model, but differ in the file");
}

TEST_CASE("a tied weight is saved once with an alias, or under both names") {
  const TemporaryDirectory directory;
  const TiedModel model = make_language_model(true);
  save(directory / "alias", model);
  Safetensors file = Safetensors::read(directory / "alias");
  CHECK(file.tensors.size() == read_tied_case("save_model").tensors.size());
  CHECK(file.note("decoder.weight") == "embedding.weight");

  file.metadata.erase("decoder.weight");
  TiedModel tied = make_language_model(true), untied = make_language_model(false);
  randomise(tied);
  load(file, tied);
  CHECK(same_weights(tied, model));
  CHECK_REFUSED(load(file, untied), "decoder.weight is missing");

  save(directory / "duplicate", model, {.duplicate_tied = true});
  file = Safetensors::read(directory / "duplicate");
  CHECK(std::ranges::equal(std::views::keys(file.tensors), std::views::keys(read_tied_case("state_dict").tensors)));
  CHECK(file.get("decoder.weight") == model.embedding.weight.value());
}

TEST_CASE("a shared recurrent layer loads into separate layers") {
  auto layer = make_weights<GRU>(1);
  randomise(layer);
  const auto loaded = transfer(std::tie(layer, layer), std::vector(2, make_weights<GRU>(2)));
  CHECK(same_weights(loaded[0], layer));
  CHECK(same_weights(loaded[1], layer));
}

TEST_CASE("a value that overflows its field is refused") {
  CHECK_REFUSED(transfer(std::tuple(300), std::tuple<std::uint8_t>()), "type and range: 300");
  CHECK_REFUSED(transfer(std::tuple(2), std::tuple(false)), "type and range: 2");
  CHECK_REFUSED(transfer(std::tuple(full<double>({1}, 1e300)), std::tuple(zeros<float>({1}))), "overflows float");
}
