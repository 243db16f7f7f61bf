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

class Archive {
 public:
  explicit Archive(std::string_view bytes) : bytes_(bytes) {
    // Not mz_zip_reader_init_mem: there, miniz waits for ever for the rest of a cut stream.
    zip_.m_pIO_opaque = &bytes_;
    zip_.m_pRead = [](void* opaque, mz_uint64 offset, void* to, std::size_t count) -> std::size_t {
      const auto& all = *static_cast<const std::string_view*>(opaque);
      return offset < all.size() ? all.copy(static_cast<char*>(to), count, offset) : 0;
    };
    if (!mz_zip_reader_init(&zip_, bytes.size(), MZ_ZIP_FLAG_DO_NOT_SORT_CENTRAL_DIRECTORY)) {
      damaged();
    }
  }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { mz_zip_reader_end(&zip_); }

  /// Checks what every entry claims before any is unpacked.
  std::vector<Entry> entries() {
    std::vector<Entry> found;
    std::uint64_t packed = 0;
    std::uint64_t unpacked = 0;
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
      if (stat.m_comp_size > bytes_.size() - packed ||
          stat.m_uncomp_size > stat.m_comp_size * (stat.m_method == 0 ? 1 : kMaxDeflateRatio)) {
        refuse("Its entry {} claims {}, more than a file of {} can hold.", quote(name),
               describe_bytes(std::max(stat.m_uncomp_size, stat.m_comp_size)),
               describe_bytes(bytes_.size()));
      }
      packed += stat.m_comp_size;
      unpacked += stat.m_uncomp_size;
      if (unpacked > kMaxFileBytes) {
        refuse("It unpacks to more than the limit of {}.", describe_bytes(kMaxFileBytes));
      }
      found.push_back({index, name, stat.m_uncomp_size});
    }
    return found;
  }

  Tensor read(const Entry& entry) {
    std::unique_ptr<mz_zip_reader_extract_iter_state, decltype(&mz_zip_reader_extract_iter_free)>
        stream(mz_zip_reader_extract_iter_new(&zip_, entry.index, 0),
               mz_zip_reader_extract_iter_free);
    if (!stream) damaged();
    const auto pull = [&](void* to, std::size_t count) {
      return mz_zip_reader_extract_iter_read(stream.get(), to, count);
    };
    Tensor tensor = read_npy(entry.size, [&](void* to, std::size_t count) {
      if (count > 0 && pull(to, count) != count) refuse("Its data is damaged or cut short.");
    });
    // miniz compares the checksum only once it has met the end of the stream.
    char extra = 0;
    if (pull(&extra, 1) != 0 || !mz_zip_reader_extract_iter_free(stream.release())) {
      refuse("Its data is damaged: the checksum is wrong.");
    }
    return tensor;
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
  std::string_view bytes_;
};

}  // namespace

std::vector<NamedTensor> read_npz(std::string_view bytes) {
  Archive archive(bytes);
  std::vector<NamedTensor> tensors;
  for (const auto& entry : archive.entries()) {
    const bool suffixed = entry.name.ends_with(".npy") || entry.name.ends_with(".NPY");
    try {
      tensors.push_back(
          {entry.name.substr(0, entry.name.size() - (suffixed ? 4 : 0)), archive.read(entry)});
    } catch (const Error& error) {
      fail(error.code(), "Entry {}: {}", quote(entry.name), error.what());
    }
  }
  return tensors;
}

}  // namespace ortlane::io
