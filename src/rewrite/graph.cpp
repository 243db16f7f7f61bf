#include "rewrite/graph.h"

#include <algorithm>

#include "core/text.h"
#include "onnx/messages.h"
#include "onnx/node_order.h"
#include "onnx/proto.h"
#include "rewrite/literal.h"

namespace ortlane::rewrite {
namespace {

constexpr std::string_view kContribDomain = "com.microsoft";
// From this version of the format, a call may override an initializer that is also an input.
constexpr std::uint64_t kOverridingVersion = 4;

constexpr auto for_each_read = [](const Node& node, const auto& action) {
  for (const auto& name : node.inputs) action(name);
  for (const auto& name : node.captured) action(name);
};

/// Such a graph would send a pass round in circles, or come out of it looking valid.
void check_definitions(const std::vector<Node>& nodes, const Facts& given) {
  std::set<std::string_view> defined;
  for (const Node& node : nodes) {
    for (const auto& name : node.outputs) {
      if (name.empty()) continue;
      const bool is_new = defined.insert(name).second && given[name].dtype == DType::undefined;
      if (is_new && std::ranges::count(node.inputs, name) == 0) continue;
      fail(ErrorCode::invalid_model, "{} is defined twice, or by itself", quote(name));
    }
  }
}

}  // namespace

Graph::Graph(const Structure& structure, const std::map<std::string, std::int64_t>& dimensions,
             const FindPeak& find_peak)
    : original_(structure) {
  for (const Weight& weight : structure.weights) {
    facts_.set(weight.name,
               {.dtype = weight.dtype, .shape = to_dims(weight.shape), .constant = true});
    if (weight.dtype != DType::float32) continue;
    peaks_[weight.name] = [&weight, &find_peak] { return find_peak(weight); };
  }
  read_model(dimensions);
  for (int count = 0; prefix_.empty() || structure.skeleton.find(prefix_) != std::string::npos;) {
    prefix_ = format("{}{}/", kStem, count++);
  }
  check_definitions(nodes_, facts_);
  onnx::put_in_order(nodes_, for_each_read);
  bypass_identities();
  tidy();
  for (const Node& node : nodes_) facts_.infer(node);
}

void Graph::read_model(const std::map<std::string, std::int64_t>& dimensions) {
  onnx::for_each_field(original_.skeleton, [&](const wire::Field& field, std::string_view encoded) {
    if (field.number == proto::kModelGraph) {
      onnx::for_each_field(field.bytes, std::bind_front(&Graph::read_graph_field, this));
      return;
    }
    model_fields_ += encoded;
    if (field.number != proto::kModelOpset) return;
    const auto domain = onnx::bytes_of(field.bytes, proto::kOpsetDomain);
    imports_contrib_ |= domain == kContribDomain;
    if (onnx::is_standard(domain)) {
      opset_ = static_cast<std::int64_t>(onnx::integer_of(field.bytes, proto::kOpsetVersion));
    }
  });

  const bool overridable =
      onnx::integer_of(model_fields_, proto::kModelVersion) >= kOverridingVersion;
  for (const std::string_view input : inputs_) {
    const Port port = onnx::read_port(input);
    if (facts_[port.name].constant && !overridable) continue;
    Fact fact{.dtype = port.dtype};
    // ONNX Runtime takes any shape for a declared scalar.
    if (port.shape && !port.shape->empty()) fact.shape.emplace();
    for (const auto& [size, name] : port.shape.value_or(std::vector<Dimension>())) {
      // Models reuse one name for different sizes, so each open one gets a symbol of its own.
      const auto fixed = dimensions.find(name);
      const std::int64_t known = size < 0 && fixed != dimensions.end() ? fixed->second : size;
      fact.shape->push_back(known < 0 ? facts_.new_symbol() : Dim{known});
    }
    facts_.set(port.name, std::move(fact));
  }
}

void Graph::read_graph_field(const wire::Field& field, std::string_view encoded) {
  if (field.number == proto::kGraphInitializer) return add_initializer(std::string(field.bytes));
  if (field.number == proto::kGraphNode) {
    Node node = read_node(field.bytes);
    std::string constant = encode_constant(node);
    if (!constant.empty()) return add_initializer(std::move(constant));
    return nodes_.push_back(std::move(node));
  }
  if (field.number == proto::kGraphInput) inputs_.push_back(field.bytes);
  if (field.number == proto::kGraphOutput) outputs_.insert(onnx::read_port(field.bytes).name);
  graph_fields_ += encoded;
}

void Graph::add_initializer(std::string tensor) {
  Literal literal = read_literal(tensor);
  facts_.set(literal.name, std::move(literal.fact));
  peaks_[literal.name] = [peak = literal.peak] { return peak; };
  initializers_.emplace_back(std::move(literal.name), std::move(tensor));
}

void Graph::bypass_identities() {
  std::unordered_map<std::string, std::string> sources;
  for (Node& node : nodes_) {
    for (auto& name : node.inputs) {
      if (const auto source = sources.find(name); source != sources.end()) name = source->second;
    }
    if (node.is("Identity") && !node.output().empty()) sources[node.output()] = node.input(0);
  }
}

void Graph::tidy() {
  onnx::put_in_order(nodes_, for_each_read);
  std::set<std::string> needed = outputs_;
  std::vector<Node> kept;
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    const auto is_needed = [&](const auto& name) { return !name.empty() && needed.contains(name); };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for_each_read(*node, [&](const std::string& name) { needed.insert(name); });
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  nodes_ = std::move(kept);
  readers_.clear();
  for (const Node& node : nodes_) {
    for_each_read(node, [&](const std::string& name) { readers_.emplace(name, &node); });
  }
}

float Graph::peak(const std::string& value) const {
  const auto found = peaks_.find(value);
  return found == peaks_.end() ? 0 : found->second();
}

int Graph::sweep(const std::function<bool(const Node&)>& replace) {
  int replaced = 0;
  for (const Node& node : nodes_) {
    if (producers_.contains(node.output())) continue;
    if (!node.output().empty() && replace(node)) {
      ++replaced;
    } else {
      add(node);
    }
  }
  producers_.clear();
  nodes_.assign(std::move_iterator(added_.begin()), std::move_iterator(added_.end()));
  added_.clear();
  tidy();
  return replaced;
}

std::vector<const Node*> Graph::readers(const std::string& value) const {
  std::vector<const Node*> found;
  for (auto [each, end] = readers_.equal_range(value); each != end; ++each) {
    found.push_back(each->second);
  }
  return found;
}

bool Graph::is_private(const std::string& value) const {
  return readers_.count(value) == 1 && !outputs_.contains(value);
}

const Node* Graph::producer(const std::string& value, std::string_view ops) const {
  const auto found = producers_.find(value);
  return found != producers_.end() && found->second->is(ops) ? found->second : nullptr;
}

void Graph::add(Node node) {
  const Node& added = added_.emplace_back(std::move(node));
  for (const auto& name : added.outputs) {
    if (!name.empty()) producers_[name] = &added;
  }
  facts_.infer(added);
}

void Graph::define(Names outputs, const std::string& op, Names inputs,
                   const std::string& attributes) {
  add(make_node(new_name(), op, std::move(inputs), std::move(outputs), attributes));
}

std::string Graph::new_name() { return prefix_ + std::to_string(names_++); }

std::string Graph::compute(const std::string& op, Names inputs, const std::string& attributes) {
  std::string name = new_name();
  define({name}, op, std::move(inputs), attributes);
  return name;
}

std::string Graph::real(DType dtype, const Shape& shape, float fill) {
  std::string name = new_name();
  add_initializer(encode_real(name, dtype, shape, fill));
  return name;
}

std::string Graph::integers(const Integers& values) {
  std::string name = new_name();
  add_initializer(encode_integers(name, {std::ssize(values)}, values));
  return name;
}

Structure Graph::structure() const {
  Structure made{model_fields_, {}, {outputs_.begin(), outputs_.end()}, original_.input_names};
  std::string graph = graph_fields_;
  bool needs_contrib = false;
  for (const Node& node : nodes_) {
    graph += wire::bytes_field(proto::kGraphNode, node.encode());
    for_each_read(node, [&](const std::string& name) { made.used_names.insert(name); });
    needs_contrib |= node.op.substr(0, node.op.rfind('.')) == kContribDomain;
  }
  const auto is_used = [&](const std::string& name) {
    return made.used_names.contains(name) || made.input_names.contains(name);
  };
  for (const auto& [name, tensor] : initializers_) {
    if (is_used(name)) graph += wire::bytes_field(proto::kGraphInitializer, tensor);
  }
  for (const Weight& weight : original_.weights) {
    if (is_used(weight.name)) made.weights.push_back(weight);
  }
  made.skeleton += wire::bytes_field(proto::kModelGraph, graph);
  if (needs_contrib && !imports_contrib_) {
    made.skeleton += wire::bytes_field(proto::kModelOpset,
                                       wire::bytes_field(proto::kOpsetDomain, kContribDomain) +
                                           wire::integer_field(proto::kOpsetVersion, 1));
  }
  return made;
}

}  // namespace ortlane::rewrite
