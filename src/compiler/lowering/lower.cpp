#include "compiler/lowering/lower.h"

#include <algorithm>
#include <numeric>

#include "compiler/lowering/builder.h"
#include "core/dtypes.h"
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
         {elementwise_lowerings(), movement_lowerings(), selection_lowerings(),
          reduction_lowerings(), spatial_lowerings(), matmul_lowerings(), attention_lowerings(),
          recurrent_lowerings()}) {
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
  GraphLowering(const ir::Graph& graph, const Source& source, const Binding& binding,
                const Target& target)
      : graph_(graph),
        source_(source),
        binding_(binding),
        result_{
            .program = {.target = target, .sizes = binding.sizes, .requests = binding.requests}},
        builder_(result_.program) {}

  Lowered run() {
    Program& program = result_.program;
    if (!program.sizes.empty()) program.add({.dtype = DType::int32, .role = Role::port});
    for (const Binding::Feed& feed : binding_.feeds) bind(feed);
    ir::ValueIds fetches;
    for (const std::string& name : binding_.fetches) fetches.push_back(graph_.find(name));
    for (const ir::Node* node : nodes_needed_for(graph_.main, fetches)) {
      const std::optional<std::string> reason = try_to_lower(*node);
      if (reason && must_be_whole()) throw Unsupported(ir::describe(graph_, *node) + ' ' + *reason);
      if (reason) leave_to_runtime(*node, *reason);
    }
    builder_.begin("output");
    for (const ir::ValueId id : fetches) {
      if (!from_runtime_.contains(id)) write_port(id);
    }
    load_counts(program, builder_.selections());
    return std::move(result_);
  }

 private:
  bool must_be_whole() const { return binding_.must_be_whole || !binding_.sizes.empty(); }

  std::vector<const ir::Node*> nodes_needed_for(const ir::Block& block,
                                                const ir::ValueIds& results) {
    read_.insert(results.begin(), results.end());
    std::vector<const ir::Node*> nodes;
    const auto is_read = [&](ir::ValueId id) { return id && read_.contains(id); };
    for (auto node = block.nodes.rbegin(); node != block.nodes.rend(); ++node) {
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
    if (feed.value.dtype() == DType::undefined)
      return add_port(id, feed.dtype, feed.varying.empty() ? sizes_of(feed.shape) : feed.varying);
    from_runtime_.insert(id);
    values_[id] = builder_.constant(feed.value);
  }

  /// A value of a type that is not compiled gets no tensor, so its readers are not compiled either.
  void add_port(ir::ValueId id, DType dtype, const Sizes& shape) {
    from_runtime_.insert(id);
    try {
      const Operand port = builder_.port(dtype, shape);
      result_.ports[port.id] = {id, graph_[id].name, shape};
      values_[id] = builder_.reshape(port, shape);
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
  bool may_fail_on_host(const NodeContext& ctx) {
    if (!source_.nodes_on_host.contains(ctx.node.name)) return false;
    if (ctx.node.op.find("Embed") != std::string::npos || ctx.node.is("GatherND ScatterND"))
      return true;
    if (!ctx.node.is("Div Gather GatherElements Mod") || is_float(ctx[1].dtype)) return false;
    if (!builder_.has_formulas(ctx[1]) && builder_.elements(ctx[1]) == nullptr)
      return !result_.program.is_constant(ctx[1].id) ||
             !is_fixed(joined(ctx[0].shape, ctx[1].shape));
    // At some run-time sizes it may fail. The program then does not serve those.
    return std::ranges::any_of(builder_.formulas(ctx[1]), [&](const Expr& value) {
      if (ctx.node.is("Div Mod"))
        return builder_.sizes().decide(compute(Op::equal, {value, integer(0)}));
      const Index size = ctx[0].shape[axis_of(ctx.node.integer("axis", 0), ctx[0].rank())];
      return builder_.sizes().decide(less(value, integer(size * -1))) ||
             !builder_.sizes().decide(less(value, integer(size)));
    });
  }

  /// Dividing by the deviation of a few elements amplifies rounding past what any check allows. So
  /// a program for a range of sizes leaves the shortest axes of an instance norm to other plans.
  void exclude_short_variances(const NodeContext& ctx) {
    constexpr std::int64_t kLeastElements = 8;
    const ir::Node* term = graph_[ctx.node.input(0)].producer;
    const bool is_spelled_out =
        ctx.node.is("ReduceMean") && term != nullptr &&
        (term->is("Pow") || (term->is("Mul") && term->input(0) == term->input(1)));
    if ((!is_spelled_out && !ctx.node.is("InstanceNormalization")) || has_count(ctx[0].shape))
      return;
    const Index variances =
        is_spelled_out ? ctx.outputs.at(0).size() : count_of(part(ctx[0].shape, 0, 2));
    const Expr is_long =
        compute(Op::less_equal, {integer(variances * kLeastElements), integer(ctx[0].size())});
    if (evaluate(is_long, builder_.sizes().example()).integer != 0)
      builder_.sizes().decide(is_long);
  }

  /// Returns why the node is not compiled, if it is not.
  std::optional<std::string> try_to_lower(const ir::Node& node) try {
    node.op == "If" ? lower_if(node) : lower_node(node);
    return std::nullopt;
  } catch (const Unsupported& reason) {
    return reason.what();
  } catch (const std::out_of_range&) {
    return "has inputs or attributes that are not compiled";
  } catch (const std::bad_optional_access&) {
    return "lacks an attribute";
  }

  /// Only the branch that the plan takes is compiled.
  void lower_if(const ir::Node& node) {
    const Operand condition = operand(node.input(0));
    const Expr value = builder_.at(condition, Indices(condition.rank()));
    require(follows_from_sizes(value), "has a condition that is computed from the data");
    const ir::Attribute* taken =
        node.attribute(builder_.sizes().decide(value) ? "then_branch" : "else_branch");
    require(taken != nullptr && taken->blocks.size() == 1, "lacks a branch");
    const ir::Block& branch = taken->blocks.front();
    std::map<ir::ValueId, ir::ValueId> results;
    ir::ValueIds wanted;
    for (std::size_t at = 0; at < node.outputs.size(); ++at) {
      if (!node.outputs[at] || !read_.contains(node.outputs[at])) continue;
      wanted.push_back(results[node.outputs[at]] = branch.outputs.at(at).value);
    }
    for (const ir::Node* inner : nodes_needed_for(branch, wanted)) {
      if (const auto reason = try_to_lower(*inner))
        throw Unsupported(
            format("has a branch in which {} {}", ir::describe(graph_, *inner), *reason));
    }
    for (const auto& [output, result] : results) values_[output] = operand(result);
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
    require(!node.is("GatherND") || may_compile(graph_, node),
            "checks its indices, and may fail the request");
    NodeContext ctx{builder_, node, graph_.opset, !must_be_whole()};
    ctx.read_constant = [&](const ir::Constant& constant) { return read_constant(constant); };
    for (const ir::ValueId id : node.inputs) ctx.inputs.push_back(operand(id));
    require(!may_fail_on_host(ctx), "checks its data on the CPU, where it may fail the request");
    builder_.begin(node.op.substr(node.op.rfind('.') + 1));
    if (plain) ctx.inputs.at(0) = with_axis_moved(builder_, ctx[0], ctx[0].rank() - 1, 1);
    found->second(ctx);
    exclude_short_variances(ctx);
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
    result_.ports[port.id] = {id, graph_[id].name, source.shape};
    builder_.write(port, source);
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
      if (shape) add_port(id, types_[id].dtype, sizes_of(*shape));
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
    const Shape shape = fixed(value.shape);
    const std::vector<Scalar>* elements = builder_.elements(value);
    if (elements == nullptr || value.size() == 0) {
      types_.set(id, {value.dtype, ir::SymShape(shape.begin(), shape.end())});
    } else {
      ir::Constant listed{value.dtype, shape};
      for (const Scalar& each : *elements) {
        if (is_float(value.dtype)) listed.floats.push_back(each.real);
        if (!is_float(value.dtype)) listed.integers.push_back(each.integer);
      }
      types_.set(id, ir::ValueInfo::of(listed));
    }
    if (from_runtime_.contains(id)) return elements == nullptr ? value : Operand{};
    if (elements == nullptr) return write_port(id);
    result_.folded[id] =
        value.size() != 0 ? result_.program[value.id].data : Tensor::empty(value.dtype, shape);
    return {};
  }

  const ir::Graph& graph_;
  const Source& source_;
  const Binding& binding_;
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

bool has_lowering(const ir::Node& node) {
  const std::size_t prefix =
      node.op.starts_with(kChannelsLastDomain) ? kChannelsLastDomain.size() : 0;
  return lowering_index().contains(node.op.substr(prefix)) && !ir::draws_random_numbers(node);
}

/// Whether all that follows from a NonZero of the main block ends as the indices or the updates of
/// a ScatterND, as in `y[mask] = f(x[mask])`. No later shape then depends on its count.
bool ends_in_scatters(const ir::Graph& graph, const ir::Node& finder) {
  if (graph[finder.output()].producer != &finder) return false;
  std::set<ir::ValueId> reached;
  for (ir::ValueIds open = finder.outputs; !open.empty();) {
    const ir::ValueId id = open.back();
    open.pop_back();
    if (!id || !reached.insert(id).second) continue;
    if (graph[id].is_output) return false;
    for (const ir::Node* use : graph[id].uses) {
      if (use->is("ScatterND") && use->input(0) != id) continue;
      if (use->is("NonZero") || has_trait(*use, ir::kMatMulOrConv) || !has_lowering(*use))
        return false;
      open = joined(std::move(open), use->outputs);
    }
  }
  return true;
}

/// Whether a GatherND's indices come from constants, shapes and compiled NonZeros alone. Others may
/// be out of range, which ONNX Runtime refuses, and a compiled kernel cannot.
bool has_known_indices(const ir::Graph& graph, const ir::Node& gather) {
  std::set<ir::ValueId> reached;
  for (ir::ValueIds open{gather.input(1)}; !open.empty();) {
    const ir::ValueId id = open.back();
    open.pop_back();
    if (!id || graph[id].initializer || !reached.insert(id).second) continue;
    const ir::Node* producer = graph[id].producer;
    if (producer == nullptr || producer->has_blocks()) return false;
    if (producer->is("NonZero") && !ends_in_scatters(graph, *producer)) return false;
    if (!producer->is("Shape Size NonZero")) open = joined(std::move(open), producer->inputs);
  }
  return true;
}

}  // namespace

bool may_compile(const ir::Graph& graph, const ir::Node& node) {
  return has_lowering(node) && (!node.is("NonZero") || ends_in_scatters(graph, node)) &&
         (!node.is("GatherND") || has_known_indices(graph, node));
}

bool may_compile_whole(const ir::Graph& graph) {
  bool are_known = true;
  ir::for_each_node(graph.main, [&](const ir::Node& node) {
    are_known &= node.op == "If" || may_compile(graph, node);
  });
  const std::set<std::string> deciding = inputs_deciding_branches(graph);
  return are_known && std::ranges::none_of(graph.main.inputs, [&](const ir::Declaration& input) {
           return holds_floats(input.dtype) && deciding.contains(graph[input.value].name);
         });
}

std::set<std::string> inputs_deciding_branches(const ir::Graph& graph) {
  std::map<ir::ValueId, ir::ValueIds> sources;
  ir::ValueIds open;
  ir::for_each_node(graph.main, [&](const ir::Node& node) {
    if (node.op == "If") open.push_back(node.input(0));
    for (std::size_t at = 0; at < node.outputs.size() && !node.is("Shape Size"); ++at) {
      ir::ValueIds& own = sources[node.outputs[at]] = node.inputs;
      for (const ir::Attribute& attribute : node.attributes) {
        for (const ir::Block& branch : attribute.blocks) {
          if (at < branch.outputs.size()) own.push_back(branch.outputs[at].value);
        }
      }
    }
  });
  std::set<ir::ValueId> reached;
  while (!open.empty()) {
    const ir::ValueId id = open.back();
    open.pop_back();
    if (id && reached.insert(id).second) open = joined(std::move(open), sources[id]);
  }
  std::set<std::string> names;
  for (const ir::Declaration& input : graph.main.inputs) {
    if (reached.contains(input.value)) names.insert(graph[input.value].name);
  }
  return names;
}

Lowered lower(const ir::Graph& graph, const Source& source, const Binding& binding,
              const Target& target) {
  return GraphLowering(graph, source, binding, target).run();
}

}  // namespace ortlane::compiler
