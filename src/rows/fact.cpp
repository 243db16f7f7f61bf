#include "rows/fact.h"

#include <algorithm>

namespace ortlane::rows {

Fact Fact::of(const onnx::Constant& constant) {
  Fact fact{.shape = Sizes(constant.shape.begin(), constant.shape.end()), .real = constant.real};
  if (listed_count(*fact.shape) != constant.elements.size()) return fact;
  fact.elements.emplace();
  for (const auto& value : constant.elements) {
    fact.elements->push_back(value ? Number::of(*value) : Number{});
  }
  return fact;
}

Fact Fact::flawed(std::string text, std::size_t order) {
  return {.flaw = std::make_shared<const Flaw>(Flaw{std::move(text), order})};
}

std::optional<int> Fact::row_axis() const {
  if (!shape) return std::nullopt;
  const auto found = std::ranges::find_if(*shape, &Size::has_batch);
  if (found == shape->end()) return std::nullopt;
  return static_cast<int>(found - shape->begin());
}

std::optional<int> Fact::plain_row_axis() const {
  const auto axis = row_axis();
  return axis && outer == 1 && (*shape)[*axis].is_plain_batch() ? axis : std::nullopt;
}

bool Fact::counts_rows() const {
  return elements && std::ranges::any_of(*elements, &Number::counts_rows);
}

void Fact::inherit(const std::shared_ptr<const Flaw>& other) {
  if (other && (!flaw || other->order < flaw->order)) flaw = other;
}

std::optional<std::size_t> listed_count(const Sizes& shape) {
  std::size_t count = 1;
  for (const Size& size : shape) {
    const auto length = static_cast<std::size_t>(size.constant().value_or(-1));
    if (length > onnx::kMaxListedElements) return std::nullopt;
    count *= length;
    if (count > onnx::kMaxListedElements) return std::nullopt;
  }
  return count;
}

}  // namespace ortlane::rows
