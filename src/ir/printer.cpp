// Prints a node as `y: float32[s0,4] = Softmax<axis=1>(x)`. Generated values and unknown sizes are
// numbered as they appear, so that the text depends on nothing but the graph.

#include "core/text.h"
#include "ir/inference.h"

namespace ortlane::ir {
namespace {

template <class Items, class Print>
std::string print_each(const Items& items, const Print& print_one, std::string_view gap = ",") {
  std::vector<std::string> parts;
  for (const auto& item : items) parts.push_back(print_one(item));
  return join(parts, gap);
}

std::string print_constant(const Constant& constant) {
  const std::string elements =
      print_each(constant.integers, [](std::int64_t each) { return std::to_string(each); }) +
      print_each(constant.floats, [](double each) { return format("{:g}", each); });
  if (elements.empty())
    return format("{}{}", to_string(constant.dtype), ortlane::describe(constant.shape));
  return constant.shape.empty() ? elements : format("[{}]", elements);
}

class Printer {
 public:
  Printer(const Graph& graph, const ShapeInference& types) : graph_(graph), types_(types) {}

  std::string block(const Block& block, const std::string& indent) {
    std::string text;
    for (const auto& input : block.inputs) text += indent + definition(input.value) + '\n';
    for (const Node& each : block.nodes) text += indent + node(each, indent) + '\n';
    const auto output = [&](const Declaration& each) { return name(each.value); };
    return text + indent + "return " + print_each(block.outputs, output, ", ") + '\n';
  }

 private:
  std::string node(const Node& node, const std::string& indent) {
    const auto attribute = [&](const Attribute& each) {
      std::string text = each.value ? print_constant(*each.value) : printable(each.text);
      for (const Block& inner : each.blocks) text += "{\n" + block(inner, indent + "  ") + '}';
      return printable(each.name) + '=' + text;
    };
    std::string text = print_each(node.outputs, [&](ValueId id) { return definition(id); }, ", ");
    text += " = " + printable(node.op);
    if (!node.attributes.empty()) text += '<' + print_each(node.attributes, attribute, ", ") + '>';
    return text + '(' + print_each(node.inputs, [&](ValueId id) { return name(id); }, ", ") + ')';
  }

  /// A generated constant is shown by its content.
  std::string name(ValueId id) {
    const Value& value = graph_[id];
    if (!value.name.starts_with(kGeneratedNameStem)) return id ? printable(value.name) : "_";
    if (value.initializer) return print_constant(*value.initializer);
    return format("%{}", generated_.try_emplace(id, generated_.size()).first->second);
  }

  std::string definition(ValueId id) {
    const ValueInfo& info = types_[id];
    if (!id) return name(id);
    const auto size = [&](const SymDim& each) { return dimension(each); };
    return format("{}: {}{}", name(id), info.dtype == DType{} ? "?" : to_string(info.dtype),
                  info.shape ? '[' + print_each(*info.shape, size) + ']' : "");
  }

  std::string dimension(const SymDim& size) {
    std::vector<std::string> factors(size.batch_power(), "batch");
    if (size.factor() != 1 || size.constant()) factors.push_back(std::to_string(size.factor()));
    for (const SymDim::Symbol& symbol : size.symbols()) {
      std::vector<std::string> terms;
      for (auto each = symbol.unknowns.rbegin(); each != symbol.unknowns.rend(); ++each) {
        if (*each == 0) continue;
        terms.push_back(
            format("s{}", unknowns_.try_emplace(*each, unknowns_.size()).first->second));
      }
      if (symbol.offset != 0) terms.push_back(std::to_string(symbol.offset));
      factors.push_back(terms.size() == 1 ? terms[0] : '(' + join(terms, "+") + ')');
    }
    return join(factors, "*");
  }

  const Graph& graph_;
  const ShapeInference& types_;
  std::map<ValueId, std::size_t> generated_;
  std::map<std::uint64_t, std::size_t> unknowns_;
};

}  // namespace

std::string print(const Graph& graph, const ShapeInference& types) {
  return Printer(graph, types).block(graph.main, "");
}

}  // namespace ortlane::ir
