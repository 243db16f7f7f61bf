#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.h"
#include "ortlane/tensor.h"
#include "platform/output_files.h"

namespace ortlane::io {

struct NamedTensor {
  std::string name;  ///< Empty when the file gives none.
  Tensor tensor;
  /// The file holds decimal text, so the tensor's type is only the best fit for it.
  bool from_text = false;
  bool is_image = false;  ///< It is the result of `read_image`, which `pixels_for` fits to a port.
};

/// A tensor of a file, whose elements may still be unread. Use `read_all` or `read_rows`, not both.
struct OpenTensor {
  std::string name;  ///< Empty when the file gives none.
  Shape shape;
  std::function<Tensor()> read_all;  ///< May be called only once.
  /// The next entries along the first axis. Null unless the file has them one after another.
  std::function<Tensor(std::int64_t rows)> read_rows{};
  bool from_text = false;  ///< As in `NamedTensor`.
  bool is_image = false;   ///< As in `NamedTensor`.
};

/// The same tensor, whose reads are made by `guard(read)`, which can reword their failures.
template <class Guard>
OpenTensor guarded(OpenTensor tensor, const Guard& guard) {
  tensor.read_all = [guard, read = tensor.read_all] { return guard(read); };
  if (!tensor.read_rows) return tensor;
  tensor.read_rows = [guard, read = tensor.read_rows](std::int64_t rows) {
    return guard([&] { return read(rows); });
  };
  return tensor;
}

// What a tensor file may claim. docs/limits.md states the same figures.

/// NumPy's own limit. It also bounds the nesting of JSON lists.
inline constexpr std::size_t kMaxRank = 64;
/// Limits a file that is read whole, and the total that such an archive unpacks to.
inline constexpr std::uint64_t kMaxFileBytes = std::uint64_t{64} << 30U;
inline constexpr std::size_t kMaxNpyHeaderBytes = std::size_t{64} << 10U;
/// That of the format's own library.
inline constexpr std::size_t kMaxSafetensorsHeaderBytes = 100'000'000;
inline constexpr std::int64_t kMaxImagePixels = std::int64_t{1} << 27U;

/// Throws for a file that cannot be read. `open_tensor_file` puts the file's name in front.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> pattern, const Args&... args) {
  fail(ErrorCode::invalid_argument, pattern, args...);
}

inline void check_file_size(std::uint64_t bytes) {
  if (bytes > kMaxFileBytes)
    refuse("It is larger than the limit of {}.", describe_bytes(kMaxFileBytes));
}

inline void add_dimension(Shape& shape, std::int64_t size) {
  if (shape.size() == kMaxRank) refuse("A tensor may have at most {} dimensions.", kMaxRank);
  shape.push_back(size);
}

// The formats .npy, .json, .pb, .safetensors and .npz. image.h has PNG and JPEG.

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Fills `to` with the next `count` bytes, or throws.
using ReadBytes = std::function<void(void* to, std::size_t count)>;

/// Reads the header of a file of `size` bytes, and never asks for more than those. The header is
/// checked against `size`, so that an archive unpacks nothing of an entry that is wrong.
OpenTensor open_npy(std::uint64_t size, const ReadBytes& read);
Tensor read_npy(std::string_view bytes);

/// A .npy file in two parts, so that a large tensor is not copied to make it.
struct NpyFile {
  std::string header;
  Tensor data;
};

/// A type that NumPy lacks becomes float32, int8 or uint8, which hold its every value.
NpyFile encode_npy(const Tensor& tensor);
/// The type in which `encode_npy` stores numbers of `dtype`.
DType npy_dtype(DType dtype);
std::string npy_header_for(DType dtype, const Shape& shape);

/// One tensor without a name, as nested lists or a lone value; or an object of named ones.
std::vector<NamedTensor> read_json(std::string_view bytes);

/// One serialised `onnx.TensorProto`, as in the test data of published models.
NamedTensor read_tensor_proto(std::string_view message);

std::vector<NamedTensor> read_safetensors(std::string_view bytes);

std::vector<NamedTensor> read_npz(std::string_view bytes);

/// Fills `to` from `offset` on, and returns how many bytes there were. It does not throw.
using ReadAt = std::function<std::size_t(std::uint64_t offset, void* to, std::size_t count)>;

/// Reads only the headers of an archive of `size` bytes. An entry's checksum is compared when its
/// last byte is read.
std::vector<OpenTensor> open_npz(std::uint64_t size, ReadAt read);

/// Writes host tensors, uncompressed. Until `finish`, a file that is already there stays as it was.
class NpzWriter {
 public:
  explicit NpzWriter(const std::filesystem::path& path) : file_(path) {}

  void add(const std::string& name, const Tensor& tensor);
  /// Makes room on the disk for a tensor of numbers, and returns its entry.
  std::size_t reserve(const std::string& name, DType dtype, const Shape& shape);
  /// Writes `values` from this row-major position on. Parts may come in any order, each once.
  void write(std::size_t entry, std::uint64_t first_element, const Tensor& values);
  void finish();

 private:
  struct Entry {
    std::string name;
    std::uint64_t record = 0;  ///< The offset of the entry's zip header.
    std::uint64_t start = 0;   ///< The offset of the entry's .npy file.
    std::uint64_t size = 0;
    std::uint64_t npy_header_bytes = 0;
    std::uint64_t checksummed = 0;  ///< The leading bytes that `checksum` covers.
    std::uint32_t checksum = 0;
  };

  Entry& begin_entry(const std::string& name, const std::string& npy_header, std::uint64_t bytes);
  void put(Entry& entry, std::uint64_t offset, std::string_view bytes);
  void finish_checksum(Entry& entry);

  platform::AtomicFile file_;
  std::vector<Entry> entries_;
  std::uint64_t end_ = 0;
};

void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors);

}  // namespace ortlane::io
