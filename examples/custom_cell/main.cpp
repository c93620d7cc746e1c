// Trains a cell of our own, with variational dropout, to repeat its input from three steps before. Then streams it.
#include <iostream>

#include "common/output.hpp"
#include "custom_cell/minimal_gated_unit.hpp"

using namespace vrnn;

struct Echo {
  Recurrent<VariationalDropout<MinimalGatedUnit>> rnn{{.input = 1, .hidden = 48, .dropout = {.state = 0.05}}, Key(1)};
  Linear<float> head{{.input = 48, .output = 1}, Key(2)};

  void fields(auto& visit) {
    visit("rnn", rnn);
    visit("head", head);
  }
};

int main() try {
  Echo model;
  Adam adam(model, {.rate = 0.01});
  for (size_t step = 0; step < 600; ++step) {
    const Var x = init::uniform(Key(step), {20, 32, 1});
    const auto pass = Pass::train(Key(step));
    const Var y = model.head(pass, model.rnn(pass, x));
    adam.update(model, pass.backward(squared_error(slice(y, 0, 3, 20), slice(x, 0, 0, 17))));
  }

  StreamChain stream{Stream(model.rnn), LinearStream(model.head)};
  float echo = 0;
  for (const float sample : {0.8F, 0.F, 0.F, 0.F}) echo = stream.step({&sample, 1})[0];
  std::cout << "three steps after 0.8, the cell says " << echo << '\n';
  program::flush_output();
  return std::abs(echo - 0.8F) < 0.15F ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
