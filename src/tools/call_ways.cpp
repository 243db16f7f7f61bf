#include "tools/call_ways.h"

#include <cstring>
#include <map>

#include "core/benchmark.h"
#include "core/errors.h"
#include "core/lane_scope.h"
#include "core/storage.h"
#include "tools/device_caller.h"

namespace ortlane {
namespace {

constexpr std::size_t kCallsForEachThread = 4;

/// The result at each place is for the sample at that place, in rotation.
void judge_all(const std::vector<Outputs>& results, Samples samples, const Judge& judge) {
  for (std::size_t index = 0; index < results.size(); ++index) {
    judge(results[index], samples[index % samples.size()].expected);
  }
}

bool holds_numbers(const Value& value) {
  return value.kind() == Value::Kind::tensor && value.tensor().dtype() != DType::string;
}

/// The byte 1 gives a value of every type, bool too.
void wipe(const Tensor& numbers) {
  if (numbers.size() > 0) std::memset(numbers.data(), 1, numbers.size_bytes());
}

Outputs downloaded(const Outputs& outputs) {
  std::vector<Output> on_host(outputs.begin(), outputs.end());
  for (auto& [name, value] : on_host) {
    if (value.kind() == Value::Kind::tensor) value = value.tensor().to_host();
  }
  return Outputs(std::move(on_host));
}

}  // namespace

RunOptions waiting_for_room() { return {.when_full = WhenFull::wait}; }

void call_in_turn(const Model& model, Samples samples, const Judge& judge) {
  std::vector<Outputs> results;
  for (const Sample& sample : samples) {
    results.push_back(model.run(sample.inputs, waiting_for_room()));
  }
  judge_all(results, samples, judge);
}

int call_on_each_lane(const Model& model, int lanes, Samples samples, const Judge& judge) {
  int reached = 0;
  for (int lane = 0; lane < lanes; ++lane) {
    LaneScope scope(lane);
    call_in_turn(model, samples, judge);
    reached += scope.reached() ? 1 : 0;
  }
  return reached;
}

void call_from_threads(const Model& model, Samples samples, const Judge& judge) {
  std::vector<Outputs> results(std::max(kConcurrentCallers * kCallsForEachThread, samples.size()));
  ThreadGroup(kConcurrentCallers).run([&](int member) {
    const std::size_t end = results.size() * (member + 1) / kConcurrentCallers;
    for (std::size_t call = results.size() * member / kConcurrentCallers; call < end; ++call) {
      results[call] = model.run(samples[call % samples.size()].inputs, waiting_for_room());
    }
  });
  judge_all(results, samples, judge);
}

void submit_all(const Model& model, Samples samples, const Judge& judge) {
  std::vector<Future> futures;
  for (const Sample& sample : samples) {
    Inputs inputs = sample.inputs;
    std::vector<Tensor> copies;
    for (Input& input : inputs) {
      if (!holds_numbers(input.value())) continue;
      input = {input.name(), copies.emplace_back(Tensor::copy_of(input.tensor())).view()};
    }
    futures.push_back(model.submit(inputs, waiting_for_room()));
    for (const Tensor& copy : copies) wipe(copy);
  }
  std::vector<Outputs> results;
  for (const Future& future : futures) results.push_back(future.get());
  judge_all(results, samples, judge);
}

void call_through_slots(const Model& model, Samples samples, const Judge& judge) {
  std::map<Shapes, Slot> slots;
  std::vector<Outputs> results;
  for (const bool submits : {false, true}) {
    for (const Sample& sample : samples) {
      Shapes shapes;
      for (const Input& input : sample.inputs) shapes[input.name()] = input.tensor().shape();
      if (!slots.contains(shapes)) slots.emplace(shapes, model.slot(shapes));
      const Slot& slot = slots.at(shapes);
      for (const Input& input : sample.inputs)
        copy_elements(input.tensor(), slot.input(input.name()));
      results.push_back(submits ? slot.submit({}, waiting_for_room()).get()
                                : slot.run({}, waiting_for_room()));
    }
  }
  judge_all(results, samples, judge);
}

void call_into_buffers(const Model& model, Samples samples, const Judge& judge) {
  std::vector<Outputs> results;
  for (const bool pinned : {false, true}) {
    for (const Sample& sample : samples) {
      RunOptions options = waiting_for_room();
      std::vector<Output> buffers;
      for (const auto& [name, value] : sample.expected) {
        if (!holds_numbers(value)) continue;
        const Tensor& like = value.tensor();
        const Tensor buffer = pinned ? model.buffer(like.dtype(), like.shape())
                                     : Tensor::empty(like.dtype(), like.shape());
        wipe(buffer);
        options.into.push_back({name, buffer});
        buffers.push_back({name, buffer});
      }
      model.run(sample.inputs, options);
      results.emplace_back(std::move(buffers));
    }
  }
  judge_all(results, samples, judge);
}

void call_with_device_tensors(const Model& model, Device& device, Samples samples,
                              const Judge& judge) {
  const DeviceCaller caller(device);
  std::vector<Inputs> uploaded;
  std::vector<Outputs> results;
  try {
    // No wait between an upload and its run: the model must follow the caller's stream.
    for (const Sample& sample : samples) {
      results.push_back(caller.run(model, uploaded.emplace_back(caller.upload(sample.inputs))));
    }
    caller.finish();
  } catch (const Error&) {
    ignore_errors([&] { caller.finish(); });
    throw;
  }
  for (Outputs& result : results) result = downloaded(result);
  judge_all(results, samples, judge);
}

}  // namespace ortlane
