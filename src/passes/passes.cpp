#include "passes/passes.h"

#include <cmath>

#include "onnx/graph_io.h"

namespace ortlane::passes {

ModelEditor::ModelEditor(const Structure& structure, const Options& options,
                         FindAbsMax find_abs_max)
    : Editor(onnx::import_graph(structure), options.dimensions),
      structure_(structure),
      threads_(options.threads),
      find_abs_max_(std::move(find_abs_max)) {}

float ModelEditor::abs_max(ValueId id) const {
  const std::optional<Constant>& constant = graph()[id].initializer;
  if (!constant || constant->dtype != DType::float32) return 0;
  return constant->weight ? find_abs_max_(structure_.weights[*constant->weight])
                          : constant->abs_max;
}

void ModelEditor::add_kernel(const Node& like, ValueIds inputs, ValueId output, DType dtype,
                             KernelOp kernel) {
  const std::string op =
      qualified_op(kCustomOpDomain, kernel.on_host ? kHostOp : custom_op_name(dtype));
  define({output}, op, std::move(inputs), {integer_attribute(kCustomOpIndex, std::ssize(kernels_))})
      .name += '/' + like.name;
  kernels_.push_back(std::move(kernel));
}

bool is_fusable(DType dtype) { return dtype == DType::float32 || dtype == DType::float16; }

bool is_nearly(double number, double wanted, DType dtype) {
  return std::abs(number / wanted - 1) < (dtype == DType::float16 ? 5e-4 : 1e-6);
}

std::optional<WithConstant> with_row_constant(const Editor& graph, const Node* node) {
  for (std::size_t side = 0; node != nullptr && side < 2; ++side) {
    WithConstant pair{node->input(side), node->input(1 - side)};
    const ValueInfo& row = graph[pair.constant];
    const ValueInfo& of = graph[pair.value];
    if (row.is_constant && of.rank() > 0 && row.shape == SymShape{of.shape->back()}) return pair;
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

}  // namespace ortlane::passes
