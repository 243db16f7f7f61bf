// Every case on every model, whoever wins.

#include <cmath>

#include "core/text.h"
#include "parts.h"
#include "setup.h"
#include "tools/bench.h"

namespace ortlane {
namespace {

Bench open_bench(const Setup& setup, const Workload& workload) {
  return {setup.load(workload.model), setup.file(workload.model), setup.options()};
}

class ModelGrid {
 public:
  ModelGrid(const Setup& setup, Table& table) : setup_(setup), table_(table) {}

  void run(const Workload& workload) {
    small(workload);
    if (!setup_.quick) large(workload);
  }

  void conclude() const {
    for (const std::string& note : notes_) print_line(note);
    for (const auto& [text, met] : facts_) Table::fact(text, met);
    if (over_expert_.empty()) return;
    double logs = 0;
    for (const double ratio : over_expert_) logs += std::log(ratio);
    const double mean = std::exp(logs / static_cast<double>(over_expert_.size()));
    const double worst = std::ranges::min(over_expert_);
    Table::fact(format("Small, one caller, against the expert on {} models: {:.2f}x as a geometric "
                       "mean and {:.2f}x at worst, for targets of 1.3x and 1x",
                       over_expert_.size(), mean, worst),
                mean >= 1.3 && worst >= 1);
  }

 private:
  void small(const Workload& workload) {
    Bench bench = open_bench(setup_, workload);
    const std::string name = workload.model + ", small";
    const auto samples = bench.samples({workload.small}, 1, setup_.scaled(7, 2));
    const auto lone = alone(name, bench, samples);
    if (lone.size() > 2 && workload.lone_target > 0) {
      over_expert_.push_back(lone[2].median_us / lone[1].median_us);
    }
    if (setup_.quick) return;
    for (const int callers : {8, 64}) together(name, bench, samples, callers);
  }

  void large(const Workload& workload) {
    Bench bench = open_bench(setup_, workload);
    const std::string name = workload.model + ", large";
    const auto samples = bench.samples({workload.large}, 1, 3);
    alone(name, bench, samples);
    const double ours = together(name, bench, samples, 4)[1].calls_per_second;
    const double plain = together(name, bench, samples, 8)[0].calls_per_second;
    together(name, bench, samples, 64);
    facts_.emplace_back(format("{}: 4 callers are {:.2f}x plain on 8 threads, for a target of 1.1x",
                               name, ours / plain),
                        ours >= 1.1 * plain);
  }

  /// The expert's graph belongs to one thread, so only here does it take part.
  std::vector<BenchResult> alone(const std::string& name, Bench& bench,
                                 std::span<const Sample> samples) {
    const auto expert = bench.expert(samples);
    for (const auto& note : bench.notes()) notes_.push_back(format("{}: {}", name, note));
    std::vector cases{bench.plain(samples), bench.ours(samples)};
    if (expert) cases.push_back(*expert);
    return time(name, cases, 1);
  }

  std::vector<BenchResult> together(const std::string& name, const Bench& bench,
                                    std::span<const Sample> samples, int callers) {
    return time(name, {bench.plain(samples), bench.ours(samples)}, callers);
  }

  std::vector<BenchResult> time(const std::string& name, const std::vector<CallCase>& cases,
                                int callers) {
    auto timings = benchmark_calls(cases, {callers, setup_.time() / 2});
    table_.head(
        "| Case | Callers | Contender | p50 µs | p99 µs | Calls/s | To plain |\n"
        "|---|---|---|---|---|---|---|");
    for (const BenchResult& timing : timings) {
      print_line(format("| {} | {} | {} | {:.0f} | {:.0f} | {:.1f} | {:.2f}x |", name, callers,
                        timing.name, timing.median_us, timing.p99_us, timing.calls_per_second,
                        timing.calls_per_second / timings.front().calls_per_second));
      table_.check(name, timing.name, timing.correct);
    }
    return timings;
  }

  const Setup& setup_;
  Table& table_;
  std::vector<double> over_expert_;
  std::vector<std::string> notes_;
  std::vector<std::pair<std::string, bool>> facts_;
};

}  // namespace

void bench_grid(const Setup& setup, Table& table) {
  ModelGrid grid(setup, table);
  for (const Workload& workload : all_workloads()) grid.run(workload);
  grid.conclude();
}

}  // namespace ortlane
