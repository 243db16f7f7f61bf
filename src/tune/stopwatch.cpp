#include "tune/stopwatch.h"

#include <cmath>
#include <ctime>
#include <deque>
#include <thread>

#include "core/request.h"

namespace ortlane::tune {
namespace {

constexpr std::chrono::milliseconds kTurn(15);
constexpr std::size_t kRounds = 15;
// A slow model makes do with fewer, once they have taken this long.
constexpr std::size_t kFewestRounds = 7;
constexpr std::chrono::seconds kTimeForRounds(2);

/// ONNX Runtime's threads spin after a run, on the cores that the next model needs.
void wait_until_idle() {
  constexpr std::chrono::milliseconds kPause(5);
  constexpr std::clock_t kIdleTicks = CLOCKS_PER_SEC / 1000;
  for (int pauses = 0; pauses < 20; ++pauses) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(kPause);
    if (std::clock() - before < kIdleTicks) return;
  }
}

double take_turn(const Model& model, const Inputs& inputs, int callers) {
  std::deque<Future> in_flight;
  for (int caller = 1; caller < callers; ++caller) in_flight.push_back(model.submit(inputs));
  const auto call = [&] {
    if (callers == 1) return static_cast<void>(model.run(inputs));
    in_flight.push_back(model.submit(inputs));
    in_flight.front().get();
    in_flight.pop_front();
  };
  // Calls end in batches, so the count is of whole waves. The first wakes the threads.
  const auto wave = [&] {
    for (int caller = 0; caller < callers; ++caller) call();
  };
  wave();
  const auto start = Clock::now();
  double calls = 0;
  do {
    wave();
    calls += callers;
  } while (Clock::now() - start < kTurn);
  const std::chrono::duration<double> taken = Clock::now() - start;
  for (const Future& future : in_flight) future.get();
  return taken.count() / calls;
}

/// The geometric mean over the numbers of callers.
double take_turns(const Model& model, const Inputs& inputs, std::span<const int> callers) {
  if (model.device().on_host()) wait_until_idle();
  double product = 1;
  for (const int count : callers) product *= take_turn(model, inputs, count);
  return std::pow(product, 1 / static_cast<double>(callers.size()));
}

}  // namespace

std::vector<std::vector<double>> time_in_turns(std::span<const Model> models, const Inputs& inputs,
                                               std::span<const int> callers) {
  std::vector<std::vector<double>> seconds(models.size());
  for (const Model& model : models) take_turns(model, inputs, callers);
  const auto start = Clock::now();
  for (std::size_t round = 0; round < kRounds; ++round) {
    if (round >= kFewestRounds && Clock::now() - start > kTimeForRounds) break;
    for (std::size_t turn = 0; turn < models.size(); ++turn) {
      const std::size_t index = (round + turn) % models.size();
      seconds[index].push_back(take_turns(models[index], inputs, callers));
    }
  }
  return seconds;
}

}  // namespace ortlane::tune
