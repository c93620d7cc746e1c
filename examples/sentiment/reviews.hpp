#pragma once

#include <sstream>
#include <vrnn/vrnn.hpp>

namespace sentiment {

struct Review {
  std::string text;
  double rating = 0;
  std::vector<vrnn::Token> words{};
};

inline std::vector<std::string> lines_of(const vrnn::Path& path) {
  std::istringstream text(vrnn::read_text(path));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  while (lines.back().find_first_not_of(" \t") == std::string::npos) lines.pop_back();
  return lines;
}

/// Each file subj.NAME below `directory` has a review on each line, and rating.NAME beside it has their ratings.
inline std::vector<Review> read_reviews(const vrnn::Path& directory) {
  vrnn::require(is_directory(directory), directory.string(), " is not a directory");
  std::vector<vrnn::Path> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(
           directory, std::filesystem::directory_options::follow_directory_symlink)) {
    if (entry.path().filename().string().starts_with("subj.")) files.push_back(entry.path());
  }
  std::ranges::sort(files);

  std::vector<Review> reviews;
  for (const vrnn::Path& file : files) {
    const std::string ratings_file = file.parent_path() / ("rating" + file.filename().string().substr(4));
    const auto texts = lines_of(file), ratings = lines_of(ratings_file);
    vrnn::require(texts.size() == ratings.size(), file.string(), " has ", texts.size(), " reviews, but there are ",
                  ratings.size(), " ratings");
    for (size_t i = 0; i < texts.size(); ++i) {
      std::istringstream field(ratings[i]);
      double rating = 0;
      vrnn::require(field >> rating && (field >> std::ws).eof(), ratings_file, ", line ", i + 1, ", is not a number");
      reviews.push_back({texts[i], rating});
    }
  }
  vrnn::require(reviews.size() >= 20, directory.string(), " has ", reviews.size(),
                " reviews in files named subj.*, but at least 20 are needed");
  return reviews;
}

/// By review: 72% to learn from, 8% to choose the epoch, and 20% to test on. The split is the same for every seed.
struct Split {
  std::vector<Review> train, valid, test;
  size_t vocabulary = 0;
  double mean = 0, deviation = 0;  // of the training ratings

  explicit Split(std::vector<Review> reviews) {
    const size_t n = reviews.size();
    for (size_t i = 1; i < n; ++i) std::swap(reviews[i], reviews[vrnn::Key().below(i + 1, i)]);
    for (size_t i = 0; i < n; ++i)
      (i < n * 72 / 100 ? train : i < n * 80 / 100 ? valid : test).push_back(std::move(reviews[i]));

    std::string all;
    for (const Review& review : train) (all += review.text) += '\n', mean += review.rating;
    mean /= static_cast<double>(train.size());
    deviation = baseline_rmse(train);
    vrnn::require(deviation > 1e-9, "all the training reviews have the same rating");
    const vrnn::Vocabulary words(all, {.most_tokens = 20'000});
    vocabulary = words.size();
    for (auto* part : {&train, &valid, &test}) {
      for (Review& review : *part) review.words = words.encode(review.text + '\n');
    }
  }

  /// The error of predicting the training mean.
  [[nodiscard]] double baseline_rmse(const std::vector<Review>& reviews) const {
    double squares = 0;
    for (const Review& review : reviews) squares += std::pow(review.rating - mean, 2);
    return std::sqrt(squares / static_cast<double>(reviews.size()));
  }
};

}  // namespace sentiment
