#include "platform/temporary_folder.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

namespace ortlane::platform {
namespace {

std::filesystem::path folder_in_memory() {
  constexpr const char* kFolder = "/dev/shm";
  struct statfs system{};
  if (statfs(kFolder, &system) == 0 && system.f_type == TMPFS_MAGIC) return kFolder;
  throw std::system_error(ENOTSUP, std::generic_category(), "/dev/shm is not a tmpfs");
}

}  // namespace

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
