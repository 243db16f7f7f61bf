#include "platform/folders.h"

#include <algorithm>
#include <optional>
#include <sstream>

#include "core/text.h"
#include "platform/library.h"
#include "platform/process.h"
#include "platform/system.h"

namespace ortlane::platform {
namespace {

namespace fs = std::filesystem;

constexpr char kListSeparator = kIsWindows ? ';' : ':';

std::optional<fs::path> path_in_variable(const char* name) {
  const auto value = environment(name);
  return value ? std::optional(path_from_utf8(*value)) : std::nullopt;
}

/// The folders that may each be a Python installation or a virtual environment.
std::vector<fs::path> python_prefixes() {
  const fs::path own_folder = executable_path().parent_path();
  std::vector<fs::path> found{own_folder.parent_path()};
  // Windows has python.exe at the top of an installation, and in Scripts in a virtual environment.
  if (kIsWindows) found.push_back(own_folder);
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = path_in_variable(name)) found.push_back(*prefix);
  }
  std::error_code ignored;
  for (const fs::path& folder : folders_on_path()) {
    if (!fs::exists(folder / (kIsWindows ? "python.exe" : "python3"), ignored)) continue;
    const fs::path above = (folder / "..").lexically_normal();
    found.push_back(above);
    found.push_back(kIsWindows ? folder : above / "local");  // Debian's pip installs in local.
    break;
  }
  if (const auto home = path_in_variable(kIsWindows ? "APPDATA" : "HOME")) {
    found.push_back(*home / (kIsWindows ? "Python" : ".local"));
  }
  return found;
}

/// The folders of a prefix that may hold site-packages.
std::vector<fs::path> python_libraries_in(const fs::path& prefix) {
  if (!kIsWindows) return entries_starting(prefix / "lib", "python3");
  std::vector<fs::path> folders = entries_starting(prefix, "Python3");
  folders.insert(folders.begin(), prefix / "Lib");
  return folders;
}

}  // namespace

std::vector<fs::path> entries_starting(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator();
       at.increment(error)) {
    if (to_utf8(at->path().filename()).starts_with(prefix)) entries.push_back(at->path());
  }
  std::ranges::sort(entries, std::greater{},
                    [](const fs::path& entry) { return std::pair(entry.native().size(), entry); });
  return entries;
}

std::vector<fs::path> folders_on_path() {
  std::istringstream list(environment("PATH").value_or(""));
  std::vector<fs::path> folders;
  for (std::string entry; std::getline(list, entry, kListSeparator);) {
    if (fs::path folder = path_from_utf8(entry); folder.is_absolute()) {
      folders.push_back(std::move(folder));
    }
  }
  return folders;
}

fs::path user_cache_folder() {
  if (auto folder = path_in_variable(kIsWindows ? "LOCALAPPDATA" : "XDG_CACHE_HOME")) {
    return *folder;
  }
  const auto home = path_in_variable(kIsWindows ? "USERPROFILE" : "HOME");
  return home ? *home / ".cache" : fs::path();
}

std::vector<fs::path> python_package_folders() {
  std::vector<fs::path> folders;
  std::error_code ignored;
  for (const fs::path& prefix : python_prefixes()) {
    for (const fs::path& python : python_libraries_in(prefix)) {
      for (const fs::path& folder : {python / "site-packages", python / "dist-packages"}) {
        if (fs::is_directory(folder, ignored) && std::ranges::count(folders, folder) == 0) {
          folders.push_back(folder);
        }
      }
    }
  }
  return folders;
}

std::vector<fs::path> nvidia_folders_in(const fs::path& packages) {
  std::vector<fs::path> folders;
  for (const fs::path& package : entries_starting(packages / "nvidia", "")) {
    if (kIsWindows) folders.push_back(package / "bin" / "x86_64");  // From CUDA 13 on.
    folders.push_back(package / (kIsWindows ? "bin" : "lib"));
  }
  folders.push_back(packages / "tensorrt_libs");
  // PyTorch for Windows carries its own copies, and installs none of NVIDIA's packages.
  if (kIsWindows) folders.push_back(packages / "torch" / "lib");
  return folders;
}

std::vector<fs::path> cuda_toolkit_folders() {
  std::vector<fs::path> folders;
  for (const char* name : {"CUDA_HOME", "CUDA_PATH"}) {
    const auto home = path_in_variable(name);
    if (!home) continue;
    if (kIsWindows) folders.push_back(*home / "bin" / "x64");  // From CUDA 13 on.
    folders.push_back(*home / (kIsWindows ? "bin" : "lib64"));
  }
  if (!kIsWindows) folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

std::pair<std::string, std::string> library_search_variable(const std::vector<fs::path>& folders) {
  const char* const name = kIsWindows ? "PATH" : "LD_LIBRARY_PATH";
  std::vector<std::string> entries;
  if (const auto given = environment(name)) entries.push_back(*given);
  for (const fs::path& folder : folders) entries.push_back(to_utf8(folder));
  return {name, join(entries, {&kListSeparator, 1})};
}

// Windows has no device with a path that exists, but opening a folder as a file fails there.
fs::path unreadable_file() {
  if (!kIsWindows) return "/dev/null";
  return path_in_variable("SystemRoot").value_or("C:\\Windows") / "System32";
}

fs::path childless_path() { return kIsWindows ? own_binary() : "/dev/null"; }

}  // namespace ortlane::platform
