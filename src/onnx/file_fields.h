#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "onnx/data_file.h"
#include "onnx/wire.h"

namespace ortlane {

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

}  // namespace ortlane
