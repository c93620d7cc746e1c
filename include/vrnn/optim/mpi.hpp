#pragma once

// Training on several machines. This header is not part of vrnn.hpp, so that MPI stays optional.
#include <mpi.h>

#include "vrnn/optim/gradient_validation.hpp"

namespace vrnn::detail {

inline void check_mpi_status(const char* function, int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> description{};
  int length = 0;
  if (MPI_Error_string(status, description.data(), &length) != MPI_SUCCESS) length = 0;
  fail(function, " failed with error ", status, ": ",
       std::string_view(description.data(), static_cast<size_t>(length)));
}

/// Calls the MPI function `transfer(data, count, type)` on chunks whose size fits an int.
template <class T, class Transfer>
void transfer_chunks(const char* function, Tensor<T>& tensor, Transfer transfer) {
  constexpr size_t max_chunk_size = size_t{1} << 28;
  for (size_t i = 0; i < tensor.size(); i += max_chunk_size) {
    const auto count = static_cast<int>(std::min(max_chunk_size, tensor.size() - i));
    check_mpi_status(function, transfer(tensor.data() + i, count, sizeof(T) == 4 ? MPI_FLOAT : MPI_DOUBLE));
  }
}

/// Every rank's `items`, in rank order. All ranks must pass the same number. Errors that are derived from the result
/// are thrown on every rank, so that none is left waiting in a collective call.
template <class Item>
std::vector<Item> gather_from_ranks(std::span<const Item> items, MPI_Comm ranks) {
  int rank_count = 0;
  check_mpi_status("MPI_Comm_size", MPI_Comm_size(ranks, &rank_count));
  std::vector<Item> gathered(items.size() * static_cast<size_t>(rank_count));
  const auto byte_count = static_cast<int>(items.size_bytes());
  check_mpi_status("MPI_Allgather",
                   MPI_Allgather(items.data(), byte_count, MPI_BYTE, gathered.data(), byte_count, MPI_BYTE, ranks));
  return gathered;
}

/// What a rank tells the others before gradients are averaged.
struct RankSummary {
  std::optional<double> weight;
  double scale = 1;
  size_t parameter_count = 0, mean_count_size = 0;
  bool has_unlisted_gradient = false;
};

/// Weights each rank by the number of targets that its loss averages. Throws if no weights give the gradient of one
/// large batch.
inline std::vector<double> infer_rank_weights(const std::vector<RankSummary>& summaries,
                                              std::vector<size_t> mean_counts, MPI_Comm ranks) {
  const size_t term_count = std::ranges::max(summaries, {}, &RankSummary::mean_count_size).mean_count_size;
  std::vector<double> weights(summaries.size(), 1);
  if (term_count == 0) return weights;
  mean_counts.resize(term_count);
  const std::vector<size_t> counts = gather_from_ranks<size_t>(mean_counts, ranks);  // [rank, term]
  const auto get_count = [&](size_t rank, size_t term) {
    return static_cast<double>(counts[rank * term_count + term]);
  };

  bool is_uniform = true;
  std::vector<double> rank_totals(summaries.size()), term_totals(term_count);
  for (size_t rank = 0; rank < summaries.size(); ++rank) {
    if (summaries[rank].mean_count_size == 0) is_uniform = false;
    for (size_t term = 0; term < summaries[rank].mean_count_size; ++term) {
      if (get_count(rank, term) != get_count(0, 0)) is_uniform = false;
      rank_totals[rank] += get_count(rank, term);
      term_totals[term] += get_count(rank, term);
    }
  }
  if (is_uniform) return weights;  // the number of terms may then differ, as with one loss per time step

  const double total = std::ranges::fold_left(rank_totals, 0.0, std::plus());
  for (size_t rank = 0; rank < summaries.size(); ++rank) {
    for (size_t term = 0; term < term_count; ++term) {
      require(std::abs(get_count(rank, term) * total - rank_totals[rank] * term_totals[term]) <= 1e-12 * total * total,
              "mpi::average: the loss has several means whose target counts are in different proportions across the "
              "ranks; pass {.weight = ...}, with 1 on every rank for the plain mean");
    }
    require(rank_totals[rank] == rank_totals[0] || summaries[rank].scale == summaries[0].scale,
            "mpi::average: ranks 0 and ", rank,
            " differ both in target count and in the scale of their gradients; "
            "scale and clip after averaging, or pass {.weight = ...}");
  }
  return rank_totals;
}

/// Checks the ranks' summaries, and returns their weights.
inline std::vector<double> gather_rank_weights(const RankSummary& summary, const std::vector<size_t>& mean_counts,
                                               MPI_Comm ranks) {
  const std::vector<RankSummary> summaries = gather_from_ranks<RankSummary>({&summary, 1}, ranks);
  std::vector<double> weights;
  for (const RankSummary& other : summaries) {
    const size_t rank = weights.size();
    require(other.parameter_count == summaries[0].parameter_count, "mpi::average: the model has ",
            other.parameter_count, " parameters on rank ", rank, ", but ", summaries[0].parameter_count, " on rank 0");
    require(!other.has_unlisted_gradient, "mpi::average: rank ", rank,
            " has a gradient for a parameter that the model does not list in `fields`");
    require(other.weight.has_value() == summaries[0].weight.has_value(),
            "mpi::average: pass a weight on every rank or on none");
    const double weight = other.weight.value_or(1);
    require(is_finite(weight) && weight >= 0, "mpi::average: the weight of rank ", rank,
            " must be finite and at least 0, got ", weight);
    weights.push_back(weight);
  }
  if (summary.weight) return weights;
  return infer_rank_weights(summaries, mean_counts, ranks);
}

}  // namespace vrnn::detail

namespace vrnn::mpi {

/// Gives every rank the weights of rank 0. Throws if an MPI call fails.
template <class Model>
void broadcast(Model& model, MPI_Comm ranks = MPI_COMM_WORLD) {
  for_each_parameter(model, [&](const std::string& /*name*/, auto& parameter) {
    detail::transfer_chunks("MPI_Bcast", parameter.value(), [&](void* data, int count, MPI_Datatype type) {
      return MPI_Bcast(data, count, type, 0, ranks);
    });
  });
}

struct AverageOptions {
  /// This rank's weight. By default the number of targets that its loss is a mean of, which gives the gradient of one
  /// large batch; a loss without a mean has weight 1.
  std::optional<double> weight{};
};

/// Replaces each rank's gradients by the weighted mean of all. To match the masks of one large batch too, start each
/// pass with `Pass::train(key, first_row)`. Throws if an MPI call fails, the models differ in size, or a gradient
/// belongs to a parameter that `model` does not list.
template <class Model, Real T>
void average(const Model& model, Gradients<T>& gradients, const AverageOptions& options,
             MPI_Comm ranks = MPI_COMM_WORLD) {
  const detail::RankSummary summary{
      .weight = options.weight,
      .scale = gradients.scale,
      .parameter_count = parameter_count(model),
      .mean_count_size = gradients.mean_counts.size(),
      .has_unlisted_gradient = detail::find_unlisted_gradient(model, gradients) != nullptr};
  const std::vector<double> weights = detail::gather_rank_weights(summary, gradients.mean_counts, ranks);
  const double total_weight = std::ranges::fold_left(weights, 0.0, std::plus());
  int rank = 0;
  detail::check_mpi_status("MPI_Comm_rank", MPI_Comm_rank(ranks, &rank));
  double fraction = 1 / static_cast<double>(weights.size());
  if (total_weight > 0) fraction = weights[static_cast<size_t>(rank)] / total_weight;

  Gradients<T> result;
  detail::visit_fields(model, [&](const std::string& /*name*/, Parameter<T>& parameter) {
    if (result.find(parameter)) return;
    const Gradient<T>* gradient = gradients.find(parameter);
    int is_used = gradient ? 1 : 0;  // possibly on some ranks only
    detail::check_mpi_status("MPI_Allreduce", MPI_Allreduce(MPI_IN_PLACE, &is_used, 1, MPI_INT, MPI_MAX, ranks));
    if (is_used == 0) return;
    detail::Adjoint<T> sum{{}, parameter.shape()};
    Tensor<T>& values = sum.zeroed();
    if (gradient) gradient->add_to(values);
    kernel::scale_row(values.data(), static_cast<T>(gradients.scale * fraction), values.size());
    detail::transfer_chunks("MPI_Allreduce", values, [&](void* data, int count, MPI_Datatype type) {
      return MPI_Allreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, ranks);
    });
    result.take(parameter.storage(), sum);
  });
  gradients = std::move(result);
}

template <class Model, Real T>
void average(const Model& model, Gradients<T>& gradients, MPI_Comm ranks = MPI_COMM_WORLD) {
  average(model, gradients, AverageOptions{}, ranks);
}

}  // namespace vrnn::mpi
