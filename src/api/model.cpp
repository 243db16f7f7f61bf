#include "ortlane/model.h"

#include <cstring>

#include "api/engine.h"
#include "api/generated.h"
#include "core/shapes.h"
#include "core/text.h"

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
  with_generated(impl().signature_to_warm(shapes), shapes,
                 [&](const Inputs& examples) { warm_up(examples, options); });
}

std::function<bool()> Model::mark(StreamHandle stream) const { return impl().mark(stream); }

Stats Model::stats() const { return impl().stats(); }
Report Model::report() const { return impl().report(); }
void Model::trim(TrimOptions options) const { impl().trim(options); }
void Model::close() const { impl().close(); }

}  // namespace ortlane
