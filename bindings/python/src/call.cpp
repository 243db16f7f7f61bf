#include "call.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <cmath>

#include "cancel_token.h"
#include "text.h"
#include "values.h"

namespace ortlane::python {
namespace {

using namespace nb::literals;

std::vector<std::string> read_names(nb::handle names) {
  if (nb::isinstance<nb::str>(names)) {
    throw Error(ErrorCode::invalid_argument, "outputs must be a list of names, not one str.");
  }
  std::vector<std::string> list;
  for (const nb::handle name : names) list.push_back(from_str(name, "An output's name"));
  return list;
}

std::chrono::nanoseconds read_seconds(double seconds) {
  if (std::isnan(seconds)) {
    throw Error(ErrorCode::invalid_argument, "timeout must be a number of seconds, not nan.");
  }
  constexpr double kLongest = 1e9;  // Decades, which the library takes as no limit.
  return std::chrono::duration_cast<std::chrono::nanoseconds>(
      std::chrono::duration<double>(std::clamp(seconds, 0.0, kLongest)));
}

WhenFull read_when_full(std::string_view word) {
  Options parsed;
  parsed.set("when_full", word);
  return parsed.when_full;
}

void construct(Call* self, nb::handle outputs, std::optional<nb::dict> into, bool keep_on_device,
               std::optional<std::uintptr_t> stream, nb::object stream_object,
               std::optional<double> timeout, std::optional<std::string_view> when_full,
               const CancelToken* cancel, bool overflow) {
  Call call;
  RunOptions& options = call.options;
  if (!outputs.is_none()) options.outputs = read_names(outputs);
  options.keep_on_device = keep_on_device;
  if (timeout) options.timeout = read_seconds(*timeout);
  if (when_full) options.when_full = read_when_full(*when_full);
  if (cancel != nullptr) options.stop = cancel->token();
  if (overflow) options.when_full = WhenFull::overflow;
  if (stream) options.stream = call.stream.handle = to_stream(*stream);
  if (!stream_object.is_none()) call.stream.owner = share(stream_object);
  if (into) {
    Reader reader(call.stream);
    for (const auto [name, buffer] : *into) {
      options.into.push_back({from_str(name, "An output's name"), reader.tensor(buffer)});
    }
  }
  if (into || call.stream.owner) call.borrowed = nb::make_tuple(into, stream_object);
  new (self) Call(std::move(call));
}

}  // namespace

Call Call::for_submit() const {
  Call copy = *this;
  if (borrowed.is_valid()) copy.options.owner = share(borrowed);
  return copy;
}

nb::dict Call::results(const Outputs& outputs) const {
  nb::dict named;
  const std::vector<Destination>& buffers = options.into;
  std::size_t place = 0;
  for (const Output& output : outputs) {
    // Callers mostly give the buffers in the outputs' order, which spares a search.
    const bool has_buffer = (place < buffers.size() && buffers[place].name == output.name) ||
                            std::ranges::count(buffers, output.name, &Destination::name) > 0;
    named[to_str(output.name)] = has_buffer ? nb::none() : to_python(output.value, stream);
    ++place;
  }
  return named;
}

void bind_call(nb::module_& module) {
  bind_cancel_token(module);
  nb::class_<Call>(module, "Call")
      .def("__init__", construct, "outputs"_a = nb::none(), "into"_a = nb::none(),
           "keep_on_device"_a = false, "stream"_a = nb::none(), "stream_object"_a = nb::none(),
           "timeout"_a = nb::none(), "when_full"_a = nb::none(), "cancel"_a = nb::none(),
           "overflow"_a = false);
}

}  // namespace ortlane::python
