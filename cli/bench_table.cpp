#include <cmath>
#include <nlohmann/json.hpp>

#include "bench_output.h"
#include "core/text.h"

namespace ortlane {
namespace {

/// Compares latency for one caller, and throughput for several.
double speedup(const BenchResult& timing, const CaseResults& results) {
  const BenchResult& plain = results.timings.front();
  return timing.callers == 1 ? plain.median_us / timing.median_us
                             : timing.calls_per_second / plain.calls_per_second;
}

std::string_view verdict(const BenchResult& timing, const CaseResults& results) {
  if (!results.checked()) return "unchecked";
  return timing.correct ? "right" : "WRONG";
}

}  // namespace

std::string table_heading() {
  return format("{:>5} {:>7}  {:<8} {:>11} {:>11} {:>11} {:>9}  {}\n", "batch", "callers", "",
                "p50 µs", "p99 µs", "rows/s", "vs plain", "answers");
}

std::string table_lines(const CaseResults& results) {
  std::string lines;
  for (const BenchResult& timing : results.timings) {
    lines += format("{:>5g} {:>7}  {:<8} {:>11.1f} {:>11.1f} {:>11.0f} {:>8.2f}x  {}\n",
                    std::round(results.rows * 10) / 10, timing.callers, timing.name,
                    timing.median_us, timing.p99_us, timing.calls_per_second * results.rows,
                    speedup(timing, results), verdict(timing, results));
  }
  return lines;
}

Json table_as_json(const std::vector<CaseResults>& all_results) {
  Json lines = Json::array();
  for (const CaseResults& results : all_results) {
    for (const BenchResult& timing : results.timings) {
      lines.push_back({{"name", timing.name},
                       {"batch", results.rows},
                       {"callers", timing.callers},
                       {"calls", timing.calls},
                       {"median_us", timing.median_us},
                       {"p99_us", timing.p99_us},
                       {"calls_per_second", timing.calls_per_second},
                       {"rows_per_second", timing.calls_per_second * results.rows},
                       {"speedup", speedup(timing, results)},
                       {"answers", verdict(timing, results)}});
    }
  }
  return lines;
}

}  // namespace ortlane
