#include "schedule/padding_guard.h"

#include <algorithm>
#include <span>

#include "core/dtypes.h"
#include "core/shapes.h"

namespace ortlane {
namespace {

/// Null for a feed that is left out.
const TensorView* given_tensor(const Request& request, std::size_t feed) {
  const Input* input = request.feeds[feed];
  return input != nullptr && input->kind() == Value::Kind::tensor ? &input->tensor() : nullptr;
}

bool have_one_size(const std::vector<FeedAxis>& axes, const Request& request) {
  std::optional<std::int64_t> size;
  for (const auto& [feed, axis] : axes) {
    const TensorView* tensor = given_tensor(request, feed);
    if (tensor == nullptr) continue;
    if (size && tensor->shape().at(axis) != size) return false;
    size = tensor->shape().at(axis);
  }
  return true;
}

template <class T>
bool are_within(std::span<const T> values, const ValueRange& range) {
  return std::ranges::all_of(
      values, [&](T value) { return widen(value) >= range.low && widen(value) <= range.high; });
}

bool holds_on_host(const ValueCondition& condition, const TensorView& tensor) {
  bool holds = false;
  const auto check = [&]<class T>(std::type_identity<T>) {
    const std::span<const T> values = tensor.values<T>();
    holds = !condition.all || are_within(values, *condition.all);
    if (!condition.first) return;
    const Strips strips(tensor.shape(), condition.axis);
    const std::int64_t stride = tensor.shape()[condition.axis] * strips.row_elements;
    for (std::int64_t strip = 0; holds && strip < strips.count; ++strip) {
      holds = are_within(values.subspan(strip * stride, strips.row_elements), *condition.first);
    }
  };
  visit_float(tensor.dtype(), check);
  visit_integer(tensor.dtype(), check);
  return holds;
}

bool meets(const ValueCondition& condition, const Request& request, const TensorCopier& copier) {
  const TensorView* tensor = given_tensor(request, condition.feed);
  if (tensor == nullptr) return condition.may_be_left_out;
  if (tensor->location().on_host()) return holds_on_host(condition, *tensor);
  TensorCopier::CopyBatch copies(copier, request);
  const Tensor copy = copies.copy_of(*tensor, false);
  copies.finish();
  return holds_on_host(condition, copy.view());
}

}  // namespace

bool may_be_padded(const PaddedDimension& dimension, const Request& request,
                   const TensorCopier& copier) {
  const PaddingConditions& conditions = dimension.conditions;
  for (const Fetch& fetch : request.fetches) {
    if (std::ranges::count(conditions.inexact_outputs, fetch.port) > 0) return false;
  }
  for (const std::size_t feed : conditions.given_feeds) {
    if (given_tensor(request, feed) == nullptr) return false;
  }
  for (const std::size_t feed : conditions.scalars) {
    const TensorView* tensor = given_tensor(request, feed);
    if (tensor != nullptr && !tensor->shape().empty()) return false;
  }
  const auto agree = [&](const auto& axes) { return have_one_size(axes, request); };
  const auto is_met = [&](const auto& condition) { return meets(condition, request, copier); };
  return std::ranges::all_of(conditions.equal_axes, agree) &&
         std::ranges::all_of(conditions.values, is_met);
}

}  // namespace ortlane
