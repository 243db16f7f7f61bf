#include "platform/output_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <system_error>
#include <utility>

#include "core/text.h"
#include "platform/file.h"

namespace ortlane::platform {
namespace {

/// Unlike `canonical`, this follows a link to a file that does not exist yet.
std::filesystem::path follow_links(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  for (int count = 0; count < kMaxLinks; ++count) {
    const auto next = std::filesystem::read_symlink(path, error);
    if (error) break;
    path = path.parent_path() / next;
  }
  return path;
}

std::filesystem::path folder_in_memory() {
  constexpr const char* kFolder = "/dev/shm";
  struct statfs system{};
  if (statfs(kFolder, &system) == 0 && system.f_type == TMPFS_MAGIC) return kFolder;
  throw std::system_error(ENOTSUP, std::generic_category(), "/dev/shm is not a tmpfs");
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)), target_(follow_links(path_)) {
  struct stat existing{};
  const bool exists = ::stat(target_.c_str(), &existing) == 0;
  if (!exists && errno != ENOENT) refuse(errno);
  if (exists && !S_ISREG(existing.st_mode)) {
    fail(ErrorCode::invalid_argument, "Cannot write {}: it is not a regular file.",
         quote(path_.string()));
  }
  // A rename would replace a file that its owner has made read-only.
  if (exists && ::access(target_.c_str(), W_OK) != 0) refuse(errno);

  // Beside the target, because a rename is atomic only within one file system.
  std::random_device random;
  temporary_ = target_.parent_path() / format(".ortlane-{:08x}{:08x}.tmp", random(), random());
  const mode_t mode = exists ? existing.st_mode & 0777U : 0666U;
  // A file opened with O_TMPFILE can be given a name only through /proc.
  if (::access("/proc/self/fd", X_OK) == 0) {
    const auto folder = target_.has_parent_path() ? target_.parent_path() : ".";
    descriptor_ = ::open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
  }
  has_name_ = descriptor_ < 0;
  if (has_name_)
    descriptor_ = ::open(temporary_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) refuse(errno);
  // Undoes the umask. A file system without permissions refuses, which loses nothing.
  if (exists) ::fchmod(descriptor_, mode);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (has_name_) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  write_at(written_, bytes);
  written_ += bytes.size();
}

void AtomicFile::write_at(std::uint64_t offset, std::string_view bytes) {
  if (!write_all(descriptor_, bytes, offset)) refuse(errno);
}

void AtomicFile::read_at(std::uint64_t offset, char* to, std::size_t bytes) const {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count =
        ::pread(descriptor_, to + done, bytes - done, static_cast<off_t>(offset + done));
    if (count == 0 || (count < 0 && errno != EINTR)) refuse(count == 0 ? EIO : errno);
    if (count > 0) done += count;
  }
}

void AtomicFile::reserve(std::uint64_t offset, std::uint64_t bytes) {
  if (::fallocate(descriptor_, 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)) == 0)
    return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) refuse(errno);
}

void AtomicFile::commit() {
  // Without `fsync`, a power cut could keep the rename and lose the content.
  if (::fsync(descriptor_) != 0) refuse(errno);
  // `linkat` cannot replace a file, so link to the temporary name and then rename.
  if (!has_name_ && ::linkat(AT_FDCWD, format("/proc/self/fd/{}", descriptor_).c_str(), AT_FDCWD,
                             temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    refuse(errno);
  }
  has_name_ = true;
  if (::close(std::exchange(descriptor_, -1)) != 0) refuse(errno);
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) refuse(errno);
  has_name_ = false;
}

void AtomicFile::refuse(int error) const {
  const bool bad_path = error == ENOENT || error == ENOTDIR || error == EACCES || error == EROFS ||
                        error == ELOOP || error == ENAMETOOLONG;
  fail(bad_path ? ErrorCode::invalid_argument : ErrorCode::runtime, "Cannot write {}: {}.",
       quote(path_.string()),
       error == ENOENT ? "its folder does not exist" : std::generic_category().message(error));
}

// Without O_NONBLOCK, opening a pipe would wait for a reader.
GrowingFile::GrowingFile(const std::filesystem::path& path, std::string_view ending)
    : ending_(ending),
      descriptor_(
          ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category());
}

GrowingFile::~GrowingFile() { ::close(descriptor_); }

void GrowingFile::append(std::string_view part) {
  if (write_all(descriptor_, std::string(part).append(ending_), size_)) {
    size_ += part.size();
    return;
  }
  const int error = errno;
  if (::ftruncate(descriptor_, static_cast<off_t>(size_)) == 0) {
    write_all(descriptor_, ending_, size_);
  }
  throw std::system_error(error, std::generic_category());
}

TemporaryFolder::TemporaryFolder(Medium medium) {
  const auto parent =
      medium == Medium::memory ? folder_in_memory() : std::filesystem::temp_directory_path();
  std::string name = parent / "ortlane-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ortlane::platform
