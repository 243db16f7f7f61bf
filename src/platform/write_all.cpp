#include "platform/write_all.h"

#include <unistd.h>

#include <cerrno>

namespace ortlane::platform {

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

}  // namespace ortlane::platform
