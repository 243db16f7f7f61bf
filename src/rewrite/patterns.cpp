#include "rewrite/patterns.h"

#include <cmath>

namespace ortlane::rewrite {

bool is_fusable(DType dtype) { return dtype == DType::float32 || dtype == DType::float16; }

bool is_nearly(double number, double wanted, DType dtype) {
  return std::abs(number / wanted - 1) < (dtype == DType::float16 ? 5e-4 : 1e-6);
}

bool is_row_constant(const Graph& graph, const std::string& value, const std::string& of) {
  const Fact& row = graph[value];
  return row.constant && graph[of].rank() > 0 && row.shape == Dims{graph[of].shape->back()};
}

std::optional<WithConstant> with_row_constant(const Graph& graph, const Node* node) {
  for (std::size_t side = 0; node != nullptr && side < 2; ++side) {
    WithConstant pair{node->input(side), node->input(1 - side)};
    if (is_row_constant(graph, pair.constant, pair.value)) return pair;
  }
  return std::nullopt;
}

std::optional<WithConstant> with_number(const Graph& graph, const Node* node) {
  for (std::size_t side = 0; node != nullptr && side < 2; ++side) {
    WithConstant pair{node->input(side), node->input(1 - side)};
    if (graph[pair.constant].number) return pair;
  }
  return std::nullopt;
}

std::string unscaled(const Graph& graph, std::string value, double& scale) {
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

bool is_last_axis(const Graph& graph, std::int64_t axis, const std::string& value) {
  return axis == -1 || axis == static_cast<std::int64_t>(graph[value].rank()) - 1;
}

}  // namespace ortlane::rewrite
