#include "exec/stages.h"

#include <algorithm>
#include <map>

#include "core/storage.h"
#include "core/text.h"
#include "device/memory_scope.h"
#include "exec/stage_graph.h"

namespace ortlane {
namespace {

bool names_a_feed(const Signature& signature, const std::string& name) {
  return std::ranges::count(signature.inputs, name, &Port::name) > 0 ||
         std::ranges::count(signature.initializers, name, &Port::name) > 0;
}

CaptureRules combine_rules(const StageGraph& stage_graph) {
  CaptureRules rules{.not_capturable_reason = {},
                     .feeds = std::vector(stage_graph.signature().feed_count(), FeedRole::unused),
                     .sealed = false};
  for (std::size_t part = 0; part < stage_graph.parts.size(); ++part) {
    const CaptureRules& own = stage_graph.parts[part]->capture_rules();
    if (rules.not_capturable_reason.empty())
      rules.not_capturable_reason = find_composite_blocker(*stage_graph.parts[part]);
    rules.sealed |= own.sealed;
    rules.bound_to_thread |= own.bound_to_thread;
    rules.session_per_graph |= own.session_per_graph;
    rules.writes_to_feeds |= own.writes_to_feeds;
    for (const auto& [feed, output] : own.in_place) {
      const PortRef& source = stage_graph.edges.feeds[part][feed];
      const auto& outputs = stage_graph.edges.outputs;
      const auto port = std::ranges::find(outputs, PortRef{part, output});
      const auto reads = [&](const auto& feeds) { return std::ranges::count(feeds, source) > 0; };
      if (source.part || port == outputs.end() ||
          std::ranges::count_if(stage_graph.edges.feeds, reads) > 1) {
        continue;
      }
      rules.in_place.emplace_back(source.port, port - outputs.begin());
    }
    for (std::size_t feed = 0; feed < own.feeds.size(); ++feed) {
      const PortRef& source = stage_graph.edges.feeds[part][feed];
      if (source.part || own.feeds[feed] == FeedRole::unused) continue;
      rules.feeds[source.port] = own.feeds[feed];
    }
  }
  return rules;
}

StageGraphWalker walker_for(const StageGraph& stage_graph) {
  std::vector<const Signature*> signatures;
  signatures.reserve(stage_graph.parts.size());
  for (const auto& part : stage_graph.parts) signatures.push_back(&part->signature());
  // In one model a shared name means an input handed back, which is not so across parts.
  StageEdges edges = stage_graph.edges;
  for (Port& output : edges.signature.outputs) {
    while (names_a_feed(edges.signature, output.name)) output.name += '\'';
  }
  return {std::move(edges), std::move(signatures),
          [&](const PortRef& /*source*/) { return stage_graph.device() != nullptr; }};
}

/// An input that a part hands back is not written to a buffer, and on the device it would be the
/// input's own memory, which the walk releases. So it comes as a copy on the host.
std::vector<Value> run_part(Stage& part, Request& request) {
  const Signature& signature = part.signature();
  std::vector<std::pair<std::size_t, const Tensor*>> buffers;
  for (std::size_t index = 0; index < request.fetches.size(); ++index) {
    Fetch& fetch = request.fetches[index];
    if (!names_a_feed(signature, signature.outputs[fetch.port].name)) continue;
    if (fetch.into != nullptr) buffers.emplace_back(index, fetch.into);
    fetch = {.port = fetch.port};
  }
  auto values = part.run(request);
  for (const auto& [index, into] : buffers) {
    const Tensor& made = values[index].tensor();
    check_destination(signature.outputs[request.fetches[index].port], *into, made.dtype(),
                      made.shape());
    copy_elements(made.view(), *into);
    values[index] = *into;
  }
  return values;
}

class CompositeStage final : public Stage {
 public:
  explicit CompositeStage(const StageGraph& stage_graph)
      : stage_graph_(stage_graph),
        walker_(walker_for(stage_graph)),
        rules_(combine_rules(stage_graph)) {}

  const Signature& signature() const override { return walker_.edges().signature; }
  Device* device() const override { return stage_graph_.parts.front()->device(); }
  const CaptureRules& capture_rules() const override { return rules_; }

  std::vector<Value> run(const Request& request) override {
    return walker_.walk(request, [&](std::size_t part, Request& own) {
      return run_part(*stage_graph_.parts[part], own);
    });
  }

  std::unique_ptr<Session> open_on(StreamHandle stream) override {
    return std::make_unique<CompositeSession>(*this, stream);
  }

  std::shared_ptr<Stage> specialize(std::vector<std::shared_ptr<CompiledStage>>& models) override {
    StageGraph specialized = stage_graph_;
    for (auto& part : specialized.parts) {
      if (auto own = part->specialize(models)) part = std::move(own);
    }
    return specialized.parts == stage_graph_.parts ? nullptr : composite_stage(specialized);
  }

  void trim(TrimOptions options) override {
    for (const auto& part : stage_graph_.parts) part->trim(options);
  }

 private:
  class CompositeSession final : public Session {
   public:
    CompositeSession(const CompositeStage& stage, StreamHandle stream) : stage_(stage) {
      for (const auto& part : stage.stage_graph_.parts) sessions_.push_back(part->open_on(stream));
    }

    const Signature& signature() const override { return stage_.signature(); }
    Placement placement() const override { return {}; }

    std::vector<Value> run(const Request& request) override {
      return stage_.walker_.walk(request, [&](std::size_t part, Request& own) {
        auto values = sessions_[part]->run(own);
        for (std::size_t index = 0; index < values.size(); ++index) {
          last_shapes_[{part, own.fetches[index].port}] = values[index].tensor().shape();
        }
        return values;
      });
    }

    /// Only right after a `run` of the same shapes, which has shown those between the parts.
    void enqueue(const Request& request) override {
      stage_.walker_.walk(request, [&](std::size_t part, Request& own) {
        const Inputs stand_ins = replace_unused(part, own);
        std::vector<Value> values(own.fetches.size());
        for (std::size_t index = 0; index < values.size(); ++index) {
          Fetch& fetch = own.fetches[index];
          values[index] = fetch.into != nullptr ? *fetch.into : scratch_for({part, fetch.port});
          fetch.into = &values[index].tensor();
        }
        sessions_[part]->enqueue(own);
        return values;
      });
    }

   private:
    Tensor scratch_for(const PortRef& source) const {
      const DType dtype = sessions_[*source.part]->signature().outputs[source.port].dtype;
      return MemoryScope::tensor(dtype, last_shapes_.at(source), stage_.device());
    }

    /// ONNX Runtime downloads an input that no node reads, which a graph must not do.
    Inputs replace_unused(std::size_t part, Request& request) const {
      Inputs stand_ins;
      stand_ins.reserve(request.feeds.size());
      for (std::size_t index = 0; index < request.feeds.size(); ++index) {
        const Input*& feed = request.feeds[index];
        if (stage_.stage_graph_.parts[part]->capture_rules().feeds[index] != FeedRole::unused ||
            !is_on_device(feed)) {
          continue;
        }
        feed = &stand_ins.emplace_back(
            feed->name(), Tensor::empty(feed->tensor().dtype(), feed->tensor().shape()));
      }
      return stand_ins;
    }

    const CompositeStage& stage_;
    std::vector<std::unique_ptr<Session>> sessions_;
    std::map<PortRef, Shape> last_shapes_;
  };

  StageGraph stage_graph_;
  StageGraphWalker walker_;
  CaptureRules rules_;
};

}  // namespace

std::string find_composite_blocker(const Stage& stage) {
  if (!stage.capture_rules().not_capturable_reason.empty())
    return stage.capture_rules().not_capturable_reason;
  for (const Port& output : stage.signature().outputs) {
    if (!names_a_feed(stage.signature(), output.name)) continue;
    return format("output {} is an input handed back, which no kernel writes", quote(output.name));
  }
  return {};
}

std::shared_ptr<Stage> composite_stage(const StageGraph& stage_graph) {
  return std::make_shared<CompositeStage>(stage_graph);
}

}  // namespace ortlane
