// Products of matrices.

#include <algorithm>
#include <map>

#include "rows/rules/rules.h"

namespace ortlane::rows {
namespace {

Sizes operand(Step& step, std::size_t input, std::string_view transposed) {
  Sizes shape = step.shape(input);
  if (step.integer(transposed, 0) != 0 && shape.size() >= 2) {
    std::swap(shape.back(), shape[shape.size() - 2]);
  }
  return shape;
}

/// Of input 0 and input `right`, as NumPy multiplies.
Sizes product_shape(Step& step, std::size_t right) {
  if (step.integer("transBatchA", 0) != 0 || step.integer("transBatchB", 0) != 0) {
    throw Refusal("transposes the leading axes");
  }
  const Sizes a = operand(step, 0, "transA");
  const Sizes b = operand(step, right, "transB");
  step.across(a.at(a.size() - 1));
  step.across(b.at(b.size() < 2 ? 0 : b.size() - 2));
  const auto stack = [](const Sizes& shape) {
    return part(shape, 0, std::max<std::size_t>(shape.size(), 2) - 2);
  };
  Sizes shape = step.broadcast(stack(a), stack(b));
  if (a.size() >= 2) shape.push_back(a[a.size() - 2]);
  if (b.size() >= 2) shape.push_back(b.back());
  return shape;
}

void gemm(Step& step) {
  const Sizes shape = product_shape(step, 1);
  step.give(step.has(2) ? step.broadcast(shape, step.shape(2)) : shape);
}

/// The other inputs are scales, zero points and biases. Those in `for_columns` may be lists with an
/// entry for each column of the result.
void quantized(Step& step, std::size_t right, std::initializer_list<std::size_t> for_columns) {
  const Sizes shape = product_shape(step, right);
  for (std::size_t input = 1; input < step.input_count(); ++input) {
    if (input == right || step.is_single(input)) continue;
    const bool by_column =
        std::ranges::count(for_columns, input) > 0 && step.shared_shape(input).size() == 1;
    step.across(part(shape, by_column ? shape.size() - 1 : 0));
  }
  step.give(shape);
}

void dynamic_quantized(Step& step) {
  if (step.fact(0).row_axis()) step.flag("takes one scale from all the rows");
  step.give(product_shape(step, 1));
}

void packed_weights(Step& step) {
  Sizes shape = step.shape(0);
  step.across(shape.at(shape.size() - 1));
  shape.back() = step.integer("N", 0);
  step.give(shape);
}

/// One label for each axis. Those under an ellipsis are negative, and count from its end.
std::vector<int> einsum_labels(std::string_view term, std::size_t rank) {
  const std::size_t dots = term.find("...");
  if (dots == std::string_view::npos) return {term.begin(), term.end()};
  std::vector<int> labels(term.begin(), term.begin() + dots);
  for (auto label = std::ssize(term) - 3 - static_cast<std::ptrdiff_t>(rank); label < 0; ++label) {
    labels.push_back(static_cast<int>(label));
  }
  labels.insert(labels.end(), term.begin() + dots + 3, term.end());
  return labels;
}

void einsum(Step& step) {
  std::string equation(step.text("equation", ""));
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::string_view terms = std::string_view(equation).substr(0, arrow);
  std::map<int, Size> sizes;
  std::map<int, int> uses;
  for (std::size_t input = 0; input < step.input_count(); ++input) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const Sizes& shape = step.shape(input);
    const auto labels = einsum_labels(term, shape.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const int label = labels.at(axis);
      if (std::ranges::count(labels, label) > 1) step.across(shape[axis]);
      sizes[label] = step.broadcast(sizes[label], shape[axis]);
      ++uses[label];
    }
  }
  std::vector<int> kept;
  for (const auto& [label, count] : uses) {
    if (label < 0 || (count == 1 && arrow == std::string::npos)) kept.push_back(label);
  }
  if (arrow != std::string::npos) {
    const std::string_view term = std::string_view(equation).substr(arrow + 2);
    kept = einsum_labels(term, kept.size() + term.size() - 3);
  }
  Sizes shape;
  for (const int label : kept) shape.push_back(sizes.at(label));
  for (const auto& [label, size] : sizes) {
    if (std::ranges::count(kept, label) == 0) step.across(size);
  }
  step.give(shape);
}

constexpr RuleEntry kProductRules[] = {
    {"MatMul Gemm ms.FusedGemm ms.FusedMatMul ms.TransposeMatMul", gemm},
    {"MatMulInteger", [](Step& step) { quantized(step, 1, {3}); }},
    {"QLinearMatMul", [](Step& step) { quantized(step, 3, {4, 5}); }},
    {"ms.MatMulIntegerToFloat", [](Step& step) { quantized(step, 1, {3, 5, 6}); }},
    {"ms.QGemm", [](Step& step) { quantized(step, 3, {4, 5, 6}); }},
    {"ms.DynamicQuantizeMatMul", dynamic_quantized},
    {"ms.MatMulBnb4 ms.MatMulNBits", packed_weights},
    {"Einsum", einsum},
};

}  // namespace

RuleTable product_rules() { return kProductRules; }

}  // namespace ortlane::rows
