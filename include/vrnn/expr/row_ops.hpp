#pragma once

#include "vrnn/kernel/rows.hpp"

// Operations that need a whole row of `n` elements at once, for cells and tensors alike. `value` writes y, and
// `add_gradient` adds to dx.
namespace vrnn::op {

/// y = (x - mean) / sqrt(variance + 1e-5): layer normalisation, before its gain and offset.
struct Normalise {
  template <class T>
  static void value(const T* x, T* y, size_t n) {
    kernel::dispatch<T>([=, moments = compute_moments(x, n)]<class V>() VRNN_INLINE_LAMBDA {
      const auto normalise = [=](const V& v) VRNN_INLINE_LAMBDA {
        V deviation = v - moments.mean_estimate;
        deviation.keep_in_register();  // or -ffast-math would merge the two parts of the mean
        return (deviation - moments.mean_correction) * moments.scale;
      };
      kernel::map_row<V>(n, y, normalise, x);
    });
  }

  /// dx = scale * (dy - mean(dy) - y * mean(dy * y))
  template <class T>
  static void add_gradient(const T* x, const T* y, const T* dy, T* dx, size_t n) {
    const T scale = compute_moments(x, n).scale, mean = kernel::sum_row(dy, n) / static_cast<T>(n);
    const T projection = kernel::dot_rows(dy, y, n) / static_cast<T>(n);
    kernel::dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
      const auto add = [=](const V& sum, const V& d, const V& v)
                           VRNN_INLINE_LAMBDA { return sum + (d - mean - v * projection) * scale; };
      kernel::map_row<V>(n, dx, add, dx, dy, y);
    });
  }

 private:
  /// The mean is in two parts, so that it stays accurate when it is far larger than the deviations.
  template <class T>
  struct Moments {
    T mean_estimate, mean_correction, scale;
  };

  template <class T>
  static Moments<T> compute_moments(const T* x, size_t n) {
    const auto count = static_cast<double>(n);
    const double mean = x[0] + kernel::sum_shifted_row(x, x[0], n) / count;
    const auto estimate = static_cast<T>(mean);
    const double correction = mean - estimate;
    const double variance = kernel::sum_squares(x, estimate, n) / count - correction * correction;
    return {estimate, static_cast<T>(correction), static_cast<T>(1 / std::sqrt(variance + 1e-5))};
  }
};

struct Softmax {
  template <class T>
  static void value(const T* x, T* y, size_t n) {
    kernel::scale_row(y, 1 / kernel::sum_exp_row(x, kernel::max_row(x, n), y, n), n);
  }

  /// dx = y * (dy - dy . y)
  template <class T>
  static void add_gradient(const T* /*x*/, const T* y, const T* dy, T* dx, size_t n) {
    kernel::dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
      // A probability of zero stops an infinite gradient, as in log(softmax(x)) with masked logits.
      const auto multiply = [](const V& p, const V& d) VRNN_INLINE_LAMBDA { return select(p == V(0), V(0), p * d); };
      const V projection = kernel::reduce_row<V>(n, [&](size_t i, kernel::LaneMask<V> lanes) VRNN_INLINE_LAMBDA {
        return multiply(lanes.load(y + i), lanes.load(dy + i));
      });
      const auto add = [&](const V& sum, const V& d, const V& p)
                           VRNN_INLINE_LAMBDA { return sum + multiply(p, d - projection); };
      kernel::map_row<V>(n, dx, add, dx, dy, y);
    });
  }
};

struct LogSoftmax {
  template <class T>
  static void value(const T* x, T* y, size_t n) {
    const T maximum = kernel::max_row(x, n), log_sum = std::log(kernel::sum_exp_row<T>(x, maximum, nullptr, n));
    kernel::dispatch<T>([=]<class V>() VRNN_INLINE_LAMBDA {
      kernel::map_row<V>(n, y, [=](const V& v) VRNN_INLINE_LAMBDA { return v - maximum - log_sum; }, x);
    });
  }

  /// dx = dy - e^y * sum(dy)
  template <class T>
  static void add_gradient(const T* /*x*/, const T* y, const T* dy, T* dx, size_t n) {
    kernel::dispatch<T>([=, total = kernel::sum_row(dy, n)]<class V>() VRNN_INLINE_LAMBDA {
      const auto add = [=](const V& sum, const V& d, const V& v)
                           VRNN_INLINE_LAMBDA { return sum + (d - kernel::exp_bounded(v) * total); };
      kernel::map_row<V>(n, dx, add, dx, dy, y);
    });
  }
};

/// Every element becomes the mean of its row.
struct RowMean {
  template <class T>
  static void value(const T* x, T* y, size_t n) {
    std::fill_n(y, n, kernel::sum_row(x, n) / static_cast<T>(n));
  }

  template <class T>
  static void add_gradient(const T* /*x*/, const T* /*y*/, const T* dy, T* dx, size_t n) {
    kernel::shift_row(dx, kernel::sum_row(dy, n) / static_cast<T>(n), n);
  }
};

}  // namespace vrnn::op
