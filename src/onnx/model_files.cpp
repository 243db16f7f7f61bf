#include "onnx/model_files.h"

namespace ortlane {

std::shared_ptr<const DataFile> ModelFiles::find(const std::string& location) {
  const std::lock_guard lock(mutex_);
  return locations_.find(location);
}

void ModelFiles::check_unchanged() const {
  model_->check_unchanged();
  const std::lock_guard lock(mutex_);
  for (const auto& [location, file] : locations_.found()) file->check_unchanged();
}

}  // namespace ortlane
