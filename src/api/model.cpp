#include <algorithm>
#include <cstring>

#include "api/model_impl.h"
#include "core/samples.h"
#include "core/shapes.h"
#include "core/text.h"
#include "ortlane/model.h"
#include "ortlane/slot.h"

namespace ortlane {

ModelImpl& Model::impl() const {
  if (!impl_) fail(ErrorCode::closed, "The model has been moved from.");
  return *impl_;
}

const std::vector<Port>& Model::inputs() const { return impl().signature().inputs; }
const std::vector<Port>& Model::outputs() const { return impl().listed_outputs(); }
const std::vector<Port>& Model::intermediates() const { return impl().unlisted_outputs(); }
const Metadata& Model::metadata() const { return impl().signature().metadata; }
Location Model::device() const { return impl().location(); }

const std::vector<Port>& Model::overridable_initializers() const {
  return impl().signature().initializers;
}

Outputs Model::run(const Inputs& inputs, const RunOptions& options) const {
  return impl().run(inputs, options);
}

Future Model::submit(const Inputs& inputs, const RunOptions& options) const {
  return impl().submit(inputs, options, Submission::Reading::before_return);
}

Tensor Model::buffer(DType dtype, Shape shape) const {
  Tensor zeros = impl().allocate_input(dtype, std::move(shape));
  if (dtype != DType::string) std::memset(zeros.data(), 0, zeros.size_bytes());
  return zeros;
}

Slot Model::slot(const Shapes& shapes) const {
  Inputs buffers;
  for (auto& [port, shape] : resolve_shapes(impl().signature(), shapes)) {
    buffers.emplace_back(port->name, buffer(port->dtype, std::move(shape)));
  }
  check_request(impl_->signature(), impl_->location(), buffers, {});
  return {impl_, std::move(buffers)};
}

void Model::warm_up(const Inputs& examples, const RunOptions& options) const {
  impl().warm_up(examples, options);
}

void Model::warm_up_shapes(const Shapes& shapes, const RunOptions& options) const {
  with_generated_inputs(impl().signature_to_warm(shapes), shapes,
                        [&](const Inputs& examples) { warm_up(examples, options); });
}

std::function<bool()> Model::mark(StreamHandle stream) const { return impl().mark(stream); }

Stats Model::stats() const { return impl().stats(); }
Report Model::report() const { return impl().report(); }
void Model::trim(TrimOptions options) const { impl().trim(options); }
void Model::close() const { impl().close(); }

namespace {

std::optional<int> axis_of_rows(const ModelImpl& impl, const Input& input) {
  const auto axis = impl.slot_feed_axis(find_feed(impl.signature(), input.name()));
  return axis && std::cmp_less(*axis, input.tensor().shape().size()) ? axis : std::nullopt;
}

/// A view of the rows, which must be side by side.
Tensor front_of(const Tensor& buffer, int axis, std::int64_t rows) {
  Shape shape = buffer.shape();
  shape[axis] = rows;
  return {{buffer.data(), buffer.dtype(), std::move(shape), buffer.location()}, buffer.storage()};
}

/// Rows on a later axis are not side by side, and are copied.
Tensor first_rows(const Tensor& buffer, int axis, std::int64_t rows) {
  return axis > 0 ? take_rows(buffer, axis, 0, rows) : front_of(buffer, axis, rows);
}

/// Cuts each buffer that has more than `rows` to its front. The run refuses any other wrong shape.
RunOptions with_front_rows(ModelImpl& impl, RunOptions options, std::int64_t rows) {
  const auto& outputs = impl.signature().outputs;
  for (auto& [name, buffer] : options.into) {
    const auto port = std::ranges::find(outputs, name, &Port::name);
    const Shape& shape = buffer.shape();
    if (port == outputs.end() || buffer.location().has_handles()) continue;
    // Only the rows of the first axis that is longer than 1 are side by side.
    const auto longer = std::ranges::find_if(shape, [](std::int64_t size) { return size != 1; });
    const auto axis = impl.slot_output_axes()[port - outputs.begin()];
    if (axis && *axis < std::ssize(shape) && *axis <= longer - shape.begin() &&
        shape[*axis] > rows) {
      buffer = front_of(buffer, *axis, rows);
    }
  }
  return options;
}

}  // namespace

Slot::Slot(std::shared_ptr<ModelImpl> impl, Inputs inputs)
    : impl_(std::move(impl)), inputs_(std::move(inputs)) {}

const Tensor& Slot::input(std::string_view name) const {
  for (const Input& input : inputs_) {
    if (input.name() == name) return input.value().tensor();
  }
  fail(ErrorCode::invalid_argument, "The slot has no input {}. Its inputs are {}.", quote(name),
       list_names(inputs_, &Input::name));
}

Inputs Slot::first(std::optional<std::int64_t> rows) const {
  if (!impl_) fail(ErrorCode::closed, "The slot has been moved from.");
  Inputs inputs = inputs_;
  if (!rows) return inputs;
  bool applied = false;
  for (Input& input : inputs) {
    const Tensor buffer = input.value().tensor();
    const std::optional<int> axis = axis_of_rows(*impl_, input);
    if (!axis) continue;
    if (*rows < 0 || *rows > buffer.shape()[*axis]) {
      fail(ErrorCode::invalid_argument, "rows must be from 0 to {}, the size of input {}, not {}.",
           buffer.shape()[*axis], quote(input.name()), *rows);
    }
    input = {input.name(), first_rows(buffer, *axis, *rows)};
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
  if (!rows || options.into.empty()) return impl_->run(inputs, options);
  return impl_->run(inputs, with_front_rows(*impl_, options, *rows));
}

Future Slot::submit(std::optional<std::int64_t> rows, const RunOptions& options) const {
  const Inputs inputs = first(rows);
  return impl_->submit(inputs, rows ? with_front_rows(*impl_, options, *rows) : options,
                       Submission::Reading::in_place);
}

}  // namespace ortlane
