#include "platform/growing_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>

#include "platform/write_all.h"

namespace ortlane::platform {

// Not blocking, or opening a pipe would wait for a reader.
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

}  // namespace ortlane::platform
