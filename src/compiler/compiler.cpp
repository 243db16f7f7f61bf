#include "compiler/compiler.h"

#include <algorithm>
#include <atomic>

#include "compiler/dump.h"
#include "compiler/lowering/builder.h"
#include "compiler/transforms/transforms.h"
#include "core/request.h"
#include "core/text.h"
#include "ir/op_info.h"
#include "onnx/graph_io.h"

namespace ortlane::compiler {
namespace {

// Some passes take quadratic time, and so many kernels would take NVRTC an hour.
constexpr std::size_t kMaxNodes = 20'000;

/// Leaves only ONNX Runtime's nodes in the graph, and adds a custom operator for each region. The
/// first of those also gives the workspace, and each passes a byte to the next, to keep their
/// order.
void replace_compiled_nodes(ir::Graph& graph, const Lowered& lowered, const Binding& binding,
                            CompiledModel& model) {
  std::set<const ir::Node*> left;
  for (const RuntimeNode& each : lowered.runtime_nodes) left.insert(each.node);
  graph.main.nodes.remove_if([&](const ir::Node& node) { return !left.contains(&node); });
  std::erase_if(graph.main.outputs, [&](const ir::Declaration& output) {
    return std::ranges::count(binding.fetches, graph[output.value].name) == 0;
  });
  for (const auto& [id, value] : lowered.folded) {
    graph[id].initializer = ir::Constant::of(value);
    graph.main.initializers.push_back(id);
  }

  const std::shared_ptr<const Executable> executable = model.executable;
  const ir::ValueId workspace = graph.add_value();
  ir::ValueId token;
  for (const Executable::Region& region : executable->regions()) {
    const bool is_first = !token;
    ir::Node node{
        .name = graph[graph.add_value()].name,
        .op = ir::qualified_op(ir::kCustomOpDomain, ir::kSubprogramOp),
        .domain = ir::kCustomOpDomain,
        .attributes = {ir::integer_attribute(ir::kCustomOpIndex, std::ssize(model.subprograms))}};
    Subprogram& subprogram = model.subprograms.emplace_back();
    const auto add_output = [&](ir::ValueId id, DType dtype, const Shape& shape) {
      node.outputs.push_back(id);
      subprogram.output_shapes.push_back(shape);
      graph.main.annotations.push_back({id, dtype, std::vector<Dimension>()});
      for (const std::int64_t size : shape)
        graph.main.annotations.back().shape->push_back({size, {}});
    };
    for (const TensorId id : region.inputs) node.inputs.push_back(lowered.ports.at(id).id);
    for (const TensorId id : region.outputs) {
      const PortValue& port = lowered.ports.at(id);
      add_output(port.id, executable->program()[id].dtype, fixed(port.shape));
    }
    if (is_first) {
      // ONNX Runtime would download a feed that no node reads.
      for (const Binding::Feed& feed : binding.feeds) {
        if (feed.is_on_device) node.inputs.push_back(graph.find(feed.name));
      }
    } else {
      node.inputs.insert(node.inputs.end(), {token, workspace});
    }
    add_output(token = graph.add_value(), DType::uint8, {1});
    if (is_first)
      add_output(workspace, DType::uint8,
                 {static_cast<std::int64_t>(executable->workspace_bytes()) + 1});
    subprogram.enqueue = [executable, &region, is_first](std::span<void* const> inputs,
                                                         std::span<void* const> outputs,
                                                         StreamHandle stream) {
      std::vector<void*> ports(inputs.begin(), inputs.begin() + std::ssize(region.inputs));
      ports.insert(ports.end(), outputs.begin(), outputs.end());
      executable->enqueue(region, ports, is_first ? outputs.back() : inputs.back(), stream);
    };
    graph.main.nodes.push_back(std::move(node));
  }
  ir::sort_and_dce(graph);
}

/// Does all that needs no device, and fills in the model's ports and its nodes of ONNX Runtime.
Lowered lower_and_transform(const ir::Graph& graph, const Source& source, const Binding& binding,
                            const Target& target, CompiledModel& model,
                            const AfterPass& after_pass = {}) {
  require(graph.main.nodes.size() <= kMaxNodes, "the model has more than 20,000 nodes");
  Lowered lowered = lower(graph, source, binding, target);
  model.ports = lowered.ports;
  for (const auto& [node, reason] : lowered.runtime_nodes) {
    model.runtime_nodes.push_back({ir::describe(graph, *node), reason});
  }
  run_transforms(lowered.program, after_pass);
  if (std::ranges::all_of(lowered.program.kernels, &Kernel::is_runtime_node)) {
    throw Unsupported(model.runtime_nodes.empty() ? "it computes nothing"
                                                  : model.runtime_nodes.front().text());
  }
  return lowered;
}

}  // namespace

Preview preview(const Source& source, const Binding& binding, const Target& target) try {
  const ir::Graph graph = onnx::import_graph(source.structure);
  CompiledModel model;
  const Program program = lower_and_transform(graph, source, binding, target, model).program;
  const auto kernels = std::ranges::count_if(program.kernels, [&](const Kernel& kernel) {
    return !kernel.is_runtime_node() && !program.writes_constant(kernel);
  });
  return {static_cast<int>(kernels), std::move(model.runtime_nodes)};
} catch (const Unsupported& reason) {
  fail(ErrorCode::unsupported, "{}", reason.what());
}

CompiledModel Compiler::compile(const Binding& binding, const std::stop_token& stop) try {
  static std::atomic<int> compilations = 0;
  const std::string name = std::to_string(++compilations);
  ir::Graph graph = onnx::import_graph(source_.structure);
  CompiledModel model;
  int passes = 0;
  const auto after_pass = [&](std::string_view pass, const Program& program) {
    check_not_stopped(stop);
    dump(format("{}-pass{}-{}.txt", name, passes++, pass), [&] { return print(program); });
  };
  Lowered lowered =
      lower_and_transform(graph, source_, binding, backend_->target(), model, after_pass);
  model.executable = std::make_shared<Executable>(std::move(lowered.program), *backend_, constants_,
                                                  BuildContext{{}, budget_, &cache_, stop, name});
  if (lowered.runtime_nodes.empty()) return model;
  replace_compiled_nodes(graph, lowered, binding, model);
  model.remainder = onnx::export_graph(graph, source_.structure);
  return model;
} catch (const Unsupported& reason) {
  fail(ErrorCode::unsupported, "{}", reason.what());
}

}  // namespace ortlane::compiler
