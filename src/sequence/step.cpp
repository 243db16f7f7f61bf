#include "sequence/step.h"

#include <algorithm>

#include "batching/batch_runner.h"
#include "core/samples.h"
#include "core/text.h"
#include "exec/growing_tensor.h"
#include "kernels/kernel_stage.h"

namespace ortlane {
namespace {

/// A new graph is checked by its outputs, and would be trusted with none for the state.
class StateFetcher final : public RunnerWrapper {
 public:
  StateFetcher(std::unique_ptr<Runner> inner, std::vector<StateLink> links)
      : RunnerWrapper(std::move(inner)), links_(std::move(links)) {}

  std::vector<Value> run(const Request& request) override {
    auto values = inner().run(with_state(request));
    values.resize(request.fetches.size());
    return values;
  }

  void warm_up(const Request& request) override { inner().warm_up(with_state(request)); }

 private:
  Request with_state(Request request) const {
    for (const StateLink& link : links_) {
      if (std::ranges::count(request.fetches, link.output, &Fetch::port) > 0) continue;
      request.fetches.push_back({.port = link.output, .on_device = true});
    }
    return request;
  }

  std::vector<StateLink> links_;
};

/// Puts a gather before the stage graph for each of `gathered`, and a scatter after it for each
/// link. Their feeds come after all others: addresses and a shape for each gather, then addresses
/// for each scatter.
class StateStageBuilder {
 public:
  StateStageBuilder(const StageGraph& inner, RowLayout& rows,
                    const std::vector<std::size_t>& gathered)
      : inner_(inner), rows_(rows), gathered_(gathered) {
    whole_.edges.signature = inner.signature();
  }

  StageGraph surround(const std::vector<StateLink>& links) && {
    Device* device = inner_.device();
    std::vector<PortRef> shapes;
    for (const std::size_t feed : gathered_) {
      auto stage = gather_stage(inner_.signature().feed(feed), rows_.feeds[feed].value(), device);
      const PortRef addresses = add_feed(stage->signature().inputs[0], 0);
      shapes.push_back(add_feed(stage->signature().inputs[1], std::nullopt));
      add_part(std::move(stage), {addresses, shapes.back()});
    }
    for (std::size_t part = 0; part < inner_.parts.size(); ++part) {
      std::vector<PortRef> feeds = inner_.edges.feeds[part];
      for (PortRef& source : feeds) source = moved(source);
      add_part(inner_.parts[part], std::move(feeds));
      if (part < inner_.labels.size()) whole_.labels.back() = inner_.labels[part];
    }
    for (const PortRef& source : inner_.edges.outputs)
      whole_.edges.outputs.push_back(moved(source));
    for (const auto& [feed, output] : links) {
      auto stage =
          scatter_stage(inner_.signature().outputs[output], rows_.outputs[output].value(), device);
      const PortRef addresses = add_feed(stage->signature().inputs[1], 0);
      whole_.edges.writers.insert(whole_.parts.size());
      add_part(std::move(stage),
               {whole_.edges.outputs[output], addresses, shapes[*moved({.port = feed}).part]});
    }
    return std::move(whole_);
  }

 private:
  PortRef moved(const PortRef& source) const {
    if (source.part) return {*source.part + gathered_.size(), source.port};
    const auto gather = std::ranges::find(gathered_, source.port);
    if (gather == gathered_.end()) return source;
    return {static_cast<std::size_t>(gather - gathered_.begin()), 0};
  }

  PortRef add_feed(const Port& port, std::optional<int> axis) {
    whole_.edges.signature.initializers.push_back(port);
    rows_.feeds.push_back(axis);
    return {.port = rows_.feeds.size() - 1};
  }

  void add_part(std::shared_ptr<Stage> stage, std::vector<PortRef> feeds) {
    whole_.parts.push_back(std::move(stage));
    whole_.edges.feeds.push_back(std::move(feeds));
    whole_.labels.emplace_back();
  }

  const StageGraph& inner_;
  RowLayout& rows_;
  const std::vector<std::size_t>& gathered_;
  StageGraph whole_;
};

template <class AddressOf>
Tensor addresses_of(const std::vector<BatchedStepRunner::Row>& rows, const AddressOf& address_of) {
  Tensor addresses = Tensor::empty(DType::uint64, {std::ssize(rows)});
  std::ranges::transform(rows, addresses.values<std::uint64_t>().begin(), [&](const auto& row) {
    return reinterpret_cast<std::uintptr_t>(address_of(row));
  });
  return addresses;
}

}  // namespace

BatchedStepRunner::BatchedStepRunner(const StageGraph& stage_graph, const DeviceContexts& contexts,
                                     const BatchLayout& batch_layout, const StatePorts& ports,
                                     std::vector<std::size_t> gathered, const Options& options)
    : gathered_(std::move(gathered)), links_(ports.links().size()) {
  BatchLayout own = batch_layout;
  const StageGraph whole =
      StateStageBuilder(stage_graph, own.rows.value(), gathered_).surround(ports.links());
  auto runner = contexts.runner_for(whole, options);
  if (stage_graph.device() != nullptr)
    runner = std::make_unique<StateFetcher>(std::move(runner), ports.links());
  runner_stack_ = std::make_unique<RunnerStack>(std::move(runner), whole.signature(), own,
                                                contexts.copier(), options);
}

void BatchedStepRunner::address(const std::vector<Row>& rows, const std::vector<Shape>& shapes,
                                Request& request, Inputs& inputs) const {
  const Signature& signature = runner_stack_->runner().signature();
  inputs.reserve(2 * gathered_.size() + links_);
  const auto add = [&](Tensor tensor) {
    request.feeds.push_back(
        &inputs.emplace_back(signature.feed(request.feeds.size()).name, std::move(tensor)));
  };
  for (std::size_t index = 0; index < gathered_.size(); ++index) {
    request.feeds[gathered_[index]] = nullptr;
    add(addresses_of(rows, [&](const Row& row) { return row.read[index]; }));
    add(Tensor::copy_of(TensorView(shapes[index], {std::ssize(shapes[index])})));
  }
  for (std::size_t link = 0; link < links_; ++link) {
    add(addresses_of(rows, [&](const Row& row) { return row.written[link]; }));
  }
}

namespace {

class PlainStep final : public Step {
 public:
  PlainStep(const RunnerStack& runner_stack, const StatePorts& ports, const TensorCopier& copier,
            const Request& call, StateTensors& tensors, StateShapes& shapes)
      : Step(runner_stack, call), ports_(ports), copier_(copier), tensors_(tensors) {
    const Request whole = with_state(ports, call, tensors, inputs_);
    request_.feeds = whole.feeds;
    shapes_ = shapes.shapes_for(whole);
    request_.fetches.reserve(call.fetches.size() + shapes_.size());
    state_fetches_.reserve(shapes_.size());
    bool growing = tensors.growing;
    const bool may_have_room = runner_stack.runner().serves_ranges();
    for (std::size_t index = 0; index < shapes_.size(); ++index) {
      const auto& [feed, output] = ports.links()[index];
      const Port& port = ports.signature().feed(feed);
      if (request_.feeds[feed] == nullptr) {
        request_.feeds[feed] =
            &inputs_.emplace_back(port.name, zero_tensor(port.dtype, shapes_[index]));
      }
      growing |= request_.feeds[feed]->tensor().size() == 0;
      auto fetch = std::ranges::find(request_.fetches, output, &Fetch::port);
      const bool is_only_state = fetch == request_.fetches.end();
      if (is_only_state) fetch = request_.fetches.insert(fetch, Fetch());
      *fetch = {.port = output, .on_device = ports.lives_on_device(feed)};
      fetch->may_have_room = may_have_room && is_only_state && fetch->on_device;
      state_fetches_.push_back(static_cast<std::size_t>(fetch - request_.fetches.begin()));
    }
    if (growing) request_.planning = Planning::never;
  }

  std::vector<Value> advance(std::vector<Value> values) override {
    auto results = copy_for_caller(values);
    tensors_.growing = false;
    for (std::size_t index = 0; index < shapes_.size(); ++index) {
      const Value& next = values[state_fetches_[index]];
      if (ports_.is_merged_decoder() && next.tensor().size() == 0) continue;
      tensors_.growing |= next.tensor().shape() != shapes_[index];
      tensors_.values[ports_.links()[index].feed] = next;
    }
    tensors_.growing = tensors_.growing || std::ranges::any_of(tensors_.values, has_room);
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

  std::vector<Value> advance(std::vector<Value> values) override {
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

StepCheck::StepCheck(Verifier& verifier, std::unique_ptr<VerifySample> sample,
                     const StatePorts& ports, const TensorCopier& copier,
                     std::span<StateTensors* const> states, Repeat repeat)
    : verifier_(verifier),
      sample_(std::move(sample)),
      ports_(ports),
      copier_(copier),
      states_(states.begin(), states.end()),
      repeat_(std::move(repeat)) {
  for (const StateTensors* tensors : states) before_.push_back(*tensors);
}

std::vector<PortValue> StepCheck::with_state(const std::vector<Value>& values,
                                             std::span<StateTensors* const> states) const {
  std::vector<PortValue> answers = port_values(sample_->again, values);
  for (const StateTensors* tensors : states) {
    for (const auto& [feed, output] : ports_.links()) {
      answers.push_back({output, without_room(tensors->values[feed])});
    }
  }
  return answers;
}

void StepCheck::set_state_tensors(const std::vector<StateTensors>& to) const {
  for (std::size_t index = 0; index < to.size(); ++index) *states_[index] = to[index];
}

std::vector<Value> StepCheck::settle(std::vector<Value> values) try {
  std::vector<StateTensors> plain;  // After the first repetition, which is the reference's.
  const auto right =
      verifier_.correct(*sample_, with_state(values, states_), [&](const Verifier::Run& run) {
        std::vector<StateTensors> next = before_;
        for (StateTensors& tensors : next) {
          for (Value& value : tensors.values) value = without_room(value);
        }
        const auto states = addresses_of(next);
        copier_.await(sample_->again);
        auto answers = with_state(repeat_(sample_->again, states, run), states);
        if (plain.empty()) plain = std::move(next);
        return answers;
      });
  if (!right) return values;
  values = verifier_.deliver(*sample_, *right);
  set_state_tensors(plain);
  return values;
} catch (const std::exception&) {
  set_state_tensors(before_);  // A step that fails leaves the state as it was.
  throw;
}

// The state outlives the caller's stream, so the run must not know of it.
Step::Step(const RunnerStack& runner_stack, const Request& call)
    : runner_stack_(runner_stack),
      call_(call),
      request_{.feeds = call.feeds,
               .fetches = call.fetches,
               .wait_limit = call.wait_limit,
               .settled = true,
               .plans_used = call.plans_used} {}

std::vector<Value> Step::commit(std::vector<Value> values) {
  values = advance(std::move(values));
  return check_ ? check_->settle(std::move(values)) : std::move(values);
}

std::vector<Value> Step::hand_over(std::vector<Value> values) const {
  for (std::size_t index = 0; call_.stream && index < values.size(); ++index) {
    if (call_.fetches[index].on_device) values[index].tensor().use_on(*call_.stream);
  }
  return values;
}

Request with_state(const StatePorts& ports, const Request& call, const StateTensors& tensors,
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
                                 StateTensors& tensors, StateShapes& shapes) {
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
