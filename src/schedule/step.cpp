#include "schedule/step.h"

#include <algorithm>

#include "core/samples.h"
#include "core/text.h"
#include "schedule/delivery.h"

namespace ortlane {
namespace {

class PlainStep final : public Step {
 public:
  PlainStep(const Route& route, const StatePorts& ports, const TensorCopier& copier,
            const Request& call, Memory& memory, std::vector<Shape> shapes)
      : Step(route, call),
        ports_(ports),
        copier_(copier),
        memory_(memory),
        shapes_(std::move(shapes)) {
    request_.feeds = with_memory(ports, call, memory, inputs_).feeds;
    bool growing = memory.growing;
    for (std::size_t index = 0; index < shapes_.size(); ++index) {
      const auto& [feed, output] = ports.links()[index];
      const Port& port = ports.signature().feed(feed);
      if (request_.feeds[feed] == nullptr) {
        request_.feeds[feed] =
            &inputs_.emplace_back(port.name, zero_tensor(port.dtype, shapes_[index]));
      }
      growing |= request_.feeds[feed]->tensor().size() == 0;
      auto fetch = std::ranges::find(request_.fetches, output, &Fetch::port);
      if (fetch == request_.fetches.end()) fetch = request_.fetches.insert(fetch, Fetch());
      *fetch = {.port = output, .on_device = ports.lives_on_device(feed)};
      state_fetches_.push_back(static_cast<std::size_t>(fetch - request_.fetches.begin()));
    }
    if (growing) request_.planning = Planning::never;
  }

  std::vector<Value> commit(std::vector<Value> values) override {
    auto results = copy_for_caller(values);
    memory_.growing = false;
    for (std::size_t index = 0; index < shapes_.size(); ++index) {
      const Value& next = values[state_fetches_[index]];
      memory_.growing |= next.tensor().shape() != shapes_[index];
      memory_.values[ports_.links()[index].feed] = next;
    }
    return results;
  }

 private:
  /// The caller may write to a result, so none shares memory with the state or with scratch.
  std::vector<Value> copy_for_caller(const std::vector<Value>& values) const {
    Request settled = request_;
    settled.fetches = call_.fetches;
    Delivery delivery(copier_, ports_.signature(), settled);
    TensorCopier::CopyBatch copies(copier_, settled);
    for (std::size_t index = 0; index < call_.fetches.size(); ++index) {
      const Fetch& fetch = call_.fetches[index];
      const bool in_scratch =
          request_.planning == Planning::never && fetch.on_device && !fetch.into;
      if (in_scratch || std::ranges::count(state_fetches_, index) > 0) {
        const TensorView& made = values[index].tensor().view();
        delivery.put(index, made, made.shape(), std::nullopt, copies);
      } else {
        delivery.put(index, values[index]);
      }
    }
    copies.finish();
    return hand_over(delivery.take());
  }

  const StatePorts& ports_;
  const TensorCopier& copier_;
  Memory& memory_;
  std::vector<Shape> shapes_;
  std::vector<std::size_t> state_fetches_;  ///< For each link.
};

class GatheredStep final : public Step {
 public:
  GatheredStep(const Gathering& gathering, const StatePorts& ports, const Request& call,
               std::span<Memory* const> memories, const std::vector<std::size_t>& gathered,
               const std::vector<Shape>& shapes,
               const std::function<Tensor(DType, Shape)>& make_cell)
      : Step(gathering.route(), call), ports_(ports), memories_(memories.begin(), memories.end()) {
    std::vector<Gathering::Row> rows(memories.size());
    next_.reserve(memories.size() * ports.links().size());
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (const std::size_t feed : gathered) {
        const Value& value = memories[row]->values[feed];
        rows[row].read.push_back(value.kind() == Value::Kind::none ? nullptr
                                                                   : value.tensor().data());
      }
      for (std::size_t link = 0; link < ports.links().size(); ++link) {
        const DType dtype = ports.signature().feed(gathered[link]).dtype;
        rows[row].written.push_back(next_.emplace_back(make_cell(dtype, shapes[link])).data());
      }
    }
    gathering.address(rows, shapes, request_, inputs_);
  }

  std::vector<Value> commit(std::vector<Value> values) override {
    values = hand_over(std::move(values));
    auto next = next_.begin();
    for (Memory* memory : memories_) {
      for (const StateLink& link : ports_.links()) memory->values[link.feed] = std::move(*next++);
    }
    return values;
  }

 private:
  const StatePorts& ports_;
  std::vector<Memory*> memories_;
  std::vector<Tensor> next_;
};

}  // namespace

// The state outlives the caller's stream, so the run must not know of it.
Step::Step(const Route& route, const Request& call)
    : route_(route),
      call_(call),
      request_{.feeds = call.feeds,
               .fetches = call.fetches,
               .wait_limit = call.wait_limit,
               .settled = true,
               .plans_used = call.plans_used} {}

std::vector<Value> Step::hand_over(std::vector<Value> values) const {
  for (std::size_t index = 0; call_.stream && index < values.size(); ++index) {
    if (call_.fetches[index].on_device) values[index].tensor().use_on(*call_.stream);
  }
  return values;
}

Request with_memory(const StatePorts& ports, const Request& call, const Memory& memory,
                    Inputs& inputs) {
  Request request = call;
  inputs.reserve(request.feeds.size());
  for (std::size_t feed = 0; feed < request.feeds.size(); ++feed) {
    if (request.feeds[feed] != nullptr) continue;
    const Port& port = ports.without_state().feed(feed);
    if (memory.values[feed].kind() != Value::Kind::none) {
      request.feeds[feed] = &inputs.emplace_back(port.name, memory.values[feed]);
    } else if (!port.optional) {
      fail(ErrorCode::invalid_argument,
           "Input {} is missing. Give it as {}, to each step or when you start the sequence.",
           quote(port.name), describe(port));
    }
  }
  return request;
}

std::unique_ptr<Step> plain_step(const Route& route, const StatePorts& ports,
                                 const TensorCopier& copier, const Request& call, Memory& memory,
                                 const std::vector<Shape>& shapes) {
  return std::make_unique<PlainStep>(route, ports, copier, call, memory, shapes);
}

std::unique_ptr<Step> gathered_step(const Gathering& gathering, const StatePorts& ports,
                                    const Request& call, std::span<Memory* const> memories,
                                    const std::vector<std::size_t>& gathered,
                                    const std::vector<Shape>& shapes,
                                    const std::function<Tensor(DType, Shape)>& make_cell) {
  return std::make_unique<GatheredStep>(gathering, ports, call, memories, gathered, shapes,
                                        make_cell);
}

}  // namespace ortlane
