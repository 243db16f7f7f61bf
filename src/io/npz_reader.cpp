#include <miniz.h>

#include <algorithm>
#include <memory>

#include "io/checks.h"
#include "io/npy.h"
#include "io/npz.h"

namespace ortlane::io {
namespace {

// Deflate's best case is two bits for a run of 258 bytes.
constexpr std::uint64_t kMaxDeflateRatio = 1032;

struct Entry {
  mz_uint index = 0;
  std::string name;
  std::uint64_t size = 0;
};

using Unpacking =
    std::unique_ptr<mz_zip_reader_extract_iter_state, decltype(&mz_zip_reader_extract_iter_free)>;

class Archive {
 public:
  Archive(std::uint64_t size, ReadAt read) : size_(size), read_(std::move(read)) {
    // Not mz_zip_reader_init_mem: there, miniz waits for ever for the rest of a cut stream.
    zip_.m_pIO_opaque = &read_;
    zip_.m_pRead = [](void* opaque, mz_uint64 offset, void* to, std::size_t count) {
      return (*static_cast<const ReadAt*>(opaque))(offset, to, count);
    };
    if (!mz_zip_reader_init(&zip_, size, MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY)) damaged();
  }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { mz_zip_reader_end(&zip_); }

  /// Checks what every entry claims before any is unpacked.
  std::vector<Entry> entries() {
    std::vector<Entry> found;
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

  Unpacking unpack(const Entry& entry) {
    Unpacking stream(mz_zip_reader_extract_iter_new(&zip_, entry.index, 0),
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
  EntryStream(std::shared_ptr<Archive> archive, Entry entry)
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
  Entry entry_;
  Unpacking stream_{nullptr, mz_zip_reader_extract_iter_free};
  std::uint64_t done_ = 0;
};

OpenTensor open_entry(const std::shared_ptr<Archive>& archive, const Entry& entry) {
  const auto naming_it = [name = entry.name](const auto& read) {
    try {
      return read();
    } catch (const Error& error) {
      fail(error.code(), "Entry {}: {}", quote(name), error.what());
    }
  };
  const auto stream = std::make_shared<EntryStream>(archive, entry);
  OpenTensor tensor = naming_it([&] {
    return open_npy(entry.size, [stream](void* to, std::size_t count) { stream->read(to, count); });
  });
  stream->pause();
  const bool suffixed = entry.name.ends_with(".npy") || entry.name.ends_with(".NPY");
  tensor.name = entry.name.substr(0, entry.name.size() - (suffixed ? 4 : 0));
  return guarded(std::move(tensor), naming_it);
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

}  // namespace ortlane::io
