#include "throughput.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/text.h"

namespace ortlane {
namespace {

constexpr int kWarmUpRounds = 3;

/// Adds to `counts` what the case's model does in the timed rounds. Cases may share a model.
BenchCase counting(const ThroughputCase& bench_case, Stats& counts) {
  BenchCase counted{bench_case.name, bench_case.callers, [&bench_case](ThreadSamples& timed) {
                      bench_case.drive(timed, timed.round() == -kWarmUpRounds ? Coverage::whole
                                                                              : Coverage::window);
                    }};
  if (!bench_case.model) return counted;
  const auto before = std::make_shared<Stats>();
  counted.before_round = [&bench_case, before](int) { *before = bench_case.model->stats(); };
  counted.after_round = [&bench_case, before, &counts](int round) {
    if (round < 0) return;
    const Stats after = bench_case.model->stats();
    for (const auto count :
         {&Stats::batches, &Stats::eager_runs, &Stats::bytes_uploaded, &Stats::bytes_downloaded}) {
      counts.*count += after.*count - (*before).*count;
    }
  };
  return counted;
}

Throughput throughput(const BenchResult& timing, std::size_t rows_in_call, const Stats& counts) {
  const auto rows = static_cast<double>((timing.calls + timing.untimed_calls) * rows_in_call);
  return {timing,
          timing.calls_per_second * static_cast<double>(rows_in_call),
          counts.batches > 0 ? rows / static_cast<double>(counts.batches) : 0,
          counts.eager_runs,
          static_cast<double>(counts.bytes_uploaded) / rows,
          static_cast<double>(counts.bytes_downloaded) / rows};
}

std::string_view verdict(bool met) { return met ? "met" : "MISSED"; }

std::string speed(const Throughput& result) {
  return format("{:.0f} | {:.0f} / {:.0f}", result.rows_per_second, result.timing.median_us,
                result.timing.p99_us);
}

}  // namespace

std::vector<Throughput> benchmark_throughput(const std::vector<ThroughputCase>& cases,
                                             Seconds time) {
  const int rounds = std::max(2, static_cast<int>(5 * time.count()));
  std::vector<Stats> counts(cases.size());
  std::vector<BenchCase> counted;
  for (const ThroughputCase& bench_case : cases)
    counted.push_back(counting(bench_case, counts[counted.size()]));
  const BenchSchedule schedule{kWarmUpRounds, time / 4 / kWarmUpRounds, rounds, time / rounds};
  std::vector<Throughput> results;
  for (const BenchResult& timing : benchmark_interleaved(counted, schedule)) {
    results.push_back(throughput(timing, cases[results.size()].rows, counts[results.size()]));
  }
  return results;
}

void wait_for_plans(const Setup& setup, const ThroughputCase& bench_case) {
  using namespace std::chrono_literals;
  if (setup.device == nullptr) return;
  const Model& model = bench_case.model.value();
  const auto start = Clock::now();
  for (auto settled = start; Clock::now() < settled + 2s && Clock::now() < start + 1min;) {
    const std::uint64_t eager_runs = model.stats().eager_runs;
    benchmark_throughput({bench_case}, 200ms);
    // The plans are in the order of their use, and the latest requests may have wanted several.
    const auto plans = model.report().plans;
    const auto latest = std::span(plans).first(std::min<std::size_t>(plans.size(), 4));
    const bool is_waiting = std::ranges::count(latest, "eager", &PlanReport::tier) > 0;
    if (is_waiting || model.stats().eager_runs != eager_runs) settled = Clock::now();
  }
}

ThroughputCase with_best_callers(ThroughputCase bench_case, const std::vector<int>& callers,
                                 Seconds time) {
  std::vector<ThroughputCase> trials(callers.size(), bench_case);
  for (std::size_t at = 0; at < callers.size(); ++at) trials[at].callers = callers[at];
  double best = 0;
  for (const Throughput& result : benchmark_throughput(trials, time / 4)) {
    if (result.rows_per_second <= best) continue;
    best = result.rows_per_second;
    bench_case.callers = result.timing.callers;
  }
  return bench_case;
}

void Table::row(const std::string& name, const Throughput& baseline, const Throughput& ours,
                double target) {
  head(
      "| Case | Rival, threads | Its rows/s | p50 / p99 µs | ortlane's rows/s | p50 / p99 µs | "
      "Ratio | Target | Mean batch | Eager runs |\n|---|---|---|---|---|---|---|---|---|---|");
  const double reached = ratio(baseline, ours);
  print_line(format("| {} | {}, {} | {} | {} | {:.2f}x | {} | {:.1f} | {} |", name,
                    baseline.timing.name, baseline.timing.callers, speed(baseline), speed(ours),
                    reached,
                    target > 0 ? format("{:.3g}x {}", target, verdict(reached >= target)) : "",
                    ours.mean_batch, ours.eager_runs));
  for (const BenchResult& timing : {baseline.timing, ours.timing})
    check(name, timing.name, timing.correct);
}

void Table::head(std::string_view heading) {
  if (std::exchange(heading_, heading) != heading) print_line(heading_);
}

void Table::check(const std::string& name, const std::string& case_name, bool correct) {
  if (!correct) print_line(format("WRONG ANSWERS from {} in: {}", case_name, name));
  all_correct_ &= correct;
}

void Table::fact(const std::string& text, bool met) {
  print_line(format("{}: {}", text, verdict(met)));
}

}  // namespace ortlane
