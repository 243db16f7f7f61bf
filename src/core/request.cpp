#include "core/request.h"

#include <algorithm>

#include "core/storage.h"
#include "core/text.h"

namespace ortlane {
namespace {

void check_location(std::string_view role, const Port& port, Location given, Location device) {
  if (!given.on_host() && given != device) {
    fail(kInvalid, "{} {} is on {}, but the model is on {}. Move it there, or to the host.", role,
         quote(port.name), to_string(given), to_string(device));
  }
}

void check_tensor(const Port& port, const TensorView& tensor) {
  const auto refuse = [&](const std::string& advice) {
    fail(kInvalid, "Input {} must be {} but is {}. {}", quote(port.name), describe(port),
         describe(tensor), advice);
  };
  if (tensor.dtype() != port.dtype) refuse(format("Convert it to {}.", to_string(port.dtype)));
  if (!port.shape) return;
  const auto& declared = *port.shape;
  // ONNX Runtime takes any shape for a declared scalar, and published models rely on that.
  if (declared.empty()) return;
  if (declared.size() != tensor.shape().size()) {
    refuse(format("Give it {} dimensions, not {}.", declared.size(), tensor.shape().size()));
  }
  for (std::size_t axis = 0; axis < declared.size(); ++axis) {
    if (declared[axis].size >= 0 && declared[axis].size != tensor.shape()[axis]) {
      refuse(format("Axis {} must have size {}.", axis, declared[axis].size));
    }
  }
}

/// Checks what a sequence or map holds.
void check_content(const Port& port, const Value& value) {
  const auto expect = [&](const Tensor& tensor, DType dtype) {
    if (tensor.dtype() != dtype || !tensor.location().on_host()) {
      fail(kInvalid, "Input {} must be {} on the host, but holds {} on {}.", quote(port.name),
           port.type, describe(tensor.view()), to_string(tensor.location()));
    }
  };
  const auto expect_item = [&](const Value& item) {
    const auto kind = port.key_dtype == DType::undefined ? Value::Kind::tensor : Value::Kind::map;
    if (item.kind() != kind) {
      fail(kInvalid, "Input {} must be {}, but holds an item of the kind {}.", quote(port.name),
           port.type, to_string(item.kind()));
    }
    if (kind == Value::Kind::map) expect(item.map_keys(), port.key_dtype);
    expect(kind == Value::Kind::map ? item.map_values() : item.tensor(), port.dtype);
  };
  if (value.kind() == Value::Kind::map) return expect_item(value);
  for (const auto& item : value.items()) expect_item(item);
}

void check_input(const Port& port, const Input& input, Location device) {
  if (port.kind == Value::Kind::none) {
    fail(ErrorCode::unsupported, "Input {} is a {}, which ortlane cannot pass.", quote(port.name),
         port.type);
  }
  if (input.kind() != port.kind) {
    fail(kInvalid, "Input {} must be {}, but its kind is {}.", quote(port.name), describe(port),
         to_string(input.kind()));
  }
  if (port.kind != Value::Kind::tensor) return check_content(port, input.value());
  check_tensor(port, input.tensor());
  check_location("Input", port, input.tensor().location(), device);
}

std::vector<const Input*> check_feeds(const Signature& signature, Location device,
                                      const Inputs& inputs) {
  std::vector<const Input*> feeds(signature.feed_count());
  for (std::size_t given = 0; given < inputs.size(); ++given) {
    const Input& input = inputs[given];
    // Callers mostly keep the model's order, which spares a search.
    const bool in_order = given < feeds.size() && signature.feed(given).name == input.name();
    const std::size_t index = in_order ? given : find_feed(signature, input.name());
    const Port& port = signature.feed(index);
    if (feeds[index] != nullptr) fail(kInvalid, "Input {} is given twice.", quote(port.name));
    if (input.kind() == Value::Kind::none && port.optional) continue;
    check_input(port, input, device);
    feeds[index] = &input;
  }
  for (std::size_t index = 0; index < signature.inputs.size(); ++index) {
    const Port& port = signature.inputs[index];
    if (feeds[index] == nullptr && !port.optional) {
      fail(kInvalid, "Input {} is missing. Give it as {}.", quote(port.name), describe(port));
    }
  }
  return feeds;
}

void check_buffers_apart(const std::vector<Destination>& buffers) {
  if (buffers.size() < 2) return;
  std::vector<const Destination*> sorted;
  for (const Destination& buffer : buffers) {
    if (buffer.tensor.size() > 0) sorted.push_back(&buffer);
  }
  std::ranges::sort(sorted, {}, [](const Destination* buffer) {
    return std::pair(buffer->tensor.location().on_host(),
                     reinterpret_cast<std::uintptr_t>(buffer->tensor.data()));
  });
  const auto clash = std::ranges::adjacent_find(sorted, [](const auto* first, const auto* second) {
    return first->tensor.location() == second->tensor.location() &&
           overlap(first->tensor.view(), second->tensor.view());
  });
  if (clash == sorted.end()) return;
  fail(kInvalid, "The buffers for outputs {} and {} overlap. Give each output memory of its own.",
       quote(clash[0]->name), quote(clash[1]->name));
}

std::vector<Fetch> check_fetches(const Signature& signature, Location device,
                                 const RunOptions& options) {
  const std::size_t listed = signature.outputs.size() - signature.unlisted_outputs;
  std::vector<Fetch> fetches(options.outputs.empty() ? listed : options.outputs.size());
  // Callers mostly keep the model's order, which spares a search.
  const auto find_port = [&](std::size_t place, const std::string& name) {
    const bool in_order = place < signature.outputs.size() && signature.outputs[place].name == name;
    return in_order ? place : find_output(signature, name);
  };
  for (std::size_t index = 0; index < fetches.size(); ++index) {
    fetches[index].port = index;
    if (options.outputs.empty()) continue;
    const std::string& name = options.outputs[index];
    fetches[index].port = find_port(index, name);
    if (&*std::ranges::find(fetches, fetches[index].port, &Fetch::port) != &fetches[index]) {
      fail(kInvalid, "Output {} is asked for twice.", quote(name));
    }
  }
  for (auto& fetch : fetches) {
    const Port& port = signature.outputs[fetch.port];
    fetch.on_device = options.keep_on_device && !device.on_host() && is_numeric_tensor(port);
  }
  for (std::size_t given = 0; given < options.into.size(); ++given) {
    const auto& [name, tensor] = options.into[given];
    const std::size_t index = find_port(given, name);
    const Port& port = signature.outputs[index];
    const auto fetch = std::ranges::find(fetches, index, &Fetch::port);
    if (fetch == fetches.end()) {
      fail(kInvalid, "Output {} has a buffer but is not asked for. Add it to the outputs.",
           quote(name));
    }
    if (fetch->into != nullptr) fail(kInvalid, "Output {} has two buffers.", quote(name));
    if (port.kind != Value::Kind::tensor || tensor.dtype() != port.dtype) {
      fail(kInvalid, "Output {} is {}, but its buffer is {}.", quote(name), describe(port),
           describe(tensor.view()));
    }
    check_location("The buffer for output", port, tensor.location(), device);
    fetch->into = &tensor;
    fetch->on_device = !tensor.location().on_host();
  }
  check_buffers_apart(options.into);
  return fetches;
}

}  // namespace

bool Request::brings_device_memory() const {
  if (settled) return false;
  const auto device_buffer = [](const Fetch& fetch) { return fetch.into && fetch.on_device; };
  return std::ranges::any_of(feeds, is_on_device) || std::ranges::any_of(fetches, device_buffer);
}

bool is_on_device(const Input* feed) {
  return feed != nullptr && feed->kind() == Value::Kind::tensor &&
         !feed->tensor().location().on_host();
}

std::size_t find_feed(const Signature& signature, std::string_view name) {
  for (std::size_t index = 0; index < signature.feed_count(); ++index) {
    if (signature.feed(index).name == name) return index;
  }
  fail(kInvalid, "The model has no input {}. Its inputs are {}.", quote(name),
       list_names(signature.inputs, &Port::name));
}

std::size_t find_output(const Signature& signature, std::string_view name) {
  const auto found = std::ranges::find(signature.outputs, name, &Port::name);
  if (found == signature.outputs.end()) {
    fail(kInvalid, "The model has no output {}. Its outputs are {}.", quote(name),
         list_names(signature.outputs, &Port::name));
  }
  return static_cast<std::size_t>(found - signature.outputs.begin());
}

Request for_ports(const Signature& to, const Signature& from, Request request) {
  if (&to == &from) return request;
  for (const Input* feed :
       std::exchange(request.feeds, std::vector<const Input*>(to.feed_count()))) {
    if (feed != nullptr) request.feeds[find_feed(to, feed->name())] = feed;
  }
  for (Fetch& fetch : request.fetches) fetch.port = find_output(to, from.outputs[fetch.port].name);
  return request;
}

bool is_numeric_tensor(const Port& port) {
  return port.kind == Value::Kind::tensor && port.dtype != DType::string;
}

Request check_request(const Signature& signature, Location device, const Inputs& inputs,
                      const RunOptions& options) {
  Request request{.feeds = check_feeds(signature, device, inputs),
                  .fetches = check_fetches(signature, device, options),
                  .stream = options.stream};
  // A timeout of years is no limit, and would overflow the clock.
  if (options.timeout && *options.timeout < std::chrono::years(10)) {
    request.wait_limit.deadline = Clock::now() + *options.timeout;
  }
  request.wait_limit.since = Clock::now();
  if (options.interrupted) request.wait_limit.interrupted = &options.interrupted;
  request.wait_limit.stop = options.stop;
  return request;
}

void check_not_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) fail(ErrorCode::cancelled, "The request was cancelled.");
}

void check_destination(const Port& port, const Tensor& into, DType dtype, const Shape& shape) {
  if (into.dtype() != dtype || into.shape() != shape) {
    fail(kInvalid, "Output {} is {} {}, but its buffer is {}. Give a buffer of that shape.",
         quote(port.name), to_string(dtype), describe(shape), describe(into.view()));
  }
}

void check_destinations(const Signature& signature, const Request& request,
                        const std::vector<Value>& values) {
  for (std::size_t index = 0; index < values.size(); ++index) {
    const Fetch& fetch = request.fetches[index];
    if (fetch.into == nullptr) continue;
    const Tensor& made = values[index].tensor();
    check_destination(signature.outputs[fetch.port], *fetch.into, made.dtype(), made.shape());
  }
}

Storage* storage_of(const Input& input) {
  const Value& value = input.value();
  return value.kind() == Value::Kind::tensor ? value.tensor().storage().get() : nullptr;
}

std::string describe_feeds(const Request& request) {
  std::vector<std::string> parts;
  for (const Input* feed : request.feeds) {
    if (feed == nullptr) continue;
    const bool tensor = feed->kind() == Value::Kind::tensor;
    parts.push_back(feed->name() + (tensor ? ' ' + describe(feed->tensor().shape()) : ""));
  }
  return parts.empty() ? "no inputs" : join(parts);
}

}  // namespace ortlane
