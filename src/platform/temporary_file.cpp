#include "platform/temporary_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

#include "platform/write_all.h"

namespace ortlane::platform {

std::unique_ptr<TemporaryFile> TemporaryFile::holding(std::string_view content) {
  std::error_code error;
  std::string name = std::filesystem::temp_directory_path(error) / "ortlane-XXXXXX";
  const int descriptor = error ? -1 : mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  std::unique_ptr<TemporaryFile> file(new TemporaryFile(name));
  const bool written = write_all(descriptor, content);
  return close(descriptor) == 0 && written ? std::move(file) : nullptr;
}

TemporaryFile::~TemporaryFile() { unlink(path_.c_str()); }

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "ortlane-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ortlane::platform
