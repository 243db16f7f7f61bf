#include "io/formats.h"

#include <miniz.h>
#include <utf8.h>

#include <algorithm>
#include <memory>

#include "core/non_copyable.h"
#include "core/storage.h"
#include "io/numbers.h"

namespace ortlane::io {
namespace {

// Deflate's best case is two bits for a run of 258 bytes.
constexpr std::uint64_t kMaxDeflateRatio = 1032;

struct ZipEntry {
  mz_uint index = 0;
  std::string name;
  std::uint64_t size = 0;
};

using ExtractStream =
    std::unique_ptr<mz_zip_reader_extract_iter_state, decltype(&mz_zip_reader_extract_iter_free)>;

class Archive : NonCopyable {
 public:
  Archive(std::uint64_t size, ReadAt read) : size_(size), read_(std::move(read)) {
    // Not mz_zip_reader_init_mem: there, miniz waits for ever for the rest of a cut stream.
    zip_.m_pIO_opaque = &read_;
    zip_.m_pRead = [](void* opaque, mz_uint64 offset, void* to, std::size_t count) {
      return (*static_cast<const ReadAt*>(opaque))(offset, to, count);
    };
    if (!mz_zip_reader_init(&zip_, size, MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY)) damaged();
  }
  ~Archive() { mz_zip_reader_end(&zip_); }

  /// Checks what every entry claims before any is unpacked.
  std::vector<ZipEntry> entries() {
    std::vector<ZipEntry> found;
    std::uint64_t packed = 0;
    for (mz_uint index = 0; index < mz_zip_reader_get_num_files(&zip_); ++index) {
      mz_zip_archive_file_stat stat{};
      if (!mz_zip_reader_file_stat(&zip_, index, &stat)) damaged();
      const std::string name = name_of(index);
      // Archivers add folders, and macOS its own notes on each file.
      if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
      if (!stat.m_is_supported || (stat.m_method != 0 && stat.m_method != MZ_DEFLATED)) {
        refuse(
            "Its entry {} is encrypted, or packed otherwise than by deflate. Save it with "
            "numpy.savez or numpy.savez_compressed.",
            quote(name));
      }
      // Summed, since entries that overlap could multiply a small file without limit.
      if (stat.m_comp_size > size_ - packed ||
          stat.m_uncomp_size > stat.m_comp_size * (stat.m_method == 0 ? 1 : kMaxDeflateRatio)) {
        refuse("Its entry {} claims {}, more than a file of {} can hold.", quote(name),
               describe_bytes(std::max(stat.m_uncomp_size, stat.m_comp_size)),
               describe_bytes(size_));
      }
      packed += stat.m_comp_size;
      found.push_back({index, name, stat.m_uncomp_size});
    }
    return found;
  }

  ExtractStream unpack(const ZipEntry& entry) {
    ExtractStream stream(mz_zip_reader_extract_iter_new(&zip_, entry.index, 0),
                         mz_zip_reader_extract_iter_free);
    if (!stream) damaged();
    return stream;
  }

 private:
  std::string name_of(mz_uint index) {
    std::string name(mz_zip_reader_get_filename(&zip_, index, nullptr, 0), '\0');
    if (name.empty()) damaged();
    mz_zip_reader_get_filename(&zip_, index, name.data(), static_cast<mz_uint>(name.size()));
    name.pop_back();
    return name;
  }

  [[noreturn]] void damaged() {
    refuse("The archive is damaged or cut short ({}).",
           mz_zip_get_error_string(mz_zip_get_last_error(&zip_)));
  }

  mz_zip_archive zip_{};
  std::uint64_t size_;
  ReadAt read_;
};

/// One entry's bytes, in order.
class EntryStream {
 public:
  EntryStream(std::shared_ptr<Archive> archive, ZipEntry entry)
      : archive_(std::move(archive)), entry_(std::move(entry)) {}

  /// Frees the buffers until the next read. They take up to 100 KiB, however small the entry is.
  void pause() { stream_.reset(); }

  void read(void* to, std::size_t count) {
    if (count == 0) return;
    if (!stream_) resume();
    pull_all(to, count);
    done_ += count;
    if (done_ < entry_.size) return;
    // miniz compares the checksum only once it has met the end of the stream.
    char extra = 0;
    if (pull(&extra, 1) != 0 || !mz_zip_reader_extract_iter_free(stream_.release())) {
      refuse("Its data is damaged: the checksum is wrong.");
    }
  }

 private:
  void resume() {
    stream_ = archive_->unpack(entry_);
    std::string header(done_, '\0');
    if (done_ > 0) pull_all(header.data(), header.size());
  }

  void pull_all(void* to, std::size_t count) {
    if (pull(to, count) != count) refuse("Its data is damaged or cut short.");
  }

  std::size_t pull(void* to, std::size_t count) {
    return mz_zip_reader_extract_iter_read(stream_.get(), to, count);
  }

  std::shared_ptr<Archive> archive_;
  ZipEntry entry_;
  ExtractStream stream_{nullptr, mz_zip_reader_extract_iter_free};
  std::uint64_t done_ = 0;
};

OpenTensor open_entry(const std::shared_ptr<Archive>& archive, const ZipEntry& entry) {
  const auto with_name = [name = entry.name](const auto& read) {
    try {
      return read();
    } catch (const Error& error) {
      fail(error.code(), "Entry {}: {}", quote(name), error.what());
    }
  };
  const auto stream = std::make_shared<EntryStream>(archive, entry);
  OpenTensor tensor = with_name([&] {
    return open_npy(entry.size, [stream](void* to, std::size_t count) { stream->read(to, count); });
  });
  stream->pause();
  const bool suffixed = entry.name.ends_with(".npy") || entry.name.ends_with(".NPY");
  tensor.name = entry.name.substr(0, entry.name.size() - (suffixed ? 4 : 0));
  return guarded(std::move(tensor), with_name);
}

// miniz's writer refuses a name that starts with '/', as the outputs of PyTorch's exports do.
// Every record here is zip64, so that a file above 4 GiB takes the same path as a small one.

constexpr std::uint16_t kZip64Version = 45;
constexpr std::uint16_t kUtf8Flag = 0x800;
constexpr std::uint16_t kZip64Tag = 1;
constexpr std::uint16_t kStored = 0;
constexpr std::uint32_t kFirstDate = 0x210000;  // 1980-01-01: equal results give equal files.
constexpr std::uint16_t kNone16 = 0;
constexpr std::uint32_t kNone32 = 0;
constexpr std::uint16_t kSeeZip64Count = 0xffff;
constexpr std::uint32_t kSeeZip64 = 0xffffffff;
constexpr std::uint64_t kChecksumBlockBytes = 1U << 20U;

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

std::vector<NamedTensor> read_npz(std::string_view bytes) {
  const auto archive = std::make_shared<Archive>(
      bytes.size(), [bytes](std::uint64_t offset, void* to, std::size_t count) -> std::size_t {
        return offset < bytes.size() ? bytes.copy(static_cast<char*>(to), count, offset) : 0;
      });
  const auto entries = archive->entries();
  std::uint64_t unpacked = 0;
  for (const auto& entry : entries) unpacked += entry.size;
  if (unpacked > kMaxFileBytes) {
    refuse("It unpacks to more than the limit of {}.", describe_bytes(kMaxFileBytes));
  }
  std::vector<NamedTensor> tensors;
  for (const auto& entry : entries) {
    const OpenTensor opened = open_entry(archive, entry);
    tensors.push_back({opened.name, opened.read_all()});
  }
  return tensors;
}

std::vector<OpenTensor> open_npz(std::uint64_t size, ReadAt read) {
  const auto archive = std::make_shared<Archive>(size, std::move(read));
  std::vector<OpenTensor> tensors;
  for (const auto& entry : archive->entries()) tensors.push_back(open_entry(archive, entry));
  return tensors;
}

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
  if (offset != entry.checksummed) return;
  entry.checksum = extend_checksum(entry.checksum, bytes);
  entry.checksummed += bytes.size();
}

/// Reads back the parts that were written out of order, to add them to the checksum.
void NpzWriter::finish_checksum(Entry& entry) {
  std::string block;
  for (; entry.checksummed < entry.size; entry.checksummed += block.size()) {
    block.resize(std::min(entry.size - entry.checksummed, kChecksumBlockBytes));
    file_.read_at(entry.start + entry.checksummed, block.data(), block.size());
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
    finish_checksum(entry);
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
