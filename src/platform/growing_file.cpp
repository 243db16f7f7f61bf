#include "platform/growing_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

namespace ortlane::platform {

// Not blocking, or opening a pipe would wait for a reader.
GrowingFile::GrowingFile(const std::filesystem::path& path, std::string_view ending)
    : ending_(ending),
      descriptor_(
          ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category());
}

GrowingFile::~GrowingFile() { ::close(descriptor_); }

bool GrowingFile::write_at(std::size_t offset, std::string_view bytes) const {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t written =
        ::pwrite(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) done += static_cast<std::size_t>(written);
  }
  return true;
}

void GrowingFile::append(std::string_view part) {
  if (write_at(size_, std::string(part).append(ending_))) {
    size_ += part.size();
    return;
  }
  const int error = errno;
  if (::ftruncate(descriptor_, static_cast<off_t>(size_)) == 0) write_at(size_, ending_);
  throw std::system_error(error, std::generic_category());
}

}  // namespace ortlane::platform
