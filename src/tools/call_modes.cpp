#include "tools/call_modes.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "api/model_impl.h"
#include "core/benchmark.h"
#include "core/errors.h"
#include "core/merged_decoder.h"
#include "core/shapes.h"
#include "core/state_patterns.h"
#include "core/storage.h"
#include "core/text.h"

namespace ortlane {
namespace {

constexpr std::size_t kCallsForEachThread = 4;

/// For calls that should not fail because the model sheds load.
RunOptions waiting_when_full() { return {.when_full = WhenFull::wait}; }

/// `results[i]` belongs to `samples[i % samples.size()]`.
void compare_all(const std::vector<Outputs>& results, Samples samples, const CompareFn& compare) {
  for (std::size_t index = 0; index < results.size(); ++index) {
    compare(results[index], samples[index % samples.size()].expected);
  }
}

bool holds_numbers(const Value& value) {
  return value.kind() == Value::Kind::tensor && value.tensor().dtype() != DType::string;
}

/// Fills a tensor with the byte 1, which is valid for every type, bool too.
void overwrite(const Tensor& numbers) {
  if (numbers.size() > 0) std::memset(numbers.data(), 1, numbers.size_bytes());
}

Outputs downloaded(const Outputs& outputs) {
  std::vector<Output> on_host(outputs.begin(), outputs.end());
  for (auto& [name, value] : on_host) {
    if (value.kind() == Value::Kind::tensor) value = value.tensor().to_host();
  }
  return Outputs(std::move(on_host));
}

// Larger calls take the same path, and would take minutes and gigabytes.
constexpr std::int64_t kMaxCheckedRows = 1025;

Shapes with_dimension(const Model& model, Shapes shapes, const std::string& name,
                      std::int64_t size) {
  for (const Port& port : model.inputs()) {
    if (!port.shape || !shapes.contains(port.name)) continue;
    for (std::size_t axis = 0; axis < port.shape->size(); ++axis) {
      if ((*port.shape)[axis].name == name) shapes.at(port.name).at(axis) = size;
    }
  }
  return shapes;
}

/// Leaves out the shapes that the baseline refuses, and throws if that is all of them.
std::vector<Sample> call_with_each(const Model& model, std::vector<Shapes> shapes,
                                   Examples& examples, const CompareFn& compare) {
  std::optional<Error> rejection;
  std::erase_if(shapes, [&](const Shapes& some) {
    return (rejection = examples.rejection(some)).has_value();
  });
  if (shapes.empty()) throw Error(rejection.value());
  auto samples = examples.next_samples(shapes, 2);
  call_sequentially(model, samples, compare);
  submit_all(model, samples, compare);
  call_from_threads(model, samples, compare);
  return samples;
}

constexpr int kSequences = 3;
// Enough steps to get a plan, and too few for rounding errors to add up.
constexpr std::size_t kSteps = 6;

using Links = std::map<std::string, std::string>;

/// One sequence, as the baseline runs it.
struct SequenceCase {
  Inputs start;
  std::vector<Sample> steps;  ///< Their inputs leave out the state.
};

/// A merged decoder's placeholders are replaced by the state that they stand for.
Sample with_next_state(Sample step, const Links& links, const Signature& signature) {
  if (!is_merged_decoder(signature)) return step;
  std::vector<Output> outputs(step.expected.begin(), step.expected.end());
  for (const Input& input : step.inputs) {
    if (!links.contains(input.name())) continue;
    const auto next = std::ranges::find(outputs, links.at(input.name()), &Output::name);
    if (next->value.tensor().size() == 0) next->value = input.value();
  }
  return {std::move(step.inputs), Outputs(std::move(outputs))};
}

SequenceCase make_sequence_case(const Links& links, Examples& examples, const Shapes& shapes) {
  const auto is_state = [&](const Input& input) { return links.contains(input.name()); };
  SequenceCase reference;
  Sample first = examples.next_sample(shapes);
  std::ranges::copy_if(first.inputs, std::back_inserter(reference.start), is_state);
  const auto add = [&](Sample step) {
    reference.steps.push_back(
        with_next_state(std::move(step), links, examples.baseline().published()));
  };
  add(std::move(first));
  try {
    while (reference.steps.size() < kSteps) {
      Inputs inputs = examples.next_sample(shapes).inputs;
      for (Input& input : inputs) {
        if (!is_state(input)) continue;
        input = {input.name(), reference.steps.back().expected.value(links.at(input.name()))};
      }
      add({inputs, examples.baseline().answer(inputs)});
    }
  } catch (const Error& failure) {
    // State that grows may need other inputs to grow with it, in ways that only the user knows.
    if (failure.ort_status() == 0) throw;
  }
  for (Sample& step : reference.steps) std::erase_if(step.inputs, is_state);
  return reference;
}

/// The sequence's state, under the names of the outputs that produce it.
Outputs state_of(const Sequence& sequence, const Links& links) {
  std::vector<Output> parts;
  for (const Input& part : sequence.state()) parts.push_back({links.at(part.name()), part.value()});
  return Outputs(std::move(parts));
}

void step_separately(const Model& model, const Links& links,
                     const std::vector<SequenceCase>& references, const CompareFn& compare) {
  std::vector<std::vector<Outputs>> results(references.size());
  ThreadGroup(kSequences).run([&](int thread) {
    const Sequence sequence = model.sequence(references[thread].start);
    for (const Sample& step : references[thread].steps) {
      results[thread].push_back(thread == 0
                                    ? sequence.submit(step.inputs, waiting_when_full()).get()
                                    : sequence.run(step.inputs, waiting_when_full()));
    }
    results[thread].push_back(state_of(sequence, links));
  });
  for (std::size_t thread = 0; thread < references.size(); ++thread) {
    const auto& steps = references[thread].steps;
    for (std::size_t step = 0; step <= steps.size(); ++step) {
      compare(results[thread][step], steps[std::min(step, steps.size() - 1)].expected);
    }
  }
}

/// `reference` has a row for each sequence.
void step_together(const Model& model, const Links& links, const BatchShapes& layout,
                   const SequenceCase& reference, const CompareFn& compare) {
  const auto row_of = [&](const std::string& input, const Value& state, int row) {
    return take_rows(state.tensor(), *layout.axis_of(input), row, 1);
  };
  std::vector<Sequence> sequences;
  for (int row = 0; row < kSequences; ++row) {
    Inputs start;
    for (const Input& part : reference.start) {
      start.emplace_back(part.name(), row_of(part.name(), part.value(), row));
    }
    sequences.push_back(model.sequence(start));
  }
  for (const auto& [inputs, expected] : reference.steps) {
    compare(model.run_sequences(sequences, inputs, waiting_when_full()), expected);
  }
  for (int row = 0; row < kSequences; ++row) {
    std::vector<Output> wanted;
    for (const auto& [input, output] : links) {
      wanted.push_back({output, row_of(input, reference.steps.back().expected.value(output), row)});
    }
    compare(state_of(sequences[row], links), Outputs(std::move(wanted)));
  }
}

}  // namespace

Inputs DeviceCaller::upload(const Inputs& inputs) const {
  Inputs uploaded = inputs;
  for (Input& input : uploaded) {
    if (input.kind() != Value::Kind::tensor) continue;
    const TensorView from = input.tensor();
    if (from.dtype() == DType::string || from.size() == 0) continue;
    const auto block =
        std::make_shared<Block>(budget_, MemoryKind::device, round_up(from.size_bytes()));
    stream_.copy(Copy::upload, block->data(), from.data(), from.size_bytes());
    input = {input.name(), Tensor::wrap(block->data(), from.dtype(), from.shape(),
                                        budget_->device().location(), block)};
  }
  return uploaded;
}

void call_sequentially(const Model& model, Samples samples, const CompareFn& compare) {
  std::vector<Outputs> results;
  for (const Sample& sample : samples) {
    results.push_back(model.run(sample.inputs, waiting_when_full()));
  }
  compare_all(results, samples, compare);
}

int call_on_each_lane(const Model& model, int lanes, Samples samples, const CompareFn& compare) {
  int reached = 0;
  for (int lane = 0; lane < lanes; ++lane) {
    ForcedLane forced{static_cast<std::size_t>(lane)};
    std::vector<Outputs> results;
    for (const Sample& sample : samples) {
      results.push_back(ModelImpl::of(model).run(sample.inputs, waiting_when_full(), &forced));
    }
    compare_all(results, samples, compare);
    reached += forced.reached ? 1 : 0;
  }
  return reached;
}

void call_from_threads(const Model& model, Samples samples, const CompareFn& compare) {
  std::vector<Outputs> results(std::max(kConcurrentCallers * kCallsForEachThread, samples.size()));
  ThreadGroup(kConcurrentCallers).run([&](int thread) {
    const std::size_t end = results.size() * (thread + 1) / kConcurrentCallers;
    for (std::size_t call = results.size() * thread / kConcurrentCallers; call < end; ++call) {
      results[call] = model.run(samples[call % samples.size()].inputs, waiting_when_full());
    }
  });
  compare_all(results, samples, compare);
}

void submit_all(const Model& model, Samples samples, const CompareFn& compare) {
  std::vector<Future> futures;
  for (const Sample& sample : samples) {
    Inputs inputs = sample.inputs;
    std::vector<Tensor> copies;
    for (Input& input : inputs) {
      if (!holds_numbers(input.value())) continue;
      input = {input.name(), copies.emplace_back(Tensor::copy_of(input.tensor())).view()};
    }
    futures.push_back(model.submit(inputs, waiting_when_full()));
    for (const Tensor& copy : copies) overwrite(copy);
  }
  std::vector<Outputs> results;
  for (const Future& future : futures) results.push_back(future.get());
  compare_all(results, samples, compare);
}

void call_through_slots(const Model& model, Samples samples, const CompareFn& compare) {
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
      results.push_back(submits ? slot.submit({}, waiting_when_full()).get()
                                : slot.run({}, waiting_when_full()));
    }
  }
  compare_all(results, samples, compare);
}

void call_into_buffers(const Model& model, Samples samples, const CompareFn& compare) {
  std::vector<Outputs> results;
  for (const bool pinned : {false, true}) {
    for (const Sample& sample : samples) {
      RunOptions options = waiting_when_full();
      std::vector<Output> buffers;
      for (const auto& [name, value] : sample.expected) {
        if (!holds_numbers(value)) continue;
        const Tensor& like = value.tensor();
        const Tensor buffer = pinned ? model.buffer(like.dtype(), like.shape())
                                     : Tensor::empty(like.dtype(), like.shape());
        overwrite(buffer);
        options.into.push_back({name, buffer});
        buffers.push_back({name, buffer});
      }
      model.run(sample.inputs, options);
      results.emplace_back(std::move(buffers));
    }
  }
  compare_all(results, samples, compare);
}

void call_with_device_tensors(const Model& model, Device& device, Samples samples,
                              const CompareFn& compare) {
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
  compare_all(results, samples, compare);
}

std::string call_in_batches(const Model& model, Examples& examples, const CompareFn& compare) {
  const BatchingReport batching = model.report().batching;
  const std::int64_t most = batching.max_batch;
  std::set<std::int64_t> rows{1, 2, 3, most / 2 + 1, most, most + 1};
  for (const BucketReport& bucket : batching.buckets) rows.insert(bucket.rows);
  rows.erase(rows.upper_bound(kMaxCheckedRows), rows.end());
  const BatchShapes& layout = examples.layout();
  std::vector<Shapes> shapes;
  for (const std::int64_t count : rows) {
    shapes.push_back(layout.with_rows(examples.shapes().front(), count));
  }
  const auto samples = call_with_each(model, shapes, examples, compare);
  return format("calls of {} to {} rows", layout.rows_in(samples.front().inputs),
                layout.rows_in(samples.back().inputs));
}

std::string call_padded(const Model& model,
                        const std::map<std::string, std::vector<std::int64_t>>& pad,
                        Examples& examples, const CompareFn& compare) {
  std::vector<Shapes> shapes;
  std::vector<std::string> ranges;
  for (const auto& [name, sizes] : pad) {
    std::int64_t below = 0;
    for (const std::int64_t size : std::set(sizes.begin(), sizes.end())) {
      for (const std::int64_t length : {(below + size + 1) / 2, size}) {
        shapes.push_back(with_dimension(model, examples.shapes().front(), name, length));
      }
      below = size;
    }
    ranges.push_back(format("{} up to {}", quote(name), below));
  }
  call_with_each(model, shapes, examples, compare);
  return join(ranges);
}

std::string step_sequences(const Model& model, const Options& options, Examples& examples,
                           const CompareFn& compare) {
  const BatchShapes& layout = examples.layout();
  const Shapes& shapes = examples.shapes().front();
  const bool batches = options.max_batch > 0;
  const Links links = expand_state_patterns(options.state, signature_of(model));
  std::vector<SequenceCase> references;
  for (int count = 0; count < kSequences; ++count) {
    references.push_back(
        make_sequence_case(links, examples, batches ? layout.with_rows(shapes, 1) : shapes));
  }
  const std::size_t steps = references.front().steps.size();
  const auto warm_up = [&] { model.warm_up(references.front().steps.front().inputs); };
  if (options.graphs == Graphs::warmed) warm_up();
  const std::uint64_t replays = model.stats().graph_replays;
  step_separately(model, links, references, compare);
  if (model.stats().graph_replays > replays) {  // Again, on the highest tier.
    ignore_errors(warm_up);  // It fails for state that has no shape but the one it is given.
    step_separately(model, links, references, compare);
  }

  const auto has_rows = [&](const auto& link) { return layout.axis_of(link.first).has_value(); };
  const bool together = batches && std::ranges::all_of(links, has_rows);
  if (together) {
    step_together(model, links, layout,
                  make_sequence_case(links, examples, layout.with_rows(shapes, kSequences)),
                  compare);
  }
  return format("{} sequences of {}{}", kSequences,
                steps == 1 ? "1 step: the inputs do not fit a second" : format("{} steps", steps),
                together ? ", apart and in one call" : "");
}

}  // namespace ortlane
