#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ortlane {

/// The copy of ONNX Runtime that this process uses.
struct RuntimeInfo {
  std::string version;
  std::filesystem::path path;
  bool has_cuda = false;
  std::vector<std::string> providers{};  ///< Those built in, such as "CPUExecutionProvider".
};

/// Loads ONNX Runtime on first use. Throws `unavailable`, saying where it looked and what to type,
/// and searches again at the next call.
const RuntimeInfo& runtime_info();

/// Whether that copy is a release before 1.`minor`.
bool runtime_is_before(int minor);

}  // namespace ortlane
