// vrnn-forecast's command line.
#include <vrnn/io/file.hpp>

#include "common/program.hpp"
#include "forecast/plot.hpp"
#include "forecast/report.hpp"

namespace {

program::Json make_json_report(const forecast::Series& series, const forecast::Result& result) {
  const size_t step_count = series.values.size(), observed_count = forecast::get_magnitudes(series.values).size();
  const auto get_time = [&](size_t index) {
    return series.has_times ? program::Json(series.labels[index]) : program::Json(index + 1);
  };
  program::Json report{{"rows", observed_count},
                       {"missing", step_count - observed_count},
                       {"outliers", program::Json::array()},
                       {"rmse", result.rmse},
                       {"baseline_rmse", result.baseline_rmse},
                       {"coverage", result.coverage},
                       {"coverage_by_lead", result.coverage_by_lead}};
  for (const size_t index : result.outliers)
    report["outliers"].push_back({{"time", get_time(index)}, {"value", *series.values[index]}});
  size_t index = step_count;
  for (const auto& [mean, lower, upper] : result.future)
    report["forecast"].push_back({{"time", get_time(index++)}, {"mean", mean}, {"lower", lower}, {"upper", upper}});
  return report;
}

int run_command(CLI::App& app, int argc, char** argv) {
  vrnn::Path csv_path, plot_path;
  forecast::CsvOptions options;
  std::string delimiter;
  size_t horizon = 1, seed = 1;
  bool has_decimal_comma = false, has_decimal_point = false, prints_json = false;
  app.add_option("--csv", csv_path, "UTF-8 file with one row per time")->required();
  app.add_option("--column", options.column, "The values: a name in the header, or a number from 1")->required();
  app.add_option("--horizon", horizon, "Number of steps to forecast")->check(CLI::Range(1, 1000));
  app.add_option("--plot", plot_path, "Write a chart to this SVG file");
  app.add_option("--time-column", options.time_column,
                 "The times: a name, a number from 1, or none for file order; by default, detected");
  app.add_option("--date-format", options.date_format, "A pattern such as %d/%m/%Y; by default, detected");
  app.add_option("--delimiter", delimiter, "The field delimiter; by default, detected")
      ->check(CLI::IsMember({",", ";", "|", "tab"}));
  auto* comma_flag = app.add_flag("--decimal-comma", has_decimal_comma, "Numbers are written as 1.234,5");
  app.add_flag("--decimal-point", has_decimal_point, "Numbers are written as 1,234.5")->excludes(comma_flag);
  app.add_option("--seed", seed, "Seed of the weights and the masks");
  app.add_flag("--json", prints_json, "Print the result as one line of JSON");
  program::add_threads(app);
  app.parse(argc, argv);

  if (!delimiter.empty()) options.delimiter = delimiter == "tab" ? '\t' : delimiter[0];
  if (has_decimal_comma) options.decimal_separator = ',';
  if (has_decimal_point) options.decimal_separator = '.';
  const forecast::Series series = forecast::read_series(csv_path, options, horizon);
  vrnn::require(!exists(plot_path) || !equivalent(plot_path, csv_path), "--plot would overwrite ", csv_path.string());
  const forecast::Result result = forecast::compute_forecast(series.values, horizon, seed);
  if (prints_json) {
    std::cout << make_json_report(series, result) << '\n';
  } else {
    std::cout << forecast::format_report(series, result);
  }
  if (!plot_path.empty()) vrnn::write_file(plot_path, forecast::render_plot(series, result));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  return program::main("vrnn-forecast", "Forecasts a series in a CSV file, with a 90% interval",
                       [=](CLI::App& app) { return run_command(app, argc, argv); });
}
