// Models without batching or state, one call at a time from each caller.

#include <algorithm>
#include <future>
#include <map>

#include "core/compare.h"
#include "core/text.h"
#include "parts.h"
#include "platform/memory.h"
#include "setup.h"
#include "tools/bench.h"

namespace ortlane {
namespace {

class Calls {
 public:
  Calls(const Setup& setup, Table& table) : setup_(setup), table_(table) {}

  void rotation() {
    const Bench bench = open("ocr");
    const auto constant = bench.samples({line(1, 320)});
    const auto rotating = bench.samples({line(1, 320), line(1, 352), line(1, 384)});
    CallCase reference = warmed_up(bench, constant);
    reference.name = "ortlane at width 320";
    const auto timings =
        benchmark_calls({reference, warmed_up(bench, rotating)}, {1, setup_.time() / 2});
    row("ocr, widths 320, 352, 384", timings[0], timings[1], 1 / 1.2);
  }

  /// The data decides the branch of the If, so the compiler cannot take it either.
  void eager() {
    for (const std::string model : {"if", "nonzero"}) {
      const Bench bench = open(model);
      const auto samples = bench.samples({{{"x", {16, 256}}}});
      for (const int callers : {1, 8})
        against_plain(model, bench, samples, {callers, setup_.time() * 0.6}, 0.95);
      if (bench.model().stats().graph_replays > 0)
        fail(ErrorCode::unsupported, "The model {} was meant to run eagerly.", model);
    }
  }

  void new_shapes() {
    std::vector<Shapes> shapes;
    // 211 is prime to 500, so this visits each of 4 batch sizes by 125 lengths once, out of order.
    for (int step = 0; step < 500; ++step) {
      shapes.push_back(tokens(1 + step * 211 % 500 / 125, 8 + step * 211 % 125));
    }
    // From a session of their own, so that all cases meet each shape for the first time.
    const auto samples = open("minilm").samples(shapes, 1, 1);
    for (const int callers : {1, 8}) {
      const Bench bench = open("minilm");
      const Bench uncompiled = open("minilm", {.compile = false});
      const Bench reference = open("minilm");
      std::vector<Shapes> others;
      for (int length = 40; length < 120; ++length) others.push_back(tokens(5, length));
      const auto first = reference.samples(others, 1, 1);
      // Other shapes, once each, to open each case's streams and library handles.
      benchmark_calls({bench.plain(first), uncompiled.ours(first), bench.ours(first)},
                      {.callers = callers, .each_once = true});
      each_once("minilm, 500 new shapes", bench, uncompiled, samples, callers, 0.95);
    }
  }

  /// Real text rarely repeats a width. The baseline has the quickest search that keeps its speed.
  void new_widths() {
    std::vector<Shapes> shapes;
    const int count = setup_.scaled(100, 10);
    for (int step = 0; step < count; ++step) shapes.push_back(line(1, 160 + 8 * (step * 37 % 100)));
    const Options heuristic{.provider_options = {{"cudnn_conv_algo_search", "HEURISTIC"}}};
    Options wanted = setup_.device != nullptr ? heuristic : Options();
    const auto samples = open("ocr", wanted).samples(shapes, 1, 1);
    const Bench bench = open("ocr", wanted);
    wanted.compile = false;
    const Bench uncompiled = open("ocr", wanted);
    const auto first = bench.samples({line(1, 152)}, 1, 1);
    for (const Bench* each : {&bench, &uncompiled}) each->model().run(first.front().inputs);
    each_once(format("ocr, {} new widths", count), bench, uncompiled, samples, 1, 10);
  }

  /// On the CPU, where a call may cost 5% or 5 µs more.
  void overhead() {
    for (const auto& [model, shapes] : std::map<std::string, Shapes>{
             {"one_node", {{"x", {1, 8}}}}, {"minilm", tokens(1, 32)}, {"ocr", line(1, 320)}}) {
      const Bench bench = open(model);
      const auto samples = bench.samples({shapes});
      for (const int callers : {1, 8}) {
        const auto timings = benchmark_calls({bench.plain(samples), bench.ours(samples)},
                                             {callers, setup_.time() * 1.5});
        const double plain_us = microseconds(timings[0]);
        row(model, timings[0], timings[1], std::min(0.95, plain_us / (plain_us + 5)));
      }
    }
  }

  void memory() {
    const Bench bench = open("minilm");
    const auto samples = bench.samples({tokens(1, 32), tokens(2, 16)});
    const auto largest_error_from = [&](int first, int calls) {
      double largest = 0;
      for (int index = first; index < calls; index += 8) {
        const Sample& sample = samples[index / 8 % samples.size()];
        const Outputs got = bench.model().run(sample.inputs);
        largest = std::max(largest, relative_error(got.at(0).value, sample.expected.at(0).value));
      }
      return largest;
    };
    double error = 0;
    const auto call = [&](int calls) {
      std::vector<std::future<double>> callers;
      callers.reserve(8);
      for (int caller = 0; caller < 8; ++caller)
        callers.push_back(std::async(std::launch::async, largest_error_from, caller, calls));
      for (auto& caller : callers) error = std::max(error, caller.get());
    };
    const auto show = [&](std::string_view when) {
      const Stats stats = bench.model().stats();
      Device* device = bench.device();
      const std::size_t whole =
          device != nullptr ? device->total_bytes() - device->free_bytes() : 0;
      print_line(
          format("minilm, 8 callers, {}, in KiB: process {}, pinned {}, model {}, whole GPU {}",
                 when, platform::resident_memory().now >> 10U, stats.pinned_bytes >> 10U,
                 stats.device_bytes >> 10U, whole >> 10U));
    };
    warmed_up(bench, samples);
    call(4'000);
    show("warm");
    call(100'000);
    show("100,000 calls later");
    const double limit = setup_.tolerance().limit(DType::float32);
    print_line(format("The largest error was {:.1e}, for a limit of {:.1e}", error, limit));
    table_.check("minilm, memory", "ortlane", error <= limit);
  }

 private:
  Bench open(const std::string& model, const Options& wanted = {}) const {
    const Options options = setup_.options(wanted);
    const auto file = setup_.file(model);
    return {Model::load(file, options), file, options};
  }

  /// The median call for one caller; the time between results for many, or for mixed shapes.
  static double microseconds(const BenchResult& timing, bool mean = false) {
    return timing.callers == 1 && !mean ? timing.median_us : 1e6 / timing.calls_per_second;
  }

  void against_plain(const std::string& name, const Bench& bench, std::span<const Sample> samples,
                     const CallSettings& settings, double target) {
    const auto timings =
        benchmark_calls({bench.plain(samples), warmed_up(bench, samples)}, settings);
    row(name, timings[0], timings[1], target);
  }

  /// Without the compiler every call runs eagerly. With it, some calls pay for checking the plans
  /// of ranges, which are compiled during the other cases' turns too, and later calls replay them.
  void each_once(const std::string& name, const Bench& bench, const Bench& uncompiled,
                 std::span<const Sample> samples, int callers, double target) {
    const std::uint64_t replays = bench.model().stats().graph_replays;
    const auto timings =
        benchmark_calls({bench.plain(samples), uncompiled.ours(samples), bench.ours(samples)},
                        {.callers = callers, .each_once = true});
    row(name + ", compile off", timings[0], timings[1], target, true);
    row(format("{}, {} of them replayed", name, bench.model().stats().graph_replays - replays),
        timings[0], timings[2], target, true);
  }

  void row(const std::string& name, const BenchResult& baseline, const BenchResult& ours,
           double target, bool mean = false) {
    const double ratio = microseconds(baseline, mean) / microseconds(ours, mean);
    table_.head(
        "| Case | Callers | Rival | Rival µs | ortlane µs | Ratio | Target |\n"
        "|---|---|---|---|---|---|---|");
    print_line(format("| {} | {} | {} | {:.1f} | {:.1f} | {:.2f}x | {:.2f}x {} |", name,
                      ours.callers, baseline.name, microseconds(baseline, mean),
                      microseconds(ours, mean), ratio, target, ratio >= target ? "met" : "MISSED"));
    for (const BenchResult& timing : {baseline, ours})
      table_.check(name, timing.name, timing.correct);
  }

  const Setup& setup_;
  Table& table_;
};

}  // namespace

void bench_rotation(const Setup& setup, Table& table) { Calls(setup, table).rotation(); }
void bench_eager(const Setup& setup, Table& table) { Calls(setup, table).eager(); }
void bench_new_shapes(const Setup& setup, Table& table) { Calls(setup, table).new_shapes(); }
void bench_new_widths(const Setup& setup, Table& table) { Calls(setup, table).new_widths(); }
void bench_memory(const Setup& setup, Table& table) { Calls(setup, table).memory(); }
void bench_overhead(const Setup& setup, Table& table) { Calls(setup, table).overhead(); }

}  // namespace ortlane
