// Converting floats to Tokens must give one compile error. float_ids.py checks it.
#include <vrnn/nn/cross_entropy.hpp>

using namespace vrnn;

auto compute_loss(const Var<float>& logits) { return cross_entropy(logits, Tensor<float>{0.1F, 0.9F}); }

// These compile.
auto pick_by_cast(const Var<float>& x) { return pick(x, xt::cast<Token>(Tensor<float>{0, 1})); }
auto gather_by_int(const Var<float>& x) { return gather(x, xt::xarray<int>{0, 1}); }
