#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnx/outline.h"
#include "ortlane/error.h"
#include "platform/files.h"

namespace ortlane {

/// A model to open sessions from: at load, and later for plans.
class ModelSource {
 public:
  /// These throw `invalid_model` for what cannot be read.
  static ModelSource from_file(const std::filesystem::path& file,
                               const std::filesystem::path& base_dir = {});
  static ModelSource from_bytes(std::string bytes, const std::filesystem::path& base_dir = {});

  /// A session is opened from `file` if there is one, else from `bytes` and `base_dir`.
  const std::filesystem::path& file() const { return file_; }
  std::string_view bytes() const { return bytes_; }
  const std::filesystem::path& base_dir() const { return base_dir_; }

  /// Makes later sessions independent of the model's file, by keeping it in memory. Returns its
  /// outline, or nothing for an `.ort` file. External data is too large to keep, and is watched.
  std::optional<Outline> detach();
  /// Throws `unsupported` if a file that a new session would read has changed since the load.
  void check_unchanged() const;

  /// Rewords a failure to open the model, naming it and the likely cause.
  [[noreturn]] void explain(const Error& failure) const;

 private:
  void watch(const std::filesystem::path& file);

  std::string name_;
  std::filesystem::path file_;
  std::string bytes_;
  std::filesystem::path base_dir_;
  std::vector<std::pair<std::filesystem::path, std::optional<platform::FileStamp>>> watched_;
};

}  // namespace ortlane
