// miniz's writer refuses a name that starts with '/', as the outputs of PyTorch's exports do.
// Every record here is zip64, so that a file above 4 GiB takes the same path as a small one.

#include <miniz.h>
#include <utf8.h>

#include <algorithm>

#include "core/storage.h"
#include "io/checks.h"
#include "io/convert.h"
#include "io/npy.h"
#include "io/npz.h"

namespace ortlane::io {
namespace {

constexpr std::uint16_t kZip64Version = 45;
constexpr std::uint16_t kUtf8Flag = 0x800;
constexpr std::uint16_t kZip64Tag = 1;
constexpr std::uint16_t kStored = 0;
constexpr std::uint32_t kFirstDate = 0x210000;  // 1980-01-01: equal results give equal files.
constexpr std::uint16_t kNone16 = 0;
constexpr std::uint32_t kNone32 = 0;
constexpr std::uint16_t kSeeZip64Count = 0xffff;
constexpr std::uint32_t kSeeZip64 = 0xffffffff;
constexpr std::uint64_t kSummedAtOnce = 1U << 20U;

/// The fields in order, each as wide as its type.
template <class... Fields>
std::string record(Fields... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  return bytes;
}

std::string_view content_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.size_bytes()};
}

/// What an entry's two headers have in common.
std::string common_fields(const std::string& name, std::uint32_t checksum) {
  // Python gives up on the whole archive if a name that is flagged as UTF-8 is not.
  return record(kZip64Version, utf8::is_valid(name) ? kUtf8Flag : kNone16, kStored, kFirstDate,
                checksum, kSeeZip64, kSeeZip64, static_cast<std::uint16_t>(name.size()));
}

std::string local_header(const std::string& name, std::uint32_t checksum, std::uint64_t size) {
  return "PK\3\4" + common_fields(name, checksum) + record(std::uint16_t{20}) + name +
         record(kZip64Tag, std::uint16_t{16}, size, size);
}

/// For a directory that lies from `start` to `end`.
std::string end_records(std::uint64_t count, std::uint64_t start, std::uint64_t end) {
  // NumPy knows an empty archive only by the plain end record at its very start.
  if (count == 0) return "PK\5\6" + std::string(18, '\0');
  return "PK\6\6" +
         record(std::uint64_t{44}, kZip64Version, kZip64Version, kNone32, kNone32, count, count,
                end - start, start) +
         "PK\6\7" + record(kNone32, end, std::uint32_t{1}) + "PK\5\6" +
         record(kNone32, kSeeZip64Count, kSeeZip64Count, kSeeZip64, kSeeZip64, kNone16);
}

std::uint32_t extend_checksum(std::uint32_t checksum, std::string_view bytes) {
  return static_cast<std::uint32_t>(
      mz_crc32(checksum, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size()));
}

}  // namespace

NpzWriter::Entry& NpzWriter::begin_entry(const std::string& name, const std::string& npy_header,
                                         std::uint64_t bytes) {
  Entry entry{.name = name + ".npy",
              .record = end_,
              .size = npy_header.size() + bytes,
              .npy_header_bytes = npy_header.size()};
  if (entry.name.size() > UINT16_MAX) {
    refuse("A name of {} bytes is too long for .npz.", entry.name.size());
  }
  entry.start = entry.record + local_header(entry.name, 0, 0).size();
  end_ = entry.start + entry.size;
  put(entry, 0, npy_header);
  return entries_.emplace_back(std::move(entry));
}

void NpzWriter::put(Entry& entry, std::uint64_t offset, std::string_view bytes) {
  if (bytes.empty()) return;  // miniz starts the sum again at a null pointer.
  file_.write_at(entry.start + offset, bytes);
  if (offset != entry.summed) return;
  entry.checksum = extend_checksum(entry.checksum, bytes);
  entry.summed += bytes.size();
}

/// Reads back what did not come in order.
void NpzWriter::sum_the_rest(Entry& entry) {
  std::string block;
  for (; entry.summed < entry.size; entry.summed += block.size()) {
    block.resize(std::min(entry.size - entry.summed, kSummedAtOnce));
    file_.read_at(entry.start + entry.summed, block.data(), block.size());
    entry.checksum = extend_checksum(entry.checksum, block);
  }
}

void NpzWriter::add(const std::string& name, const Tensor& tensor) {
  const auto [header, data] = encode_npy(tensor);
  put(begin_entry(name, header, data.size_bytes()), header.size(), content_of(data));
}

std::size_t NpzWriter::reserve(const std::string& name, DType dtype, const Shape& shape) {
  const Entry& entry =
      begin_entry(name, npy_header_for(dtype, shape), tensor_bytes(npy_dtype(dtype), shape));
  file_.reserve(entry.start, entry.size);
  return entries_.size() - 1;
}

void NpzWriter::write(std::size_t entry, std::uint64_t first_element, const Tensor& values) {
  const Tensor data = convert({.name = {}, .tensor = values}, npy_dtype(values.dtype()));
  Entry& to = entries_.at(entry);
  put(to, to.npy_header_bytes + first_element * (bit_width(data.dtype()) / 8), content_of(data));
}

void NpzWriter::finish() {
  std::string directory;
  for (Entry& entry : entries_) {
    sum_the_rest(entry);
    file_.write_at(entry.record, local_header(entry.name, entry.checksum, entry.size));
    directory += "PK\1\2" + record(kZip64Version) + common_fields(entry.name, entry.checksum) +
                 record(std::uint16_t{28}, kNone16, kNone16, kNone16, kNone32, kSeeZip64) +
                 entry.name +
                 record(kZip64Tag, std::uint16_t{24}, entry.size, entry.size, entry.record);
  }
  file_.write_at(end_, directory + end_records(entries_.size(), end_, end_ + directory.size()));
  file_.commit();
}

void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors) {
  NpzWriter file(path);
  for (const auto& named : tensors) file.add(named.name, named.tensor);
  file.finish();
}

}  // namespace ortlane::io
