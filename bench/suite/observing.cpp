// What histograms cost a call, and what the trace and NVTX cost when they are off and on.

#include "core/text.h"
#include "observe/telemetry.h"
#include "observe/trace.h"
#include "parts.h"
#include "platform/output_files.h"
#include "tools/bench.h"

namespace ortlane {
namespace {

template <class Work>
double nanoseconds_for_each(int repeats, const Work& work) {
  const auto start = Clock::now();
  for (int repeat = 0; repeat < repeats; ++repeat) {
    work();
    // Or the compiler would look once whether a span is shown, for the whole loop.
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  return std::chrono::duration<double, std::nano>(Clock::now() - start).count() / repeats;
}

}  // namespace

void bench_observing(const Setup& setup, Table& table) {
  if (nvtx::is_watched()) print_line("A profiler is watching, so NVTX is not off.");
  const auto file = setup.file("one_node");
  const Bench untraced(setup.load("one_node"), file, setup.options());
  const platform::TemporaryFolder folder;
  const Model traced = setup.load("one_node", {.trace = folder.path() / "trace.json"});
  const auto samples = untraced.samples({{{"x", {1, 8}}}});
  const CallCase with_trace{"traced", [&](const Inputs& in) { return traced.run(in); }, samples};
  traced.warm_up(samples.front().inputs);
  const auto timings =
      benchmark_calls({warmed_up(untraced, samples), with_trace}, {1, setup.time() / 2});
  for (const BenchResult& timing : timings) table.check("one_node", timing.name, timing.correct);

  // Spans and histograms cannot be compiled out, so time them alone, as the host executor calls
  // them.
  Telemetry observer({});
  const Request request{};
  const int repeats = setup.scaled(5'000'000, 10'000);
  const double spans =
      nanoseconds_for_each(repeats, [&] { const Span off(observer, "", request); });
  const double histograms = nanoseconds_for_each(repeats, [&] {
    const auto since = Clock::now();
    const auto start = Clock::now();
    observer.note_wait(since, start);
    observer.histograms().add(Quantity::compute, Clock::now() - start);
    if (observer.takes_sample()) observer.note_memory(0);
  });

  const double call = timings[0].median_us * 1e3;
  const auto share = [&](std::string_view what, double nanoseconds) {
    return format("{}: {:.1f} ns, {:.2f}% of a one-node call of {:.2f} µs", what, nanoseconds,
                  100 * nanoseconds / call, call / 1e3);
  };
  Table::fact(share("The trace and NVTX, off (target 0.5%)", spans), spans <= 0.005 * call);
  Table::fact(share("Histograms (target 10%)", histograms), histograms <= 0.1 * call);
  print_line(share("The trace, on", timings[1].median_us * 1e3 - call));
}

}  // namespace ortlane
