#include "bench_table.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/text.h"

namespace ortlane {
namespace {

/// One caller cares for the time of a call, many for the calls in a second.
double speedup(const BenchResult& timing, const Heat& heat) {
  const BenchResult& plain = heat.timings.front();
  return timing.callers == 1 ? plain.median_us / timing.median_us
                             : timing.calls_per_second / plain.calls_per_second;
}

std::string_view verdict(const BenchResult& timing, const Heat& heat) {
  if (!heat.checked()) return "unchecked";
  return timing.correct ? "right" : "WRONG";
}

}  // namespace

std::string table_heading() {
  return format("{:>5} {:>7}  {:<8} {:>11} {:>11} {:>11} {:>9}  {}\n", "batch", "callers", "",
                "p50 µs", "p99 µs", "rows/s", "vs plain", "answers");
}

std::string table_lines(const Heat& heat) {
  std::string lines;
  for (const BenchResult& timing : heat.timings) {
    lines += format("{:>5g} {:>7}  {:<8} {:>11.1f} {:>11.1f} {:>11.0f} {:>8.2f}x  {}\n",
                    std::round(heat.rows * 10) / 10, timing.callers, timing.name, timing.median_us,
                    timing.p99_us, timing.calls_per_second * heat.rows, speedup(timing, heat),
                    verdict(timing, heat));
  }
  return lines;
}

Json table_as_json(const std::vector<Heat>& heats) {
  Json lines = Json::array();
  for (const Heat& heat : heats) {
    for (const BenchResult& timing : heat.timings) {
      lines.push_back({{"name", timing.name},
                       {"batch", heat.rows},
                       {"callers", timing.callers},
                       {"calls", timing.calls},
                       {"median_us", timing.median_us},
                       {"p99_us", timing.p99_us},
                       {"calls_per_second", timing.calls_per_second},
                       {"rows_per_second", timing.calls_per_second * heat.rows},
                       {"speedup", speedup(timing, heat)},
                       {"answers", verdict(timing, heat)}});
    }
  }
  return lines;
}

}  // namespace ortlane
