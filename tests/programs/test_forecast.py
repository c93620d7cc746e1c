import math
import random
import re
import unittest
from datetime import UTC, date, datetime, timedelta, timezone
from xml.etree import ElementTree

from harness import ProgramTest


def get_signal(t):
    return 100 + 0.8 * t + 10 * math.sin(math.pi * t / 6)


def make_values(count, seed=0):
    generator = random.Random(seed)
    return [round(get_signal(t) + generator.gauss(0, 1), 1) for t in range(count)]


def make_months(count):
    return [date(2015 + t // 12, t % 12 + 1, 1) for t in range(count)]


def make_times(start, step, count, is_active=lambda time: True):
    return [time for time in (start + t * step for t in range(40 * count)) if is_active(time)][:count]


def format_csv(times, values, header="date,value", delimiter=","):
    return "".join(f"{line}\n" for line in [header, *(f"{t}{delimiter}{value}" for t, value in zip(times, values))])


def replace_value(values, index, value):
    return [value if t == index else old_value for t, old_value in enumerate(values)]


# Ten years of months. The next value without noise is 196.
MONTHS, VALUES = make_months(120), make_values(120)
BASE_CSV = format_csv(MONTHS, VALUES)
# Close to the minimum length, for tests of the reader.
SHORT_MONTHS, SHORT_VALUES = MONTHS[:63], VALUES[:63]
SHORT_CSV = format_csv(SHORT_MONTHS, SHORT_VALUES)


class ForecastTest(ProgramTest):
    def run_forecast(self, text, flags="--column value"):
        self.write("a.csv", text)
        return self.result(f"--csv a.csv --threads 1 {flags}")

    def assert_refused(self, text, message, flags="--column value"):
        with self.subTest(message):
            self.write("a.csv", text)
            self.refused(f"--csv a.csv {flags}", message)

    def assert_covers(self, result, expected, max_width=10):
        point = result["forecast"][0]
        self.assertTrue(point["lower"] < expected < point["upper"], point)
        self.assertLess(point["upper"] - point["lower"], max_width)


class ReaderTest(ForecastTest):
    expected = None

    def assert_same_forecast(self, text, time="2020-04-01", flags="--column value"):
        """Asserts that `text` gives exactly the result of SHORT_CSV, with the forecast labelled `time`."""
        ReaderTest.expected = ReaderTest.expected or self.run_forecast(SHORT_CSV)
        with self.subTest(text=text[:70], flags=flags):
            expected = self.expected | {"forecast": [self.expected["forecast"][0] | {"time": time}]}
            self.assertEqual(self.run_forecast(text, flags), expected)

    def test_rows_are_sorted_by_time(self):
        us_dates = [f"{month:%m/%d/%Y}" for month in SHORT_MONTHS]
        self.assert_same_forecast(format_csv(us_dates[::-1], SHORT_VALUES[::-1]))
        self.assert_same_forecast(format_csv(range(2024, 0, -1), SHORT_VALUES[::-1], "year,value"), "2025")
        self.assert_same_forecast(format_csv(range(2024, 0, -1), SHORT_VALUES[::-1], "Jahr,value"), "2025")
        rows = random.Random(0).sample(list(zip(SHORT_MONTHS, SHORT_VALUES)), len(SHORT_VALUES))
        self.assert_same_forecast(format_csv(*zip(*rows)))

    def test_table_layouts(self):
        for text in [
            "Monthly sales\n\n" + SHORT_CSV + "\nSource: accounts of 2020\n",
            "Exported,2020-04-02\nRows,63\n\n" + SHORT_CSV,
            "sep=;\n" + SHORT_CSV.replace(",", ";"),
            "\ufeff" + SHORT_CSV.replace("\n", "\r\n") + ",\r\n\r\n",
            SHORT_CSV.replace(",", "\t"),
            SHORT_CSV.replace(",", ";").replace(".", ","),
            SHORT_CSV.replace("date,value", "Date,Value\n,EUR"),
            SHORT_CSV + "2020-04-01,\n2020-05-01,\n",
            SHORT_CSV + "Total,7705.7\nAverage,122.3\n",
            format_csv(SHORT_VALUES, [f"2021-01-01,{month}" for month in SHORT_MONTHS], "value,exported,date"),
        ]:
            self.assert_same_forecast(text)
        self.assert_same_forecast("Monthly sales\n\n" + SHORT_CSV, flags="--column 2")
        self.assert_same_forecast(SHORT_CSV.removeprefix("date,value\n"), flags="--column 2")
        self.assert_same_forecast("".join(f'"{value}"\n' for value in SHORT_VALUES).strip(), 64, "--column 1")
        flags = "--column value --delimiter ; --decimal-comma"
        self.assert_same_forecast(SHORT_CSV.replace(",", ";").replace(".", ","), flags=flags)

    def test_date_formats(self):
        for pattern, header, time in [
            ("%d.%m.%y", "date,value", "2020-04-01"),
            ('"%B %d, %Y"', "date,value", "2020-04-01"),
            ("%Y%m%d", "date,value", "2020-04-01"),
            ("%Y-%m-%dT00:00:00Z", "date,value", "2020-04-01"),
            ("%b %Y", "date,value", "2020-04"),
            ("%Y,%m", "year,month,value", "2020-04"),
        ]:
            times = [month.strftime(pattern) for month in SHORT_MONTHS]
            total = "Total," + "," * pattern.startswith("%Y,") + "7705.7\n"
            self.assert_same_forecast(format_csv(times[::-1], SHORT_VALUES[::-1], header) + total, time)
        british_months = [f"{month:%b %Y}".replace("Sep", "Sept") for month in SHORT_MONTHS]
        self.assert_same_forecast(format_csv(british_months, SHORT_VALUES), "2020-04")
        serial_numbers = [(month - date(1899, 12, 30)).days for month in SHORT_MONTHS]
        self.assert_same_forecast(format_csv(serial_numbers, SHORT_VALUES))
        two_digit_years = [f"Jan-{year % 100:02}" for year in range(1950, 2013)]
        self.assert_same_forecast(format_csv(two_digit_years, SHORT_VALUES), "2013-01")
        custom_csv = format_csv([f"{month:M%m_%Y}" for month in SHORT_MONTHS], SHORT_VALUES)
        self.assert_refused(custom_csv, "--date-format")
        self.assert_same_forecast(custom_csv, "2020-04", "--column value --date-format M%m_%Y")

    def test_time_steps(self):
        day, hour, friday = timedelta(days=1), timedelta(hours=1), datetime(2024, 3, 29, 15)
        autumn = make_times(datetime(2024, 10, 26, tzinfo=UTC), hour, 63)
        dst_end = datetime(2024, 10, 27, 1, tzinfo=UTC)
        business_hours = make_times(friday, -hour, 63, lambda t: t.weekday() < 5 and 12 <= t.hour <= 15)
        for times, next_time in [
            (make_times(friday.date(), -day, 63, lambda t: t.weekday() < 5), "2024-04-01"),
            (make_times(friday.date(), -day, 63, lambda t: t.weekday() in (0, 2, 4)), "2024-04-01"),
            (make_times(friday.date(), -7 * day, 63), "2024-04-05"),
            ([month - day for month in SHORT_MONTHS], "2020-03-31"),
            ([f"{2000 + t // 4}Q{t % 4 + 1}" for t in range(63)], "2015-Q4"),
            (make_times(friday, -36 * hour, 63), "2024-03-31 03:00:00"),
            (business_hours, "2024-04-01 12:00:00"),
            ([t.astimezone(timezone(hour * (2 if t < dst_end else 1))) for t in autumn], "2024-10-28 16:00:00+01:00"),
            ([int(t.timestamp()) for t in autumn], "2024-10-28 15:00:00+00:00"),
        ]:
            self.assert_same_forecast(format_csv(sorted(times), SHORT_VALUES), next_time)
        split_times = [f"{t:%Y-%m-%d,%I:%M %p}" for t in autumn]
        self.assert_same_forecast(format_csv(split_times, SHORT_VALUES, "date,time,value"), "2024-10-28 15:00:00")

    def test_ambiguous_dates_are_refused_until_the_format_is_given(self):
        text = format_csv([f"01/02/{year}" for year in range(1962, 2025)], SHORT_VALUES)
        self.assert_refused(text, "\"01/02/1962\" is ambiguous: pass --date-format '%d/%m/%Y' to read it as 1962-02-01")
        self.assert_same_forecast(text, "2025-02-01", "--column value --date-format %d/%m/%Y")

    def test_repeated_dates_are_refused_unless_file_order_is_requested(self):
        text = format_csv([f"{month},{store}" for month in MONTHS for store in "AB"], SHORT_VALUES, "date,store,value")
        self.assert_refused(text, 'repeated: "2015-01-01" on line 2 and "2015-01-01" on line 3')
        self.assert_same_forecast(text, 64, "--column value --time-column none")

    def test_thousands_separators(self):
        integers = [round(7 * value) for value in VALUES]
        expected = self.run_forecast(format_csv(MONTHS, integers))
        self.assert_covers(expected, 7 * 196, 7 * 10)
        for text, flag in [
            (format_csv(MONTHS, [f'"{value:,}"' for value in integers]), "--decimal-point"),
            (format_csv(MONTHS, [f"{v:,}".replace(",", ".") for v in integers], "date;value", ";"), "--decimal-comma"),
        ]:
            first_grouped = next(value for value in integers if value >= 1000)
            self.assert_refused(text, f"ambiguous: pass {flag} to read it as {first_grouped},")
            self.assertEqual(self.run_forecast(text, f"--column value {flag}"), expected)
        self.assertEqual(self.run_forecast(format_csv(MONTHS, [f'"${value:,.2f}"' for value in integers])), expected)
        self.assert_same_forecast(format_csv(SHORT_MONTHS, [f"{value:.3f}" for value in SHORT_VALUES]))

    def test_malformed_files_are_refused(self):
        for text, message in [
            (format_csv(MONTHS, replace_value(VALUES, 3, "12x")), 'line 5: "12x"'),
            (format_csv(MONTHS, replace_value(VALUES, 119, "inf")), 'line 121: "inf"'),
            (format_csv(MONTHS, replace_value(VALUES, 3, '"1,5"')), 'line 5: "1,5"'),
            (format_csv(MONTHS, replace_value(VALUES, 3, "1,5")), "line 5 has 3 fields"),
            (format_csv(MONTHS, replace_value(VALUES, 3, '1"5')), "line 5 has a misplaced quotation mark"),
            (format_csv(replace_value(MONTHS, 3, "2015-02-30"), VALUES), 'line 5: "2015-02-30"'),
            (format_csv(replace_value(MONTHS, 0, "2015-13-01"), VALUES), 'line 2: "2015-13-01"'),
            (format_csv(replace_value(MONTHS, 3, "2105-04-01"), VALUES), '"2105-04-01" on line 5'),
            (format_csv([*range(0, 620, 10), 615], VALUES), "not evenly spaced"),
            (format_csv([f"{23 - t // 60}:{59 - t % 60:02}" for t in range(120)], VALUES, "t,value"), "oldest"),
            (format_csv([f"{month:%Y,%m}" for month in MONTHS], VALUES, "Jahr,Monat,value"), 'repeated: "2015"'),
            (BASE_CSV + "All years,17705.7\n", 'line 122: "All years"'),
            (BASE_CSV + ",17705.7\n", "line 122"),
            (BASE_CSV.replace(".", ","), "decimal comma"),
            (format_csv(MONTHS, VALUES, "date,other"), "has: date, other"),
            (format_csv(MONTHS, VALUES[:20]), "needs at least 60"),
            (format_csv(MONTHS, [5] * 120), "constant"),
            (BASE_CSV.encode("utf-16"), "not UTF-8"),
            ("", "no rows of data"),
        ]:
            self.assert_refused(text, message)
        self.assert_refused(BASE_CSV, "no column 3", "--column 3")
        self.assert_refused(BASE_CSV.replace(".", ","), "decimal comma", "--column 3")


class ModelTest(ForecastTest):
    def test_interval_covers_the_noise_free_value(self):
        result = self.run_forecast(BASE_CSV)
        self.assert_covers(result, 196)
        self.assertEqual((result["rows"], result["missing"], result["outliers"]), (120, 0, []))

    def test_gaps_are_missing_values(self):
        lines = BASE_CSV.splitlines(keepends=True)
        one_gap = self.run_forecast("".join(lines[:118] + lines[119:]))
        long_gap = self.run_forecast("".join(lines[:113] + [",\n"] * 6 + lines[119:]))
        for result, missing_count in [(one_gap, 1), (long_gap, 6)]:
            self.assertEqual(result["missing"], missing_count)
            self.assert_covers(result, 196)
        for marker in ("", "NaN"):
            self.assertEqual(self.run_forecast(format_csv(MONTHS, replace_value(VALUES, 117, marker))), one_gap)
        single_column = self.run_forecast("".join(f"{v}\n" for v in replace_value(VALUES, 117, "")), "--column 1")
        self.assertEqual(single_column["rmse"], one_gap["rmse"])

    def test_one_outlier_does_not_affect_the_forecast(self):
        cases = [(30, 1e6, seed) for seed in (1, 2, 3)] + [(0, 1e6, 1), (85, -999, 1), (118, 220, 1), (119, 0, 1)]
        for index, value, seed in cases:
            with self.subTest(index=index, seed=seed):
                text = format_csv(MONTHS, replace_value(VALUES, index, value))
                result = self.run_forecast(text, f"--column value --seed {seed}")
                self.assertEqual(result["outliers"], [{"time": str(MONTHS[index]), "value": value}])
                self.assertEqual(result["forecast"][0]["time"], "2025-01-01")
                self.assert_covers(result, 196)

    def test_repeated_sentinels_are_outliers(self):
        indices = [7, 20, 46, 51, 77, 93, 110]
        result = self.run_forecast(format_csv(MONTHS, [-999 if t in indices else v for t, v in enumerate(VALUES)]))
        self.assertEqual([outlier["time"] for outlier in result["outliers"]], [str(MONTHS[t]) for t in indices])
        self.assert_covers(result, 196)

    def test_seasonal_spikes_and_level_shifts_are_not_outliers(self):
        for get_offset in (lambda t: 500 * (t % 12 == 0), lambda t: 100 * (t >= 60), lambda t: 100 * (t >= 116)):
            result = self.run_forecast(format_csv(MONTHS, [value + get_offset(t) for t, value in enumerate(VALUES)]))
            self.assertEqual(result["outliers"], [])
            self.assert_covers(result, 196 + get_offset(120))

    def test_interval_width_follows_the_noise(self):
        widths = []
        for final_deviation in (0.2, 1.0):
            generator = random.Random(0)
            deviations = [(0.2, 1.0)[t // 100 % 2] for t in range(400)] + [final_deviation] * 100
            values = [get_signal(t) + generator.gauss(0, deviation) for t, deviation in enumerate(deviations)]
            point = self.run_forecast(format_csv(range(500), values))["forecast"][0]
            widths.append(point["upper"] - point["lower"])
        self.assertTrue(3 < widths[1] / widths[0] < 8, widths)

    def test_coverage_holds_at_each_lead_time_under_drift(self):
        # The test split gains a random walk, which the training split gives no sign of.
        generator, level, values = random.Random(0), 0, []
        for t in range(1500):
            level += generator.gauss(0, 0.3) * (t > 1100)
            values.append(get_signal(t) + level + generator.gauss(0, 0.5))
        result = self.run_forecast(format_csv(range(1500), values), "--column 2 --horizon 12")
        self.assertEqual([point["time"] for point in result["forecast"]], [str(t) for t in range(1500, 1512)])
        self.assertLess(result["rmse"], result["baseline_rmse"] / 2)
        for coverage in result["coverage_by_lead"]:
            self.assertTrue(0.85 < coverage < 0.95, result)

    def test_real_series(self):
        self.shared_data("timeseries")
        self.refused("--csv timeseries/co2-mm-mlo.csv --column Average", "7 fields, but the header has 6")
        for file, column, horizon in [("co2-mm-mlo", 3, 12), ("daily-min-temperatures", "Temp", 1)]:
            result = self.result(f"--csv timeseries/{file}.csv --column {column} --horizon {horizon} --threads 1")
            self.assertLess(result["rmse"], result["baseline_rmse"])
            self.assertTrue(0.85 <= result["coverage"] <= 0.95, result)


class OutputTest(ForecastTest):
    def test_bounds_have_enough_digits(self):
        point = self.run_forecast(format_csv(MONTHS, [330_000_000 + value for value in VALUES]))["forecast"][0]
        output = self.start("--csv a.csv --column value --threads 1").communicate()[0]
        printed = re.search(r"2025-01-01 +(\S+) +(\S+) to +(\S+)", output).groups()
        for text, key in zip(printed, ("mean", "lower", "upper")):
            self.assertAlmostEqual(float(text), point[key], delta=0.01)

    def test_plot_has_dates_and_escapes_the_column_name(self):
        self.run_forecast(format_csv(MONTHS, VALUES, "date,</text><script>&\x01é"), "--column 2 --plot a.svg")
        texts = list(ElementTree.fromstring(self.read("a.svg")).itertext())
        for expected in ("</text><script>& é", "2023", "Forecast to 2025-01-01"):
            self.assertIn(expected, texts)

    def test_held_out_forecasts_do_not_depend_on_later_values(self):
        def get_band_widths(values):
            """The plotted test intervals' widths, relative to the first."""
            self.run_forecast(format_csv(MONTHS, values), "--column 2 --horizon 3 --plot a.svg")
            band = ElementTree.fromstring(self.read("a.svg")).find("{*}polygon").get("points")
            pixels = [float(vertex.split(",")[1]) for vertex in band.split()]
            widths = [pixels[-1 - i] - pixels[i] for i in range(len(pixels) // 2)]
            return [width / widths[0] for width in widths]

        # Index 114 is first visible to the forecast of index 117, the third from the end.
        original, changed = get_band_widths(VALUES), get_band_widths(VALUES[:114] + [v + 5 for v in VALUES[114:]])
        differences = [abs(a / b - 1) for a, b in zip(original, changed)]
        self.assertLess(max(differences[:-3]), 0.04)
        self.assertGreater(differences[-3], 0.08)

    def test_plot_write_errors_are_reported(self):
        self.assert_refused(SHORT_CSV, "would overwrite", "--column 2 --plot a.csv")
        self.assert_refused(SHORT_CSV, "cannot write absent/a.svg", "--column 2 --plot absent/a.svg")


unittest.main(verbosity=2)
