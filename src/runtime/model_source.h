#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "onnx/data_file.h"
#include "ortlane/error.h"

namespace ortlane {

/// A model as a file or as bytes, with the folder of its external data if that is elsewhere.
/// It stands for the version of the files that it first found, and so do its copies.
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
  ModelFiles& files() const { return *files_; }
  /// Whether the model has no file on a disk, as a decrypted one has not. Nothing that is made from
  /// it may then be written to one.
  bool is_memory_only() const { return files_->model()->path().empty(); }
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
  std::shared_ptr<ModelFiles> files_;
};

}  // namespace ortlane
