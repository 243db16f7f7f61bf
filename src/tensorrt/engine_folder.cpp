#include "tensorrt/engine_folder.h"

#include <algorithm>
#include <chrono>
#include <fstream>

#include "core/text.h"
#include "platform/files.h"

namespace ortlane::tensorrt {
namespace {

namespace fs = std::filesystem;

/// What we put there is dated this, in whole seconds so that any file system keeps it exactly.
const auto kLongAgo =
    std::chrono::file_clock::from_sys(std::chrono::sys_seconds(std::chrono::years(30)));

}  // namespace

EngineFolder::EngineFolder(bool in_memory)
    : in_memory_(in_memory),
      folder_(in_memory ? platform::TemporaryFolder::Medium::memory
                        : platform::TemporaryFolder::Medium::any) {}

std::vector<fs::path> EngineFolder::list(Kind kind) const {
  std::vector<fs::path> files;
  for (const auto& entry : fs::directory_iterator(path())) {
    const bool is_timing = entry.path().extension() == ".timing";
    if (entry.is_regular_file() && is_timing == (kind == Kind::timings)) files.push_back(entry);
  }
  return files;
}

void EngineFolder::put(const FileSet& files) {
  for (const auto& [name, content] : files) {
    if (!(std::ofstream(path() / name, std::ios::binary) << content << std::flush)) {
      fail(ErrorCode::runtime, "TensorRT's engine cannot be written to {}. Make room there, or {}.",
           path().string(), in_memory_ ? "load the model from a file" : "set TMPDIR");
    }
    fs::last_write_time(path() / name, kLongAgo);
  }
}

FileSet EngineFolder::read(Kind kind) const {
  FileSet files;
  for (const auto& file : list(kind)) files[file.filename()] = platform::read_file(file);
  return files;
}

bool EngineFolder::remove(Kind kind) {
  const auto files = list(kind);
  for (const auto& file : files) fs::remove(file);
  return !files.empty();
}

bool EngineFolder::was_written(Kind kind) const {
  return std::ranges::any_of(
      list(kind), [](const auto& file) { return fs::last_write_time(file) != kLongAgo; });
}

}  // namespace ortlane::tensorrt
