#pragma once

#include "forecast/forecaster.hpp"
#include "forecast/series.hpp"

namespace forecast {

/// An SVG chart of the end of `series`, its test forecasts and the forecast beyond it.
std::string render_plot(const Series& series, const Result& result);

}  // namespace forecast
