#include "forecast/plot.hpp"

#include <ranges>

#include "forecast/report.hpp"

namespace forecast {
namespace {

using Curve = std::vector<std::optional<Point>>;

/// Escapes XML text. Characters that XML cannot represent become spaces.
std::string escape_xml(std::string text) {
  for (const char* noncharacter : {"\uFFFE", "\uFFFF"}) {
    for (size_t index = 0; (index = text.find(noncharacter, index)) != text.npos;) text.replace(index, 3, "   ");
  }
  std::string escaped;
  for (const char c : text) {
    if (c == '&' || c == '<' || c == '>') {
      escaped += std::format("&#{};", static_cast<int>(c));
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return escaped;
}

/// Maps [min_value, max_value] to [first_pixel, last_pixel].
struct Scale {
  double first_pixel, last_pixel, min_value = HUGE_VAL, max_value = -HUGE_VAL;

  /// Values outside the range are drawn at its edge.
  [[nodiscard]] double get_pixel(double value) const {
    const double fraction = max_value > min_value ? (value - min_value) / (max_value - min_value) : 0.5;
    return std::round(10 * std::lerp(first_pixel, last_pixel, std::clamp(fraction, 0.0, 1.0))) / 10;
  }

  /// Multiples of 1, 2 or 5 times a power of ten.
  [[nodiscard]] std::vector<double> get_ticks() const {
    if (max_value <= min_value) return {min_value};
    const double min_step = (max_value - min_value) / 8, power = std::pow(10, std::floor(std::log10(min_step)));
    double step = 10 * power;
    for (const double factor : {5, 2}) {
      if (factor * power >= min_step) step = factor * power;
    }
    const double first_multiple = std::ceil(min_value / step);
    std::vector<double> ticks;
    for (int i = 0; i < 10 && (first_multiple + i) * step <= max_value; ++i)
      ticks.push_back((first_multiple + i) * step);
    return ticks;
  }
};

struct TimeTick {
  size_t index;
  std::string label;
};

/// Ticks in [begin, labels.size()): at the start of each year, month or day if there are three, else at equal
/// distances.
std::vector<TimeTick> get_time_ticks(std::span<const std::string> labels, size_t begin) {
  std::vector<TimeTick> candidates;
  const bool has_dates = labels[begin].find('-') == 4;
  for (const size_t prefix_length : {size_t{4}, size_t{7}, size_t{10}, std::string::npos}) {
    if (!has_dates && prefix_length != std::string::npos) continue;
    candidates.clear();
    for (size_t index = begin + 1; index < labels.size(); ++index) {
      std::string prefix = labels[index].substr(0, prefix_length);
      if (prefix != labels[index - 1].substr(0, prefix_length)) candidates.push_back({index, std::move(prefix)});
    }
    if (candidates.size() >= 3) break;
  }
  const size_t max_count = std::max<size_t>(80 / (candidates.back().label.size() + 3), 1);
  const auto stride = static_cast<std::ptrdiff_t>((candidates.size() + max_count - 1) / max_count);
  return candidates | std::views::stride(stride) | std::ranges::to<std::vector>();
}

class Canvas {
 public:
  Scale x_scale{90, 830}, y_scale{340, 62};
  std::string svg;

  void draw_markup(double x, double y, std::string_view anchor, std::string_view colour, std::string_view markup) {
    svg += std::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\" fill=\"{}\">{}</text>\n", x, y, anchor,
                       colour, markup);
  }

  void draw_axes(std::span<const TimeTick> time_ticks) {
    for (const double tick : y_scale.get_ticks()) {
      const double y = y_scale.get_pixel(tick);
      svg += std::format(R"(<path stroke="#e4e4e4" d="M{} {}H{}"/>)", x_scale.first_pixel, y, x_scale.last_pixel);
      draw_markup(x_scale.first_pixel - 8, y + 4, "end", "#666",
                  format_value(tick, y_scale.max_value - y_scale.min_value));
    }
    for (const auto& [index, label] : time_ticks) {
      const double x = x_scale.get_pixel(static_cast<double>(index));
      svg += std::format(R"(<path stroke="#999" d="M{} {}v5"/>)", x, y_scale.first_pixel);
      draw_markup(x, y_scale.first_pixel + 22, "middle", "#666", escape_xml(label));
    }
  }

  /// Draws the line and the band of each run of points, so missing values show as breaks.
  void draw_curve(const Curve& curve, std::string_view colour) {
    const auto format_vertex = [&](size_t index, double value) {
      return std::format("{},{} ", x_scale.get_pixel(static_cast<double>(index)), y_scale.get_pixel(value));
    };
    for (size_t begin = 0, end = 0; begin < curve.size(); begin = end + 1) {
      end = begin;
      while (end < curve.size() && curve[end]) ++end;
      if (end == begin) continue;
      std::string line, band;
      for (size_t i = begin; i < end; ++i) {
        line += format_vertex(i, curve[i]->mean);
        band += format_vertex(i, curve[i]->upper);
      }
      for (size_t i = end; i-- > begin;) band += format_vertex(i, curve[i]->lower);
      if (end == begin + 1) line += format_vertex(begin, curve[begin]->mean);  // a dot
      if (curve[end - 1]->upper > curve[end - 1]->lower)
        svg += std::format("<polygon opacity=\"0.2\" fill=\"{}\" points=\"{}\"/>\n", colour, band);
      svg += std::format(
          "<polyline fill=\"none\" stroke-width=\"1.3\" stroke-linecap=\"round\" stroke=\"{}\" points=\"{}\"/>\n",
          colour, line);
    }
  }
};

}  // namespace

std::string render_plot(const Series& series, const Result& result) {
  const size_t step_count = series.values.size(), horizon = result.future.size();
  const size_t begin = step_count - std::min(step_count, std::max<size_t>(100, 4 * horizon));
  Curve observed(step_count), held_out(step_count), future(step_count);
  for (size_t t = begin; t < step_count; ++t) {
    held_out[t] = result.held_out[t];
    if (const auto& value = series.values[t]; value && !std::ranges::binary_search(result.outliers, t))
      observed[t] = {*value, *value, *value};
  }
  future.back() = observed.back();
  future.append_range(result.future);

  Canvas canvas;
  canvas.x_scale.min_value = static_cast<double>(begin);
  canvas.x_scale.max_value = static_cast<double>(step_count + horizon - 1);
  for (const Curve* curve : {&observed, &held_out, &future}) {
    for (const auto& point : *curve) {
      if (!point) continue;
      canvas.y_scale.min_value = std::min(canvas.y_scale.min_value, point->lower);
      canvas.y_scale.max_value = std::max(canvas.y_scale.max_value, point->upper);
    }
  }

  canvas.svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 380" font-family="sans-serif" font-size="13">)"
      "<rect width=\"860\" height=\"380\" fill=\"white\"/>\n";
  const double left = canvas.x_scale.first_pixel;
  canvas.draw_markup(left, 24, "start", "black",
                     std::format(R"(<tspan font-weight="bold" font-size="16">{}</tspan>)", escape_xml(series.name)));
  canvas.draw_markup(left, 46, "start", "black",
                     std::format(R"(Observed <tspan dx="18" fill="#2166ac">Held-out forecasts, {} ahead</tspan> )"
                                 R"(<tspan dx="18" fill="#d6600d">Forecast to {}</tspan> )"
                                 R"(<tspan dx="18" fill="#666">Bands are 90% intervals</tspan>)",
                                 horizon, escape_xml(series.labels.back())));
  canvas.draw_axes(get_time_ticks(series.labels, begin));
  canvas.draw_curve(held_out, "#2166ac");
  canvas.draw_curve(future, "#d6600d");
  canvas.draw_curve(observed, "black");
  for (const size_t index : result.outliers) {
    if (index < begin) continue;
    canvas.svg += std::format(
        "<circle cx=\"{}\" cy=\"{}\" r=\"3\" fill=\"none\" stroke=\"black\"><title>Outlier: {}</title></circle>\n",
        canvas.x_scale.get_pixel(static_cast<double>(index)), canvas.y_scale.get_pixel(*series.values[index]),
        *series.values[index]);
  }
  return canvas.svg + "</svg>\n";
}

}  // namespace forecast
