#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file_tensor.h"
#include "platform/output_files.h"

namespace ortlane::io {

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
