#include "batching/partial_batching.h"

#include <algorithm>
#include <map>

#include "batching/proof/find_layout.h"
#include "batching/runner_stack.h"
#include "core/text.h"
#include "exec/executor.h"
#include "exec/stages.h"

namespace ortlane {
namespace {

// A submitted call has a worker for as long as it runs, so these bound the size of its batches.
constexpr std::size_t kMaxPipelineWorkers = 128;

/// The parts from `first` up to `end` of a stage graph, as a stage graph of their own.
struct Subgraph {
  Subgraph(const StageGraph& whole, std::size_t first_part, std::size_t end_part)
      : first(first_part), end(end_part) {
    if (end == first + 1) {
      graph = StageGraph::of(whole.parts[first]);
      feeds = whole.edges.feeds[first];
      for (const PortRef& own : graph.edges.outputs) outputs.push_back({first, own.port});
      return;
    }
    for (const bool initializers : {false, true}) add_feeds(whole, initializers);
    for (std::size_t part = first; part < end; ++part) {
      graph.parts.push_back(whole.parts[part]);
      auto& own = graph.edges.feeds.emplace_back();
      for (const PortRef& source : whole.edges.feeds[part]) own.push_back(inside(source));
    }
    add_outputs(whole);
  }

  std::size_t first;
  std::size_t end;
  StageGraph graph;
  std::vector<PortRef> feeds;    ///< In the whole graph, the source of each feed of `graph`.
  std::vector<PortRef> outputs;  ///< The same for each output.

 private:
  bool has(const PortRef& source) const { return source.part >= first && source.part < end; }

  PortRef inside(const PortRef& source) const {
    if (has(source)) return {*source.part - first, source.port};
    return {.port = static_cast<std::size_t>(std::ranges::find(feeds, source) - feeds.begin())};
  }

  void add_feeds(const StageGraph& whole, bool initializers) {
    Signature& signature = graph.edges.signature;
    const auto is_taken = [&](const std::string& name) {
      return std::ranges::count(signature.inputs, name, &Port::name) > 0 ||
             std::ranges::count(signature.initializers, name, &Port::name) > 0;
    };
    for (std::size_t part = first; part < end; ++part) {
      for (std::size_t feed = 0; feed < whole.edges.feeds[part].size(); ++feed) {
        const PortRef& source = whole.edges.feeds[part][feed];
        const bool is_initializer = !source.part && source.port >= whole.signature().inputs.size();
        if (is_initializer != initializers || has(source) ||
            std::ranges::count(feeds, source) > 0) {
          continue;
        }
        // An unbatched model's output seldom declares a shape, and its reader's input does.
        Port port = source.part ? whole.parts[part]->signature().feed(feed) : whole.port(source);
        while (is_taken(port.name)) port.name += '\'';
        (initializers ? signature.initializers : signature.inputs).push_back(std::move(port));
        feeds.push_back(source);
      }
    }
  }

  /// Those that every call needs are listed, and so must be shown to have independent rows.
  void add_outputs(const StageGraph& whole) {
    const auto add = [&](const PortRef& source, const Port& port, bool listed) {
      if (!has(source) || std::ranges::count(outputs, source) > 0) return;
      outputs.push_back(source);
      graph.edges.outputs.push_back(inside(source));
      graph.edges.signature.outputs.push_back(port);
      if (!listed) ++graph.edges.signature.unlisted_outputs;
    };
    for (std::size_t part = end; part < whole.parts.size(); ++part) {
      for (const PortRef& source : whole.edges.feeds[part]) add(source, whole.port(source), true);
    }
    const Signature& signature = whole.signature();
    for (std::size_t port = 0; port < signature.outputs.size(); ++port) {
      add(whole.edges.outputs[port], signature.outputs[port], signature.is_listed(port));
    }
  }
};

/// Models that are batched together, or one that is not batched.
struct BatchGroup {
  Subgraph subgraph;
  std::optional<RowLayout> rows{};
  std::vector<std::string> notices{};
};

/// A provider's graph lies within one session, so such a stage joins no other.
bool may_join_previous(const StageGraph& whole, std::size_t part) {
  const Stage& own = *whole.parts[part];
  const Stage& previous = *whole.parts[part - 1];
  return own.device() == previous.device() && own.provider_device() == nullptr &&
         previous.provider_device() == nullptr;
}

/// Where the model that starts at `part` ends, with its preprocessors on the same device.
std::size_t end_of_model(const StageGraph& whole, std::size_t part) {
  std::size_t end = part + 1;
  while (end < whole.parts.size() && whole.labels[end] == whole.labels[part] &&
         may_join_previous(whole, end)) {
    ++end;
  }
  return end;
}

std::string label_of(const StageGraph& whole, const Subgraph& subgraph) {
  std::vector<std::string> labels;
  for (std::size_t part = subgraph.first; part < subgraph.end; ++part) {
    if (labels.empty() || labels.back() != whole.labels[part]) labels.push_back(whole.labels[part]);
  }
  return join(labels);
}

BatchGroup try_to_batch(Subgraph subgraph, const DeviceContexts& contexts, Options options) {
  BatchGroup group{std::move(subgraph)};
  const StageGraph& graph = group.subgraph.graph;
  const Signature& signature = graph.signature();
  std::erase_if(options.batch_axis, [&](const auto& entry) {
    const auto lacks = [&](const auto& ports) {
      return std::ranges::count(ports, entry.first, &Port::name) == 0;
    };
    return lacks(signature.inputs) && lacks(signature.initializers) && lacks(signature.outputs);
  });
  const auto runner = contexts.runner_for(graph, options);
  try {
    group.rows = find_row_layout(graph, *runner, options, group.notices);
    if (group.rows->fixed_rows == 1) fail(ErrorCode::unsupported, "It takes only one row.");
  } catch (const Error& refusal) {
    if (refusal.code() != ErrorCode::unsupported) throw;
    group.rows.reset();
    group.notices = {unbatched_notice(refusal)};
  }
  runner->trim({});  // The next executor would take the trial's scratch memory for weights.
  return group;
}

std::vector<BatchGroup> find_groups(const StageGraph& whole, const DeviceContexts& contexts,
                                    const Options& options) {
  std::vector<BatchGroup> groups;
  for (std::size_t first = 0; first < whole.parts.size(); first = groups.back().subgraph.end) {
    const std::size_t end = end_of_model(whole, first);
    if (!groups.empty() && groups.back().rows && may_join_previous(whole, first)) {
      auto longer = try_to_batch({whole, groups.back().subgraph.first, end}, contexts, options);
      if (longer.rows) {
        groups.back() = std::move(longer);
        continue;
      }
    }
    groups.push_back(try_to_batch({whole, first, end}, contexts, options));
  }
  return groups;
}

/// A stage graph with a stage for each group, and the ports of `whole`.
StageGraph graph_of_groups(const StageGraph& whole, const std::vector<BatchGroup>& groups) {
  StageGraph joined;
  joined.edges.signature = whole.signature();
  std::map<PortRef, PortRef> places;
  const auto moved = [&](const PortRef& source) {
    return source.part ? places.at(source) : source;
  };
  for (const BatchGroup& group : groups) {
    const Subgraph& subgraph = group.subgraph;
    for (std::size_t port = 0; port < subgraph.outputs.size(); ++port) {
      places[subgraph.outputs[port]] = {joined.parts.size(), port};
    }
    const auto& parts = subgraph.graph.parts;
    joined.parts.push_back(parts.size() == 1 ? parts.front() : composite_stage(subgraph.graph));
    std::ranges::transform(subgraph.feeds, std::back_inserter(joined.edges.feeds.emplace_back()),
                           moved);
    joined.labels.push_back(label_of(whole, subgraph));
  }
  std::ranges::transform(whole.edges.outputs, std::back_inserter(joined.edges.outputs), moved);
  return joined;
}

class PartlyBatchedRunner final : public RunnerWrapper {
 public:
  /// `inner` owns the batchers.
  PartlyBatchedRunner(std::unique_ptr<Runner> inner, std::vector<const Runner*> batchers,
                      std::size_t max_batch)
      : RunnerWrapper(std::move(inner)), batchers_(std::move(batchers)), max_batch_(max_batch) {}

  std::vector<Value> run(const Request& request) override { return inner().run(request); }
  void warm_up(const Request& request) override { inner().warm_up(request); }

  /// Enough calls for one batch to fill while another runs.
  std::size_t concurrency() const override {
    return std::max(inner().concurrency(), std::min(2 * max_batch_, kMaxPipelineWorkers));
  }

  void describe(Report& report) const override {
    inner().describe(report);
    Report batched;
    for (const Runner* batcher : batchers_) batcher->describe(batched);
    report.batching = std::move(batched.batching);
    report.batching.axes.clear();  // The pipeline's own calls cannot be cut into rows.
  }

 private:
  std::vector<const Runner*> batchers_;
  std::size_t max_batch_;
};

}  // namespace

std::string unbatched_notice(const Error& refusal) {
  return format("Each call runs alone. {}", refusal.what());
}

std::unique_ptr<Runner> partly_batched_runner(const StageGraph& stage_graph,
                                              const DeviceContexts& contexts,
                                              const Options& options,
                                              std::vector<std::string>& notices) {
  const auto& labels = stage_graph.labels;
  if (labels.empty() || labels.front() == labels.back()) return nullptr;
  const std::vector<BatchGroup> groups = find_groups(stage_graph, contexts, options);
  const auto is_batched = [](const BatchGroup& group) { return group.rows.has_value(); };
  if (std::ranges::none_of(groups, is_batched)) return nullptr;

  const StageGraph joined = graph_of_groups(stage_graph, groups);
  Options unbatched = options;
  unbatched.max_batch = 0;
  std::vector<Segment> segments;
  std::vector<const Runner*> batchers;
  for (const auto& [subgraph, rows, own_notices] : groups) {
    for (const std::string& notice : own_notices) {
      notices.push_back(format("In {}: {}", joined.labels[segments.size()], notice));
    }
    const TensorCopier copier = contexts.copier_for(subgraph.graph);
    auto runner = contexts.runner_for(subgraph.graph, rows ? options : unbatched);
    if (rows) {
      runner =
          batched_runner(std::move(runner), subgraph.graph.signature(), *rows, copier, options);
      batchers.push_back(runner.get());
    }
    segments.push_back({std::move(runner), copier});
  }
  return std::make_unique<PartlyBatchedRunner>(
      segmented_runner(joined, std::move(segments), contexts.copier()), std::move(batchers),
      options.max_batch);
}

}  // namespace ortlane
