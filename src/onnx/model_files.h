#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "onnx/data_file.h"

namespace ortlane {

/// One version of a model: its own file and its external data, each as it was when first found.
/// All that one load reads comes from these, however many sessions it opens.
class ModelFiles {
 public:
  /// `named` is the model's file as the user named it, and is empty for bytes. External data is
  /// looked for in `base_dir`, or else beside `named`, and not beside what that links to.
  ModelFiles(std::shared_ptr<const DataFile> model, const std::filesystem::path& named,
             const std::filesystem::path& base_dir);

  const std::shared_ptr<const DataFile>& model() const { return model_; }
  /// Refuses a file outside the model's folder. Throws `WeightError`, with words that follow a
  /// tensor's name.
  std::shared_ptr<const DataFile> find(const std::string& location);
  /// Throws `WeightError` if the model's file, or one that `find` has given, has changed.
  void check_unchanged() const;

 private:
  std::shared_ptr<const DataFile> model_;
  std::filesystem::path folder_;
  std::vector<std::filesystem::path> allowed_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const DataFile>> found_;  ///< By location.
};

}  // namespace ortlane
