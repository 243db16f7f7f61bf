#include "ir/inference.h"

#include <algorithm>

#include "core/text.h"
#include "ir/op_info.h"

namespace ortlane::ir {
namespace {

constexpr int kMaxDepth = 100;

Node with_arguments(Node node, const Attributes& arguments) {
  Attributes resolved;
  for (const Attribute& attribute : node.attributes) {
    const Attribute* source =
        attribute.refers_to.empty() ? &attribute : find_attribute(arguments, attribute.refers_to);
    if (source != nullptr) resolved.emplace_back(*source).name = attribute.name;
  }
  node.attributes = std::move(resolved);
  return node;
}

/// What holds whichever of two branches ran. Empty if they differ in how they use the batch.
std::optional<ValueInfo> merge_branches(const ValueInfo& a, const ValueInfo& b) {
  ValueInfo merged{.dtype = a.dtype == b.dtype ? a.dtype : DType::undefined};
  if (a.batch.diagnostic || b.batch.diagnostic) {
    const ValueInfo& refused = a.batch.diagnostic ? a : b;
    merged.shape = refused.shape;  // It still suggests where the rows are.
    merged.batch = {refused.batch.outer, refused.batch.diagnostic};
    return merged;
  }
  if (!a.shape || !b.shape || a.rank() != b.rank()) {
    return a.involves_batch() || b.involves_batch() ? std::nullopt : std::optional(merged);
  }
  if (a.counts_rows() || b.counts_rows() || a.batch.outer != b.batch.outer) return std::nullopt;
  merged.shape = a.shape;
  merged.batch.outer = a.batch.outer;
  for (std::size_t axis = 0; axis < a.rank(); ++axis) {
    SymDim& size = (*merged.shape)[axis];
    if (size == (*b.shape)[axis]) continue;
    if (size.has_batch() || (*b.shape)[axis].has_batch()) return std::nullopt;
    size = SymDim::unknown();
  }
  return merged;
}

}  // namespace

void ShapeInference::set(ValueId id, ValueInfo info) {
  if (id.index >= infos_.size()) infos_.resize(graph_.values.size());
  if (id) infos_[id.index] = std::move(info);
}

const ValueInfo* ShapeInference::find(ValueId id) const {
  return id.index < infos_.size() && infos_[id.index] ? &*infos_[id.index] : nullptr;
}

void ShapeInference::set_declared_inputs(const std::map<std::string, std::int64_t>& dimensions) {
  for (const Declaration& input : graph_.main.inputs) {
    if (graph_[input.value].initializer && !graph_.has_overridable_initializers) continue;
    ValueInfo info{.dtype = input.dtype};
    // ONNX Runtime takes any shape for a declared scalar.
    if (input.shape && !input.shape->empty()) info.shape.emplace();
    for (const auto& [size, name] : input.shape.value_or(std::vector<Dimension>())) {
      // Models reuse one name for different sizes, so each open size gets a symbol of its own.
      const auto fixed = dimensions.find(name);
      const std::int64_t known = size < 0 && fixed != dimensions.end() ? fixed->second : size;
      info.shape->push_back(known < 0 ? SymDim::unknown() : known);
    }
    set(input.value, std::move(info));
  }
}

void ShapeInference::infer_block(const Block& block, Scope scope) {
  for (const ValueId id : block.initializers) {
    if (scope.depth == 0 && find(id) != nullptr) continue;  // A call may override it.
    ValueInfo info = ValueInfo::of(*graph_[id].initializer);
    if (observer_ != nullptr) observer_->visit_constant(*graph_[id].initializer, info);
    set(id, std::move(info));
  }
  for (const Node& node : block.nodes) {
    if (scope.arguments == nullptr) infer_node(node, scope);
    if (scope.arguments != nullptr) infer_node(with_arguments(node, *scope.arguments), scope);
  }
}

ShapeInference::Results ShapeInference::infer_inner_block(const Node& owner, const Block& block,
                                                          Scope scope) {
  ++scope.depth;
  infer_block(block, scope);
  Results results;
  for (const Declaration& output : block.outputs) {
    results.push_back(find(output.value) ? *find(output.value) : opaque(owner, "lacks an output"));
  }
  return results;
}

void ShapeInference::infer_node(const Node& node, Scope scope) {
  Results results = infer_outputs(node, scope);
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    set(node.outputs[index],
        index < results.size() ? std::move(results[index]) : opaque(node, "lacks an output"));
  }
}

ShapeInference::Results ShapeInference::infer_outputs(const Node& node, Scope scope) {
  Operands inputs;
  const auto give_up = [&](std::string_view reason) {
    return Results(node.outputs.size(), opaque(node, reason, inputs));
  };
  for (const ValueId id : node.inputs) {
    inputs.push_back(find(id));
    // A function's caller may leave an input out.
    if (id && inputs.back() == nullptr && scope.arguments == nullptr) {
      return give_up(format("reads {}, which nothing gives", quote(graph_[id].name)));
    }
  }
  if (op_info(node.op).infer_shapes == nullptr) {
    if (scope.depth > kMaxDepth) return give_up("is nested too deeply");
    if (node.op == "If") return infer_if(node, inputs, scope);
    if (node.has_blocks()) return give_up(InferenceContext::kNoRule);
    const auto called = graph_.functions.find({node.op, node.overload});
    if (called != graph_.functions.end()) return infer_call(called->second, node, inputs, scope);
  }
  InferenceContext ctx(graph_, node, std::move(inputs), fixed_rows_);
  if (observer_ != nullptr) observer_->visit_node(ctx);
  return {std::move_iterator(ctx.outputs().begin()), std::move_iterator(ctx.outputs().end())};
}

ShapeInference::Results ShapeInference::infer_if(const Node& node, const Operands& inputs,
                                                 Scope scope) {
  const auto branch = [&](std::string_view name) {
    const Attribute* found = node.attribute(name);
    return found != nullptr && found->blocks.size() == 1 ? &found->blocks.front() : nullptr;
  };
  const std::array branches{branch("then_branch"), branch("else_branch")};
  const bool is_whole = !inputs.empty() && inputs[0] && branches[0] && branches[1];
  if (!is_whole || inputs[0]->involves_batch()) {
    return Results(node.outputs.size(),
                   opaque(node, is_whole ? "branches on the batch" : "is incomplete", inputs));
  }
  if (const auto condition = inputs[0]->integers(); condition && condition->size() == 1) {
    return infer_inner_block(node, *branches[condition->front() != 0 ? 0 : 1], scope);
  }
  Results results = infer_inner_block(node, *branches[0], scope);
  const Results others = infer_inner_block(node, *branches[1], scope);
  results.resize(std::min(results.size(), others.size()));
  for (std::size_t index = 0; index < results.size(); ++index) {
    const auto merged = merge_branches(results[index], others[index]);
    results[index] =
        merged ? *merged : opaque(node, "has branches that lay out the rows differently");
  }
  return results;
}

/// Each call overwrites what the one before has inferred for the body. Import refuses recursion.
ShapeInference::Results ShapeInference::infer_call(const Function& function, const Node& node,
                                                   const Operands& inputs, Scope scope) {
  Attributes arguments = node.attributes;
  arguments.insert(arguments.end(), function.defaults.begin(), function.defaults.end());
  infos_.resize(graph_.values.size());
  for (std::size_t index = 0; index < function.body.inputs.size(); ++index) {
    const ValueId parameter = function.body.inputs[index].value;
    infos_[parameter.index].reset();
    if (index < inputs.size() && inputs[index] != nullptr) set(parameter, *inputs[index]);
  }
  return infer_inner_block(node, function.body, {&arguments, scope.depth});
}

ValueInfo ShapeInference::opaque(const Node& node, std::string_view reason,
                                 const Operands& inputs) const {
  ValueInfo info = observer_ ? observer_->visit_opaque(graph_, node, reason) : ValueInfo{};
  for (const ValueInfo* input : inputs) {
    if (input != nullptr) info.batch.inherit(input->batch.diagnostic);
  }
  return info;
}

}  // namespace ortlane::ir
