#include "sequence/sequence_manager.h"

#include <algorithm>
#include <array>
#include <deque>

#include "core/samples.h"
#include "core/storage.h"
#include "core/text.h"
#include "exec/growing_tensor.h"
#include "sequence/spread_step.h"

namespace ortlane {
namespace {

bool is_set(const Value& value) { return value.kind() != Value::Kind::none; }

Request without_state(const StatePorts& ports, Request request) {
  for (const StateLink& link : ports.links()) request.feeds[link.feed] = nullptr;
  return request;
}

bool has_one_row(const Shape& shape, int axis) {
  return std::cmp_less(axis, shape.size()) && shape[axis] == 1;
}

/// The results of each request.
std::vector<std::vector<Value>> run_each(Runner& runner, Requests requests,
                                         const Verifier::Run& run) {
  const std::string key = run ? std::string() : runner.sharing_key(*requests.front());
  const auto has_key = [&](const Request* request) { return runner.sharing_key(*request) == key; };
  std::vector<std::vector<Value>> results;
  results.reserve(requests.size());
  if (!key.empty() && std::ranges::all_of(requests.subspan(1), has_key)) {
    for (Outcome& outcome : runner.run_together(requests, requests.front()->wait_limit))
      results.push_back(outcome.take());
    return results;
  }
  for (const Request* request : requests)
    results.push_back(run ? run(*request) : runner.run(*request));
  return results;
}

}  // namespace

SequenceManager::SequenceManager(const StageGraph& stage_graph, const DeviceContexts& contexts,
                                 const RunnerStack& runner_stack, const BatchLayout& batch_layout,
                                 std::shared_ptr<const StatePorts> ports, Options options,
                                 Verifier* verifier)
    : stage_graph_(stage_graph),
      contexts_(contexts),
      runner_stack_(runner_stack),
      batch_layout_(batch_layout),
      ports_(std::move(ports)),
      options_(std::move(options)),
      verifier_(verifier),
      copier_(contexts.copier()),
      shapes_(*ports_, runner_stack.runner()),
      state_arena_(std::make_shared<Arena>(
          contexts.budget(), copier_.device() != nullptr ? MemoryKind::device : MemoryKind::host)) {
  // Now, so that a GPU that cannot compile the kernels fails the load, and no step.
  set_state({.feeds = std::vector<const Input*>(ports_->signature().feed_count()), .fetches = {}});
}

Tensor SequenceManager::allocate_state(DType dtype, Shape shape) const {
  auto lease = std::make_shared<Arena::Lease>(state_arena_, tensor_bytes(dtype, shape));
  void* data = lease->data();
  const Location location = copier_.device() != nullptr ? copier_.location() : Location::cpu();
  return Tensor::wrap(data, dtype, std::move(shape), location, std::move(lease));
}

StateTensors SequenceManager::set_state(const Request& given, StateTensors tensors) {
  tensors.values.resize(given.feeds.size());
  TensorCopier::CopyBatch copies(copier_, given);
  for (std::size_t feed = 0; feed < given.feeds.size(); ++feed) {
    const Input* input = given.feeds[feed];
    if (input == nullptr) continue;
    if (input->kind() != Value::Kind::tensor) {
      tensors.values[feed] = deep_copy(input->value());
      continue;
    }
    const TensorView& tensor = input->tensor();
    const bool on_device = ports_->lives_on_device(feed);
    const Tensor kept = on_device && copier_.device() != nullptr
                            ? allocate_state(tensor.dtype(), tensor.shape())
                            : copier_.allocate(tensor.dtype(), tensor.shape(), on_device);
    copies.hold(kept);
    copies.copy(tensor, kept);
    tensors.values[feed] = kept;
  }
  copies.finish();
  tensors.growing = std::ranges::any_of(tensors.values, has_room);
  const Request none{.feeds = std::vector<const Input*>(given.feeds.size()), .fetches = {}};
  if (const Feeds feeds = feeds_from(tensors, none); can_gather(feeds)) batched_step_for(feeds);
  return tensors;
}

std::shared_ptr<SequenceState> SequenceManager::open(const StateTensors& start) const {
  return std::make_shared<SequenceState>(
      SequenceState{std::make_shared<Strand>(strand_mutex_), start, start, open_});
}

Inputs SequenceManager::get_state(const StateTensors& tensors) const {
  const Request settled{.feeds = {}, .fetches = {}};
  Inputs state;
  TensorCopier::CopyBatch copies(copier_, settled);
  for (const StateLink& link : ports_->links()) {
    const Port& port = ports_->signature().feed(link.feed);
    if (is_set(tensors.values[link.feed])) {
      const Tensor dense = without_room(tensors.values[link.feed]).tensor();
      copies.hold(dense);
      state.emplace_back(port.name, copies.copy_of(dense.view(), false));
    } else if (const auto shape = fixed_shape(port)) {
      state.emplace_back(port.name, zero_tensor(port.dtype, *shape));
    }
  }
  copies.finish();
  return state;
}

SequenceManager::Feeds SequenceManager::feeds_from(const StateTensors& tensors,
                                                   const Request& call) const {
  Feeds feeds;
  for (const StateLink& link : ports_->links()) feeds.push_back(link.feed);
  for (std::size_t feed = 0; feed < tensors.values.size(); ++feed) {
    if (is_set(tensors.values[feed]) && !call.feeds[feed] && !ports_->is_state(feed)) {
      feeds.push_back(feed);
    }
  }
  return feeds;
}

bool SequenceManager::can_gather(const Feeds& feeds) const {
  if (!batch_layout_.rows) return false;
  const RowLayout& rows = *batch_layout_.rows;
  const auto can_be_read = [&](std::size_t feed) {
    return rows.feeds[feed] && is_numeric_tensor(ports_->signature().feed(feed)) &&
           (ports_->lives_on_device(feed) || copier_.device() == nullptr) &&
           !batch_layout_.padding.pads_feed(feed);
  };
  const auto can_be_written = [&](const StateLink& link) {
    return rows.outputs[link.output] == rows.feeds[link.feed] &&
           !batch_layout_.padding.trims_output(link.output);
  };
  return std::ranges::all_of(feeds, can_be_read) &&
         std::ranges::all_of(ports_->links(), can_be_written);
}

const BatchedStepRunner& SequenceManager::batched_step_for(const Feeds& feeds) {
  const std::lock_guard lock(mutex_);
  return batched_steps_
      .try_emplace(feeds, stage_graph_, contexts_, batch_layout_, *ports_, feeds, options_)
      .first->second;
}

std::unique_ptr<Step> SequenceManager::try_to_gather(const Request& call, const Request& first,
                                                     std::span<StateTensors* const> states) {
  if (std::ranges::any_of(states, &StateTensors::growing)) return nullptr;
  const StateTensors& leader = *states.front();
  const Feeds feeds = feeds_from(leader, call);
  if (!can_gather(feeds)) return nullptr;

  Inputs inputs;
  const Request whole = with_state(*ports_, first, leader, inputs);
  for (std::size_t feed = 0; feed < whole.feeds.size(); ++feed) {
    const std::optional<int> axis = batch_layout_.rows->feeds[feed];
    if (whole.feeds[feed] && axis && !has_one_row(whole.feeds[feed]->tensor().shape(), *axis)) {
      return nullptr;
    }
  }
  std::vector<Shape> shapes = shapes_.shapes_for(whole);
  if (std::ranges::any_of(shapes, is_empty) || !shapes_.are_steady(whole, shapes)) return nullptr;

  // The others may be at their start, or hold other inputs.
  std::optional<std::vector<Shape>> zeros;
  const std::size_t links = shapes.size();
  for (std::size_t index = links; index < feeds.size(); ++index) {
    shapes.push_back(leader.values[feeds[index]].tensor().shape());
  }
  for (const StateTensors* tensors : states.subspan(1)) {
    if (feeds_from(*tensors, call) != feeds) return nullptr;
    for (std::size_t index = 0; index < feeds.size(); ++index) {
      const Value& value = tensors->values[feeds[index]];
      if (!is_set(value) && !zeros) zeros = shapes_.shapes_for(without_state(*ports_, whole));
      if ((is_set(value) ? value.tensor().shape() : (*zeros)[index]) != shapes[index])
        return nullptr;
    }
  }
  return gathered_step(
      batched_step_for(feeds), *ports_, call, states, feeds, shapes,
      [&](DType dtype, Shape shape) { return allocate_state(dtype, std::move(shape)); });
}

std::unique_ptr<Step> SequenceManager::prepare_plainly(const Request& call, StateTensors& tensors) {
  return plain_step(runner_stack_, *ports_, copier_, call, tensors, shapes_);
}

std::unique_ptr<Step> SequenceManager::prepare(const Request& call, StateTensors& tensors) {
  auto sample = verifier_ != nullptr ? verifier_->pick(call) : nullptr;
  if (!sample) return prepare_unchecked(call, tensors);
  const auto repeat = [this](const Request& again, auto states, const Verifier::Run& run) {
    const auto step = prepare_plainly(again, *states.front());
    return step->commit(run(step->request()));
  };
  auto check = std::make_unique<StepCheck>(*verifier_, std::move(sample), *ports_, copier_,
                                           std::array{&tensors}, repeat);
  auto step = prepare_unchecked(check->call(), tensors);
  step->set_check(std::move(check));
  return step;
}

std::unique_ptr<Step> SequenceManager::prepare_unchecked(const Request& call,
                                                         StateTensors& tensors) {
  copier_.await(call);
  StateTensors* const one = &tensors;
  auto step = try_to_gather(call, call, {&one, 1});
  return step ? std::move(step) : prepare_plainly(call, tensors);
}

Request SequenceManager::row_of(const Request& call, std::int64_t row, Inputs& inputs) const {
  Request own{.feeds = call.feeds,
              .fetches = call.fetches,
              .wait_limit = call.wait_limit.once_started(),
              .settled = true,
              .plans_used = call.plans_used};
  for (Fetch& fetch : own.fetches) fetch.into = nullptr;
  inputs.reserve(own.feeds.size());
  TensorCopier::CopyBatch copies(copier_, own);
  for (std::size_t feed = 0; feed < own.feeds.size(); ++feed) {
    const std::optional<int> axis = ports_->rows().feeds[feed];
    if (call.feeds[feed] == nullptr || !axis) continue;
    const TensorView& all = call.feeds[feed]->tensor();
    Shape shape = all.shape();
    if (*axis >= std::ssize(shape) || row >= shape[*axis]) {
      fail(kInvalid, "Input {} is {}, but a step needs a row on axis {}.",
           quote(call.feeds[feed]->name()), ortlane::describe(shape), *axis);
    }
    shape[*axis] = 1;
    const Tensor one = copier_.allocate(all.dtype(), shape, is_on_device(call.feeds[feed]));
    own.feeds[feed] = &inputs.emplace_back(call.feeds[feed]->name(), one);
    copies.copy(all, {axis, row}, one, {}, shape);
  }
  copies.finish();
  return own;
}

bool SequenceManager::differ_only_in_rows(const Request& call,
                                          std::span<StateTensors* const> states) const {
  const auto has_rows = [&](std::size_t feed) { return ports_->rows().feeds[feed].has_value(); };
  return ports_->rows_are_known() && std::ranges::all_of(states, [&](const StateTensors* tensors) {
           return std::ranges::all_of(feeds_from(*tensors, call), has_rows);
         });
}

std::vector<Value> SequenceManager::step_each(const Request& call,
                                              std::span<StateTensors* const> states,
                                              const Verifier::Run& run) {
  std::vector<StateTensors> next;
  std::deque<Inputs> inputs;
  std::deque<Request> rows;
  std::vector<std::unique_ptr<Step>> steps;
  std::vector<const Request*> requests;
  next.reserve(states.size());
  for (const StateTensors* tensors : states) {
    Request& own = rows.emplace_back(row_of(call, std::ssize(next), inputs.emplace_back()));
    if (next.empty()) own.wait_limit = call.wait_limit;
    steps.push_back(prepare_plainly(own, next.emplace_back(*tensors)));
    requests.push_back(&steps.back()->request());
  }
  std::vector<std::vector<Value>> results = run_each(runner_stack_.runner(), requests, run);
  for (std::size_t row = 0; row < steps.size(); ++row)
    results[row] = steps[row]->commit(std::move(results[row]));
  auto values = stack_rows(copier_, ports_->signature(), ports_->rows(), call, results,
                           differ_only_in_rows(call, states));
  for (std::size_t row = 0; row < next.size(); ++row) *states[row] = std::move(next[row]);
  return values;
}

std::vector<Value> SequenceManager::step_all(const Request& call,
                                             std::span<StateTensors* const> states) {
  auto sample = verifier_ != nullptr ? verifier_->pick(call) : nullptr;
  if (!sample) return step_all_unchecked(call, states);
  StepCheck check(*verifier_, std::move(sample), *ports_, copier_, states,
                  std::bind_front(&SequenceManager::step_each, this));
  return check.settle(step_all_unchecked(check.call(), states));
}

std::vector<Value> SequenceManager::step_all_unchecked(const Request& call,
                                                       std::span<StateTensors* const> states) {
  copier_.await(call);
  Inputs inputs;
  if (const auto step = try_to_gather(call, row_of(call, 0, inputs), states)) {
    return step->commit(step->runner_stack().runner().run(step->request()));
  }
  return step_each(call, states, {});
}

void SequenceManager::warm_up(const Request& call) {
  copier_.await(call);
  // Once for each set of inputs that sequences have held so far.
  std::vector<Feeds> sets{{}};
  if (const std::lock_guard lock(mutex_); !batched_steps_.empty()) {
    sets.clear();
    for (const auto& entry : batched_steps_) sets.push_back(entry.first);
  }
  for (const Feeds& held : sets) {
    Inputs inputs;
    Request step = batch_layout_.rows ? row_of(call, 0, inputs) : call;
    Request start{.feeds = std::vector<const Input*>(call.feeds.size()), .fetches = {}};
    for (const std::size_t feed : held)
      start.feeds[feed] = std::exchange(step.feeds[feed], nullptr);
    StateTensors tensors = set_state(start);
    const auto prepared = prepare_unchecked(step, tensors);
    prepared->runner_stack().runner().warm_up(prepared->request());
  }
}

std::vector<const RunnerStack*> SequenceManager::batched_step_runner_stacks() const {
  const std::lock_guard lock(mutex_);
  std::vector<const RunnerStack*> runner_stacks;
  runner_stacks.reserve(batched_steps_.size());
  for (const auto& entry : batched_steps_) runner_stacks.push_back(&entry.second.runner_stack());
  return runner_stacks;
}

void SequenceManager::count(Stats& stats) const {
  stats.sequences += open_count();
  for (const RunnerStack* runner_stack : batched_step_runner_stacks())
    runner_stack->runner().count(stats);
}

void SequenceManager::describe(Report& report) const {
  for (const RunnerStack* runner_stack : batched_step_runner_stacks())
    runner_stack->runner().describe(report);
}

void SequenceManager::trim(TrimOptions options) {
  for (const RunnerStack* runner_stack : batched_step_runner_stacks())
    runner_stack->runner().trim(options);
  state_arena_->trim();
}

void SequenceManager::list_pools(std::vector<std::shared_ptr<WorkerPool>>& pools) const {
  for (const RunnerStack* runner_stack : batched_step_runner_stacks())
    runner_stack->list_pools(pools);
}

}  // namespace ortlane
