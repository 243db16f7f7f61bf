#include "tools/device_caller.h"

namespace ortlane {

Inputs DeviceCaller::upload(const Inputs& inputs) const {
  Inputs uploaded = inputs;
  for (Input& input : uploaded) {
    if (input.kind() != Value::Kind::tensor) continue;
    const TensorView from = input.tensor();
    if (from.dtype() == DType::string || from.size() == 0) continue;
    const auto block =
        std::make_shared<Block>(budget_, MemoryKind::device, round_up(from.size_bytes()));
    stream_.copy(Copy::upload, block->data(), from.data(), from.size_bytes());
    input = {input.name(), Tensor::wrap(block->data(), from.dtype(), from.shape(),
                                        budget_->device().location(), block)};
  }
  return uploaded;
}

}  // namespace ortlane
