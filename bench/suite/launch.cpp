// What a call costs around its replay, beside the least that CUDA allows.

#include <cstring>

#include "core/text.h"
#include "device/memory_budget.h"
#include "device/portable.h"
#include "parts.h"
#include "tools/bench.h"

namespace ortlane {
namespace {

constexpr std::size_t kValues = 8;
constexpr std::size_t kValueBytes = kValues * sizeof(float);
constexpr double kMostAddedMicroseconds = 5;

// clang-format off
ORTLANE_PORTABLE(kNegateText,
  struct Negate {
    float* values;

    void operator()(Index column, Index /*row*/, auto memory) const {
      memory.store(values + column, -memory.load(values + column));
    }
  };
)
// clang-format on

/// The one-node model as a graph of its own: an upload, a kernel and a download.
class BareGraph {
 public:
  explicit BareGraph(Device& device)
      : budget_(std::make_shared<MemoryBudget>(&device, 0)),
        pinned_(budget_, MemoryKind::pinned, round_up(kValueBytes)),
        memory_(budget_, MemoryKind::device, round_up(kValueBytes)),
        stream_(device),
        kernel_alone_(capture(device, false)),
        whole_(capture(device, true)) {}

  const float* run(const void* input) {
    std::memcpy(pinned_.data(), input, kValueBytes);
    whole_->launch(stream_.handle());
    stream_.synchronize();
    return reinterpret_cast<const float*>(pinned_.data());
  }

  void run_kernel_alone() {
    kernel_alone_->launch(stream_.handle());
    stream_.synchronize();
  }

 private:
  std::unique_ptr<GraphExec> capture(Device& device, bool copies) {
    KernelHandle kernel = device.load(make_kernel<Negate>("negate", "Negate", kNegateText));
    const Negate body{reinterpret_cast<float*>(memory_.data())};
    device.begin_capture(stream_.handle());
    if (copies) stream_.copy(Copy::upload, memory_.data(), pinned_.data(), kValueBytes);
    device.launch(kernel, &body, {kValues, 1}, stream_.handle());
    if (copies) stream_.copy(Copy::download, pinned_.data(), memory_.data(), kValueBytes);
    return device.end_capture(stream_.handle());
  }

  std::shared_ptr<MemoryBudget> budget_;
  Block pinned_;
  Block memory_;
  Stream stream_;
  std::unique_ptr<GraphExec> kernel_alone_;
  std::unique_ptr<GraphExec> whole_;
};

template <class Call>
void time_calls(ThreadSamples& timed, const Call& call) {
  for (std::size_t index = 0; index < 500; ++index) {
    const auto start = Clock::now();
    call(index);
    timed.add(start);
  }
}

}  // namespace

void bench_launch(const Setup& setup, Table& table) {
  if (setup.device == nullptr) return print_line("A launch needs a GPU.");
  const Bench bench(setup.load("one_node"), setup.file("one_node"), setup.options());
  const auto samples = bench.samples({{{"x", {1, kValues}}}});
  bench.model().warm_up(samples.front().inputs);
  BareGraph bare(*setup.device);
  bool right = true;
  const auto check = [&](std::size_t index, const void* got) {
    const Tensor& wanted = samples[index % samples.size()].expected.at(0).value.tensor();
    right &= std::memcmp(got, wanted.data(), kValueBytes) == 0;
  };
  const auto inputs = [&](std::size_t index) -> const Inputs& {
    return samples[index % samples.size()].inputs;
  };
  // The device is made current for a whole round, or the bare graph would pay for that in each
  // call.
  const auto kernel_alone = [&](ThreadSamples& timed) {
    const DeviceGuard current(*setup.device);
    time_calls(timed, [&](std::size_t) { bare.run_kernel_alone(); });
  };
  const auto bare_graph = [&](ThreadSamples& timed) {
    const DeviceGuard current(*setup.device);
    time_calls(timed, [&](std::size_t index) {
      check(index, bare.run(inputs(index).front().tensor().data()));
    });
  };
  const auto ours = [&](ThreadSamples& timed) {
    time_calls(timed, [&](std::size_t index) {
      check(index, bench.model().run(inputs(index)).at(0).value.tensor().data());
    });
  };
  const auto results =
      benchmark_interleaved({{.drive = kernel_alone}, {.drive = bare_graph}, {.drive = ours}},
                            {.rounds = 10, .round_time = Seconds::max()});
  table.check("one_node", "the bare graph or ortlane", right);
  const auto median = [&](std::size_t which) { return results[which].median_us; };
  const double added = median(2) - median(1);
  Table::fact(format("One node: a call takes {:.1f} µs, and a bare launch and wait {:.1f} ({:.1f} "
                     "without its two copies). That is {:.1f} µs more, for a target of {}",
                     median(2), median(1), median(0), added, kMostAddedMicroseconds),
              added < kMostAddedMicroseconds);
}

}  // namespace ortlane
