#include "api/c/call.h"

#include <algorithm>
#include <cstring>

#include "core/text.h"

using namespace ortlane;
using namespace ortlane::c;

Results::Results(const Outputs& outputs) : ortlane_outputs{} {
  held_.reserve(outputs.size());
  for (const auto& [name, value] : outputs) held_.push_back({name, ortlane_value(value)});
  describe();
}

Results::Results(const Inputs& inputs) : ortlane_outputs{} {
  for (const Input& input : inputs) held_.push_back({input.name(), ortlane_value(input.value())});
  describe();
}

void Results::describe() {
  described_.reserve(held_.size());
  for (const auto& [name, value] : held_)
    described_.push_back({name.c_str(), &value, value.info()});
  items = described_.data();
  count = described_.size();
}

void c::hand_over(const Outputs& outputs, ortlane_outputs** out) {
  if (out != nullptr) *out = new Results(outputs);
}

ortlane_error* ortlane_outputs_find(const ortlane_outputs* outputs, const char* name,
                                    const ortlane_output** out) {
  return produce(out, [&] {
    const std::span items(required(outputs, "outputs").items, required(outputs, "outputs").count);
    const std::string_view wanted = text(name, "name");
    for (const ortlane_output& item : items) {
      if (item.name == wanted) return &item;
    }
    fail(ErrorCode::invalid_argument, "There is nothing named {} among {}.", quote(wanted),
         list_names(items, &ortlane_output::name));
  });
}

void ortlane_outputs_free(ortlane_outputs* outputs) { destroy(static_cast<Results*>(outputs)); }

namespace ortlane::c {
namespace {

// No later version will be this large, so a size above it was never set.
constexpr std::size_t kMaxOptionsBytes = 1024;

Input to_view(const char* name, const ortlane_input& input) {
  TensorView view(input.data, DType{input.dtype}, to_shape(input.shape, input.rank),
                  to_location(input.location));
  const bool is_text = view.dtype() == DType::string;
  const std::size_t bytes = is_text ? view.size() * sizeof(ortlane_string) : view.size_bytes();
  if (input.size_bytes != 0 && input.size_bytes != bytes) {
    fail(kInvalid, "A {} tensor takes {} bytes, but {} were given.", describe(view), bytes,
         input.size_bytes);
  }
  if (is_text) return {name, copy_tensor(view.data(), view.dtype(), view.shape())};
  return {name, std::move(view)};
}

Input to_input(const ortlane_input& input) {
  const char* name = text(input.name, "an input's name");
  if (input.value != nullptr) return {name, input.value->value};
  try {
    return to_view(name, input);
  } catch (const Error& error) {
    fail(error.code(), "Input {}: {}", quote(name), error.what());
  }
}

/// The fields that the caller's version of the struct and ours have in common.
ortlane_run_options known_fields(const ortlane_run_options* given) {
  ortlane_run_options known{};
  // The caller's struct may be shorter than the type says.
  const void* bytes = given;
  std::memcpy(&known.size, bytes, sizeof known.size);
  if (known.size == 0 || known.size > kMaxOptionsBytes || known.size % sizeof known.size != 0) {
    fail(kInvalid, "The run options' size is {}. Set it to sizeof(ortlane_run_options).",
         known.size);
  }
  std::memcpy(&known, bytes, std::min(known.size, sizeof known));
  return known;
}

void refuse_newer_fields(const void* given, std::size_t size) {
  if (size <= sizeof(ortlane_run_options)) return;
  const std::span bytes(static_cast<const char*>(given), size);
  const auto is_set = [](char byte) { return byte != 0; };
  if (std::ranges::any_of(bytes.subspan(sizeof(ortlane_run_options)), is_set)) {
    fail(ErrorCode::unsupported,
         "The run options set a field that ortlane {} does not have. Use a newer library.",
         ortlane_version());
  }
}

std::optional<WhenFull> to_when_full(ortlane_when_full when_full) {
  if (when_full == ORTLANE_WHEN_FULL_DEFAULT) return std::nullopt;
  for (const WhenFull known : {WhenFull::wait, WhenFull::fail, WhenFull::overflow}) {
    if (from_when_full(known) == when_full) return known;
  }
  fail(kInvalid, "when_full must be an ORTLANE_WHEN_FULL_ constant, not {}.", when_full);
}

}  // namespace

Inputs to_inputs(const ortlane_input* inputs, std::size_t count) {
  Inputs converted;
  converted.reserve(count);
  for (const auto& input : array(inputs, count, "inputs")) converted.push_back(to_input(input));
  return converted;
}

Shapes to_shapes(const ortlane_named_shape* shapes, std::size_t count) {
  Shapes converted;
  for (const auto& [name, shape, rank] : array(shapes, count, "shapes")) {
    if (!converted.emplace(text(name, "a shape's name"), to_shape(shape, rank)).second) {
      fail(kInvalid, "Input {} is given two shapes.", quote(name));
    }
  }
  return converted;
}

ortlane_when_full from_when_full(WhenFull when_full) {
  if (when_full == WhenFull::wait) return ORTLANE_WHEN_FULL_WAIT;
  return when_full == WhenFull::fail ? ORTLANE_WHEN_FULL_FAIL : ORTLANE_WHEN_FULL_OVERFLOW;
}

RunOptions to_run_options(const ortlane_run_options* options) {
  if (options == nullptr) return {};
  const ortlane_run_options given = known_fields(options);
  RunOptions converted{.owner = adopt(given.release, given.owner)};
  refuse_newer_fields(options, given.size);

  for (const char* name : array(given.outputs, given.output_count, "outputs")) {
    converted.outputs.emplace_back(text(name, "an output's name"));
  }
  for (const auto& [name, buffer] : array(given.into, given.into_count, "into")) {
    const Tensor& tensor = required(buffer, "a destination's tensor").value.tensor();
    writable(tensor.dtype());
    converted.into.push_back({text(name, "a destination's name"), tensor});
  }
  converted.keep_on_device = given.keep_on_device;
  if (given.has_stream) converted.stream = given.stream;
  if (given.has_timeout) converted.timeout = std::chrono::nanoseconds(given.timeout_ns);
  converted.when_full = to_when_full(given.when_full);
  if (given.interrupted != nullptr) {
    converted.interrupted = [ask = given.interrupted, context = given.interrupted_context] {
      return ask(context);
    };
  }
  if (given.cancel != nullptr) converted.stop = given.cancel->source.get_token();
  return converted;
}

}  // namespace ortlane::c

ortlane_error* ortlane_cancel_token_new(ortlane_cancel_token** out) {
  return produce(out, [] { return new ortlane_cancel_token; });
}

ortlane_error* ortlane_cancel_token_cancel(const ortlane_cancel_token* token) {
  // A copy, since a request's callback may free the caller's handle.
  return guard([&] { std::stop_source(required(token, "token").source).request_stop(); });
}

ortlane_error* ortlane_cancel_token_cancelled(const ortlane_cancel_token* token, bool* out) {
  return produce(out, [&] { return required(token, "token").source.stop_requested(); });
}

void ortlane_cancel_token_free(ortlane_cancel_token* token) { delete token; }
