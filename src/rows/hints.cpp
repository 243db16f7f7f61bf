#include "rows/hints.h"

#include <algorithm>

#include "core/dtypes.h"
#include "core/text.h"

namespace ortlane::rows {
namespace {

template <class Test>
Axes axes_where(const Port& port, const Test& test) {
  Axes axes;
  if (port.kind != Value::Kind::tensor || !port.shape) return axes;
  for (int axis = 0; axis < std::ssize(*port.shape); ++axis) {
    if (test((*port.shape)[axis])) axes.emplace_back(axis);
  }
  return axes;
}

bool is_open(const Dimension& dimension) { return dimension.size < 0; }

Axes open_choices(const Port& port, const Options& options) {
  if (port.kind == Value::Kind::tensor && !port.shape) return {0, std::nullopt};
  // Where the exporter has named the batch, finding the rows elsewhere would only hide a refusal.
  Axes axes = axes_where(port, [](const auto& d) { return is_open(d) && is_named_as_batch(d); });
  if (!axes.empty()) return axes;
  axes = axes_where(port, is_open);
  std::erase_if(axes, [&](const std::optional<int>& axis) {
    return axis != 0 && options.pad.contains((*port.shape)[*axis].name);
  });
  axes.emplace_back();
  return axes;
}

Axes fixed_choices(const Port& port, std::int64_t rows) {
  Axes axes = axes_where(port, [&](const Dimension& dimension) {
    return dimension.size == rows || (is_open(dimension) && is_named_as_batch(dimension));
  });
  // A single row can do without an axis anywhere, so only a list of one is given that way out.
  if (rows > 1 || axes.empty() || port.shape->size() == 1) axes.emplace_back();
  if (port.shape && !port.shape->empty() && is_open(port.shape->front())) axes.emplace_back(0);
  return axes;
}

/// The dimension of a feed that `batch_axis` states, or null.
const Dimension* stated_dimension(const Port& port, const Options& options) {
  const auto stated = options.batch_axis.find(port.name);
  if (stated == options.batch_axis.end() || !stated->second || !port.shape) return nullptr;
  return &(*port.shape)[*stated->second];
}

/// The dimension that is surely the batch, or null.
const Dimension* sure_batch(const Signature& signature, const Options& options) {
  for (std::size_t index = 0; index < signature.feed_count(); ++index) {
    if (const Dimension* stated = stated_dimension(signature.feed(index), options)) return stated;
  }
  for (const Port& port : signature.inputs) {
    const Axes named = axes_where(port, is_named_as_batch);
    if (named.empty() || options.batch_axis.contains(port.name)) continue;
    return &(*port.shape)[*named.front()];
  }
  return nullptr;
}

/// The first input, passing over lists if there is anything else. Null if none has an axis.
const Port* leading_input(const Signature& signature, const Options& options) {
  const Port* leader = nullptr;
  for (const Port& port : signature.inputs) {
    if (!port.shape || port.shape->empty() || options.batch_axis.contains(port.name)) continue;
    if (leader == nullptr || (leader->shape->size() == 1 && port.shape->size() > 1)) leader = &port;
  }
  return leader;
}

}  // namespace

void check_batch_axes(const Signature& signature, const Options& options) {
  std::vector<const Port*> ports;
  for (std::size_t index = 0; index < signature.feed_count(); ++index) {
    ports.push_back(&signature.feed(index));
  }
  for (const Port& port : signature.outputs) ports.push_back(&port);
  for (const auto& [name, axis] : options.batch_axis) {
    std::vector<std::string> others;
    for (const Port* port : ports) {
      if (port->name != name) {
        others.push_back(quote(port->name));
      } else if (axis && (*axis < 0 || port->kind != Value::Kind::tensor ||
                          (port->shape && *axis >= std::ssize(*port->shape)))) {
        fail(ErrorCode::invalid_argument,
             "batch_axis gives {} the axis {}, but it is {}. Give one of its axes, from 0.",
             quote(name), *axis, describe(*port));
      }
    }
    if (others.size() == ports.size()) {
      fail(ErrorCode::invalid_argument,
           "batch_axis names {}, which is no input or output. The model has {}.", quote(name),
           join(others));
    }
  }
}

bool is_named_as_batch(const Dimension& dimension) {
  std::string name = dimension.name;
  for (char& letter : name) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return name.find("batch") != std::string::npos || name == "n" || name == "b" || name == "bs";
}

bool can_be_cut(const Port& port) {
  return port.kind == Value::Kind::tensor && !is_packed(port.dtype);
}

std::vector<Choices> list_choices(const Signature& signature, const Options& options) {
  std::vector<Choices> all;
  const auto add = [&](const auto& choices_of) {
    Choices choices;
    for (std::size_t index = 0; index < signature.feed_count(); ++index) {
      const Port& port = signature.feed(index);
      const auto stated = options.batch_axis.find(port.name);
      if (stated != options.batch_axis.end()) {
        choices.push_back({stated->second});
      } else {
        choices.push_back(index < signature.inputs.size() ? choices_of(port) : Axes(1));
      }
    }
    const auto has_rows = [](const Axes& axes) { return axes.front().has_value(); };
    if (std::ranges::any_of(choices, has_rows)) all.push_back(std::move(choices));
  };
  const Dimension* batch = sure_batch(signature, options);
  if (batch == nullptr || is_open(*batch)) {
    add([&](const Port& port) { return open_choices(port, options); });
  }
  // Any fixed size could pass for the batch's, so with no other sign only the very first may.
  const Port* leader = batch == nullptr ? leading_input(signature, options) : nullptr;
  if (leader != nullptr) batch = &leader->shape->front();
  if (batch != nullptr && batch->size > 0) {
    add([&](const Port& port) {
      return &port == leader ? Axes{0} : fixed_choices(port, batch->size);
    });
  }
  return all;
}

std::optional<int> hinted_axis(const Port& output, const Signature& signature, const Axes& feeds,
                               std::int64_t fixed_rows) {
  if (output.kind == Value::Kind::tensor && !output.shape) return 0;
  const auto is_named_as_a_feeds = [&](const Dimension& dimension) {
    for (std::size_t index = 0; index < feeds.size() && !dimension.name.empty(); ++index) {
      const auto& shape = signature.feed(index).shape;
      if (feeds[index] && shape && (*shape)[*feeds[index]].name == dimension.name) return true;
    }
    return false;
  };
  const auto is_fixed_size = [&](const Dimension& d) {
    return fixed_rows > 0 && d.size == fixed_rows;
  };
  for (const Axes& axes : {axes_where(output, is_named_as_a_feeds),
                           axes_where(output, is_fixed_size), axes_where(output, is_open)}) {
    if (!axes.empty()) return axes.front();
  }
  return std::nullopt;
}

}  // namespace ortlane::rows
