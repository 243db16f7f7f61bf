#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "bench_output.h"
#include "core/text.h"

namespace ortlane {
namespace {

constexpr int kPlotWidth = 800;
constexpr int kPlotHeight = 500;
constexpr double kLeft = 92;
constexpr double kRight = kPlotWidth - 28;
constexpr double kTop = 84;
constexpr double kBottom = kPlotHeight - 58;
constexpr double kLabelHeight = 13;
constexpr double kLabelLetterWidth = 6.2;

/// The colours can be told apart by the colour-blind, and the markers in grey.
struct SeriesStyle {
  std::string_view name;
  std::string_view legend;
  std::string_view colour;
  std::string_view marker;  ///< A path, from the point's centre.
};

constexpr auto kSeries = std::to_array<SeriesStyle>(
    {{"plain", "plain ONNX Runtime", "#6b7280", "m-4.5-4.5h9v9h-9z"},
     {"expert", "expert", "#d55e00", "m0-6l6 10.5h-12z"},
     {"ortlane", "ortlane", "#0072b2", "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0"}});

std::string as_xml_text(std::string_view raw) {
  const std::string text = printable(raw);
  std::string escaped;
  for (std::size_t at = 0; at < text.size(); ++at) {
    // U+FFFE and U+FFFF are valid UTF-8, and no XML.
    if (text.compare(at, 3, "\xef\xbf\xbe") == 0 || text.compare(at, 3, "\xef\xbf\xbf") == 0) {
      escaped += '?';
      at += 2;
    } else if (text[at] == '&' || text[at] == '<' || text[at] == '>') {
      escaped += format("&#{};", static_cast<int>(text[at]));
    } else {
      escaped += text[at];
    }
  }
  return escaped;
}

std::string svg_text(double x, double y, std::string_view attributes, std::string_view text) {
  return format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, attributes,
                as_xml_text(text));
}

std::string svg_marker(double x, double y, const SeriesStyle& style) {
  return format("<path d=\"M{:.1f} {:.1f}{}\" fill=\"{}\" stroke=\"white\"/>\n", x, y, style.marker,
                style.colour);
}

/// `units` each stand for a thousand times the one before.
std::string with_unit(double value, const std::array<std::string_view, 3>& units) {
  std::size_t unit = 0;
  for (; value >= 999.99 && unit + 1 < units.size(); ++unit) value /= 1000;
  return format("{:g}{}", value, units.at(unit));
}

/// From pixel `start` to pixel `end`, with a margin around the values.
class LogAxis {
 public:
  LogAxis(const std::vector<double>& values, double start, double end) : start_(start), end_(end) {
    const auto [least, most] = std::ranges::minmax(values);
    const double margin = std::max(0.1 * std::log10(most / least), 0.16);
    low_ = std::log10(least) - margin;
    high_ = std::log10(most) + margin;
  }

  double pixel(double value) const {
    return start_ + (end_ - start_) * (std::log10(value) - low_) / (high_ - low_);
  }

  std::vector<double> ticks() const {
    const double decades = high_ - low_;
    const auto steps = decades > 3.5   ? std::vector<double>{1}
                       : decades > 1.2 ? std::vector<double>{1, 2, 5}
                                       : std::vector<double>{1, 1.5, 2, 3, 4, 5, 7};
    std::vector<double> found;
    for (auto decade = static_cast<int>(std::floor(low_)); decade <= high_; ++decade) {
      for (const double step : steps) {
        const double place = decade + std::log10(step);
        if (place >= low_ && place <= high_) found.push_back(step * std::pow(10, decade));
      }
    }
    return found;
  }

 private:
  double start_;
  double end_;
  double low_ = 0;
  double high_ = 0;
};

struct PlotPoint {
  const BenchResult* timing;
  double rows;

  /// A call of no rows counts as one, since the axis has no zero.
  double throughput() const { return timing->calls_per_second * (rows > 0 ? rows : 1); }
};

std::vector<double> values_of(const std::vector<PlotPoint>& points, bool throughput) {
  std::vector<double> values;
  for (const PlotPoint& point : points) {
    values.push_back(throughput ? point.throughput() : point.timing->median_us);
    if (!throughput) values.push_back(point.timing->p99_us);
  }
  return values;
}

class Plot {
 public:
  explicit Plot(std::vector<PlotPoint> points)
      : points_(std::move(points)),
        x_(values_of(points_, true), kLeft, kRight),
        y_(values_of(points_, false), kBottom, kTop) {
    for (const PlotPoint& point : points_) {
      batches_.insert(point.rows);
      callers_.insert(point.timing->callers);
      taken_.push_back({x(point) - 6, y(point) - 6, 12, 12});
    }
  }

  std::string axes() const {
    std::string grid;
    std::string svg;
    for (const double tick : x_.ticks()) {
      grid += format("M{:.1f} {}V{}", x_.pixel(tick), kTop, kBottom);
      svg += svg_text(x_.pixel(tick), kBottom + 19, R"(text-anchor="middle")",
                      with_unit(tick, {"", "k", "M"}));
    }
    for (const double tick : y_.ticks()) {
      grid += format("M{} {:.1f}H{}", kLeft, y_.pixel(tick), kRight);
      svg += svg_text(kLeft - 8, y_.pixel(tick) + 4, R"(text-anchor="end")",
                      with_unit(tick, {" µs", " ms", " s"}));
    }
    const double middle = (kTop + kBottom) / 2;
    return format("<path d=\"{}\" stroke=\"#e5e7eb\"/>\n", grid) +
           format("<path d=\"M{} {}V{}H{}\" fill=\"none\" stroke=\"#9ca3af\"/>\n", kLeft, kTop,
                  kBottom, kRight) +
           svg +
           svg_text((kLeft + kRight) / 2, kBottom + 43, R"(text-anchor="middle")",
                    "Rows a second (more is better)") +
           svg_text(20, middle,
                    format(R"x(text-anchor="middle" transform="rotate(-90 20 {})")x", middle),
                    "Time of a call: p50, with a bar up to p99");
  }

  /// Lines follow the callers at each batch size, or else the batch sizes. Empty without points.
  std::string series(const SeriesStyle& style) const {
    std::map<double, std::string> lines;
    std::string marks;
    for (const PlotPoint& point : points_) {
      if (point.timing->name != style.name) continue;
      std::string& line = lines[callers_.size() > 1 ? point.rows : 0];
      line += format("{}{:.1f} {:.1f}", line.empty() ? 'M' : 'L', x(point), y(point));
      marks += format("<path d=\"M{:.1f} {:.1f}V{:.1f}m-3 0h6\" stroke=\"{}\" opacity=\"0.45\"/>\n",
                      x(point), y(point), y_.pixel(point.timing->p99_us), style.colour) +
               svg_marker(x(point), y(point), style);
    }
    std::string svg;
    for (const auto& [rows, line] : lines) {
      svg += format("<path d=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"1.8\"/>\n", line,
                    style.colour);
    }
    return svg + marks;
  }

  /// Each label goes to the first free corner of its point, and is left out if there is none.
  std::string labels(const SeriesStyle& style) {
    std::string svg;
    for (const PlotPoint& point : points_) {
      if (point.timing->name != style.name) continue;
      const std::string text = case_of(point);
      const double width = kLabelLetterWidth * static_cast<double>(text.size());
      for (const auto& [left, top] : {std::pair{7.0, 3.0},
                                      {-7 - width, -3 - kLabelHeight},
                                      {-7 - width, 3.0},
                                      {7.0, -3 - kLabelHeight}}) {
        const Box box{x(point) + left, y(point) + top, width, kLabelHeight};
        if (!is_free(box)) continue;
        taken_.push_back(box);
        svg += svg_text(left > 0 ? box.left : box.left + width, box.top + 10,
                        format(R"(font-size="11" fill="{}" text-anchor="{}")", style.colour,
                               left > 0 ? "start" : "end"),
                        text);
        break;
      }
    }
    return svg;
  }

 private:
  struct Box {
    double left, top, width, height;
  };

  double x(const PlotPoint& point) const { return x_.pixel(point.throughput()); }
  double y(const PlotPoint& point) const { return y_.pixel(point.timing->median_us); }

  bool is_free(const Box& box) const {
    const auto overlaps = [&](const Box& other) {
      return box.left < other.left + other.width && other.left < box.left + box.width &&
             box.top < other.top + other.height && other.top < box.top + box.height;
    };
    return box.left > kLeft && box.left + box.width < kPlotWidth &&
           std::ranges::none_of(taken_, overlaps);
  }

  /// A batch size is named once for its line.
  std::string case_of(const PlotPoint& point) const {
    const int callers = point.timing->callers;
    std::vector<std::string> parts;
    if (callers == *callers_.begin()) parts.push_back(format("batch {:.4g}", point.rows));
    if (callers_.size() > 1 || batches_.size() == 1) {
      parts.push_back(format("{} caller{}", callers, callers == 1 ? "" : "s"));
    }
    return join(parts);
  }

  std::vector<PlotPoint> points_;
  LogAxis x_;
  LogAxis y_;
  std::set<double> batches_;
  std::set<int> callers_;
  std::vector<Box> taken_;
};

}  // namespace

std::string plot_as_svg(const std::vector<CaseResults>& all_results, std::string_view title) {
  std::vector<PlotPoint> points;
  for (const CaseResults& results : all_results) {
    for (const BenchResult& timing : results.timings) points.push_back({&timing, results.rows});
  }
  std::ranges::stable_sort(points, {}, [](const PlotPoint& point) {
    return std::pair(point.rows, point.timing->callers);
  });
  Plot plot(std::move(points));
  std::string svg = format(
                        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" "
                        "viewBox=\"0 0 {0} "
                        "{1}\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#111827\">\n"
                        "<title>{2}</title>\n<rect width=\"{0}\" height=\"{1}\" fill=\"white\"/>\n",
                        kPlotWidth, kPlotHeight, as_xml_text(title)) +
                    svg_text(kLeft, 32, R"(font-size="17" font-weight="bold")", title) +
                    plot.axes();
  double legend = kLeft + 6;
  for (const SeriesStyle& style : kSeries) {
    const std::string series = plot.series(style);
    if (series.empty()) continue;
    svg += format("<g id=\"{}\">\n{}</g>\n", style.name, series) + svg_marker(legend, 58, style) +
           svg_text(legend + 12, 62.5, "", style.legend);
    legend += 40 + 7.2 * static_cast<double>(style.legend.size());
  }
  // ortlane's labels are placed first. An outline keeps labels legible over lines.
  svg += R"(<g stroke="white" stroke-width="3" stroke-linejoin="round" paint-order="stroke">)";
  for (auto style = kSeries.rbegin(); style != kSeries.rend(); ++style) svg += plot.labels(*style);
  svg += "</g>\n";
  if (std::ranges::any_of(all_results, &CaseResults::wrong)) {
    svg += svg_text(kRight, 62.5, R"(text-anchor="end" fill="#b91c1c" font-weight="bold")",
                    "Some of ortlane's answers were wrong");
  }
  return svg + "</svg>\n";
}

}  // namespace ortlane
