#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx/wire.h"
#include "ortlane/error.h"
#include "platform/file.h"

namespace ortlane {

/// A fault in where or how a model keeps its weights, a file that fails under the load, or a model
/// past a limit. Unlike other faults, these are not left for ONNX Runtime's own loader to judge.
class WeightError : public Error {
 public:
  explicit WeightError(const std::string& message) : Error(ErrorCode::invalid_model, message) {}
};

/// Bytes that hold a model or weights: a file as it was when it was found, or memory.
class DataFile {
 public:
  /// It is not kept open, since a model may have thousands. Throws `std::system_error`.
  explicit DataFile(const std::filesystem::path& path);
  /// A file of our own, which nobody writes to.
  DataFile(platform::File file, std::string name);
  /// `memory` must outlive this.
  explicit DataFile(std::string_view memory);
  /// A file in which any range may be located, and none can be read.
  static std::shared_ptr<const DataFile> placeholder();

  /// Resolved, without links. Empty unless it is a file of the user's that has a name.
  const std::filesystem::path& path() const { return path_; }
  /// For messages.
  const std::string& name() const { return name_; }
  std::string_view memory() const { return memory_; }
  std::uint64_t size() const { return size_; }
  const platform::FileStamp& stamp() const { return stamp_; }

  /// Throws `WeightError` if the file is no longer as it was found.
  void check_unchanged() const;

  class Reader {
   public:
    /// Throws `WeightError`.
    explicit Reader(const DataFile& source);
    const DataFile& source() const { return *source_; }
    /// Null for memory.
    const platform::File* file() const { return file_.get(); }

    /// Reads all of `bytes`, or throws `WeightError`.
    void read(std::uint64_t offset, void* to, std::size_t bytes) const;
    [[noreturn]] void fail(const std::string& cause) const;

   private:
    const DataFile* source_;
    std::shared_ptr<const platform::File> file_;
  };

 private:
  bool is_as_found() const;

  std::filesystem::path found_at_;  ///< With its links, which may come to lead elsewhere.
  std::filesystem::path path_;
  std::string name_;
  platform::FileStamp stamp_;
  platform::File::Attributes attributes_{};
  std::string checksum_;  ///< Only of a file whose stamp may not show a change.
  std::uint64_t size_ = 0;
  std::shared_ptr<const platform::File> own_file_;
  std::string_view memory_;
};

/// A range of a file.
struct Extent {
  std::uint64_t start = 0;
  std::uint64_t end = 0;

  std::uint64_t size() const { return end - start; }
};

struct FileField {
  std::uint32_t number = 0;
  wire::Type type = wire::Type::varint;
  std::uint64_t integer = 0;
  Extent whole;    ///< With its tag.
  Extent content;  ///< Of a string or message.

  bool is_bytes(std::uint32_t wanted) const {
    return number == wanted && type == wire::Type::bytes;
  }
};

/// Walks protobuf messages in a file, reading only what it is asked for. A mapping would be
/// simpler, but kills the process if the file shrinks.
class FileFields {
 public:
  explicit FileFields(const DataFile& file) : reader_(file) {}

  /// Takes the first field off `message`. Damage throws `invalid_model`.
  std::optional<FileField> next(Extent& message);
  std::string text(Extent extent);

 private:
  std::string_view view(Extent extent);

  DataFile::Reader reader_;
  std::uint64_t window_start_ = 0;
  std::string window_;
};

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
