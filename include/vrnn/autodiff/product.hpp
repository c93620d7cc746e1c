#pragma once

#include "vrnn/autodiff/masked.hpp"
#include "vrnn/kernel/gemm.hpp"

namespace vrnn {
namespace detail {

/// The kernels in the precision of `tape`, which may be null. Throws Error for bf16 with double.
template <class T>
const kernel::KernelTable<T>& get_gemm_kernels(const Tape* tape) {
  if (!tape || !tape->bf16_kernels) return kernel::get_kernel_table<T>();
  if constexpr (std::same_as<T, float>) {
    return *tape->bf16_kernels;
  } else {
    fail("bf16 needs a model in float, not in double");
  }
}

/// Those of the pass that records an operation on `inputs`.
template <class T>
const kernel::KernelTable<T>& get_gemm_kernels(std::initializer_list<const Var<T>*> inputs) {
  for (const Var<T>* input : inputs) {
    if (input->needs_gradient()) return get_gemm_kernels<T>(input->adjoint()->tape.lock().get());
  }
  return get_gemm_kernels<T>(nullptr);
}

}  // namespace detail

/// x[..., in] weight[out, in]' + bias[out]. If x is masked, the dropped units are skipped. The bias may be empty.
template <Value E>
VarOf<E> linear(const E& expression, const VarOf<E>& weight, const VarOf<E>& bias = {}) {
  using T = typename E::Scalar;
  const Var<T>& whole = expression;
  const auto& masking = whole.masking();
  const Var<T> x = masking ? masking->source : whole;
  Shape shape = x.shape();
  require(weight.shape().size() == 2 && !shape.empty() && shape.back() == weight.shape()[1],
          "linear: x must be [..., in] and the weight [out, in], but they are ", detail::Dims{shape}, " and ",
          detail::Dims{weight.shape()});
  require(x.size() > 0 && weight.size() > 0, "linear: x ", detail::Dims{shape}, " or the weight is empty");
  shape.back() = weight.shape()[0];
  if (!bias.empty()) detail::require_shape("linear", "the bias", bias.shape(), {shape.back()});

  const kernel::PreparedWeights<T>* packed = weight.get_packed_weights();
  if (packed && packed->has_one_gate() && !x.needs_gradient() && !bias.needs_gradient()) {
    Tensor<T> y = uninitialised<T>(shape);
    packed->apply_linear(detail::rows_of(whole.value()), bias.empty() ? nullptr : bias.value().data(),
                         detail::rows_of(y));
    return Var<T>(std::move(y)).with_batch_axis(whole.get_batch_axis());
  }

  const auto operand = std::make_shared<kernel::PackedLhs<T>>(detail::get_gemm_kernels<T>({&x, &weight, &bias}),
                                                              detail::rows_of(x.value()),
                                                              masking ? masking->view() : kernel::MaskView<T>{});
  Tensor<T> y = uninitialised<T>(shape);
  kernel::gemm_forward(*operand, detail::rows_of(weight.value()), bias.empty() ? nullptr : bias.value().data(),
                       detail::rows_of(y));
  return operation("linear", std::move(y), {x, weight, bias},
                   [x, masking, weight, bias, operand](const Tensor<T>& dy) {
                     T* dbias = bias.needs_gradient() ? bias.gradient().data() : nullptr;
                     if (weight.needs_gradient()) {
                       const auto [dweight, write] = weight.adjoint()->target();
                       kernel::gemm_weight_gradient(*operand, detail::rows_of(dy), dweight, write, dbias);
                     } else if (dbias) {
                       kernel::add_column_sums(detail::rows_of(dy), dbias);
                     }
                     if (x.needs_gradient()) {
                       const auto [dx, write] = x.adjoint()->target();
                       kernel::gemm_input_gradient(*operand, detail::rows_of(dy), detail::rows_of(weight.value()), dx,
                                                   write);
                     }
                   })
      .with_batch_axis(whole.get_batch_axis());
}

/// a[..., m, k] b[k, n], or matrix by matrix with b[..., k, n] of the same leading axes.
template <Value E>
VarOf<E> matmul(const E& expression, const VarOf<E>& b) {
  using T = typename E::Scalar;
  using kernel::WriteMode;
  const Var<T>& a = expression;
  Shape shape = a.shape();
  const size_t rank = b.shape().size();
  require(shape.size() >= 2 && rank >= 2 && shape.back() == b.shape()[rank - 2] && a.size() > 0 && b.size() > 0 &&
              (rank == 2 || std::equal(shape.begin(), shape.end() - 2, b.shape().begin(), b.shape().end() - 2)),
          "matmul: cannot multiply ", detail::Dims{shape}, " by ", detail::Dims{b.shape()});
  const size_t k = shape.back(), n = shape.back() = b.shape().back(), count = b.size() / (k * n),
               m = a.size() / (count * k);

  // A single GEMM has the threads to itself.
  const auto for_each_matrix = [=](detail::FunctionRef<size_t> body) {
    detail::parallel_for(count, detail::select_thread_count(count * std::max<size_t>(m, 16) * k * n),
                         [&](size_t i, size_t /*rank*/) { body(i); });
  };
  const auto get_matrix = []<class U>(U* data, size_t i, size_t rows, size_t columns) {
    return kernel::MatrixView<U>{data + i * rows * columns, rows, columns};
  };
  const kernel::KernelTable<T>* kernels = &detail::get_gemm_kernels<T>({&a, &b});
  const T *left = a.value().data(), *right = b.value().data();
  Tensor<T> y = uninitialised<T>(shape);
  for_each_matrix([&](size_t i) {
    kernel::gemm<T>(*kernels, get_matrix(left, i, m, k), {get_matrix(right, i, k, n)}, nullptr,
                    get_matrix(y.data(), i, m, n), WriteMode::overwrite);
  });
  return operation("matmul", std::move(y), {a, b}, [=](const Tensor<T>& dy) {
    if (a.needs_gradient()) {
      const auto da = a.adjoint()->target();
      for_each_matrix([&](size_t i) {
        kernel::gemm<T>(*kernels, get_matrix(dy.data(), i, m, n), {get_matrix(right, i, k, n), true}, nullptr,
                        get_matrix(da.first.data, i, m, k), da.second);
      });
    }
    if (b.needs_gradient()) {
      const auto db = b.adjoint()->target();
      for_each_matrix([&](size_t i) {
        kernel::gemm_weight_gradient(kernel::PackedLhs<T>(*kernels, get_matrix(dy.data(), i, m, n)),
                                     get_matrix(left, i, m, k), get_matrix(db.first.data, i, k, n), db.second);
      });
    }
  });
}

}  // namespace vrnn
