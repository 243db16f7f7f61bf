#include "tools/race.h"

#include <algorithm>
#include <atomic>

namespace ortlane {
namespace {

constexpr int kRounds = 10;
constexpr std::size_t kSampledElements = 128;
// The error of a few elements varies more than that of a whole tensor.
constexpr double kSampledAllowance = 10;

/// Compares every element only if evenly spaced ones differ, so that checks stay cheap.
bool passes_spot_check(const Value& got, const Value& wanted, Tolerance tolerance) {
  if (got.kind() == Value::Kind::tensor && wanted.kind() == Value::Kind::tensor &&
      got.tensor().shape() == wanted.tensor().shape()) {
    const TensorView& tensor = got.tensor().view();
    const std::size_t stride = tensor.size() / kSampledElements + 1;
    const ElementRange range{.count = (tensor.size() + stride - 1) / stride, .stride = stride};
    const double limit = kSampledAllowance * Tolerance().limit(tensor.dtype());
    if (relative_error(tensor, wanted.tensor().view(), range) <= limit) return true;
  }
  return tolerance.accepts(got, wanted);
}

/// Calls until the round's time has passed, or until `next` reaches `end`.
void make_calls(const CallCase& calls, std::atomic<std::size_t>& next, std::size_t end,
                ThreadSamples& timed) {
  const Sample* sample = nullptr;
  Outputs last;
  const auto check = [&](const auto& accepts) {
    timed.check(
        std::ranges::equal(last, sample->expected, accepts, &Output::value, &Output::value));
  };
  do {
    const std::size_t index = next++;
    if (index >= end) break;
    sample = &calls.samples[index % calls.samples.size()];
    const auto start = Clock::now();
    last = calls.run(sample->inputs);
    timed.add(start);
    check([&](auto& got, auto& wanted) { return passes_spot_check(got, wanted, calls.tolerance); });
  } while (timed.time_left());
  if (sample != nullptr) check(std::bind_front(&Tolerance::accepts, calls.tolerance));
}

}  // namespace

std::vector<BenchResult> benchmark_calls(const std::vector<CallCase>& cases,
                                         const CallSettings& settings) {
  const bool once = settings.each_once;
  std::vector<BenchCase> all;
  for (const CallCase& calls : cases) {
    const auto next = std::make_shared<std::atomic<std::size_t>>(0);
    const auto first_of = [&calls](int round) { return calls.samples.size() * round / kRounds; };
    all.push_back({calls.name, settings.callers, [=, &calls](ThreadSamples& timed) {
                     make_calls(calls, *next, once ? first_of(timed.round() + 1) : SIZE_MAX, timed);
                   }});
    if (once) all.back().before_round = [=](int round) { *next = first_of(round); };
  }
  // Shapes get their plans during the warm-up.
  return benchmark_interleaved(all,
                               {.warm_up_rounds = once ? 0 : 4,
                                .warm_up_round_time = settings.time / 8,
                                .rounds = kRounds,
                                .round_time = once ? Seconds::max() : settings.time / kRounds});
}

}  // namespace ortlane
