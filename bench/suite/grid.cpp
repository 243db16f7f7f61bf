// Every case on every model, whoever wins.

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
  }

 private:
  void small(const Workload& workload) {
    Bench bench = open_bench(setup_, workload);
    const std::string name = workload.model + ", small";
    const auto samples = bench.samples({workload.small}, 1, setup_.scaled(7, 2));
    const auto lone = alone(name, bench, samples);
    if (lone.size() > 2) {
      state_target(name + ", one caller, to the expert", lone[2].median_us / lone[1].median_us,
                   workload.expert_target);
    }
    if (setup_.quick) return;
    const auto eight = together(name, bench, samples, 8);
    together(name, bench, samples, 64);
    state_target(name + ", 8 callers, to plain",
                 eight[1].calls_per_second / eight[0].calls_per_second, 1.5);
  }

  void large(const Workload& workload) {
    Bench bench = open_bench(setup_, workload);
    const std::string name = workload.model + ", large";
    const auto samples = bench.samples({workload.large}, 1, 3);
    alone(name, bench, samples);
    const double ours = together(name, bench, samples, 4)[1].calls_per_second;
    const auto eight = together(name, bench, samples, 8);
    const double plain = eight[0].calls_per_second;
    together(name, bench, samples, 64);
    state_target(name + ", 4 callers, to plain on 8 threads", ours / plain, 1.1);
    state_target(name + ", 8 callers, to plain", eight[1].calls_per_second / plain,
                 workload.large_target);
  }

  void state_target(const std::string& name, double ratio, double target) {
    facts_.emplace_back(format("{}: {:.2f}x, for a target of {}x", name, ratio, target),
                        ratio >= target);
  }

  /// The expert's graph belongs to one thread, so only here does it take part.
  std::vector<BenchResult> alone(const std::string& name, Bench& bench,
                                 std::span<const Sample> samples) {
    const auto expert = bench.expert(samples);
    for (const auto& note : bench.notes()) notes_.push_back(format("{}: {}", name, note));
    std::vector cases{bench.plain(samples), warmed_up(bench, samples)};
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
  std::vector<std::string> notes_;
  std::vector<std::pair<std::string, bool>> facts_;
};

}  // namespace

void bench_grid(const Setup& setup, Table& table) {
  ModelGrid grid(setup, table);
  for (const Workload& workload : setup.workloads()) grid.run(workload);
  grid.conclude();
}

}  // namespace ortlane
