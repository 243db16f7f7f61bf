#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "ortlane/error.h"

namespace ortlane {

/// A model as a file or as bytes, with the folder of its external data if that is elsewhere.
class ModelSource {
 public:
  /// Throws `invalid_model` if the file cannot be read.
  static ModelSource from_file(const std::filesystem::path& file,
                               const std::filesystem::path& base_dir = {});
  /// `bytes` must outlive the source.
  static ModelSource from_bytes(std::string_view bytes, const std::filesystem::path& base_dir = {});
  /// Another form of this model, which owns its bytes and keeps the name.
  ModelSource rewritten(std::string bytes, const std::filesystem::path& base_dir) const;

  /// For the start of a message.
  const std::string& name() const { return name_; }
  /// Empty if the model is `bytes`.
  const std::filesystem::path& file() const { return file_; }
  std::string_view bytes() const { return bytes_; }
  const std::filesystem::path& base_dir() const { return base_dir_; }
  /// The model's first bytes.
  std::string start(std::size_t bytes) const;

  /// Rewords a failure to open the model, naming it and the likely cause.
  [[noreturn]] void explain(const Error& failure) const;

 private:
  std::string name_;
  std::filesystem::path file_;
  std::string_view bytes_;
  std::shared_ptr<const std::string> owner_;
  std::filesystem::path base_dir_;
};

}  // namespace ortlane
