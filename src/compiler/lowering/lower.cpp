#include "compiler/lowering/lower.h"

#include <algorithm>
#include <numeric>

#include "compiler/lowering/builder.h"
#include "core/text.h"
#include "ir/inference.h"
#include "ir/op_info.h"
#include "onnx/graph_io.h"

namespace ortlane::compiler {
namespace {

constexpr std::string_view kChannelsLastDomain = "com.ms.internal.nhwc.";

using LoweringIndex = std::map<std::string, void (*)(NodeContext&), std::less<>>;

const LoweringIndex& lowering_index() {
  // Never destroyed, since another thread may be compiling while the process exits.
  static const LoweringIndex* const built = [] {
    auto* index = new LoweringIndex;
    for (const Lowerings table :
         {elementwise_lowerings(), movement_lowerings(), reduction_lowerings(), spatial_lowerings(),
          matmul_lowerings(), attention_lowerings()}) {
      for (const auto& [ops, function] : table) {
        for (const std::string& name : ir::operator_names(ops)) (*index)[name] = function;
      }
    }
    return index;
  }();
  return *built;
}

/// Moves the axis `from` to the place `to`.
Operand with_axis_moved(Builder& builder, const Operand& x, std::size_t from, std::size_t to) {
  Shape order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::erase(order, from);
  order.insert(order.begin() + std::ptrdiff_t(to), std::int64_t(from));
  return builder.transpose(x, order);
}

class GraphLowering {
 public:
  GraphLowering(const ir::Graph& graph, const Source& source, const Target& target)
      : graph_(graph), source_(source), result_{.program = {target}}, builder_(result_.program) {}

  Lowered run(const Binding& binding) {
    for (const Binding::Feed& feed : binding.feeds) bind(feed);
    ir::ValueIds fetches;
    for (const std::string& name : binding.fetches) fetches.push_back(graph_.find(name));
    for (const ir::Node* node : nodes_needed_for(fetches)) {
      try {
        lower_node(*node);
      } catch (const Unsupported& reason) {
        leave_to_runtime(*node, reason.what());
      } catch (const std::out_of_range&) {
        leave_to_runtime(*node, "has inputs or attributes that are not compiled");
      } catch (const std::bad_optional_access&) {
        leave_to_runtime(*node, "lacks an attribute");
      }
    }
    builder_.begin("output");
    for (const ir::ValueId id : fetches) {
      if (!from_runtime_.contains(id)) write_port(id);
    }
    return std::move(result_);
  }

 private:
  std::vector<const ir::Node*> nodes_needed_for(const ir::ValueIds& fetches) {
    read_.insert(fetches.begin(), fetches.end());
    std::vector<const ir::Node*> nodes;
    const auto is_read = [&](ir::ValueId id) { return id && read_.contains(id); };
    for (auto node = graph_.main.nodes.rbegin(); node != graph_.main.nodes.rend(); ++node) {
      if (std::ranges::none_of(node->outputs, is_read)) continue;
      nodes.push_back(&*node);
      read_.insert(node->inputs.begin(), node->inputs.end());
      read_.insert(node->implicit_inputs.begin(), node->implicit_inputs.end());
    }
    std::ranges::reverse(nodes);
    return nodes;
  }

  void bind(const Binding::Feed& feed) {
    const ir::ValueId id = graph_.find(feed.name);
    types_.set(id, {feed.dtype, ir::SymShape(feed.shape.begin(), feed.shape.end())});
    if (feed.value.dtype() == DType::undefined) return add_port(id, feed.dtype, feed.shape);
    from_runtime_.insert(id);
    values_[id] = builder_.constant(feed.value);
  }

  /// A value of a type that is not compiled gets no tensor, so its readers are not compiled either.
  void add_port(ir::ValueId id, DType dtype, const Shape& shape) {
    from_runtime_.insert(id);
    try {
      const Operand port = builder_.port(dtype, shape);
      result_.ports[port.id] = id;
      values_[id] = port;
    } catch (const Unsupported& reason) {
      unknown_because_[id] = reason.what();
    }
  }

  Operand read_constant(const ir::Constant& constant) {
    if (constant.weight) {
      const std::string& name = source_.structure.weights.at(*constant.weight).name;
      return builder_.constant(source_.weights.at(name), "weight " + name);
    }
    const std::optional<Tensor> data = onnx::read_elements(constant, source_.structure);
    require(data.has_value(), "has a type that is not compiled");
    return builder_.constant(*data);
  }

  Operand operand(ir::ValueId id) {
    if (!id) return {};
    if (const auto found = values_.find(id); found != values_.end()) return found->second;
    if (const auto why = unknown_because_.find(id); why != unknown_because_.end()) {
      throw Unsupported(why->second);
    }
    require(graph_[id].initializer.has_value(),
            "reads a value whose shape is not known in advance");
    return values_[id] = read_constant(*graph_[id].initializer);
  }

  /// The CPU's kernels refuse an index out of range and a division by zero. A compiled one cannot.
  bool may_fail_on_host(const NodeContext& ctx) const {
    if (!source_.nodes_on_host.contains(ctx.node.name)) return false;
    if (ctx.node.op.find("Embed") != std::string::npos) return true;
    return ctx.node.is("Div Gather GatherElements Mod") && !is_float(ctx[1].dtype) &&
           !result_.program.is_constant(ctx[1].id);
  }

  void lower_node(const ir::Node& stated) {
    std::optional<ir::Node> plain;
    if (stated.op.starts_with(kChannelsLastDomain)) {
      plain = {.op = stated.op.substr(kChannelsLastDomain.size()),
               .inputs = stated.inputs,
               .outputs = stated.outputs,
               .attributes = stated.attributes};
    }
    const ir::Node& node = plain ? *plain : stated;
    const auto found = lowering_index().find(node.op);
    require(found != lowering_index().end(), "has an operator that is not compiled");
    NodeContext ctx{builder_, node, graph_.opset};
    ctx.read_constant = [&](const ir::Constant& constant) { return read_constant(constant); };
    for (const ir::ValueId id : node.inputs) ctx.inputs.push_back(operand(id));
    require(!may_fail_on_host(ctx), "checks its data on the CPU, where it may fail the request");
    builder_.begin(node.op.substr(node.op.rfind('.') + 1));
    if (plain) ctx.inputs.at(0) = with_axis_moved(builder_, ctx[0], ctx[0].rank() - 1, 1);
    found->second(ctx);
    ctx.outputs.resize(node.outputs.size());
    if (plain) ctx.outputs.at(0) = with_axis_moved(builder_, ctx.outputs[0], 1, ctx[0].rank() - 1);
    for (std::size_t at = 0; at < node.outputs.size(); ++at) {
      require(ctx.outputs[at] || !node.outputs[at] || !read_.contains(node.outputs[at]),
              "has an output that is not compiled");
    }
    for (std::size_t at = 0; at < node.outputs.size(); ++at) {
      if (ctx.outputs[at]) values_[node.outputs[at]] = ctx.outputs[at];
    }
  }

  /// Makes the program write a value in ONNX's layout, for a fetch or for ONNX Runtime.
  Operand write_port(ir::ValueId id) {
    if (const auto found = written_.find(id); found != written_.end()) return found->second;
    const Operand source = operand(id);
    const Operand port = builder_.port(source.dtype, source.shape);
    result_.ports[port.id] = id;
    if (port.size() > 0) {
      const Expr value = builder_.at(source, variables_for(port.shape));
      result_.program.kernels.push_back({{map_loop(port.id, port.shape, value, "output")}});
    }
    return written_[id] = port;
  }

  void leave_to_runtime(const ir::Node& node, std::string reason) {
    Loop loop{.kind = LoopKind::runtime, .name = node.op};
    for (const ir::ValueId id : joined(node.inputs, node.implicit_inputs)) {
      if (const Operand port = hand_to_runtime(id)) {
        loop.operands.push_back(load(port.id, port.dtype, Indices(port.rank())));
      }
    }
    // Values without a tensor pass between ONNX Runtime's nodes unseen, so these keep their order.
    if (token_ >= 0) loop.operands.push_back(load(token_, DType::uint8, {}));
    token_ = builder_.port(DType::uint8, {}).id;
    loop.stores.push_back({token_});
    types_.update(node);
    for (const ir::ValueId id : node.outputs) {
      from_runtime_.insert(id);
      const auto shape = id && types_[id].shape ? ir::constants(*types_[id].shape) : std::nullopt;
      if (shape) add_port(id, types_[id].dtype, *shape);
      if (values_.contains(id)) loop.stores.push_back({values_[id].id, Indices(shape->size())});
    }
    result_.program.kernels.push_back({{std::move(loop)}});
    result_.runtime_nodes.push_back({&node, std::move(reason)});
  }

  /// Returns the port through which a node of ONNX Runtime reads a value, if there is one.
  Operand hand_to_runtime(ir::ValueId id) {
    if (!id) return {};
    if (!from_runtime_.contains(id) && graph_[id].initializer) {
      types_.set(id, ir::ValueInfo::of(*graph_[id].initializer));
      return {};
    }
    if (!values_.contains(id)) return {};
    const Operand& value = values_[id];
    const std::vector<Scalar>* elements = builder_.elements(value);
    if (elements == nullptr || value.size() == 0) {
      types_.set(id, {value.dtype, ir::SymShape(value.shape.begin(), value.shape.end())});
    } else {
      ir::Constant listed{value.dtype, value.shape};
      for (const Scalar& each : *elements) {
        if (is_float(value.dtype)) listed.floats.push_back(each.real);
        if (!is_float(value.dtype)) listed.integers.push_back(each.integer);
      }
      types_.set(id, ir::ValueInfo::of(listed));
    }
    if (from_runtime_.contains(id)) return elements == nullptr ? value : Operand{};
    if (elements == nullptr) return write_port(id);
    result_.folded[id] =
        value.size() > 0 ? result_.program[value.id].data : Tensor::empty(value.dtype, value.shape);
    return {};
  }

  const ir::Graph& graph_;
  const Source& source_;
  Lowered result_;
  Builder builder_;
  ir::ShapeInference types_{graph_};
  std::set<ir::ValueId> read_;
  std::set<ir::ValueId> from_runtime_;  ///< Feeds, and the outputs of ONNX Runtime's nodes.
  std::map<ir::ValueId, Operand> values_;
  std::map<ir::ValueId, Operand> written_;
  std::map<ir::ValueId, std::string> unknown_because_;
  TensorId token_ = -1;  ///< Stands for the latest of ONNX Runtime's nodes.
};

}  // namespace

bool has_only_known_operators(const ir::Graph& graph) {
  return std::ranges::all_of(graph.main.nodes, [](const ir::Node& node) {
    return lowering_index().contains(node.op) && !ir::draws_random_numbers(node);
  });
}

Lowered lower(const ir::Graph& graph, const Source& source, const Binding& binding,
              const Target& target) {
  return GraphLowering(graph, source, target).run(binding);
}

}  // namespace ortlane::compiler
