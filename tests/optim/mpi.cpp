// Run on two ranks by mpirun.
#define DOCTEST_CONFIG_IMPLEMENT
#include <vrnn/optim/mpi.hpp>

#include "support/support.hpp"

using namespace test;

TEST_CASE("two ranks of 10 sequences match one rank of 20, masks included") {
  int rank = 0, size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  REQUIRE(size == 2);
  using Model = LanguageModel<Zoneout<WeightDrop<VariationalDropout<LSTM>>>, double>;
  const Model::Options options{.vocabulary = 30,
                               .hidden = 12,
                               .dropout = {0.3, 0.3, 0.3, true},
                               .word_dropout = 0.2,
                               .zoneout = 0.1,
                               .weight_drop = 0.3};

  const auto train = [](Model& model, detail::Range rows) {
    Adam adam(model, {.rate = 0.01});
    Model::State state;
    for (size_t step = 0; step < 5; ++step) {
      const Tokens all = random_tokens({6, 20}, 30, step);
      Tokens own = zeros<Token>({6, rows.size()});
      for (size_t t = 0; t < 6; ++t) std::copy_n(&all(t, rows.begin), rows.size(), &own(t, 0));
      const auto pass = Pass::train(Key(step), rows.begin);
      auto gradients = pass.backward(cross_entropy(model(pass, own, state), own));
      if (rows.size() < 20) mpi::average(model, gradients);
      clip_norm(gradients, 0.1);
      adam.update(model, gradients);
    }
  };
  Model alone(options, Key(0)), shared(options, Key(static_cast<size_t>(rank)));
  mpi::broadcast(shared);
  train(alone, {0, 20});
  train(shared, detail::partition_range(20, 2, static_cast<size_t>(rank)));
  const Tokens probe = random_tokens({6, 20}, 30);
  CHECK(distance(shared(Pass::eval(), probe), alone(Pass::eval(), probe)) < 1e-10);
  CHECK(distance(shared(Pass::eval(), probe), Model(options, Key(0))(Pass::eval(), probe)) > 1e-2);
}

namespace {

int get_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

/// Rank 0 has 1 counted target and rank 1 has 4; -1 is padding.
struct UnequalRanks {
  Embedding<double> model{{.vocabulary = 8, .width = 3}, Key()};
  Tokens all_inputs{{0, 1, 2, 3}, {4, 5, 6, 0}}, all_targets{{2, -1, -1, -1}, {0, 1, 2, 1}};
  Tokens inputs = part(all_inputs, static_cast<size_t>(get_rank()));
  Tokens targets = part(all_targets, static_cast<size_t>(get_rank()));

  [[nodiscard]] Gradients<double> compute_gradients(const Tokens& x, const Tokens& y) const {
    const auto pass = Pass::train(Key());
    return pass.backward(cross_entropy(model(pass, x), y, {.ignore = -1}));
  }

  [[nodiscard]] double get_error(const Gradients<double>& gradients) const {
    return gradient_distance(model, gradients, model, compute_gradients(all_inputs, all_targets));
  }
};

}  // namespace

TEST_CASE_FIXTURE(UnequalRanks, "explicit weights give the gradient of one large batch") {
  auto gradients = compute_gradients(inputs, targets);
  CHECK_REFUSED(mpi::average(model, gradients, {.weight = -get_rank()}), "weight of rank 1");
  CHECK_REFUSED(mpi::average(Embedding<double>(model), gradients), "does not list");
  mpi::average(model, gradients, {.weight = 1 + 3 * get_rank()});
  CHECK(get_error(gradients) < 1e-14);
}

TEST_CASE_FIXTURE(UnequalRanks, "by default ranks are weighted by their counted targets") {
  auto gradients = compute_gradients(inputs, targets);
  mpi::average(model, gradients);
  CHECK(get_error(gradients) < 1e-14);

  const auto compute_mean_gradients = [&](const Tokens& ids) {
    const auto pass = Pass::train(Key());
    return pass.backward(mean(square(model(pass, ids))));
  };
  gradients = compute_mean_gradients(get_rank() == 0 ? Tokens{1} : Tokens{2, 3, 1});
  mpi::average(model, gradients);
  CHECK(gradient_distance(model, gradients, model, compute_mean_gradients({1, 2, 3, 1})) < 1e-14);

  gradients = compute_gradients(inputs, targets);
  CHECK_REFUSED(mpi::average(model, gradients *= 1 + get_rank()), "scale of their gradients");
  gradients += compute_mean_gradients(inputs);
  CHECK_REFUSED(mpi::average(model, gradients), "different proportions");
}

TEST_CASE_FIXTURE(UnequalRanks, "an MPI error is thrown") {
  auto gradients = compute_gradients(inputs, targets);
  for (MPI_Comm ranks : {MPI_COMM_WORLD, MPI_COMM_SELF}) MPI_Comm_set_errhandler(ranks, MPI_ERRORS_RETURN);
  CHECK_REFUSED(mpi::average(model, gradients, MPI_COMM_NULL), "MPI_Comm_size failed");
  CHECK_REFUSED(mpi::broadcast(model, MPI_COMM_NULL), "failed");
}

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  const int status = doctest::Context(argc, argv).run();
  MPI_Finalize();
  return status;
}
