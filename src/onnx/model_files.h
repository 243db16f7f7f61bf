#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include "onnx/locations.h"

namespace ortlane {

/// One version of a model: its own file and its external data, each as it was when first found.
/// All that one load reads comes from these, however many sessions it opens.
class ModelFiles {
 public:
  /// `named` is the model's file as the user named it, and is empty for bytes.
  ModelFiles(std::shared_ptr<const DataFile> model, const std::filesystem::path& named,
             const std::filesystem::path& base_dir)
      : model_(std::move(model)), locations_(named, base_dir) {}

  const std::shared_ptr<const DataFile>& model() const { return model_; }
  /// As `Locations::find`.
  std::shared_ptr<const DataFile> find(const std::string& location);
  /// Throws `WeightError` if the model's file, or one that `find` has given, has changed.
  void check_unchanged() const;

 private:
  std::shared_ptr<const DataFile> model_;
  mutable std::mutex mutex_;
  Locations locations_;
};

}  // namespace ortlane
