#include "schedule/gathering.h"

#include <algorithm>

#include "kernels/state.h"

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

/// Puts a gather before the circuit for each of `gathered`, and a scatter after it for each link.
/// Their feeds come after all others: addresses and a shape for each gather, then addresses for
/// each scatter.
class Surrounder {
 public:
  Surrounder(const StageGraph& inner, RowLayout& rows, const std::vector<std::size_t>& gathered)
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
      Surrounder(stage_graph, own.rows.value(), gathered_).surround(ports.links());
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

}  // namespace ortlane
