// What it takes to get from a file to calls at full speed.

#include "core/compare.h"
#include "core/text.h"
#include "parts.h"
#include "setup.h"
#include "tools/bench.h"

namespace ortlane {
namespace {

// ortlane makes a plan at the third call, and the expert captures within its first three.
constexpr int kCallsToWarm = 4;

void time_start(const Setup& setup, Table& table, const std::string& model, const std::string& name,
                const Sample& sample, const std::function<RunFunction()>& open) {
  const auto free_mib = [&] {
    return setup.device != nullptr ? static_cast<double>(setup.device->free_bytes()) / 0x1p20 : 0;
  };
  const double before = free_mib();
  const auto began = Clock::now();
  const RunFunction run = open();
  const Seconds opened = Clock::now() - began;
  Outputs last;
  for (int call = 0; call < kCallsToWarm; ++call) last = run(sample.inputs);
  const Seconds warm = Clock::now() - began;
  table.head("| Model | Contender | Opened s | Warm s | GPU MiB |\n|---|---|---|---|---|");
  print_line(format("| {} | {} | {:.2f} | {:.2f} | {:.0f} |", model, name, opened.count(),
                    warm.count(), before - free_mib()));
  table.check(model, name,
              std::ranges::equal(last, sample.expected, agree, &Output::value, &Output::value));
}

}  // namespace

void bench_start(const Setup& setup, Table& table) {
  for (const Workload& workload : all_workloads()) {
    const std::string& model = workload.model;
    const auto source = ModelSource::from_file(setup.file(model));
    // This first load pays for what the process needs once, such as cuDNN's kernels.
    Bench bench(setup.load(model), setup.file(model), setup.options());
    const auto samples = bench.samples({workload.small}, 1, 1);
    const Sample& sample = samples.front();
    time_start(setup, table, model, "plain", sample, [&] { return setup.plain(model); });
    if (bench.expert(samples) && bench.notes().empty()) {
      time_start(setup, table, model, "expert", sample, [&] {
        return expert_baseline(source, {}, *setup.device, sample.inputs, sample.expected);
      });
    }
    time_start(setup, table, model, "ortlane", sample, [&]() -> RunFunction {
      return [ours = setup.load(model)](const Inputs& inputs) { return ours.run(inputs); };
    });
  }
}

}  // namespace ortlane
