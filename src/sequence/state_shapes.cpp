#include "sequence/state_shapes.h"

#include "core/dtypes.h"
#include "core/samples.h"
#include "core/text.h"

namespace ortlane {
namespace {

constexpr std::size_t kMaxRemembered = 4096;
constexpr std::size_t kMaxRank = 8;

/// The size that the request gives the dimension of that name, if it has one size.
std::optional<std::int64_t> size_by_name(const Signature& signature, const Request& request,
                                         const std::string& name) {
  std::optional<std::int64_t> size;
  for (std::size_t feed = 0; feed < request.feeds.size() && !name.empty(); ++feed) {
    const auto& declared = signature.feed(feed).shape;
    if (request.feeds[feed] == nullptr || !is_numeric_tensor(signature.feed(feed)) || !declared)
      continue;
    for (std::size_t axis = 0; axis < declared->size(); ++axis) {
      if ((*declared)[axis].name != name) continue;
      const std::int64_t own = request.feeds[feed]->tensor().shape()[axis];
      if (size.value_or(own) != own) return std::nullopt;
      size = own;
    }
  }
  return size;
}

std::int64_t rows_in(const RowLayout& rows, const Request& request) {
  for (std::size_t feed = 0; feed < request.feeds.size(); ++feed) {
    if (request.feeds[feed] == nullptr || !rows.feeds[feed]) continue;
    const Shape& shape = request.feeds[feed]->tensor().shape();
    if (std::cmp_less(*rows.feeds[feed], shape.size())) return shape[*rows.feeds[feed]];
  }
  return 1;
}

std::vector<std::size_t> open_axes(const Port& port) {
  std::vector<std::size_t> axes;
  for (std::size_t axis = 0; port.shape && axis < port.shape->size(); ++axis) {
    if ((*port.shape)[axis].size < 0) axes.push_back(axis);
  }
  return axes;
}

/// A step of no tokens would not show that a cache grows. The result points into `inputs`.
Request without_empty_inputs(const StatePorts& ports, Request request, Inputs& inputs) {
  inputs.reserve(request.feeds.size());
  for (std::size_t feed = 0; feed < request.feeds.size(); ++feed) {
    const Input*& given = request.feeds[feed];
    if (given == nullptr || given->kind() != Value::Kind::tensor || ports.is_state(feed)) continue;
    Shape shape = given->tensor().shape();
    if (!is_empty(shape)) continue;
    std::ranges::replace(shape, 0, 1);
    given =
        &inputs.emplace_back(given->name(), zero_tensor(given->tensor().dtype(), std::move(shape)));
  }
  return request;
}

/// A few integers that all rows share may be a length or a shape.
bool may_shape_the_state(const TensorView& tensor) {
  return tensor.location().on_host() && tensor.size() <= kMaxRank &&
         (tensor.dtype() == DType::int64 || tensor.dtype() == DType::int32);
}

}  // namespace

std::optional<std::int64_t> StateShapes::size_from_inputs(std::size_t feed, std::size_t axis,
                                                          const Request& request) const {
  if (ports_.rows_are_known() && ports_.rows().feeds[feed] == static_cast<int>(axis)) {
    return rows_in(ports_.rows(), request);
  }
  const Signature& signature = ports_.signature();
  return size_by_name(signature, request, signature.feed(feed).shape.value()[axis].name);
}

Shape StateShapes::first_guess(const StateLink& link, const Request& request) const {
  const Port& port = ports_.signature().feed(link.feed);
  if (!port.shape) {
    fail(ErrorCode::invalid_argument,
         "The model does not declare the shape of the state {}, so it cannot start as zeros. Give "
         "it when you start the sequence.",
         quote(port.name));
  }
  Shape shape;
  for (const Dimension& declared : *port.shape) {
    shape.push_back(declared.size >= 0
                        ? declared.size
                        : size_from_inputs(link.feed, shape.size(), request).value_or(1));
  }
  return shape;
}

std::vector<Shape> StateShapes::shapes_after(const Request& request,
                                             const std::vector<Shape>& shapes) const {
  Request trial{.feeds = request.feeds,
                .fetches = {},
                .wait_limit = request.wait_limit.once_started(),
                .planning = Planning::trial,
                .settled = true};
  Inputs zeros;
  zeros.reserve(shapes.size());
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    const auto& [feed, output] = ports_.links()[index];
    const Port& port = ports_.signature().feed(feed);
    if (trial.feeds[feed] == nullptr) {
      trial.feeds[feed] = &zeros.emplace_back(port.name, zero_tensor(port.dtype, shapes[index]));
    }
    if (std::ranges::count(trial.fetches, output, &Fetch::port) == 0) {
      trial.fetches.push_back({.port = output, .on_device = ports_.lives_on_device(feed)});
    }
  }
  const auto values = runner_.run(trial);
  std::vector<Shape> after;
  for (const StateLink& link : ports_.links()) {
    const auto fetch = std::ranges::find(trial.fetches, link.output, &Fetch::port);
    after.push_back(values[fetch - trial.fetches.begin()].tensor().shape());
  }
  return after;
}

std::vector<StateShapes::Start> StateShapes::learn(const Request& request,
                                                   const std::vector<Shape>& guesses,
                                                   std::vector<Start> starts) const {
  std::optional<std::vector<Shape>> after;
  std::exception_ptr first_failure;
  try {
    after = shapes_after(request, guesses);
  } catch (const Error& failure) {
    if (failure.ort_status() == 0) throw;
    first_failure = std::current_exception();  // A mask, for one, must match the state's length.
  }
  std::vector<Start> emptied = starts;
  std::vector<Shape> shapes = guesses;
  for (std::size_t index = 0; index < starts.size(); ++index) {
    const std::size_t feed = ports_.links()[index].feed;
    if (starts[index].known || request.feeds[feed] != nullptr) continue;
    starts[index].known = emptied[index].known = true;
    auto axes = open_axes(ports_.signature().feed(feed));
    std::erase_if(axes, [&](std::size_t axis) {
      if (!after) return size_from_inputs(feed, axis, request).has_value();
      const Shape& next = (*after)[index];
      return next.size() != guesses[index].size() || next[axis] == guesses[index][axis];
    });
    // State that changes on several axes is broadcast from its start, not appended to.
    if (axes.empty() || (after && axes.size() > 1)) continue;
    emptied[index].empty_axis = axes.back();
    shapes[index][axes.back()] = 0;
  }
  try {
    // What was emptied must then grow.
    if (shapes != guesses && std::ranges::none_of(shapes_after(request, shapes), is_empty)) {
      return emptied;
    }
  } catch (const Error& failure) {
    if (failure.ort_status() == 0) throw;
  }
  if (first_failure) std::rethrow_exception(first_failure);
  return starts;
}

std::vector<Shape> StateShapes::shapes_from(const Request& request,
                                            const std::vector<Start>& starts) const {
  std::vector<Shape> shapes;
  shapes.reserve(ports_.links().size());
  for (const StateLink& link : ports_.links()) {
    const Input* given = request.feeds[link.feed];
    const auto empty_axis = starts[shapes.size()].empty_axis;
    shapes.push_back(given != nullptr ? given->tensor().shape() : first_guess(link, request));
    if (given == nullptr && empty_axis) shapes.back()[*empty_axis] = 0;
  }
  return shapes;
}

std::vector<Shape> StateShapes::shapes_for(const Request& request) {
  // Under the lock, so that many sequences that start at once make one trial.
  const std::lock_guard lock(mutex_);
  for (std::size_t index = 0; index < starts_.size(); ++index) {
    const std::size_t feed = ports_.links()[index].feed;
    if (starts_[index].known || request.feeds[feed] != nullptr) continue;
    const auto axes = open_axes(ports_.signature().feed(feed));
    if (axes.empty()) continue;
    // A trial would show nothing, since the first step of such a model reads no cache.
    if (ports_.is_merged_decoder() && axes.back() > 0) {
      starts_[index] = {.known = true, .empty_axis = axes.back()};
      continue;
    }
    Inputs inputs;
    const Request sample = without_empty_inputs(ports_, request, inputs);
    starts_ = learn(sample, shapes_from(sample, starts_), starts_);
  }
  return shapes_from(request, starts_);
}

bool StateShapes::are_steady(const Request& request, const std::vector<Shape>& shapes) {
  std::vector<Shape> key = shapes;
  for (std::size_t feed = 0; feed < request.feeds.size(); ++feed) {
    const Input* given = request.feeds[feed];
    if (given == nullptr || given->kind() != Value::Kind::tensor || ports_.is_state(feed)) continue;
    const TensorView& tensor = given->tensor();
    key.push_back(tensor.shape());
    if (ports_.rows().feeds[feed] || !may_shape_the_state(tensor)) continue;
    visit_integer(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
      key.emplace_back(tensor.values<T>().begin(), tensor.values<T>().end());
    });
  }
  const std::lock_guard lock(mutex_);
  if (const auto known = steady_.find(key); known != steady_.end()) return known->second;
  const bool steady = shapes_after(request, shapes) == shapes;
  if (steady_.size() >= kMaxRemembered) steady_.clear();
  return steady_[std::move(key)] = steady;
}

}  // namespace ortlane
