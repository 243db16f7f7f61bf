#include "rows/trace_circuit.h"

#include <algorithm>

#include "core/text.h"
#include "rows/trace_graph.h"

namespace ortlane::rows {
namespace {

/// What a port declares. Names are not trusted, so each open size is a symbol of its own.
Fact declared(const Port& port, std::optional<int> row_axis, std::size_t order) {
  if (port.kind != Value::Kind::tensor || !port.shape) {
    if (!row_axis) return {};
    return Fact::flawed(format("{} does not declare its rank", quote(port.name)), order);
  }
  Sizes shape;
  for (const Dimension& dimension : *port.shape) {
    const Size size = dimension.size >= 0 ? Size(dimension.size) : Size::unknown();
    shape.push_back(row_axis == std::ssize(shape) ? Size::batch() : size);
  }
  return {.shape = std::move(shape)};
}

class CircuitTracer {
 public:
  CircuitTracer(const StageGraph& stage_graph, Pass* pass) : stage_graph_(stage_graph) {
    setting_.pass = pass;
  }

  Trace trace(std::vector<Fact> feeds) {
    for (Fact& feed : feeds) {
      feeds_.push_back(enter(std::move(feed), stage_graph_.signature().feed(feeds_.size())));
    }
    const auto is_model = [](const auto& stage) { return stage->info().is_model; };
    const bool several = std::ranges::count_if(stage_graph_.parts, is_model) > 1;
    std::size_t models = 0;
    for (const auto& stage : stage_graph_.parts) {
      std::vector<Fact> inputs;
      for (const PortRef& source : stage_graph_.edges.feeds[parts_.size()]) {
        inputs.push_back(enter(at(source), stage->signature().feed(inputs.size())));
      }
      // A member that is itself a pipeline counts as its models.
      place_ = several && is_model(stage) ? format(" in model {}", models++) : "";
      setting_.place = place_;
      ++setting_.order;
      parts_.push_back(is_model(stage) ? through_model(*stage, inputs)
                                       : through_kernel(*stage, inputs));
    }
    Trace trace{.outputs = {}, .fixed_rows = setting_.fixed_rows};
    for (const PortRef& source : stage_graph_.edges.outputs) trace.outputs.push_back(at(source));
    return trace;
  }

 private:
  const Fact& at(const PortRef& source) const {
    return (source.part ? parts_[*source.part] : feeds_)[source.port];
  }

  Fact flawed(std::string text) const { return Fact::flawed(std::move(text), setting_.order); }

  /// Adds what a run checks as a value enters `port`.
  Fact enter(Fact fact, const Port& port) {
    if (!fact.shape && !fact.flaw) return declared(port, std::nullopt, setting_.order);
    if (!fact.shape || !port.shape || port.shape->size() != fact.shape->size()) return fact;
    for (std::size_t axis = 0; axis < fact.shape->size(); ++axis) {
      Size& size = (*fact.shape)[axis];
      const std::int64_t fixed = (*port.shape)[axis].size;
      if (fixed < 0 || size.constant()) continue;
      if (!size.has_batch()) {
        size = fixed;
      } else if (size.is_plain_batch() && fixed > 0 && setting_.fixed_rows == 0) {
        setting_.fixed_rows = fixed;
      } else if (setting_.fixed_rows == 0 || size.at_batch(setting_.fixed_rows) != fixed) {
        fact.inherit(
            flawed(format("input {} fixes the batch at another size", quote(port.name))).flaw);
      }
    }
    return fact;
  }

  std::vector<Fact> through_model(const Stage& stage, const std::vector<Fact>& inputs) {
    const Signature& signature = stage.signature();
    const onnx::ModelGraph* graph = stage.info().graph;
    if (graph == nullptr) {
      const bool involved = std::ranges::any_of(inputs, &Fact::involves_batch);
      const auto text = format("the nodes{} cannot be read, as those of an .ort file", place_);
      return std::vector(signature.outputs.size(), involved ? flawed(text) : Fact{});
    }
    Facts feeds;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      feeds[signature.feed(index).name] = inputs[index];
    }
    const Facts facts = trace_graph(*graph, std::move(feeds), setting_);
    std::vector<Fact> outputs;
    for (const Port& port : signature.outputs) {
      const auto found = facts.find(port.name);
      outputs.push_back(found != facts.end() ? found->second
                                             : flawed("nothing gives " + quote(port.name)));
    }
    return outputs;
  }

  std::vector<Fact> through_kernel(const Stage& stage, const std::vector<Fact>& inputs) const {
    const Signature& signature = stage.signature();
    const bool involved = std::ranges::any_of(inputs, &Fact::involves_batch);
    std::vector<Fact> outputs;
    for (const Port& port : signature.outputs) {
      Fact fact = declared(port, involved ? std::optional(0) : std::nullopt, setting_.order);
      for (std::size_t index = 0; index < inputs.size() && involved; ++index) {
        fact.inherit(inputs[index].flaw);
        if (inputs[index].plain_row_axis() == 0) continue;
        const std::string& name = signature.feed(index).name;
        fact.inherit(flawed(format("{} must have its rows on axis 0", quote(name))).flaw);
      }
      outputs.push_back(std::move(fact));
    }
    return outputs;
  }

  const StageGraph& stage_graph_;
  std::vector<Fact> feeds_;
  std::vector<std::vector<Fact>> parts_;
  std::string place_;
  Step::Setting setting_{};
};

}  // namespace

Trace trace_stage_graph(const StageGraph& stage_graph, const Axes& feeds) {
  std::vector<Fact> facts;
  facts.reserve(feeds.size());
  for (const auto& axis : feeds) {
    facts.push_back(declared(stage_graph.signature().feed(facts.size()), axis, 0));
  }
  return trace_stage_graph(stage_graph, std::move(facts), nullptr);
}

Trace trace_stage_graph(const StageGraph& stage_graph, std::vector<Fact> feeds, Pass* pass) {
  return CircuitTracer(stage_graph, pass).trace(std::move(feeds));
}

}  // namespace ortlane::rows
