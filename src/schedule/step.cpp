#include "schedule/step.h"

#include <algorithm>

#include "core/samples.h"
#include "core/text.h"
#include "schedule/delivery.h"

namespace ortlane {
namespace {

class PlainStep final : public Step {
 public:
  PlainStep(const RunnerStack& runner_stack, const StatePorts& ports, const TensorCopier& copier,
            const Request& call, StateTensors& tensors, std::vector<Shape> shapes)
      : Step(runner_stack, call),
        ports_(ports),
        copier_(copier),
        tensors_(tensors),
        shapes_(std::move(shapes)) {
    request_.feeds = with_tensors(ports, call, tensors, inputs_).feeds;
    bool growing = tensors.growing;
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
    tensors_.growing = false;
    for (std::size_t index = 0; index < shapes_.size(); ++index) {
      const Value& next = values[state_fetches_[index]];
      tensors_.growing |= next.tensor().shape() != shapes_[index];
      tensors_.values[ports_.links()[index].feed] = next;
    }
    return results;
  }

 private:
  /// The caller may write to a result, so none shares memory with the state or with scratch.
  std::vector<Value> copy_for_caller(const std::vector<Value>& values) const {
    Request settled = request_;
    settled.fetches = call_.fetches;
    OutputAssembler assembler(copier_, ports_.signature(), settled);
    TensorCopier::CopyBatch copies(copier_, settled);
    for (std::size_t index = 0; index < call_.fetches.size(); ++index) {
      const Fetch& fetch = call_.fetches[index];
      const bool in_scratch =
          request_.planning == Planning::never && fetch.on_device && !fetch.into;
      if (in_scratch || std::ranges::count(state_fetches_, index) > 0) {
        const TensorView& made = values[index].tensor().view();
        assembler.put(index, made, made.shape(), std::nullopt, copies);
      } else {
        assembler.put(index, values[index]);
      }
    }
    copies.finish();
    return hand_over(assembler.take());
  }

  const StatePorts& ports_;
  const TensorCopier& copier_;
  StateTensors& tensors_;
  std::vector<Shape> shapes_;
  std::vector<std::size_t> state_fetches_;  ///< For each link.
};

class GatheredStep final : public Step {
 public:
  GatheredStep(const BatchedStepRunner& batched_step, const StatePorts& ports, const Request& call,
               std::span<StateTensors* const> states, const std::vector<std::size_t>& gathered,
               const std::vector<Shape>& shapes,
               const std::function<Tensor(DType, Shape)>& allocate_state)
      : Step(batched_step.runner_stack(), call),
        ports_(ports),
        states_(states.begin(), states.end()) {
    std::vector<BatchedStepRunner::Row> rows(states.size());
    next_.reserve(states.size() * ports.links().size());
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (const std::size_t feed : gathered) {
        const Value& value = states[row]->values[feed];
        rows[row].read.push_back(value.kind() == Value::Kind::none ? nullptr
                                                                   : value.tensor().data());
      }
      for (std::size_t link = 0; link < ports.links().size(); ++link) {
        const DType dtype = ports.signature().feed(gathered[link]).dtype;
        rows[row].written.push_back(next_.emplace_back(allocate_state(dtype, shapes[link])).data());
      }
    }
    batched_step.address(rows, shapes, request_, inputs_);
  }

  std::vector<Value> commit(std::vector<Value> values) override {
    values = hand_over(std::move(values));
    auto next = next_.begin();
    for (StateTensors* tensors : states_) {
      for (const StateLink& link : ports_.links()) tensors->values[link.feed] = std::move(*next++);
    }
    return values;
  }

 private:
  const StatePorts& ports_;
  std::vector<StateTensors*> states_;
  std::vector<Tensor> next_;
};

}  // namespace

// The state outlives the caller's stream, so the run must not know of it.
Step::Step(const RunnerStack& runner_stack, const Request& call)
    : runner_stack_(runner_stack),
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

Request with_tensors(const StatePorts& ports, const Request& call, const StateTensors& tensors,
                     Inputs& inputs) {
  Request request = call;
  inputs.reserve(request.feeds.size());
  for (std::size_t feed = 0; feed < request.feeds.size(); ++feed) {
    if (request.feeds[feed] != nullptr) continue;
    const Port& port = ports.without_state().feed(feed);
    if (tensors.values[feed].kind() != Value::Kind::none) {
      request.feeds[feed] = &inputs.emplace_back(port.name, tensors.values[feed]);
    } else if (!port.optional) {
      fail(ErrorCode::invalid_argument,
           "Input {} is missing. Give it as {}, to each step or when you start the sequence.",
           quote(port.name), describe(port));
    }
  }
  return request;
}

std::unique_ptr<Step> plain_step(const RunnerStack& runner_stack, const StatePorts& ports,
                                 const TensorCopier& copier, const Request& call,
                                 StateTensors& tensors, const std::vector<Shape>& shapes) {
  return std::make_unique<PlainStep>(runner_stack, ports, copier, call, tensors, shapes);
}

std::unique_ptr<Step> gathered_step(const BatchedStepRunner& batched_step, const StatePorts& ports,
                                    const Request& call, std::span<StateTensors* const> states,
                                    const std::vector<std::size_t>& gathered,
                                    const std::vector<Shape>& shapes,
                                    const std::function<Tensor(DType, Shape)>& allocate_state) {
  return std::make_unique<GatheredStep>(batched_step, ports, call, states, gathered, shapes,
                                        allocate_state);
}

}  // namespace ortlane
