#include "rows/trace_graph.h"

#include <algorithm>

#include "core/text.h"
#include "rows/rules/rules.h"

namespace ortlane::rows {
namespace {

constexpr int kMaxDepth = 100;

struct Scope {
  Facts facts;
  const Scope* outer = nullptr;
  /// Inside a function, the attributes of its call.
  const std::vector<onnx::Attribute>* arguments = nullptr;
  int depth = 0;

  const Fact* find(const std::string& name) const {
    const auto found = facts.find(name);
    if (found != facts.end()) return &found->second;
    return outer != nullptr ? outer->find(name) : nullptr;
  }
};

onnx::Node with_arguments(onnx::Node node, const std::vector<onnx::Attribute>& arguments) {
  std::vector<onnx::Attribute> resolved;
  for (const onnx::Attribute& attribute : node.attributes) {
    const auto* source =
        attribute.refers_to.empty() ? &attribute : find_attribute(arguments, attribute.refers_to);
    if (source == nullptr) continue;
    resolved.push_back(*source);
    resolved.back().name = attribute.name;
  }
  node.attributes = std::move(resolved);
  return node;
}

/// What holds whichever of two branches ran. Empty if they differ in how they use the batch.
std::optional<Fact> either(const Fact& a, const Fact& b) {
  if (a.flaw || b.flaw) return a.flaw ? a : b;
  const bool same_rank = a.shape && b.shape && a.shape->size() == b.shape->size();
  if (!same_rank) return a.involves_batch() || b.involves_batch() ? std::optional<Fact>() : Fact{};
  if (a.counts_rows() || b.counts_rows() || a.outer != b.outer) return std::nullopt;
  Fact fact{.shape = a.shape, .outer = a.outer};
  for (std::size_t axis = 0; axis < a.shape->size(); ++axis) {
    Size& size = (*fact.shape)[axis];
    if (size == (*b.shape)[axis]) continue;
    if (size.has_batch() || (*b.shape)[axis].has_batch()) return std::nullopt;
    size = Size::unknown();
  }
  return fact;
}

class Tracer {
 public:
  Tracer(const onnx::ModelGraph& model, Step::Setting& setting)
      : model_(model), setting_(setting) {}

  /// Returns the graph's outputs.
  std::vector<Fact> trace(const onnx::Graph& graph, Scope& scope) {
    for (const auto& [name, constant] : graph.initializers) {
      const auto [entry, is_new] = scope.facts.try_emplace(name, Fact::of(constant));
      if (is_new && setting_.pass != nullptr) setting_.pass->visit(constant, entry->second);
    }
    for (const onnx::Node& node : graph.nodes) {
      auto outputs = scope.arguments != nullptr
                         ? trace(with_arguments(node, *scope.arguments), scope)
                         : trace(node, scope);
      for (std::size_t index = 0; index < node.outputs.size(); ++index) {
        if (node.outputs[index].empty()) continue;
        scope.facts[node.outputs[index]] =
            index < outputs.size() ? std::move(outputs[index]) : flawed(node, "lacks an output");
      }
    }
    std::vector<Fact> outputs;
    for (const auto& name : graph.outputs) {
      const Fact* fact = scope.find(name);
      outputs.push_back(
          fact != nullptr ? *fact : Fact::flawed("nothing gives " + quote(name), setting_.order));
    }
    return outputs;
  }

 private:
  Fact flawed(const onnx::Node& node, std::string_view reason) const {
    // The reasons here speak of rows, which are not what a further pass is about.
    if (setting_.pass != nullptr) reason = "cannot be followed";
    return Fact::flawed(format("{}{} {}", describe(node), setting_.place, reason), setting_.order);
  }

  std::vector<Fact> refuse(const onnx::Node& node, std::string_view reason,
                           const std::vector<const Fact*>& inputs) const {
    Fact fact = flawed(node, reason);
    for (const Fact* input : inputs) {
      if (input != nullptr) fact.inherit(input->flaw);
    }
    return std::vector(node.outputs.size(), fact);
  }

  std::vector<Fact> trace(const onnx::Node& node, const Scope& scope) {
    ++setting_.order;
    std::vector<const Fact*> inputs;
    for (const auto& name : node.inputs) {
      inputs.push_back(name.empty() ? nullptr : scope.find(name));
      // A function's caller may leave an input out.
      if (inputs.back() == nullptr && !name.empty() && scope.arguments == nullptr) {
        return refuse(node, format("reads {}, which nothing gives", quote(name)), inputs);
      }
    }
    if (const Rule rule = find_rule(node.op)) return Step::apply(rule, node, inputs, setting_);
    if (scope.depth > kMaxDepth) return refuse(node, "is nested too deeply", inputs);
    if (node.op == "If") return branch(node, inputs, scope);
    const auto function = model_.functions.find({node.op, node.overload});
    if (function != model_.functions.end()) return call(function->second, node, inputs, scope);
    constexpr const char* kUnknown = "is not known to keep rows apart";
    // A body can read values that are not among the node's inputs.
    if (std::ranges::any_of(node.attributes, [](const auto& each) { return !!each.graph; })) {
      return refuse(node, kUnknown, inputs);
    }
    return Step::apply([](Step&) { throw Refusal(kUnknown); }, node, inputs, setting_);
  }

  std::vector<Fact> branch(const onnx::Node& node, const std::vector<const Fact*>& inputs,
                           const Scope& scope) {
    const auto* then_branch = find_attribute(node.attributes, "then_branch");
    const auto* else_branch = find_attribute(node.attributes, "else_branch");
    if (inputs.empty() || inputs[0] == nullptr || then_branch == nullptr || !then_branch->graph ||
        else_branch == nullptr || !else_branch->graph) {
      return refuse(node, "is incomplete", inputs);
    }
    const Fact& condition = *inputs[0];
    if (condition.involves_batch()) return refuse(node, "branches on the batch", inputs);
    const auto take = [&](const onnx::Attribute* taken) {
      Scope inner{{}, &scope, scope.arguments, scope.depth + 1};
      return trace(*taken->graph, inner);
    };
    if (condition.elements && condition.elements->size() == 1) {
      const auto value = condition.elements->front().constant();
      if (value) return take(*value != 0 ? then_branch : else_branch);
    }
    auto outputs = take(then_branch);
    const auto others = take(else_branch);
    outputs.resize(std::min(outputs.size(), others.size()));
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      outputs[index] =
          either(outputs[index], others[index])
              .value_or(flawed(node, "has branches that lay out the rows differently"));
    }
    return outputs;
  }

  std::vector<Fact> call(const onnx::Function& function, const onnx::Node& node,
                         const std::vector<const Fact*>& inputs, const Scope& scope) {
    std::vector<onnx::Attribute> arguments = node.attributes;
    arguments.insert(arguments.end(), function.defaults.begin(), function.defaults.end());
    Scope inner{{}, nullptr, &arguments, scope.depth + 1};
    for (std::size_t index = 0; index < std::min(inputs.size(), function.inputs.size()); ++index) {
      if (inputs[index] != nullptr) inner.facts[function.inputs[index]] = *inputs[index];
    }
    return trace(function.body, inner);
  }

  const onnx::ModelGraph& model_;
  Step::Setting& setting_;
};

}  // namespace

Facts trace_graph(const onnx::ModelGraph& model, Facts feeds, Step::Setting& setting) {
  setting.opset = model.opset;
  Scope scope{std::move(feeds)};
  Tracer(model, setting).trace(model.main, scope);
  return std::move(scope.facts);
}

}  // namespace ortlane::rows
