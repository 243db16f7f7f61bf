#include "ortlane/slot.h"

#include <algorithm>

#include "api/engine.h"
#include "core/text.h"

namespace ortlane {
namespace {

bool has_open_rows(const Port& port, const Tensor& buffer) {
  return !buffer.shape().empty() &&
         (!port.shape || port.shape->empty() || port.shape->front().size < 0);
}

}  // namespace

Slot::Slot(std::shared_ptr<Engine> engine, Inputs inputs)
    : engine_(std::move(engine)), inputs_(std::move(inputs)) {}

const Tensor& Slot::input(std::string_view name) const {
  std::vector<std::string> names;
  for (const Input& input : inputs_) {
    if (input.name() == name) return input.value().tensor();
    names.push_back(quote(input.name()));
  }
  fail(ErrorCode::invalid_argument, "The slot has no input {}. Its inputs are {}.", quote(name),
       join(names));
}

Inputs Slot::first(std::optional<std::int64_t> rows) const {
  if (!engine_) fail(ErrorCode::closed, "The slot has been moved from.");
  Inputs inputs = inputs_;
  if (!rows) return inputs;
  const Signature& signature = engine_->signature();
  bool applied = false;
  for (Input& input : inputs) {
    const Tensor buffer = input.value().tensor();
    if (!has_open_rows(signature.feed(find_feed(signature, input.name())), buffer)) continue;
    Shape shape = buffer.shape();
    if (*rows < 0 || *rows > shape[0]) {
      fail(ErrorCode::invalid_argument, "rows must be from 0 to {}, the size of input {}, not {}.",
           shape[0], quote(input.name()), *rows);
    }
    shape[0] = *rows;
    input = {input.name(), Tensor({buffer.data(), buffer.dtype(), shape}, buffer.storage())};
    applied = true;
  }
  const auto has_those_rows = [&](const Input& input) {
    return !input.tensor().shape().empty() && input.tensor().shape()[0] == *rows;
  };
  if (!applied && std::ranges::none_of(inputs, has_those_rows)) {
    fail(ErrorCode::invalid_argument,
         "rows cannot be {}: the model fixes the first dimension of every input. Leave it out.",
         *rows);
  }
  return inputs;
}

Outputs Slot::run(std::optional<std::int64_t> rows, const RunOptions& options) const {
  const Inputs inputs = first(rows);
  return engine_->run(inputs, options);
}

Future Slot::submit(std::optional<std::int64_t> rows, const RunOptions& options) const {
  const Inputs inputs = first(rows);
  return engine_->submit(inputs, options, Submission::Reading::in_place);
}

}  // namespace ortlane
