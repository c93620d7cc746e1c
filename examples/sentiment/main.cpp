// Gal and Ghahramani's second experiment: predict a film review's rating from its words.
#include "common/log.hpp"
#include "common/program.hpp"
#include "sentiment/reviews.hpp"

namespace {

using namespace vrnn;
using sentiment::Review;
using sentiment::Split;

constexpr size_t width = 128, piece_length = 200, batch = 32;

struct Settings {
  std::string cell = "lstm", dropout = "variational";
  size_t epochs = 8, seed = 1;
  bool json = false;
};

/// Some words of a review, and its standardised rating.
struct Piece {
  std::span<const Token> words;
  float rating;
};

template <class Cell>
struct Rater {
  Embedding<float> embedding;
  Recurrent<Cell> rnn;
  Linear<float> head;

  /// The mean of what the layer's output says at each word: [pieces].
  Var<float> operator()(const Pass& pass, std::span<const Piece> pieces) const {
    Lengths lengths;
    for (const Piece& piece : pieces) lengths.push_back(piece.words.size());
    Tokens words = zeros<Token>({std::ranges::max(lengths), pieces.size()});
    Tensor<float> shares = zeros({words.shape()[0], pieces.size(), 1});
    for (size_t b = 0; b < pieces.size(); ++b) {
      for (size_t t = 0; t < lengths[b]; ++t)
        words(t, b) = pieces[b].words[t], shares(t, b, 0) = 1 / static_cast<float>(lengths[b]);
    }
    return reshape(sum(head(pass, rnn(pass, embedding(pass, words), {lengths})) * Var(shares), 0), {pieces.size()});
  }

  void fields(auto& visit) {
    visit("embedding", embedding);
    visit("rnn", rnn);
    visit("head", head);
  }
};

std::vector<Piece> pieces_of(const Split& data, const std::vector<Review>& reviews, size_t longest) {
  std::vector<Piece> pieces;
  for (const Review& review : reviews) {
    for (size_t i = 0, count = detail::ceil_div(review.words.size(), longest); i < count; ++i) {
      const detail::Range range = detail::partition_range(review.words.size(), count, i);
      pieces.push_back({std::span(review.words).subspan(range.begin, range.size()),
                        float((review.rating - data.mean) / data.deviation)});
    }
  }
  return pieces;
}

/// Calls `body(batch, ratings)`.
void for_each_batch(std::span<const Piece> pieces, auto body) {
  for (size_t first = 0; first < pieces.size(); first += batch) {
    const auto some = pieces.subspan(first, std::min(batch, pieces.size() - first));
    Tensor<float> ratings = zeros({some.size()});
    for (size_t b = 0; b < some.size(); ++b) ratings(b) = some[b].rating;
    body(some, Var(ratings));
  }
}

/// On whole reviews.
double rmse(const auto& model, const Split& data, const std::vector<Review>& reviews) {
  std::vector<Piece> whole = pieces_of(data, reviews, size_t{1} << 40);
  std::ranges::sort(whole, {}, [](const Piece& piece) { return piece.words.size(); });  // for less padding
  double squares = 0;
  for_each_batch(whole, [&](auto some, const auto& ratings) {
    squares += sum(square(model(Pass::eval(), some) - ratings)).item();
  });
  return data.deviation * std::sqrt(squares / static_cast<double>(whole.size()));
}

template <class Cell>
program::Json experiment(const Split& data, const Settings& settings) {
  const Key key(settings.seed);
  const double boundary = settings.dropout == "none" ? 0 : 0.5, inner = settings.dropout == "variational" ? 0.5 : 0;
  Rater<Cell> model{{{data.vocabulary, width, inner}, key.fold(0)},
                    {{.input = width, .hidden = width, .dropout = {boundary, inner, boundary}}, key.fold(1)},
                    {{width, 1}, key.fold(2)}};
  Adam adam(model, {.rate = 2e-3, .weight_decay = 1e-6});
  Rater<Cell> best = model;
  program::Json result{{"test_rmse", 0}, {"baseline_rmse", data.baseline_rmse(data.test)}, {"valid_rmse", HUGE_VAL}};

  std::vector<Piece> pieces = pieces_of(data, data.train, piece_length);
  for (size_t epoch = 1, step = 0; epoch <= settings.epochs; ++epoch) {
    for (size_t i = 1; i < pieces.size(); ++i) std::swap(pieces[i], pieces[key.fold(3).fold(epoch).below(i + 1, i)]);
    double squares = 0;
    for_each_batch(pieces, [&](auto some, const auto& ratings) {
      const auto pass = Pass::train(key.fold(4).fold(step++));
      const Var loss = squared_error(model(pass, some), ratings);
      auto gradients = pass.backward(loss);
      clip_norm(gradients, 1);
      adam.update(model, gradients);
      squares += loss.item() * static_cast<double>(some.size());
    });
    const double train = data.deviation * std::sqrt(squares / static_cast<double>(pieces.size())),
                 valid = rmse(model, data, data.valid);
    program::log(settings.json ? stderr : stdout, "epoch {}  train {:.4f}  valid {:.4f}\n", epoch, train, valid);
    if (valid < result["valid_rmse"].get<double>()) result["valid_rmse"] = valid, result["epoch"] = epoch, best = model;
    result["train_by_epoch"].push_back(train);
    result["valid_by_epoch"].push_back(valid);
  }
  result["test_rmse"] = rmse(best, data, data.test);
  return result;
}

int run(CLI::App& app, int argc, char** argv) {
  Path directory;
  Settings settings;
  app.add_option("--data", directory, "Pang and Lee's scale data set: files subj.* and rating.*, at any depth")
      ->required();
  app.add_option("--cell", settings.cell)->check(CLI::IsMember({"lstm", "gru"}));
  app.add_option("--dropout", settings.dropout, "Naive is at each step, on inputs and outputs only")
      ->check(CLI::IsMember({"none", "naive", "variational"}));
  app.add_option("--epochs", settings.epochs, "The best of them on validation is tested")->check(program::at_least(1));
  app.add_option("--seed", settings.seed, "Seed of the weights, the masks and the order");
  app.add_flag("--json", settings.json, "Print the result as one line of JSON");
  program::add_threads(app);
  app.parse(argc, argv);

  const Split data(sentiment::read_reviews(directory));
  const auto with_cell = [&]<class Cell>(Cell) {
    return settings.dropout == "naive" ? experiment<StepDropout<Cell>>(data, settings)
                                       : experiment<VariationalDropout<Cell>>(data, settings);
  };
  const program::Json result = settings.cell == "gru" ? with_cell(GRU{}) : with_cell(LSTM{});
  if (settings.json) {
    std::cout << result << '\n';
  } else {
    std::println("test error {:.4f}, against {:.4f} for the training mean", result["test_rmse"].get<double>(),
                 result["baseline_rmse"].get<double>());
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return program::main("vrnn-sentiment", "Predicts film reviews' ratings, with three kinds of dropout",
                       [=](CLI::App& app) { return run(app, argc, argv); });
}
