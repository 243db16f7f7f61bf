#include "platform/output_files.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

#include "platform/linux/descriptors.h"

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
  if (!exists && errno != ENOENT) refuse(last_error());
  if (exists && !S_ISREG(existing.st_mode)) refuse_irregular();
  // A rename would replace a file that its owner has made read-only.
  if (exists && ::access(target_.c_str(), W_OK) != 0) refuse(last_error());

  temporary_ = temporary_beside(target_);
  int descriptor = -1;
  const mode_t mode = exists ? existing.st_mode & 0777U : 0666U;
  // A file opened with O_TMPFILE can be given a name only through /proc.
  if (::access("/proc/self/fd", X_OK) == 0) {
    const auto folder = target_.has_parent_path() ? target_.parent_path() : ".";
    descriptor = ::open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
  }
  has_name_ = descriptor < 0;
  if (has_name_)
    descriptor = ::open(temporary_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) refuse(last_error());
  file_.emplace(descriptor);
  // Undoes the umask. A file system without permissions refuses, which loses nothing.
  if (exists) ::fchmod(descriptor, mode);
}

AtomicFile::~AtomicFile() {
  if (has_name_) ::unlink(temporary_.c_str());
}

void AtomicFile::reserve(std::uint64_t offset, std::uint64_t bytes) {
  if (::fallocate(descriptor_of(*file_), 0, static_cast<off_t>(offset),
                  static_cast<off_t>(bytes)) == 0)
    return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) refuse(last_error());
}

void AtomicFile::commit() {
  // Without `fsync`, a power cut could keep the rename and lose the content.
  if (::fsync(descriptor_of(*file_)) != 0) refuse(last_error());
  // `linkat` cannot replace a file, so link to the temporary name and then rename.
  if (!has_name_ && ::linkat(AT_FDCWD, path_of(*file_).c_str(), AT_FDCWD, temporary_.c_str(),
                             AT_SYMLINK_FOLLOW) != 0) {
    refuse(last_error());
  }
  has_name_ = true;
  file_.reset();
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) refuse(last_error());
  has_name_ = false;
}

void create_private_folder(const std::filesystem::path& folder) {
  if (create_directories(folder)) permissions(folder, std::filesystem::perms::owner_all);
}

TemporaryFolder::TemporaryFolder(Medium medium) {
  const auto parent =
      medium == Medium::memory ? folder_in_memory() : std::filesystem::temp_directory_path();
  std::string name = parent / "ortlane-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), name);
  path_ = name;
}

}  // namespace ortlane::platform
