// The time from a file to calls at full speed with a warm cache, and the GPU memory then held.
// start_bench.py measures the start in new processes, and with an empty cache.

#include <atomic>

#include "core/compare.h"
#include "core/text.h"
#include "parts.h"
#include "setup.h"
#include "tools/bench.h"

namespace ortlane {
namespace {

// The expert captures within its first three calls.
constexpr int kCallsToWarm = 4;
constexpr double kMostMemoryToPlain = 1.15;

class Start {
 public:
  Start(const Setup& setup, Table& table, std::string model, const Sample& sample)
      : setup_(setup), table_(table), model_(std::move(model)), sample_(sample) {}

  /// Prints a row, and returns the MiB that the contender holds on the GPU.
  double measure(const std::string& name, int callers, const std::function<RunFunction()>& open) {
    // Plain ONNX Runtime holds library handles for as long as each thread lives.
    ThreadGroup threads(callers);
    const double before = free_mib();
    const auto began = Clock::now();
    const RunFunction run = open();
    const auto accepts = std::bind_front(&Tolerance::accepts, setup_.tolerance());
    std::atomic<bool> correct = true;
    threads.run([&](int /*caller*/) {
      Outputs last;
      for (int call = 0; call < kCallsToWarm; ++call) last = run(sample_.inputs);
      if (!std::ranges::equal(last, sample_.expected, accepts, &Output::value, &Output::value))
        correct = false;
    });
    const Seconds warm = Clock::now() - began;
    const double held = before - free_mib();
    table_.head("| Model | Callers | Contender | Warm s | GPU MiB |\n|---|---|---|---|---|");
    print_line(
        format("| {} | {} | {} | {:.2f} | {:.0f} |", model_, callers, name, warm.count(), held));
    table_.check(model_, name, correct);
    return held;
  }

  /// ortlane's GPU memory, as a multiple of plain's.
  double compare(int callers) {
    const double plain = measure("plain", callers, [&] { return setup_.plain(model_); });
    const double ours = measure("ortlane", callers, [&]() -> RunFunction {
      // A warm-up prepares every lane, and a lone caller uses one.
      const Model model = setup_.load(model_, callers == 1 ? Options{.lanes = 1} : Options());
      model.warm_up(sample_.inputs);
      return [model](const Inputs& inputs) { return model.run(inputs); };
    });
    return ours / plain;
  }

 private:
  double free_mib() const {
    return setup_.device != nullptr ? static_cast<double>(setup_.device->free_bytes()) / 0x1p20 : 0;
  }

  const Setup& setup_;
  Table& table_;
  std::string model_;
  const Sample& sample_;
};

}  // namespace

void bench_start(const Setup& setup, Table& table) {
  std::vector<std::pair<std::string, double>> memory_ratios;
  for (const Workload& workload : setup.workloads()) {
    const std::string& model = workload.model;
    // This first load fills the cache, and pays for what the process needs once.
    Bench bench(setup.load(model), setup.file(model), setup.options());
    const auto samples = bench.samples({workload.small}, 1, 1);
    const Sample& sample = samples.front();
    bench.model().warm_up(sample.inputs);
    Start start(setup, table, model, sample);
    if (bench.expert(samples) && bench.notes().empty()) {
      start.measure("expert", 1, [&] {
        return expert_baseline(ModelSource::from_file(setup.file(model)), {}, *setup.device,
                               sample.inputs, sample.expected);
      });
    }
    memory_ratios.emplace_back(model + ", one caller", start.compare(1));
    memory_ratios.emplace_back(model + ", 8 callers", start.compare(8));
  }
  if (setup.device == nullptr) return;
  for (const auto& [name, ratio] : memory_ratios) {
    Table::fact(format("{}: {:.2f}x plain's GPU memory, for a target of at most {}x", name, ratio,
                       kMostMemoryToPlain),
                ratio <= kMostMemoryToPlain);
  }
}

}  // namespace ortlane
