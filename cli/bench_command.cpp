#include <nlohmann/json.hpp>

#include "commands.h"
#include "console.h"
#include "core/text.h"
#include "flag_values.h"
#include "tools/bench.h"

namespace ortlane {
namespace {

/// The timings for one number of callers. The plain rival's is first and ours is last.
using Heat = std::vector<Timing>;

/// One caller cares for the time of a call, many for the calls in a second.
double speedup(const Timing& timing, const Timing& plain) {
  return timing.callers == 1 ? plain.median_us / timing.median_us
                             : timing.calls_per_second / plain.calls_per_second;
}

std::string_view verdict(const Timing& timing, const Timing& plain) {
  if (!plain.correct) return "unchecked";
  return timing.correct ? "right" : "WRONG";
}

void print_table(const std::vector<Heat>& heats, const Report& report) {
  print(format("{:>7}  {:<8} {:>11} {:>11} {:>11} {:>9}  {}\n", "callers", "", "median µs",
               "p99 µs", "calls/s", "vs plain", "answers"));
  for (const Heat& heat : heats) {
    for (const Timing& timing : heat) {
      print(format("{:>7}  {:<8} {:>11.1f} {:>11.1f} {:>11.0f} {:>8.2f}x  {}\n", timing.callers,
                   timing.name, timing.median_us, timing.p99_us, timing.calls_per_second,
                   speedup(timing, heat.front()), verdict(timing, heat.front())));
    }
  }
  print("\n" + report.text());
}

Json to_json(const std::vector<Heat>& heats) {
  Json rows = Json::array();
  for (const Heat& heat : heats) {
    for (const Timing& timing : heat) {
      rows.push_back({{"name", timing.name},
                      {"callers", timing.callers},
                      {"calls", timing.calls},
                      {"median_us", timing.median_us},
                      {"p99_us", timing.p99_us},
                      {"calls_per_second", timing.calls_per_second},
                      {"speedup", speedup(timing, heat.front())},
                      {"answers", verdict(timing, heat.front())}});
    }
  }
  return rows;
}

}  // namespace

int bench_command(const BenchArguments& arguments) {
  Bench bench(load_with_flags(arguments.model, arguments.options), arguments.model,
              arguments.options);
  const auto shapes = arguments.shapes.empty() ? std::vector<Shapes>(1) : arguments.shapes;
  const auto samples = bench.samples(shapes, arguments.max_integer);
  const bool expert_applies = shapes.size() == 1 && std::ranges::count(arguments.callers, 1) > 0;
  const auto expert = expert_applies ? bench.expert(samples) : std::nullopt;

  std::vector<Heat> heats;
  bool wrong = false;
  bool unchecked = false;
  for (const int callers : arguments.callers) {
    std::vector<Contender> contenders{bench.plain(samples)};
    if (expert && callers == 1) contenders.push_back(*expert);
    contenders.push_back(bench.ours(samples));
    const Heat& heat = heats.emplace_back(
        race(contenders, {callers, std::chrono::duration<double>(arguments.seconds)}));
    unchecked |= !heat.front().correct;
    wrong |= heat.front().correct && !heat.back().correct;
  }

  auto notes = bench.notes();
  if (unchecked) notes.emplace_back("Plain ONNX Runtime's own answers vary, so none were checked.");
  if (arguments.json) {
    print_json({{"version", 1},
                {"timings", to_json(heats)},
                {"notes", notes},
                {"report", Json::parse(bench.model().report().json())}});
  } else {
    print_table(heats, bench.model().report());
    for (const auto& note : notes) print_note(note);
  }
  return wrong ? kExitFailed : kExitDone;
}

}  // namespace ortlane
