// A second translation unit, to be built for another instruction set, with the user's own <cblas.h>.
#include <cblas.h>

#include <vrnn/vrnn.hpp>

float other_unit() {
  const vrnn::Recurrent<vrnn::LSTM> rnn({.input = 1, .hidden = 4}, vrnn::Key());
  return cblas_sasum(4, rnn(vrnn::Pass::eval(), vrnn::zeros({1, 1, 1})).value().data(), 1);
}
