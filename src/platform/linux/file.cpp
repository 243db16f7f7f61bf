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
#include <system_error>

#include "platform/linux/descriptors.h"

namespace ortlane::platform {
namespace {

FileStamp stamp_of(const struct stat& status) {
  const auto nanoseconds = [](timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; };
  return {status.st_dev, status.st_ino, status.st_size, nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

struct stat status_of(const File& file) {
  struct stat status{};
  checked(fstat(descriptor_of(file), &status));
  return status;
}

bool set_lock(const File& file, std::uint64_t byte, short type) {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = static_cast<off_t>(byte);
  range.l_len = 1;
  return fcntl(descriptor_of(file), F_OFD_SETLK, &range) == 0;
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
  return stamp_of(status);
}

std::filesystem::path real_path(const std::filesystem::path& path, std::error_code& error) {
  return std::filesystem::canonical(path, error);
}

bool has_trusted_owner(const std::filesystem::path& file, const std::filesystem::path& trusted) {
  struct stat found{};
  struct stat like{};
  if (stat(file.c_str(), &found) != 0) return false;
  stat(trusted.c_str(), &like);
  return found.st_uid == like.st_uid || found.st_uid == geteuid() || found.st_uid == 0;
}

File File::open(const std::filesystem::path& path) {
  File file(checked(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
  const struct stat status = status_of(file);
  if (!S_ISREG(status.st_mode)) {
    throw std::system_error(S_ISDIR(status.st_mode) ? EISDIR : ESPIPE, std::generic_category());
  }
  return file;
}

File File::in_memory() { return File(checked(memfd_create("ortlane", MFD_CLOEXEC))); }

// Without O_NONBLOCK, opening a pipe would wait for a reader.
File File::create(const std::filesystem::path& path) {
  return File(
      checked(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666)));
}

File File::written_by(const std::function<void(const std::filesystem::path&)>& write) {
  File file = in_memory();
  write(path_of(file));
  return file;
}

File::~File() {
  if (handle_ != kNoHandle) close(descriptor_of(*this));
}

std::optional<File> File::reopen_direct() const {
  File direct(::open(path_of(*this).c_str(), O_RDONLY | O_CLOEXEC | O_DIRECT));
  // Some file systems allow the flag and refuse the read.
  alignas(kDirectAlignment) std::array<char, kDirectAlignment> block{};
  if (direct.handle_ == kNoHandle ||
      pread(descriptor_of(direct), block.data(), block.size(), 0) < 0) {
    return std::nullopt;
  }
  return direct;
}

std::size_t File::read(std::uint64_t offset, void* to, std::size_t bytes) const {
  std::size_t done = 0;
  while (done < bytes) {
    const ssize_t got = pread(descriptor_of(*this), static_cast<char*>(to) + done, bytes - done,
                              static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    // A direct read that has met the end of the file is no longer aligned.
    if (got == 0 || (got < 0 && errno == EINVAL && done > 0)) break;
    checked(got < 0 ? -1 : 0);
    done += static_cast<std::size_t>(got);
  }
  return done;
}

void File::write(std::uint64_t offset, std::string_view bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t written = pwrite(descriptor_of(*this), &bytes[done], bytes.size() - done,
                                   static_cast<off_t>(offset + done));
    if (written < 0 && errno != EINTR) checked(-1);
    if (written > 0) done += static_cast<std::size_t>(written);
  }
}

void File::resize(std::uint64_t bytes) const {
  checked(ftruncate(descriptor_of(*this), static_cast<off_t>(bytes)));
}

File::Attributes File::attributes() const {
  const struct stat status = status_of(*this);
  return {status.st_mode, status.st_uid, status.st_gid, status.st_nlink};
}

bool File::has_writer() const {
  // A writer that comes while the lease is held sends a signal. SIGIO, the default, would kill.
  if (fcntl(descriptor_of(*this), F_SETSIG, SIGURG) != 0) return false;
  if (fcntl(descriptor_of(*this), F_SETLEASE, F_RDLCK) != 0) {
    return errno == EAGAIN && !is_on_a_network(descriptor_of(*this));
  }
  fcntl(descriptor_of(*this), F_SETLEASE, F_UNLCK);
  return false;
}

FileStamp File::stamp() const { return stamp_of(status_of(*this)); }

bool File::is_cold() const {
  constexpr std::size_t kSamples = 64;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const auto bytes = static_cast<std::size_t>(stamp().size);
  void* mapped = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor_of(*this), 0);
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
  fdatasync(descriptor_of(*this));
  posix_fadvise(descriptor_of(*this), 0, 0, POSIX_FADV_DONTNEED);
}

bool has_nvidia_fs() { return access("/proc/driver/nvidia-fs", F_OK) == 0; }

FileLock::FileLock(const std::filesystem::path& file, std::uint64_t byte)
    : file_(checked(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666))),
      byte_(byte) {}

// Closing is not enough while a forked child has the descriptor.
FileLock::~FileLock() { set_lock(file_, byte_, F_UNLCK); }

bool FileLock::try_lock() {
  if (set_lock(file_, byte_, F_WRLCK)) return true;
  if (errno == EAGAIN || errno == EACCES || errno == EINTR) return false;
  throw std::system_error(last_error());
}

}  // namespace ortlane::platform
