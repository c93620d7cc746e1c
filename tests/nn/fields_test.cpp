#include <deque>
#include <list>

#include "support/support.hpp"

using namespace test;

namespace {

using Names = std::vector<std::string>;

template <class Field>
struct OneField {
  Field field;

  void fields(auto& visit) { visit("f", field); }
};

Parameter<float> make_gain(float value = 1) { return Parameter<float>(full({2}, value)); }

template <class Field>
Names get_parameter_names(Field field) {
  const OneField<Field> model{std::move(field)};
  Names names;
  for_each_parameter(model, [&](const std::string& name, const auto&) { names.push_back(name); });
  return names;
}

struct ContainerModel {
  std::optional<Linear<float>> optional_layer;
  std::unique_ptr<Linear<float>> owned_layer;
  std::array<Linear<float>, 1> layer_array;
  std::map<std::string, std::vector<Parameter<float>>> gains;
  std::shared_ptr<Parameter<float>> shared_gain, same_gain = shared_gain;

  explicit ContainerModel(float gain, Key key)
      : optional_layer(Linear<float>({.input = 2, .output = 2}, key.fold(0))),
        owned_layer(std::make_unique<Linear<float>>(LinearOptions{.input = 2, .output = 2}, key.fold(1))),
        layer_array{Linear<float>({.input = 2, .output = 2}, key.fold(2))},
        gains{{"a", {make_gain(gain)}}},
        shared_gain(std::make_shared<Parameter<float>>(make_gain(gain))) {}

  void fields(auto& visit) {
    visit("optional_layer", optional_layer);
    visit("owned_layer", owned_layer);
    visit("layer_array", layer_array);
    visit("gains", gains);
    visit("shared_gain", shared_gain);
    visit("same_gain", same_gain);
  }
};

struct TreeNode {
  Parameter<float> gain = make_gain();
  std::vector<TreeNode> children{};

  void fields(auto& visit) {
    visit("gain", gain);
    visit("children", children);
  }
};

struct PolymorphicBase {
  Parameter<float> gain = make_gain();

  virtual ~PolymorphicBase() = default;
  void fields(auto& visit) { visit("gain", gain); }
};

struct PolymorphicDerived : PolymorphicBase {};

}  // namespace

TEST_CASE("fields descends into standard containers and smart pointers") {
  using Gain = Parameter<float>;
  const Gain gain = make_gain();
  const Names one{"f"}, two{"f.0", "f.1"};
  CHECK(get_parameter_names(std::vector{gain, gain}) == two);
  CHECK(get_parameter_names(std::deque{gain, gain}) == two);
  CHECK(get_parameter_names(std::list{gain, gain}) == two);
  CHECK(get_parameter_names(std::array{gain, gain}) == two);
  CHECK(get_parameter_names(std::pair{gain, gain}) == two);
  CHECK(get_parameter_names(std::tuple{gain, gain, 3}) == two);
  CHECK(get_parameter_names(std::unordered_map<int, Gain>{{0, gain}, {1, gain}}) == two);
  CHECK(get_parameter_names(std::optional(gain)) == one);
  CHECK(get_parameter_names(std::make_unique<Gain>(gain)) == one);
  CHECK(get_parameter_names(std::variant<std::monostate, Gain>(gain)) == one);
  CHECK(get_parameter_names(std::shared_ptr<Gain>()).empty());
  CHECK(get_parameter_names(std::vector<std::optional<std::vector<Gain>>>{std::nullopt, std::vector{gain}}) ==
        Names{"f.1.0"});
  CHECK(get_parameter_names(TreeNode{.children = {TreeNode{}}}) == Names{"f.gain", "f.children.0.gain"});

  std::array gains{gain, gain};
  CHECK(get_parameter_names(std::span(gains)) == two);
  CHECK(get_parameter_names(std::ref(gains[0])) == one);
}

TEST_CASE("recurrent layers have the same names in every kind of sequence") {
  using Layer = RecurrentWeights<RNN>;
  const Layer layer({.input = 2, .hidden = 2, .bias = false});
  const Names expected{"f.weight_ih_l0", "f.weight_hh_l0", "f.weight_ih_l1", "f.weight_hh_l1"};
  CHECK(get_parameter_names(std::vector{layer, layer}) == expected);
  CHECK(get_parameter_names(std::tuple{layer, layer}) == expected);
  CHECK(get_parameter_names(std::array{std::make_unique<Layer>(layer), std::make_unique<Layer>(layer)}) == expected);
}

TEST_CASE("parameters in containers are counted and updated once, and survive saving") {
  ContainerModel model(1, Key(1)), loaded(5, Key(2));
  CHECK(parameter_count(model) == 22);

  const auto pass = Pass::train(Key());
  const Var<float> x = pass(model.gains["a"][0]) * pass(*model.shared_gain) * pass(*model.same_gain);
  const Var loss = sum(x) + sum(pass(model.optional_layer->bias)) + sum(pass(model.owned_layer->bias)) +
                   sum(pass(model.layer_array[0].bias));
  const ContainerModel initial(1, Key(1));
  Sgd(model, {.rate = 0.25}).update(model, pass.backward(loss));
  CHECK(model.gains["a"][0].value()(0) == 0.75F);
  CHECK(model.shared_gain->value()(0) == 0.5F);
  CHECK(model.optional_layer->bias.value()(0) == initial.optional_layer->bias.value()(0) - 0.25F);
  CHECK(model.owned_layer->bias.value()(0) == initial.owned_layer->bias.value()(0) - 0.25F);
  CHECK(model.layer_array[0].bias.value()(0) == initial.layer_array[0].bias.value()(0) - 0.25F);

  const TemporaryDirectory directory;
  save(directory / "model", model);
  load(directory / "model", loaded);
  CHECK(same_weights(loaded, model));
  loaded.optional_layer.reset();
  CHECK_REFUSED(load(directory / "model", loaded), "optional_layer.weight is not used");
}

TEST_CASE("load refuses a container of another size, and a variant with another alternative") {
  const TemporaryDirectory directory;
  const auto reload = [&]<class Field>(Field saved, Field initial) {
    save(directory / "model", OneField<Field>{std::move(saved)});
    OneField<Field> model{std::move(initial)};
    load(directory / "model", model);
    return model.field;
  };
  using Numbers = std::vector<double>;
  using Counts = std::map<std::string, int>;
  using Choice = std::variant<int, double>;
  CHECK(reload(Numbers{1.5, 2.5}, Numbers(2)) == Numbers{1.5, 2.5});
  CHECK(reload(Layout::batch_major, Layout::time_major) == Layout::batch_major);
  CHECK(std::get<double>(reload(Choice(2.5), Choice(0.0))) == 2.5);
  CHECK_REFUSED(reload(Numbers(2), Numbers(1)), "f.1 has no element to load into");
  CHECK_REFUSED(reload(Numbers(1), Numbers(2)), "has no f.1");
  CHECK_REFUSED(reload(Counts{{"a", 1}, {"b", 2}}, Counts{{"a", 0}}), "f.b has no element");
  CHECK_REFUSED(reload(std::optional(1), std::optional<int>()), "f has no element");
  CHECK_REFUSED(reload(Choice(2), Choice(0.0)), "f.variant_index is 0");
}

TEST_CASE("a pointer to a derived class is refused, because its own fields would be skipped") {
  CHECK(get_parameter_names(std::make_unique<PolymorphicBase>()) == Names{"f.gain"});
  CHECK_REFUSED(get_parameter_names(std::unique_ptr<PolymorphicBase>(std::make_unique<PolymorphicDerived>())),
                "f points to a derived class");
}

TEST_CASE("a dropout probability that the cell cannot apply is refused") {
  using Layer = RecurrentWeights<WeightDrop<VariationalDropout<Leaky>>>;
  struct NoInputGemm {
    static constexpr auto step() { return sym::next(sym::set<"h">(sym::x + sym::recurrent<"h">(sym::prev<"h">))); }
  };
  CHECK(Layer({.input = 2, .hidden = 2, .dropout = {.input = 0.5, .output = 0.5}}).dropout.input == 0.5);
  CHECK_REFUSED(Layer({.input = 2, .hidden = 2, .dropout = {.state = 0.5}}),
                "dropout.state is 0.5, but the cell has no");
  CHECK_REFUSED(Layer({.input = 2, .hidden = 2, .weight_drop = 0.5}), "weight_drop is 0.5, but the cell has no");
  CHECK_REFUSED(RecurrentWeights<StepDropout<NoInputGemm>>({.input = 2, .hidden = 2, .dropout = {.input = 0.5}}),
                "dropout.input is 0.5, but the cell has no");
}
