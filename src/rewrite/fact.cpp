#include "rewrite/fact.h"

#include <cmath>

#include "onnx/graph.h"
#include "rewrite/inference.h"

namespace ortlane::rewrite {

Dims to_dims(const Shape& shape) {
  Dims dims;
  for (const std::int64_t size : shape) dims.push_back({size});
  return dims;
}

const Fact& Facts::operator[](const std::string& value) const {
  static const Fact kNothing;
  const auto found = facts_.find(value);
  return found == facts_.end() ? kNothing : found->second;
}

void Facts::set(const std::string& value, Fact fact) {
  if (value.empty()) return;
  // A few Gathers can otherwise double the rank again and again.
  if (fact.rank() > onnx::kMaxListedElements) fact.shape.reset();
  const bool whole = fact.dtype == DType::int64 || fact.dtype == DType::int32;
  if (!whole || fact.rank() > 1) fact.elements.reset();
  if (fact.shape != Dims{} && fact.shape != Dims{{1}}) {
    fact.number.reset();
  } else if (fact.elements && fact.elements->size() == 1) {
    const auto& lone = fact.elements->front();
    if (lone && lone->is_known()) fact.number = static_cast<double>(lone->value);
  } else if (whole && fact.number) {
    fact.number = std::abs(*fact.number) <= INT32_MAX ? std::optional(std::trunc(*fact.number))
                                                      : std::nullopt;
    if (fact.number) fact.elements = Elements{Dim{static_cast<std::int64_t>(*fact.number)}};
  }
  facts_[value] = std::move(fact);
}

void Facts::infer(const Node& node) {
  std::vector<Fact> inferred = infer_outputs(node, *this);
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    set(node.outputs[index], std::move(inferred[index]));
  }
}

std::optional<Integers> Facts::list(const Node& node, std::string_view name,
                                    std::size_t input) const {
  if (node.input(input).empty()) return node.integers(name);
  const auto& elements = (*this)[node.input(input)].elements;
  if (!elements) return std::nullopt;
  Integers numbers;
  for (const auto& element : *elements) {
    if (!element || !element->is_known()) return std::nullopt;
    numbers.push_back(element->value);
  }
  return numbers;
}

}  // namespace ortlane::rewrite
