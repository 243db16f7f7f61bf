#include "passes/passes.h"

#include <cmath>

#include "onnx/graph_io.h"

namespace ortlane::passes {

ModelEditor::ModelEditor(const Structure& structure,
                         const std::map<std::string, std::int64_t>& dimensions,
                         FindAbsMax find_abs_max)
    : Editor(onnx::import_graph(structure), dimensions),
      structure_(structure),
      find_abs_max_(std::move(find_abs_max)) {}

float ModelEditor::abs_max(ValueId id) const {
  const std::optional<Constant>& constant = graph()[id].initializer;
  if (!constant || constant->dtype != DType::float32) return 0;
  return constant->weight ? find_abs_max_(structure_.weights[*constant->weight])
                          : constant->abs_max;
}

void ModelEditor::add_kernel(const Node& like, ValueIds inputs, ValueId output, DType dtype,
                             KernelOp kernel) {
  const std::string op = qualified_op(kCustomOpDomain, custom_op_name(dtype, !kernel.compute));
  define({output}, op, std::move(inputs), {integer_attribute(kCustomOpIndex, std::ssize(kernels_))})
      .name += '/' + like.name;
  kernels_.push_back(std::move(kernel));
}

bool is_fusable(DType dtype) { return dtype == DType::float32 || dtype == DType::float16; }

bool is_nearly(double number, double wanted, DType dtype) {
  return std::abs(number / wanted - 1) < (dtype == DType::float16 ? 5e-4 : 1e-6);
}

bool is_row_constant(const Editor& graph, ValueId value, ValueId of) {
  const ValueInfo& row = graph[value];
  return row.is_constant && graph[of].rank() > 0 && row.shape == SymShape{graph[of].shape->back()};
}

std::optional<WithConstant> with_row_constant(const Editor& graph, const Node* node) {
  for (std::size_t side = 0; node != nullptr && side < 2; ++side) {
    WithConstant pair{node->input(side), node->input(1 - side)};
    if (is_row_constant(graph, pair.constant, pair.value)) return pair;
  }
  return std::nullopt;
}

std::optional<WithConstant> with_number(const Editor& graph, const Node* node) {
  for (std::size_t side = 0; node != nullptr && side < 2; ++side) {
    WithConstant pair{node->input(side), node->input(1 - side)};
    if (graph[pair.constant].number) return pair;
  }
  return std::nullopt;
}

ValueId unscaled(const Editor& graph, ValueId value, double& scale) {
  while (const Node* node = graph.producer(value, "Add Div Mul")) {
    const auto operands = with_number(graph, node);
    if (!operands) break;
    const double number = *graph[operands->constant].number;
    if (node->is("Mul")) {
      scale *= number;
    } else if (node->is("Div") && operands->value == node->input(0) && number != 0) {
      scale /= number;
    } else if (!node->is("Add") || number != 0) {  // Paddle's scaling comes with a bias of zero.
      break;
    }
    value = operands->value;
  }
  return value;
}

bool is_last_axis(const Editor& graph, std::int64_t axis, ValueId value) {
  return axis == -1 || axis == static_cast<std::int64_t>(graph[value].rank()) - 1;
}

}  // namespace ortlane::passes
