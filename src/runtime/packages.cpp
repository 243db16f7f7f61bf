#include "runtime/packages.h"

#include <algorithm>
#include <mutex>
#include <sstream>

#include "ortlane/runtime.h"
#include "platform/fork.h"
#include "platform/process.h"

namespace ortlane {
namespace {

namespace fs = std::filesystem;

platform::ForkSafeMutex given_mutex;
std::vector<fs::path> given_folders;

/// The installation that the first `python3` on the PATH belongs to.
std::optional<fs::path> python_on_path() {
  std::istringstream folders(platform::environment("PATH").value_or(""));
  std::error_code ignored;
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (folder.starts_with('/') && fs::exists(fs::path(folder) / "python3", ignored)) {
      return (fs::path(folder) / "..").lexically_normal();
    }
  }
  return std::nullopt;
}

std::vector<fs::path> prefixes() {
  std::vector<fs::path> found{platform::executable_path().parent_path().parent_path()};
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = platform::environment(name)) found.emplace_back(*prefix);
  }
  if (const auto prefix = python_on_path()) {
    found.push_back(*prefix);
    found.push_back(*prefix / "local");  // Where Debian's pip installs.
  }
  if (const auto home = platform::environment("HOME")) found.push_back(fs::path(*home) / ".local");
  return found;
}

}  // namespace

void add_package_folder(const fs::path& folder) {
  const std::lock_guard lock(given_mutex);
  if (std::ranges::find(given_folders, folder) == given_folders.end()) {
    given_folders.push_back(folder);
  }
}

std::vector<fs::path> entries_starting(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator();
       at.increment(error)) {
    if (at->path().filename().string().starts_with(prefix)) entries.push_back(at->path());
  }
  std::ranges::sort(entries, std::greater{},
                    [](const fs::path& entry) { return std::pair(entry.native().size(), entry); });
  return entries;
}

std::vector<fs::path> package_folders() {
  if (const std::lock_guard lock(given_mutex); !given_folders.empty()) return given_folders;
  std::vector<fs::path> folders;
  std::error_code ignored;
  for (const auto& prefix : prefixes()) {
    for (const auto& python : entries_starting(prefix / "lib", "python3")) {
      for (const auto& folder : {python / "site-packages", python / "dist-packages"}) {
        if (fs::is_directory(folder, ignored) &&
            std::ranges::find(folders, folder) == folders.end()) {
          folders.push_back(folder);
        }
      }
    }
  }
  return folders;
}

}  // namespace ortlane
