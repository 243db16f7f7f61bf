#include "batching/padding.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "core/dtypes.h"
#include "core/samples.h"
#include "core/shapes.h"

namespace ortlane {
namespace {

/// Runners may add ports after the model's own, and those have none.
std::span<const int> axes_of(const std::vector<std::vector<int>>& ports, std::size_t port) {
  return port < ports.size() ? std::span(ports[port]) : std::span<const int>();
}

/// `find_padded_dimensions` has checked that the type holds the value.
Tensor fill_for(DType dtype, double value) {
  Tensor element = Tensor::empty(dtype, {});
  const auto set = [&]<class T>(std::type_identity<T>) {
    element.values<T>()[0] =
        T(static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(value));
  };
  visit_float(dtype, set);
  visit_integer(dtype, set);
  return element;
}

Tensor repeated(const Tensor& element, Shape shape) {
  Tensor all = Tensor::empty(element.dtype(), std::move(shape));
  auto* bytes = static_cast<std::byte*>(all.data());
  for (std::size_t offset = 0; offset < all.size_bytes(); offset += element.size_bytes()) {
    std::memcpy(bytes + offset, element.data(), element.size_bytes());
  }
  return all;
}

/// The one size that the request's feeds have in a dimension, or 0.
std::int64_t size_in(const PaddedDimension& dimension, const Request& request) {
  std::int64_t size = -1;
  for (std::size_t feed = 0; feed < request.feeds.size(); ++feed) {
    if (request.feeds[feed] == nullptr) continue;
    for (const int axis : axes_of(dimension.feeds, feed)) {
      const std::int64_t own = request.feeds[feed]->tensor().shape().at(axis);
      if (size >= 0 && own != size) return 0;
      size = own;
    }
  }
  return std::max<std::int64_t>(size, 0);
}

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

/// Whether a request meets the conditions under which padding a dimension was shown to be exact. A
/// device feed whose values matter is downloaded for that.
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

}  // namespace

Padding::Padding(const Signature& signature, std::vector<PaddedDimension> dimensions,
                 const std::map<std::string, double>& values, TensorCopier copier)
    : copier_(std::move(copier)), dimensions_(std::move(dimensions)) {
  for (const auto& [name, value] : values) {
    const std::size_t feed = find_feed(signature, name);
    if (value != 0) fills_[feed] = fill_for(signature.feed(feed).dtype, value);
  }
}

bool Padding::pads_feed(std::size_t feed) const {
  return std::ranges::any_of(dimensions_, [&](const PaddedDimension& dimension) {
    return !axes_of(dimension.feeds, feed).empty();
  });
}

bool Padding::trims_output(std::size_t output) const {
  return std::ranges::any_of(dimensions_, [&](const PaddedDimension& dimension) {
    return !axes_of(dimension.outputs, output).empty();
  });
}

Padding::Sizes Padding::sizes_for(const Request& request) const {
  Sizes sizes(dimensions_.size());
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    const std::int64_t given = size_in(dimensions_[index], request);
    const auto padded = std::ranges::lower_bound(dimensions_[index].sizes, given);
    if (given == 0 || padded == dimensions_[index].sizes.end()) continue;
    if (given == *padded || may_be_padded(dimensions_[index], request, copier_)) {
      sizes[index] = {given, *padded};
    }
  }
  return sizes;
}

std::vector<Padding::Sizes> Padding::all_sizes(const Request& request) const {
  std::vector<Sizes> all{{}};
  for (const PaddedDimension& dimension : dimensions_) {
    const std::int64_t given = size_in(dimension, request);
    std::vector<Sizes> longer;
    for (const Sizes& start : all) {
      if (given == 0 || given > dimension.sizes.back()) longer.emplace_back(start).emplace_back();
      for (auto size = dimension.sizes.rbegin(); given > 0 && size != dimension.sizes.rend();
           ++size) {
        longer.emplace_back(start).push_back({given, *size});
      }
    }
    all = std::move(longer);
  }
  return all;
}

bool Padding::changes_nothing(const Sizes& sizes) {
  return std::ranges::all_of(sizes, [](const Size& size) { return size.given == size.padded; });
}

Shape Padding::padded_shape(std::size_t feed, Shape shape, const Sizes& sizes) const {
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    if (sizes[index].padded == 0) continue;
    for (const int axis : axes_of(dimensions_[index].feeds, feed))
      shape[axis] = sizes[index].padded;
  }
  return shape;
}

Shape Padding::trimmed_shape(std::size_t output, Shape shape, const Sizes& sizes) const {
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    for (const int axis : axes_of(dimensions_[index].outputs, output)) {
      if (std::cmp_less(axis, shape.size()) && shape[axis] == sizes[index].padded) {
        shape[axis] = sizes[index].given;
      }
    }
  }
  return shape;
}

void Padding::write(std::size_t feed, const TensorView& from, SliceOffset from_offset,
                    const Tensor& to, SliceOffset to_offset, std::int64_t rows,
                    TensorCopier::CopyBatch& copies) const {
  Shape box = to.shape();
  Shape extent = from.shape();
  if (to_offset.axis) box[*to_offset.axis] = extent[*to_offset.axis] = rows;
  std::ranges::transform(extent, box, extent.begin(), std::ranges::min);
  if (extent != box) {
    const auto fill = fills_.find(feed);
    const Tensor blank =
        fill != fills_.end() ? repeated(fill->second, box) : zero_tensor(to.dtype(), box);
    if (!to.location().on_host()) copies.hold(blank);
    copies.copy(blank.view(), {}, to, to_offset, box);
  }
  copies.copy(from, from_offset, to, to_offset, extent);
}

Request Padding::resized(const Request& request, const Sizes& sizes, Inputs& inputs) const {
  Request own = request;
  for (Fetch& fetch : own.fetches) fetch.into = nullptr;
  inputs.reserve(request.feeds.size());
  TensorCopier::CopyBatch copies(copier_, request);
  for (std::size_t index = 0; index < own.feeds.size(); ++index) {
    const Input*& feed = own.feeds[index];
    // A device feed is copied even if it is not padded, so that none needs the caller's stream.
    if (feed == nullptr || !(pads_feed(index) || is_on_device(feed))) continue;
    const TensorView& given = feed->tensor();
    Shape shape = padded_shape(index, given.shape(), sizes);
    const Tensor larger = is_on_device(feed)
                              ? copier_.allocate(given.dtype(), std::move(shape), true)
                              : copier_.staging(given.dtype(), std::move(shape));
    feed = &inputs.emplace_back(feed->name(), larger);
    write(index, given, {}, larger, {}, 0, copies);
  }
  copies.finish();
  own.stream.reset();
  own.settled = true;
  return own;
}

std::vector<Value> Padding::run_or_unpad(
    const Request& padded, Sizes sizes,
    const std::function<std::vector<Value>(const Request&)>& run) const {
  try {
    return run(padded);
  } catch (const Error& failure) {
    const ErrorCode code = failure.code();
    const bool is_of_the_run = code == ErrorCode::invalid_argument || code == ErrorCode::runtime ||
                               code == ErrorCode::out_of_memory;
    if (!is_of_the_run || changes_nothing(sizes)) throw;
  }
  for (Size& size : sizes) size.padded = size.given;
  Inputs inputs;
  return run(resized(padded, sizes, inputs));
}

}  // namespace ortlane
