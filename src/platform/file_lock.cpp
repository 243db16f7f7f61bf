#include "platform/file_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace ortlane::platform {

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
