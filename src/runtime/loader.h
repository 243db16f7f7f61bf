#pragma once

#include <filesystem>
#include <string>

namespace ortlane {

/// The copy of ONNX Runtime that this process uses.
struct RuntimeInfo {
  std::string version;
  std::filesystem::path path;
  bool has_cuda = false;
};

/// Loads ONNX Runtime on first use. Throws `unavailable`, saying where it looked and what to type,
/// and searches again at the next call.
const RuntimeInfo& runtime_info();

}  // namespace ortlane
