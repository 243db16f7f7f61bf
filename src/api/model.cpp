#include "ortlane/model.h"

#include <cstring>

#include "api/engine.h"
#include "api/generated.h"
#include "core/shapes.h"
#include "core/text.h"

namespace ortlane {

Engine& Model::engine() const {
  if (!engine_) fail(ErrorCode::closed, "The model has been moved from.");
  return *engine_;
}

const std::vector<Port>& Model::inputs() const { return engine().signature().inputs; }
const std::vector<Port>& Model::outputs() const { return engine().listed_outputs(); }
const std::vector<Port>& Model::intermediates() const { return engine().unlisted_outputs(); }
const Metadata& Model::metadata() const { return engine().signature().metadata; }
Location Model::device() const { return engine().location(); }

const std::vector<Port>& Model::overridable_initializers() const {
  return engine().signature().initializers;
}

Outputs Model::run(const Inputs& inputs, const RunOptions& options) const {
  return engine().run(inputs, options);
}

Future Model::submit(const Inputs& inputs, const RunOptions& options) const {
  return engine().submit(inputs, options, Submission::Reading::before_return);
}

Tensor Model::buffer(DType dtype, Shape shape) const {
  Tensor zeros = engine().allocate_input(dtype, std::move(shape));
  if (dtype != DType::string) std::memset(zeros.data(), 0, zeros.size_bytes());
  return zeros;
}

Slot Model::slot(const Shapes& shapes) const {
  Inputs buffers;
  for (auto& [port, shape] : resolve_shapes(engine().signature(), shapes)) {
    buffers.emplace_back(port->name, buffer(port->dtype, std::move(shape)));
  }
  check_request(engine_->signature(), engine_->location(), buffers, {});
  return {engine_, std::move(buffers)};
}

void Model::warm_up(const Inputs& examples, const RunOptions& options) const {
  engine().warm_up(examples, options);
}

void Model::warm_up_shapes(const Shapes& shapes, const RunOptions& options) const {
  with_generated(engine().signature_to_warm(shapes), shapes,
                 [&](const Inputs& examples) { warm_up(examples, options); });
}

std::function<bool()> Model::mark(StreamHandle stream) const { return engine().mark(stream); }

Stats Model::stats() const { return engine().stats(); }
Report Model::report() const { return engine().report(); }
void Model::trim(TrimOptions options) const { engine().trim(options); }
void Model::close() const { engine().close(); }

}  // namespace ortlane
