// The GPU dies under requests that wait for it, or for each other, in every way that they can.

#include <future>
#include <thread>

#include "api/load.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

Model load_on(SimDevice& device, const std::string& name, const Options& options) {
  return load_model(ModelSource::from_file(model_file(name)), {sim_provider(device, options)},
                    options);
}

/// Each must end as `device_lost` with nothing more done for it: one that was forgotten hangs.
class Waiters {
 public:
  Waiters(const Model& model, SimDevice& device) : model_(model), device_(device) {
    model.warm_up(row());
    device.hang();
  }

  static Inputs row() { return {{"x", floats({1, 8})}}; }

  void add(Future future) { futures_.push_back(std::move(future)); }

  /// Returns once the model has counted the request.
  void add_caller(std::function<void()> call) {
    const std::uint64_t before = model_.stats().requests;
    callers_.push_back(std::async(std::launch::async, std::move(call)));
    while (model_.stats().requests == before) std::this_thread::yield();
  }

  void expect_all_to_fail_with_the_device() {
    for (const Future& future : futures_) EXPECT_FALSE(future.done());
    device_.lose();
    for (const Future& future : futures_) {
      EXPECT_TRUE(fails(ErrorCode::device_lost, {}, [&] { future.get(); }));
    }
    for (auto& caller : callers_) {
      EXPECT_TRUE(fails(ErrorCode::device_lost, {}, [&] { caller.get(); }));
    }
  }

 private:
  const Model& model_;
  SimDevice& device_;
  std::vector<Future> futures_;
  std::vector<std::future<void>> callers_;
};

TEST_P(OnSimulated, ALostDeviceFailsCallersAndFuturesThatWait) {
  for (const std::int64_t max_batch : {0, 4}) {
    SimDevice& device = SimDevice::create(max_batch);
    const Model model =
        load_on(device, "dense", {.lanes = 1, .max_queue = 12, .max_batch = max_batch});
    Waiters waiters(model, device);
    for (int count = 0; count < 9; ++count) waiters.add(model.submit(Waiters::row()));
    // Three join the futures, and three wait for room.
    for (int count = 0; count < 6; ++count) waiters.add_caller([&] { model.run(Waiters::row()); });
    waiters.expect_all_to_fail_with_the_device();
  }
}

TEST_P(OnSimulated, ALostDeviceFailsStepsThatWaitForEarlierOnes) {
  for (const std::int64_t max_batch : {0, 4}) {
    SimDevice& device = SimDevice::create(max_batch);
    const Model model = load_on(device, "accumulate",
                                {.lanes = 1, .max_batch = max_batch, .state = {{"s", "s_out"}}});
    const std::vector<Sequence> sequences{model.sequence(), model.sequence(), model.sequence()};
    // A first step makes its zeros on the device, and its caller may wait for that.
    model.run_sequences(sequences, {{"x", floats({3, 8})}});
    Waiters waiters(model, device);
    for (const Sequence& sequence : sequences) {
      for (int step = 0; step < 3; ++step) waiters.add(sequence.submit(Waiters::row()));
      waiters.add_caller([&] { sequence.run(Waiters::row()); });
    }
    waiters.add_caller([&] { model.run_sequences(sequences, {{"x", floats({3, 8})}}); });
    waiters.expect_all_to_fail_with_the_device();
  }
}

}  // namespace
}  // namespace ortlane::testing
