#include "batching/proof/proof.h"

#include <algorithm>
#include <map>

#include "core/text.h"

namespace ortlane::proof {
namespace {

/// What a port declares. Names are not trusted, so each open size is a symbol of its own.
ValueInfo declared(const Port& port, std::optional<int> row_axis) {
  if (port.kind != Value::Kind::tensor || !port.shape) {
    if (!row_axis) return {.dtype = port.dtype};
    const ir::Diagnostic unranked{quote(port.name), "does not declare its rank"};
    return {.batch = {.diagnostic = std::make_shared<const ir::Diagnostic>(unranked)}};
  }
  SymShape shape;
  for (const Dimension& dimension : *port.shape) {
    const SymDim size = dimension.size >= 0 ? SymDim(dimension.size) : SymDim::unknown();
    shape.push_back(row_axis == std::ssize(shape) ? SymDim::batch() : size);
  }
  return {.dtype = port.dtype, .shape = std::move(shape)};
}

class StageGraphTracer {
 public:
  StageGraphTracer(const StageGraph& stage_graph, analysis::BatchChecker& checker)
      : stage_graph_(stage_graph), checker_(checker) {}

  BatchTrace trace(std::vector<ValueInfo> feeds) {
    for (ValueInfo& feed : feeds) {
      feeds_.push_back(enter(std::move(feed), stage_graph_.signature().feed(feeds_.size())));
    }
    const auto is_model = [](const auto& stage) { return stage->info().is_model; };
    const bool several = std::ranges::count_if(stage_graph_.parts, is_model) > 1;
    std::size_t models = 0;
    for (const auto& stage : stage_graph_.parts) {
      std::vector<ValueInfo> inputs;
      for (const PortRef& source : stage_graph_.edges.feeds[parts_.size()]) {
        inputs.push_back(enter(at(source), stage->signature().feed(inputs.size())));
      }
      // A member that is itself a pipeline counts as its models.
      checker_.enter_stage(several && is_model(stage) ? format(" in model {}", models++) : "");
      parts_.push_back(is_model(stage) ? through_model(*stage, inputs)
                                       : through_kernel(*stage, inputs));
    }
    BatchTrace trace{.outputs = {}, .fixed_rows = fixed_rows_};
    for (const PortRef& source : stage_graph_.edges.outputs) trace.outputs.push_back(at(source));
    return trace;
  }

 private:
  const ValueInfo& at(const PortRef& source) const {
    return (source.part ? parts_[*source.part] : feeds_)[source.port];
  }

  ValueInfo refused(std::string subject, std::string_view reason) const {
    return {.batch = {.diagnostic = checker_.diagnose(std::move(subject), reason)}};
  }

  /// Adds what a run checks as a value enters `port`.
  ValueInfo enter(ValueInfo info, const Port& port) {
    if (!info.shape && !info.batch.diagnostic) return declared(port, std::nullopt);
    if (!info.shape || !port.shape || port.shape->size() != info.shape->size()) return info;
    for (std::size_t axis = 0; axis < info.shape->size(); ++axis) {
      SymDim& size = (*info.shape)[axis];
      const std::int64_t fixed = (*port.shape)[axis].size;
      if (fixed < 0 || size.constant()) continue;
      if (!size.has_batch()) {
        size = fixed;
      } else if (size.is_plain_batch() && fixed > 0 && fixed_rows_ == 0) {
        fixed_rows_ = fixed;
      } else if (fixed_rows_ == 0 || size.at_batch(fixed_rows_) != fixed) {
        info.batch.inherit(
            checker_.diagnose("input " + quote(port.name), "fixes the batch at another size"));
        info.batch.annotation.reset();
      }
    }
    return info;
  }

  std::vector<ValueInfo> through_model(const Stage& stage, const std::vector<ValueInfo>& inputs) {
    const Signature& signature = stage.signature();
    const ir::Graph* graph = stage.info().graph;
    if (graph == nullptr) {
      const bool involved = std::ranges::any_of(inputs, &ValueInfo::involves_batch);
      const ValueInfo unread =
          refused("the nodes" + checker_.place(), "cannot be read, as those of an .ort file");
      return std::vector(signature.outputs.size(), involved ? unread : ValueInfo{});
    }
    std::map<std::string_view, ir::ValueId> ports;
    for (const auto* list : {&graph->main.inputs, &graph->main.outputs}) {
      for (const ir::Declaration& port : *list) ports[(*graph)[port.value].name] = port.value;
    }
    ir::ShapeInference types(*graph, &checker_, fixed_rows_);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      types.set(ports[signature.feed(index).name], inputs[index]);
    }
    types.run();
    std::vector<ValueInfo> outputs;
    for (const Port& port : signature.outputs) {
      const ValueInfo* found = types.find(ports[port.name]);
      outputs.push_back(found != nullptr ? *found
                                         : refused("nothing", "gives " + quote(port.name)));
    }
    return outputs;
  }

  std::vector<ValueInfo> through_kernel(const Stage& stage,
                                        const std::vector<ValueInfo>& inputs) const {
    const Signature& signature = stage.signature();
    const bool involved = std::ranges::any_of(inputs, &ValueInfo::involves_batch);
    std::vector<ValueInfo> outputs;
    for (const Port& port : signature.outputs) {
      ValueInfo info = declared(port, involved ? std::optional(0) : std::nullopt);
      for (std::size_t index = 0; index < inputs.size() && involved; ++index) {
        info.batch.inherit(inputs[index].batch.diagnostic);
        if (inputs[index].plain_row_axis() == 0) continue;
        const std::string& name = signature.feed(index).name;
        info.batch.inherit(checker_.diagnose(quote(name), "must have its rows on axis 0"));
      }
      outputs.push_back(std::move(info));
    }
    return outputs;
  }

  const StageGraph& stage_graph_;
  analysis::BatchChecker& checker_;
  std::vector<ValueInfo> feeds_;
  std::vector<std::vector<ValueInfo>> parts_;
  std::int64_t fixed_rows_ = 0;
};

}  // namespace

BatchTrace trace_stage_graph(const StageGraph& stage_graph, const Axes& feeds) {
  std::vector<ValueInfo> infos;
  infos.reserve(feeds.size());
  for (const auto& axis : feeds) {
    infos.push_back(declared(stage_graph.signature().feed(infos.size()), axis));
  }
  analysis::RowIndexChecker checker(infos);
  BatchTrace trace = trace_stage_graph(stage_graph, std::move(infos), checker);
  trace.conditions = checker.conditions();
  return trace;
}

BatchTrace trace_stage_graph(const StageGraph& stage_graph, std::vector<ValueInfo> feeds,
                             analysis::BatchChecker& checker) {
  return StageGraphTracer(stage_graph, checker).trace(std::move(feeds));
}

}  // namespace ortlane::proof
