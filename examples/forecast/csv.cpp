#include "forecast/csv.hpp"

#include <csv.h>

#include <cctype>
#include <format>
#include <vrnn/core/error.hpp>

namespace forecast {
namespace {

struct ParsedRows {
  std::vector<Row> rows{Row{}};  ///< the last one is incomplete
  bool is_valid = false;
};

ParsedRows parse_rows(std::string_view text, char delimiter) {
  const auto add_field = [](void* data, size_t size, void* rows) {
    std::string& field = static_cast<std::vector<Row>*>(rows)->back().fields.emplace_back();
    // libcsv strips spaces from unquoted fields only.
    if (size > 0) field.assign(static_cast<const char*>(data), size);
    field.erase(field.find_last_not_of(" \t") + 1);
    field.erase(0, field.find_first_not_of(" \t"));
  };
  const auto end_row = [](int /*terminator*/, void* context) {
    auto& rows = *static_cast<std::vector<Row>*>(context);
    size_t line_number = rows.back().line_number + 1;
    for (const std::string& field : rows.back().fields)
      line_number += static_cast<size_t>(std::ranges::count(field, '\n'));
    rows.push_back({line_number});
  };
  ParsedRows result;
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_delim(&parser, static_cast<unsigned char>(delimiter));
  csv_set_space_func(&parser, [](unsigned char c) { return c == ' ' ? 1 : 0; });
  result.is_valid = csv_parse(&parser, text.data(), text.size(), add_field, end_row, &result.rows) == text.size() &&
                    csv_fini(&parser, add_field, end_row, &result.rows) == 0;
  csv_free(&parser);
  return result;
}

}  // namespace

std::vector<Row> parse_csv(std::string_view text, char delimiter) {
  constexpr std::ptrdiff_t max_line_count = 1'000'000;
  vrnn::require(std::ranges::count(text, '\n') <= max_line_count, "the file exceeds the limit of ", max_line_count,
                " lines");
  ParsedRows result = parse_rows(text, delimiter);
  vrnn::require(result.is_valid, "line ", result.rows.back().line_number,
                " has a misplaced quotation mark, or its fields are not separated by '", delimiter,
                "' (see --delimiter)");
  result.rows.pop_back();
  return std::move(result.rows);
}

char detect_delimiter(std::string_view text, std::string_view column_name) {
  if (text.starts_with("sep=") && text.find('\n') == 5) return text[4];
  constexpr size_t sample_size = 256 << 10;
  const std::string folded_name = fold_case(column_name);
  char best_delimiter = ',';
  std::pair<bool, size_t> best_score{false, 1};
  // The comma comes last and loses ties, because it also occurs inside numbers and dates.
  for (const char delimiter : {'\t', ';', '|', ','}) {
    bool has_name = false;
    size_t field_count = 0, run_length = 0, max_run_length = 0;
    for (const Row& row : parse_rows(text.substr(0, sample_size), delimiter).rows) {
      if (row.is_blank()) continue;
      run_length = row.fields.size() == field_count ? run_length + 1 : 1;
      field_count = row.fields.size();
      if (field_count == 1) continue;
      max_run_length = std::max(max_run_length, run_length);
      has_name |= !is_digits(column_name) && std::ranges::contains(row.fields, folded_name, fold_case);
    }
    const std::pair score{has_name, max_run_length};
    if (score <= best_score) continue;
    best_score = score;
    best_delimiter = delimiter;
  }
  return best_delimiter;
}

std::string fold_case(std::string_view text) {
  std::string folded(text);
  for (char& c : folded) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return folded;
}

std::string quote_field(std::string_view field) { return std::format("{:?}", std::format("{:.60}", field)); }

}  // namespace forecast
