#include "platform/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "core/text.h"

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
  draft_ = target_.parent_path() / format(".ortlane-{:08x}{:08x}.tmp", random(), random());
  const mode_t mode = exists ? existing.st_mode & 0777U : 0666U;
  descriptor_ = ::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) refuse(errno);
  // Undoes the umask. A file system without permissions refuses, which loses nothing.
  if (exists) ::fchmod(descriptor_, mode);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!draft_.empty()) ::unlink(draft_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) refuse(errno);
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void AtomicFile::commit() {
  // Without this, a power cut could keep the rename and lose the content.
  if (::fsync(descriptor_) != 0) refuse(errno);
  if (::close(std::exchange(descriptor_, -1)) != 0) refuse(errno);
  if (std::rename(draft_.c_str(), target_.c_str()) != 0) refuse(errno);
  draft_.clear();
}

void AtomicFile::refuse(int error) const {
  const bool bad_path = error == ENOENT || error == ENOTDIR || error == EACCES || error == EROFS ||
                        error == ELOOP || error == ENAMETOOLONG;
  fail(bad_path ? ErrorCode::invalid_argument : ErrorCode::runtime, "Cannot write {}: {}.",
       quote(path_.string()),
       error == ENOENT ? "its folder does not exist" : std::generic_category().message(error));
}

}  // namespace ortlane::platform
