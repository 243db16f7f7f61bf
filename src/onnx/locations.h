#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "onnx/data_file.h"

namespace ortlane {

/// Finds the files that a model names as external data, and refuses any outside its folder.
class Locations {
 public:
  /// Either may be empty. Data is looked for in `base_dir`, or else beside `model` as it was named,
  /// not beside what that links to.
  Locations(const std::filesystem::path& model, const std::filesystem::path& base_dir);

  /// Throws `WeightError`, with words that follow a tensor's name.
  std::shared_ptr<const DataFile> find(const std::string& location);
  /// By location.
  const std::map<std::string, std::shared_ptr<const DataFile>>& found() const { return found_; }

 private:
  std::filesystem::path folder_;
  std::vector<std::filesystem::path> allowed_;
  std::map<std::string, std::shared_ptr<const DataFile>> found_;
};

}  // namespace ortlane
