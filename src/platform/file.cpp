#include "platform/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <memory>
#include <system_error>

namespace ortlane::platform {
namespace {

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

/// Network file systems refuse a lease whenever their server has granted none.
bool is_on_a_network(int descriptor) {
  constexpr std::array<std::uint32_t, 3> kNfsCifsAndSmb{NFS_SUPER_MAGIC, 0xff534d42, 0xfe534d42};
  struct statfs system{};
  return fstatfs(descriptor, &system) == 0 &&
         std::ranges::count(kNfsCifsAndSmb, static_cast<std::uint32_t>(system.f_type)) > 0;
}

}  // namespace

std::optional<FileStamp> stamp(const std::filesystem::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return std::nullopt;
  const auto nanoseconds = [](timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; };
  return FileStamp{status.st_dev, status.st_ino, status.st_size, nanoseconds(status.st_mtim),
                   nanoseconds(status.st_ctim)};
}

std::string read_file(const std::filesystem::path& file, std::size_t limit) {
  const auto close = [](std::FILE* open) { static_cast<void>(std::fclose(open)); };
  const std::unique_ptr<std::FILE, decltype(close)> stream(std::fopen(file.c_str(), "rbe"));
  if (!stream) throw std::system_error(errno, std::generic_category());
  std::string content(std::min(limit, static_cast<std::size_t>(std::filesystem::file_size(file))),
                      '\0');
  content.resize(std::fread(content.data(), 1, content.size(), stream.get()));
  if (std::ferror(stream.get()) != 0) throw std::system_error(errno, std::generic_category());
  return content;
}

File File::open(const std::filesystem::path& path) {
  File file(checked(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
  struct stat status{};
  checked(fstat(file.descriptor_, &status));
  if (!S_ISREG(status.st_mode)) {
    throw std::system_error(S_ISDIR(status.st_mode) ? EISDIR : ESPIPE, std::generic_category());
  }
  return file;
}

File File::in_memory() { return File(checked(memfd_create("ortlane", MFD_CLOEXEC))); }

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::optional<File> File::reopen_direct() const {
  File direct(::open(own_path().c_str(), O_RDONLY | O_CLOEXEC | O_DIRECT));
  // Some file systems allow the flag and refuse the read.
  alignas(kDirectAlignment) std::array<char, kDirectAlignment> block{};
  if (direct.descriptor_ < 0 || pread(direct.descriptor_, block.data(), block.size(), 0) < 0) {
    return std::nullopt;
  }
  return direct;
}

std::size_t File::read(std::uint64_t offset, void* to, std::size_t bytes) const {
  std::size_t done = 0;
  while (done < bytes) {
    const ssize_t got = pread(descriptor_, static_cast<char*>(to) + done, bytes - done,
                              static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    // A direct read that has met the end of the file is no longer aligned.
    if (got == 0 || (got < 0 && errno == EINVAL && done > 0)) break;
    checked(got < 0 ? -1 : 0);
    done += static_cast<std::size_t>(got);
  }
  return done;
}

void File::append(std::string_view bytes) const {
  checked(write_all(descriptor_, bytes, stamp().size) ? 0 : -1);
}

File::Attributes File::attributes() const {
  struct stat status{};
  checked(fstat(descriptor_, &status));
  return {status.st_mode, status.st_uid, status.st_gid, status.st_nlink};
}

bool File::has_writer() const {
  // A writer that comes while the lease is held sends a signal. SIGIO, the default, would kill.
  if (fcntl(descriptor_, F_SETSIG, SIGURG) != 0) return false;
  if (fcntl(descriptor_, F_SETLEASE, F_RDLCK) != 0) {
    return errno == EAGAIN && !is_on_a_network(descriptor_);
  }
  fcntl(descriptor_, F_SETLEASE, F_UNLCK);
  return false;
}

FileStamp File::stamp() const {
  const auto found = platform::stamp(own_path());
  checked(found ? 0 : -1);
  return *found;
}

std::filesystem::path File::own_path() const {
  return "/proc/self/fd/" + std::to_string(descriptor_);
}

bool File::is_cold() const {
  constexpr std::size_t kSamples = 64;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const auto bytes = static_cast<std::size_t>(stamp().size);
  void* mapped = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (mapped == MAP_FAILED) return false;
  std::size_t resident = 0;
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    const std::size_t offset = (bytes / kSamples * sample + bytes / kSamples / 2) / page * page;
    unsigned char state = 1;
    mincore(static_cast<char*>(mapped) + offset, 1, &state);
    resident += state & 1U;
  }
  munmap(mapped, bytes);
  return resident < kSamples / 2;
}

void File::drop_from_page_cache() const {
  fdatasync(descriptor_);
  posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED);
}

bool has_nvidia_fs() { return access("/proc/driver/nvidia-fs", F_OK) == 0; }

bool write_all(int descriptor, std::string_view bytes, std::optional<std::uint64_t> offset) {
  for (std::size_t done = 0; done < bytes.size();) {
    const std::size_t left = bytes.size() - done;
    const ssize_t written =
        offset ? ::pwrite(descriptor, &bytes[done], left, static_cast<off_t>(*offset + done))
               : ::write(descriptor, &bytes[done], left);
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) done += static_cast<std::size_t>(written);
  }
  return true;
}

FileLock::FileLock(const std::filesystem::path& file, std::uint64_t byte)
    : descriptor_(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)),
      byte_(byte) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category());
}

FileLock::~FileLock() {
  set(F_UNLCK);  // Closing is not enough while a forked child has the descriptor.
  close(descriptor_);
}

bool FileLock::try_lock() {
  if (set(F_WRLCK)) return true;
  if (errno == EAGAIN || errno == EACCES || errno == EINTR) return false;
  throw std::system_error(errno, std::generic_category());
}

bool FileLock::set(short type) const {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = static_cast<off_t>(byte_);
  range.l_len = 1;
  return fcntl(descriptor_, F_OFD_SETLK, &range) == 0;
}

}  // namespace ortlane::platform
