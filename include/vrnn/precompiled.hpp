#pragma once

#include "vrnn/autodiff/product.hpp"
#include "vrnn/autodiff/reduce.hpp"
#include "vrnn/autodiff/rowwise.hpp"
#include "vrnn/dropout/variational.hpp"
#include "vrnn/infer/monte_carlo.hpp"
#include "vrnn/nn/cell_weights.hpp"
#include "vrnn/nn/cross_entropy.hpp"
#include "vrnn/nn/losses.hpp"
#include "vrnn/nn/prepared_call.hpp"
#include "vrnn/sequence/inference.hpp"

// The cell-independent templates that vrnn::precompiled holds. KEYWORD is `template` there, and `extern template` in
// the programs that link to it. NOLINTBEGIN(bugprone-macro-parentheses)
// clang-format off
#define VRNN_INSTANTIATE(KEYWORD, T) \
  namespace vrnn::kernel { \
  KEYWORD void copy_row(const T*, T*, size_t, WriteMode); \
  KEYWORD void scale_row(T*, T, size_t); \
  KEYWORD void shift_row(T*, T, size_t); \
  KEYWORD void mask_row(const T*, const T*, T*, size_t, WriteMode); \
  KEYWORD void apply_mask(ConstMatrixView<T>, MaskView<T>, MatrixView<T>, WriteMode); \
  KEYWORD void add_column_sums(ConstMatrixView<T>, T*); \
  KEYWORD double sum_shifted_row(const T*, T, size_t); \
  KEYWORD double sum_squares(const T*, T, size_t); \
  KEYWORD T dot_rows(const T*, const T*, size_t); \
  KEYWORD T max_row(const T*, size_t); \
  KEYWORD T sum_exp_row(const T*, T, T*, size_t); \
  KEYWORD void transpose(ConstMatrixView<T>, MatrixView<T>, WriteMode, ColdOperand); \
  KEYWORD class PackedLhs<T>; \
  KEYWORD class StepGemm<T>; \
  KEYWORD class PreparedWeights<T>; \
  KEYWORD const KernelTable<T>& get_kernel_table<T>(); \
  KEYWORD void gemm(const KernelTable<T>&, ConstMatrixView<T>, RhsView<T>, const T*, MatrixView<T>, WriteMode); \
  KEYWORD void gemm_forward(const PackedLhs<T>&, ConstMatrixView<T>, const T*, MatrixView<T>); \
  KEYWORD void gemm_weight_gradient(const PackedLhs<T>&, ConstMatrixView<T>, MatrixView<T>, WriteMode, T*); \
  KEYWORD void gemm_input_gradient(const PackedLhs<T>&, ConstMatrixView<T>, ConstMatrixView<T>, MatrixView<T>, WriteMode); \
  } \
  namespace vrnn { \
  KEYWORD class sequence::Forward<T>; \
  KEYWORD class sequence::Backward<T>; \
  KEYWORD class detail::WindowOperation<T>; \
  KEYWORD class sequence::InferenceThread<T>; \
  KEYWORD void sequence::run_inference(const sequence::PreparedLayer<T>&, const sequence::InferenceCall<T>&); \
  KEYWORD Var<T> detail::run_prepared_layer(const sequence::PreparedLayer<T>&, const Var<T>&, std::span<Var<T>>, const Lengths&, const Var<T>&, const Var<T>&); \
  KEYWORD class Parameter<T>; \
  KEYWORD class Var<T>; \
  KEYWORD class Gradients<T>; \
  KEYWORD class CellWeights<T>; \
  KEYWORD struct LinearWeights<T>; \
  KEYWORD Var<T> Pass::operator()(const Parameter<T>&) const; \
  KEYWORD Gradients<T> Pass::backward(const Var<T>&) const; \
  KEYWORD Tensor<T> uninitialised<T>(const Shape&); \
  KEYWORD Tensor<T> full<T>(const Shape&, T); \
  KEYWORD Tensor<T> init::uniform<T>(Key, const Shape&, double); \
  KEYWORD Tensor<T> init::normal<T>(Key, const Shape&, double); \
  KEYWORD Tensor<T> draw_mask<T>(RowKeys, const Shape&, double); \
  KEYWORD Var<T> masked(const Var<T>&, const Var<T>&); \
  KEYWORD Var<T> linear(const Var<T>&, const Var<T>&, const Var<T>&); \
  KEYWORD Var<T> matmul(const Var<T>&, const Var<T>&); \
  KEYWORD Var<T> reshape(const Var<T>&, const Shape&); \
  KEYWORD Var<T> transpose(const Var<T>&, int, int); \
  KEYWORD Var<T> slice(const Var<T>&, int, size_t, size_t); \
  KEYWORD Var<T> concatenate(const std::vector<Var<T>>&, int); \
  KEYWORD Var<T> apply_to_rows(op::Softmax, const Var<T>&); \
  KEYWORD Var<T> detail::evaluate_fused(const std::vector<Var<T>>&, detail::RunLoop<T>, detail::RunLoop<T>); \
  KEYWORD Var<T> detail::sum_or_mean(const char*, const Var<T>&, std::optional<int>, bool); \
  KEYWORD Var<T> detail::gather_rows(const Var<T>&, size_t, std::vector<size_t>, std::vector<T>, const Shape&); \
  KEYWORD Var<T> detail::cross_entropy(Var<T>, const Tokens&, const CrossEntropyOptions&); \
  KEYWORD Var<T> squared_error(const Var<T>&, const Var<T>&); \
  KEYWORD Var<T> binary_cross_entropy_with_logits(const Var<T>&, const Var<T>&); \
  KEYWORD Var<T> gaussian_loss(const Var<T>&, const Var<T>&, const Var<T>&); \
  KEYWORD DropoutMasks<T> detail::MaskShapes::draw<T>(RowKeys, const DropoutRates&) const; \
  KEYWORD void detail::MaskShapes::check(const DropoutMasks<T>&) const; \
  KEYWORD Prediction<T> detail::summarise_samples<T>(detail::FunctionRef<detail::SampleVisitor<T>>, const MonteCarloOptions&); \
  KEYWORD double detail::compute_norm(const std::vector<std::span<const T>>&, size_t); \
  }
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

VRNN_INSTANTIATE(extern template, float)
VRNN_INSTANTIATE(extern template, double)
