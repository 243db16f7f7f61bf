// miniz's writer refuses a name that starts with '/', as the outputs of PyTorch's exports do.
// Every record here is zip64, so that a file above 4 GiB takes the same path as a small one.

#include <miniz.h>

#include <initializer_list>

#include "io/checks.h"
#include "io/npy.h"
#include "io/npz.h"
#include "io/unicode.h"
#include "platform/atomic_file.h"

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

/// The fields in order, each as wide as its type.
template <class... Fields>
std::string record(Fields... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  return bytes;
}

class ZipWriter {
 public:
  explicit ZipWriter(const std::filesystem::path& path) : file_(path) {}

  void add(const std::string& name, std::initializer_list<std::string_view> parts) {
    if (name.size() > UINT16_MAX) refuse("A name of {} bytes is too long for .npz.", name.size());
    std::uint64_t size = 0;
    mz_ulong checksum = MZ_CRC32_INIT;
    for (const auto part : parts) {
      if (part.empty()) continue;  // miniz starts the sum again at a null pointer.
      size += part.size();
      checksum =
          mz_crc32(checksum, reinterpret_cast<const unsigned char*>(part.data()), part.size());
    }
    // Python gives up on the whole archive if a name that is flagged as UTF-8 is not.
    const std::string common = record(kZip64Version, from_utf8(name) ? kUtf8Flag : kNone16, kStored,
                                      kFirstDate, static_cast<std::uint32_t>(checksum), kSeeZip64,
                                      kSeeZip64, static_cast<std::uint16_t>(name.size()));
    directory_ += "PK\1\2" + record(kZip64Version) + common +
                  record(std::uint16_t{28}, kNone16, kNone16, kNone16, kNone32, kSeeZip64) + name +
                  record(kZip64Tag, std::uint16_t{24}, size, size, offset_);
    write("PK\3\4" + common + record(std::uint16_t{20}) + name +
          record(kZip64Tag, std::uint16_t{16}, size, size));
    for (const auto part : parts) write(part);
    ++count_;
  }

  void finish() {
    const std::uint64_t start = offset_;
    write(directory_);
    // NumPy knows an empty archive only by the plain end record at its very start.
    if (count_ == 0) {
      write("PK\5\6" + std::string(18, '\0'));
    } else {
      write("PK\6\6" +
            record(std::uint64_t{44}, kZip64Version, kZip64Version, kNone32, kNone32, count_,
                   count_, offset_ - start, start) +
            "PK\6\7" + record(kNone32, offset_, std::uint32_t{1}) + "PK\5\6" +
            record(kNone32, kSeeZip64Count, kSeeZip64Count, kSeeZip64, kSeeZip64, kNone16));
    }
    file_.commit();
  }

 private:
  void write(std::string_view bytes) {
    file_.write(bytes);
    offset_ += bytes.size();
  }

  platform::AtomicFile file_;
  std::string directory_;
  std::uint64_t offset_ = 0;
  std::uint64_t count_ = 0;
};

}  // namespace

void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors) {
  ZipWriter zip(path);
  for (const auto& named : tensors) {
    const auto [header, data] = encode_npy(named.tensor);
    zip.add(named.name + ".npy",
            {header, {static_cast<const char*>(data.data()), data.size_bytes()}});
  }
  zip.finish();
}

}  // namespace ortlane::io
