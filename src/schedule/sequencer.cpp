#include "schedule/sequencer.h"

#include <algorithm>
#include <array>

#include "core/samples.h"
#include "core/storage.h"
#include "core/text.h"
#include "schedule/stacking.h"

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

}  // namespace

Sequencer::Sequencer(const StageGraph& stage_graph, const DeviceContexts& contexts,
                     const Route& route, const Arrangement& arrangement,
                     std::shared_ptr<const StatePorts> ports, Options options, Verifier* verifier)
    : stage_graph_(stage_graph),
      contexts_(contexts),
      route_(route),
      arrangement_(arrangement),
      ports_(std::move(ports)),
      options_(std::move(options)),
      verifier_(verifier),
      copier_(contexts.copier()),
      shapes_(*ports_, route.runner()),
      cells_(std::make_shared<Arena>(
          contexts.budget(), copier_.device() != nullptr ? MemoryKind::device : MemoryKind::host)) {
  // Now, so that a GPU that cannot compile the kernels fails the load, and no step.
  remember({.feeds = std::vector<const Input*>(ports_->signature().feed_count()), .fetches = {}});
}

Tensor Sequencer::make_cell(DType dtype, Shape shape) const {
  auto lease = std::make_shared<Arena::Lease>(cells_, tensor_bytes(dtype, shape));
  void* data = lease->data();
  return Tensor::wrap(data, dtype, std::move(shape), stage_graph_.location(), std::move(lease));
}

Memory Sequencer::remember(const Request& given, Memory memory) {
  memory.values.resize(given.feeds.size());
  memory.growing = false;
  TensorCopier::CopyBatch copies(copier_, given);
  for (std::size_t feed = 0; feed < given.feeds.size(); ++feed) {
    const Input* input = given.feeds[feed];
    if (input == nullptr) continue;
    if (input->kind() != Value::Kind::tensor) {
      memory.values[feed] = deep_copy(input->value());
      continue;
    }
    const TensorView& tensor = input->tensor();
    const Tensor kept = ports_->lives_on_device(feed)
                            ? make_cell(tensor.dtype(), tensor.shape())
                            : Tensor::empty(tensor.dtype(), tensor.shape());
    copies.hold(kept);
    copies.copy(tensor, kept);
    memory.values[feed] = kept;
  }
  copies.finish();
  const Request none{.feeds = std::vector<const Input*>(given.feeds.size()), .fetches = {}};
  if (const Feeds feeds = feeds_from(memory, none); can_gather(feeds)) gathering_for(feeds);
  return memory;
}

std::shared_ptr<Track> Sequencer::open(const Memory& start) const {
  return std::make_shared<Track>(Track{std::make_shared<Turns>(turns_mutex_), start, start, open_});
}

Inputs Sequencer::recall(const Memory& memory) const {
  const Request settled{.feeds = {}, .fetches = {}};
  Inputs state;
  TensorCopier::CopyBatch copies(copier_, settled);
  for (const StateLink& link : ports_->links()) {
    const Port& port = ports_->signature().feed(link.feed);
    const auto is_open = [](const Dimension& dimension) { return dimension.size < 0; };
    if (is_set(memory.values[link.feed])) {
      state.emplace_back(port.name,
                         copies.copy_of(memory.values[link.feed].tensor().view(), false));
    } else if (port.shape && std::ranges::none_of(*port.shape, is_open)) {
      Shape shape;
      for (const Dimension& dimension : *port.shape) shape.push_back(dimension.size);
      state.emplace_back(port.name, zero_tensor(port.dtype, std::move(shape)));
    }
  }
  copies.finish();
  return state;
}

Sequencer::Feeds Sequencer::feeds_from(const Memory& memory, const Request& call) const {
  Feeds feeds;
  for (const StateLink& link : ports_->links()) feeds.push_back(link.feed);
  for (std::size_t feed = 0; feed < memory.values.size(); ++feed) {
    if (is_set(memory.values[feed]) && !call.feeds[feed] && !ports_->is_state(feed)) {
      feeds.push_back(feed);
    }
  }
  return feeds;
}

bool Sequencer::can_gather(const Feeds& feeds) const {
  if (!arrangement_.rows) return false;
  const RowLayout& rows = *arrangement_.rows;
  const auto can_be_read = [&](std::size_t feed) {
    return rows.feeds[feed] && is_numeric_tensor(ports_->signature().feed(feed)) &&
           (ports_->lives_on_device(feed) || copier_.device() == nullptr) &&
           !arrangement_.padding.pads_feed(feed);
  };
  const auto can_be_written = [&](const StateLink& link) {
    return rows.outputs[link.output] == rows.feeds[link.feed] &&
           !arrangement_.padding.trims_output(link.output);
  };
  return std::ranges::all_of(feeds, can_be_read) &&
         std::ranges::all_of(ports_->links(), can_be_written);
}

const Gathering& Sequencer::gathering_for(const Feeds& feeds) {
  const std::lock_guard lock(mutex_);
  return gatherings_
      .try_emplace(feeds, stage_graph_, contexts_, arrangement_, *ports_, feeds, options_)
      .first->second;
}

std::unique_ptr<Step> Sequencer::try_to_gather(const Request& call, const Request& first,
                                               std::span<Memory* const> memories) {
  const Memory& leader = *memories.front();
  const Feeds feeds = feeds_from(leader, call);
  if (!can_gather(feeds) || std::ranges::any_of(memories, &Memory::growing)) return nullptr;

  Inputs inputs;
  const Request whole = with_memory(*ports_, first, leader, inputs);
  for (std::size_t feed = 0; feed < whole.feeds.size(); ++feed) {
    const std::optional<int> axis = arrangement_.rows->feeds[feed];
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
  for (const Memory* memory : memories.subspan(1)) {
    if (feeds_from(*memory, call) != feeds) return nullptr;
    for (std::size_t index = 0; index < feeds.size(); ++index) {
      const Value& value = memory->values[feeds[index]];
      if (!is_set(value) && !zeros) zeros = shapes_.shapes_for(without_state(*ports_, whole));
      if ((is_set(value) ? value.tensor().shape() : (*zeros)[index]) != shapes[index])
        return nullptr;
    }
  }
  return gathered_step(
      gathering_for(feeds), *ports_, call, memories, feeds, shapes,
      [&](DType dtype, Shape shape) { return make_cell(dtype, std::move(shape)); });
}

std::unique_ptr<Step> Sequencer::prepare_plainly(const Request& call, Memory& memory) {
  Inputs inputs;
  return plain_step(route_, *ports_, copier_, call, memory,
                    shapes_.shapes_for(with_memory(*ports_, call, memory, inputs)));
}

std::unique_ptr<Step> Sequencer::prepare(const Request& call, Memory& memory) {
  auto specimen = verifier_ != nullptr ? verifier_->pick(call) : nullptr;
  if (!specimen) return prepare_unchecked(call, memory);
  const auto repeat = [this](const Request& again, auto memories, const Verifier::Run& run) {
    const auto step = prepare_plainly(again, *memories.front());
    return step->commit(run(step->request()));
  };
  auto check = std::make_unique<StepCheck>(*verifier_, std::move(specimen), *ports_, copier_,
                                           std::array{&memory}, repeat);
  auto step = prepare_unchecked(check->call(), memory);
  return checked_step(std::move(step), std::move(check));
}

std::unique_ptr<Step> Sequencer::prepare_unchecked(const Request& call, Memory& memory) {
  copier_.await(call);
  Memory* const one = &memory;
  auto step = try_to_gather(call, call, {&one, 1});
  return step ? std::move(step) : prepare_plainly(call, memory);
}

Request Sequencer::row_of(const Request& call, std::int64_t row, Inputs& inputs) const {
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

bool Sequencer::differ_only_in_rows(const Request& call, std::span<Memory* const> memories) const {
  const auto has_rows = [&](std::size_t feed) { return ports_->rows().feeds[feed].has_value(); };
  return ports_->rows_are_known() && std::ranges::all_of(memories, [&](const Memory* memory) {
           return std::ranges::all_of(feeds_from(*memory, call), has_rows);
         });
}

std::vector<Value> Sequencer::step_one_by_one(const Request& call,
                                              std::span<Memory* const> memories,
                                              const Verifier::Run& run) {
  std::vector<Memory> next;
  std::vector<std::vector<Value>> results;
  next.reserve(memories.size());
  for (const Memory* memory : memories) {
    Inputs inputs;
    Request own = row_of(call, std::ssize(next), inputs);
    if (next.empty()) own.wait_limit = call.wait_limit;
    const auto step = prepare_plainly(own, next.emplace_back(*memory));
    results.push_back(step->commit(run(step->request())));
  }
  auto values = stack_rows(copier_, ports_->signature(), ports_->rows(), call, results,
                           differ_only_in_rows(call, memories));
  for (std::size_t row = 0; row < next.size(); ++row) *memories[row] = std::move(next[row]);
  return values;
}

std::vector<Value> Sequencer::step_all(const Request& call, std::span<Memory* const> memories) {
  auto specimen = verifier_ != nullptr ? verifier_->pick(call) : nullptr;
  if (!specimen) return step_all_unchecked(call, memories);
  StepCheck check(*verifier_, std::move(specimen), *ports_, copier_, memories,
                  std::bind_front(&Sequencer::step_one_by_one, this));
  return check.settle(step_all_unchecked(check.call(), memories));
}

std::vector<Value> Sequencer::step_all_unchecked(const Request& call,
                                                 std::span<Memory* const> memories) {
  copier_.await(call);
  Inputs inputs;
  if (const auto step = try_to_gather(call, row_of(call, 0, inputs), memories)) {
    return step->commit(step->route().runner().run(step->request()));
  }
  return step_one_by_one(call, memories,
                         [&](const Request& step) { return route_.runner().run(step); });
}

void Sequencer::warm_up(const Request& call) {
  copier_.await(call);
  // Once for each set of inputs that sequences have held so far.
  std::vector<Feeds> sets{{}};
  if (const std::lock_guard lock(mutex_); !gatherings_.empty()) {
    sets.clear();
    for (const auto& entry : gatherings_) sets.push_back(entry.first);
  }
  for (const Feeds& held : sets) {
    Inputs inputs;
    Request step = arrangement_.rows ? row_of(call, 0, inputs) : call;
    Request start{.feeds = std::vector<const Input*>(call.feeds.size()), .fetches = {}};
    for (const std::size_t feed : held)
      start.feeds[feed] = std::exchange(step.feeds[feed], nullptr);
    Memory memory = remember(start);
    const auto prepared = prepare_unchecked(step, memory);
    prepared->route().runner().warm_up(prepared->request());
  }
}

std::vector<const Route*> Sequencer::gathering_routes() const {
  const std::lock_guard lock(mutex_);
  std::vector<const Route*> routes;
  routes.reserve(gatherings_.size());
  for (const auto& entry : gatherings_) routes.push_back(&entry.second.route());
  return routes;
}

void Sequencer::count(Stats& stats) const {
  stats.sequences += open_count();
  for (const Route* route : gathering_routes()) route->runner().count(stats);
}

void Sequencer::describe(Report& report) const {
  for (const Route* route : gathering_routes()) route->runner().describe(report);
}

void Sequencer::trim(TrimOptions options) {
  for (const Route* route : gathering_routes()) route->runner().trim(options);
  cells_->trim();
}

void Sequencer::list_crews(std::vector<std::shared_ptr<Crew>>& crews) const {
  for (const Route* route : gathering_routes()) route->list_crews(crews);
}

}  // namespace ortlane
