#include "forecast/series.hpp"

#include <map>
#include <vrnn/text/text.hpp>

#include "forecast/numbers.hpp"
#include "forecast/time_column.hpp"

namespace forecast {
namespace {

/// Whether `field` labels an aggregate of other rows, as "Total" and "Average 2020" do.
bool is_summary_label(std::string_view field) {
  const std::string label = fold_case(field);
  constexpr auto keywords = std::to_array<std::string_view>(
      {"total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "average", "avg", "mean", "median"});
  return std::ranges::any_of(keywords, [&](std::string_view keyword) {
    const std::string word(keyword);
    return label == word || label.starts_with(word + ' ') || label.starts_with(word + ':') ||
           label.ends_with(' ' + word);
  });
}

/// The index of the column named `name`. An exact match precedes one in another letter case.
std::optional<size_t> find_column_index(std::span<const std::string> names, const std::string& name) {
  const auto find_match = [&](auto transform) -> std::optional<size_t> {
    const auto match_count = std::ranges::count(names, transform(name), transform);
    vrnn::require(match_count <= 1, "several columns are named ", name, "; give its number");
    if (match_count == 0) return std::nullopt;
    return static_cast<size_t>(std::ranges::find(names, transform(name), transform) - names.begin());
  };
  return find_match(std::identity()).or_else([&] { return find_match(fold_case); });
}

/// Locates the header, the value column, the time column and the data rows among a file's rows.
class Table {
 public:
  Table(std::vector<Row> rows, char delimiter, const CsvOptions& options)
      : options_(options), delimiter_(delimiter), rows_(std::move(rows)) {
    sample_rows();
    locate_header();
    if (options.time_column != "none") {
      std::optional<size_t> time_index;
      if (!options.time_column.empty()) time_index = resolve_column(options.time_column);
      vrnn::require(time_index != value_index_, "--column and --time-column are the same column");
      time_column_ = TimeColumn::detect_column(names_, sample_, value_index_, time_index, options.date_format);
    }
    check_header_width();
    select_data_rows();
  }

  [[nodiscard]] Series make_series(size_t horizon) && {
    Series series;
    const bool is_named = names_.size() == field_count_ && !names_[value_index_].empty();
    series.name = is_named ? names_[value_index_] : "column " + std::to_string(value_index_ + 1);
    series.has_times = time_column_.has_value();
    const Observations values = parse_number_column(rows_, value_index_, options_.decimal_separator, delimiter_);
    const size_t observed_count = get_magnitudes(values).size();
    vrnn::require(observed_count >= 2, "the column ", quote_field(series.name), " has ", observed_count, " values");
    vrnn::require(observed_count <= max_step_count, "the series has ", observed_count,
                  " values, which exceeds the limit of ", max_step_count);

    // Rows without a value are dropped: they are gaps like any other, and rows for future dates are not data.
    std::vector<Row> observed_rows;
    std::vector<double> observed_values, row_numbers;
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i]) continue;
      observed_rows.push_back(std::move(rows_[i]));
      observed_values.push_back(*values[i]);
      row_numbers.push_back(static_cast<double>(i + 1));
    }
    TimeAxis axis = time_column_ ? time_column_->make_axis(observed_rows, horizon)
                                 : make_row_axis(observed_rows, row_numbers, horizon);
    series.values.resize(axis.labels.size() - horizon);
    for (size_t i = 0; i < observed_count; ++i) series.values[axis.indices[i]] = observed_values[i];
    series.labels = std::move(axis.labels);
    return series;
  }

 private:
  [[nodiscard]] TimeAxis make_row_axis(std::span<const Row> rows, std::span<const double> row_numbers,
                                       size_t horizon) const {
    std::vector<TimeSource> sources;
    for (const Row& row : rows) sources.push_back({row.line_number, std::string(row.get_field(value_index_))});
    return make_numeric_axis(row_numbers, sources, horizon);
  }

  /// Finds the most common field count, and takes consecutive rows that have it from the middle of the file.
  void sample_rows() {
    constexpr size_t sample_size = 60;
    std::map<size_t, std::vector<const Row*>> rows_by_field_count;
    for (const Row& row : rows_) {
      if (std::ranges::any_of(row.fields, has_digit)) rows_by_field_count[row.fields.size()].push_back(&row);
    }
    vrnn::require(!rows_by_field_count.empty(), "there are no rows of data");
    const auto& [field_count, rows] =
        *std::ranges::max_element(rows_by_field_count, {}, [](const auto& entry) { return entry.second.size(); });
    field_count_ = field_count;
    const size_t count = std::min(sample_size, (rows.size() + 1) / 2);
    for (const Row* row : std::span(rows).subspan((rows.size() - count + 1) / 2, count)) sample_.push_back(*row);
  }

  /// The column's number from 1, if `column` is one. "2024" is a name unless there is a column 2024.
  [[nodiscard]] std::optional<size_t> parse_column_number(const std::string& column) const {
    const double number = is_digits(column) ? parse_number(column, '.').value_or(0) : 0;
    if (number < 1 || number > static_cast<double>(field_count_)) return std::nullopt;
    return static_cast<size_t>(number);
  }

  [[nodiscard]] size_t resolve_column(const std::string& column) const {
    if (const auto number = parse_column_number(column)) return *number - 1;
    if (const auto index = find_column_index(names_, column)) return *index;
    vrnn::require(!is_digits(column), "there is no column ", column, ": the rows have ", field_count_,
                  " fields, numbered from 1");
    std::string list;
    for (const std::string& name : std::span(names_).first(std::min<size_t>(names_.size(), 20)))
      list += std::format("{}{:.60}", list.empty() ? "" : ", ", name);
    vrnn::fail("there is no column ", column,
               names_.empty() ? ", and the file has no header" : "; the header has: ", list);
  }

  /// Whether `row` has numbers or dates in most of the columns where the sample has them.
  [[nodiscard]] bool resembles_data(const Row& row) const {
    if (row.fields.size() != field_count_ || row.is_blank()) return false;
    size_t numeric_count = 0, match_count = 0;
    for (size_t index = 0; index < field_count_; ++index) {
      const std::string_view reference = sample_[0].fields[index], field = row.fields[index];
      if (!has_digit(reference) || is_missing_marker(field)) continue;
      ++numeric_count;
      match_count += (is_number(reference) ? is_number(field) : has_digit(field)) ? 1 : 0;
    }
    return 2 * match_count > numeric_count;
  }

  /// Titles and metadata precede the header; a row of units may follow it. Erases the rows up to the header.
  void locate_header() {
    const auto first_data_row = std::ranges::find_if(rows_, [&](const Row& row) { return resembles_data(row); });
    const bool is_by_name = !parse_column_number(options_.column);
    // Numeric names make a header resemble data, so the search by name includes that row.
    const auto search_end = first_data_row + (is_by_name && first_data_row != rows_.end() ? 1 : 0);
    auto header = rows_.end();
    std::tuple<bool, bool, bool> best_score;
    for (auto row = rows_.begin(); row != search_end; ++row) {
      const bool has_name = is_by_name && std::ranges::contains(row->fields, fold_case(options_.column), fold_case);
      if (row->is_blank() || (row == first_data_row && !has_name)) continue;
      const auto name_count = std::ranges::count_if(row->fields, [](const std::string& name) { return !name.empty(); });
      const std::tuple score{has_name, std::ranges::any_of(row->fields, is_time_name), name_count > 1};
      if (score < best_score) continue;
      best_score = score;
      header = row;
    }
    if (header != rows_.end()) {
      names_ = header->fields;
      rows_.erase(rows_.begin(), header + 1);
    }
    value_index_ = resolve_column(options_.column);
    vrnn::require(value_index_ < field_count_, "the column ", options_.column, " is number ", value_index_ + 1,
                  " in the header, but the rows have ", field_count_, " fields");
  }

  /// Rows with more fields than the header has names may hold an unquoted comma.
  void check_header_width() const {
    const auto is_last_field_empty = [](const Row& row) { return row.fields.back().empty(); };
    const size_t field_count = field_count_ - (std::ranges::all_of(sample_, is_last_field_empty) ? 1 : 0);
    if (names_.empty() ? options_.decimal_separator != ',' : field_count <= names_.size()) return;
    const std::string mismatch =
        std::format("the rows have {} fields, but the header has {} names", field_count, names_.size());
    const auto is_split_at = [&](size_t index) {
      return index < field_count - 1 &&
             std::ranges::all_of(
                 sample_,
                 [&](const Row& row) {
                   const std::string& integer_part = row.fields[index];
                   return is_digits(integer_part.substr(integer_part.starts_with('-') ? 1 : 0)) &&
                          is_digits(row.fields[index + 1]);
                 });
    };
    vrnn::require(delimiter_ != ',' || !(is_split_at(value_index_) || is_split_at(value_index_ - 1)), mismatch,
                  ", and column ", value_index_ + 1,
                  " looks like part of a number with a decimal comma or a thousands separator; quote such numbers");
    vrnn::require(parse_column_number(options_.column).has_value(), mismatch, ", so ", options_.column,
                  " could be any of them; give the column's number");
  }

  /// Removes spacing, totals, and the rows without a number above and below the data.
  void select_data_rows() {
    const auto has_time = [&](const Row& row) { return time_column_ && time_column_->has_time(row); };
    std::erase_if(rows_, [&](const Row& row) {
      // Without times, a row of empty fields is a missing value, as is an empty line in a single column.
      if (row.is_blank()) return time_column_ || (field_count_ > 1 && row.fields.size() <= 1);
      return is_summary_row(row) && !has_time(row);
    });
    const auto is_data = [&](const Row& row) {
      const std::string_view field = row.get_field(value_index_);
      if (is_number(field) || has_time(row)) return true;
      return !time_column_ && row.fields.size() == field_count_ && has_digit(field) && field.size() < 20;
    };
    while (!rows_.empty() && !is_data(rows_.back())) rows_.pop_back();
    rows_.erase(rows_.begin(), std::ranges::find_if(rows_, is_data));

    const auto starts_with_digit = [](const Row& row) { return is_digits(row.get_field(0).substr(0, 1)); };
    const bool has_numeric_labels = value_index_ > 0 && std::ranges::all_of(sample_, starts_with_digit);
    for (const Row& row : rows_) {
      if (time_column_) time_column_->require_time(row);
      if (row.is_blank()) continue;
      check_field_count(row);
      if (!time_column_ && has_numeric_labels && &row == &rows_.back() && !starts_with_digit(row))
        vrnn::fail("line ", row.line_number, " starts with ", quote_field(row.fields[0]),
                   " and looks like a total; remove it");
    }
  }

  /// A keyword counts only in a column that otherwise holds numbers or dates, or in the first.
  [[nodiscard]] bool is_summary_row(const Row& row) const {
    for (size_t index = 0; index < std::min(row.fields.size(), field_count_); ++index) {
      const std::string& reference = sample_[0].fields[index];
      if ((index == 0 || has_digit(reference)) && is_summary_label(row.fields[index]) && !is_summary_label(reference))
        return true;
    }
    return false;
  }

  /// Empty fields at the end of a row, and a dated row that ends before the value, cannot shift a column.
  void check_field_count(const Row& row) const {
    const auto surplus = std::span(row.fields).subspan(std::min(field_count_, row.fields.size()));
    const bool is_valid = row.fields.size() >= field_count_ ? std::ranges::all_of(surplus, &std::string::empty)
                                                            : time_column_ && row.fields.size() <= value_index_;
    vrnn::require(is_valid, "line ", row.line_number, " has ", row.fields.size(), " fields, but most rows have ",
                  field_count_, "; quote any field that contains the delimiter");
  }

  const CsvOptions& options_;
  char delimiter_;
  std::vector<Row> rows_, sample_;
  std::vector<std::string> names_;
  size_t field_count_ = 0, value_index_ = 0;
  std::optional<TimeColumn> time_column_;
};

}  // namespace

Series read_series(const std::filesystem::path& path, const CsvOptions& options, size_t horizon) {
  constexpr size_t max_file_size = size_t{64} << 20;
  const std::string text = vrnn::clean_text(vrnn::read_file(path, max_file_size), path.string());
  try {
    const char delimiter = options.delimiter ? *options.delimiter : detect_delimiter(text, options.column);
    std::vector<Row> rows = parse_csv(text, delimiter);
    if (text.starts_with("sep=")) rows.erase(rows.begin());
    return Table(std::move(rows), delimiter, options).make_series(horizon);
  } catch (const vrnn::Error& error) {
    vrnn::fail(path.string(), ": ", error.what());
  }
}

}  // namespace forecast
