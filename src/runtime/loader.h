#pragma once

#include <filesystem>
#include <string>
#include <vector>

struct OrtSessionOptions;

namespace ortlane {

/// The copy of ONNX Runtime that this process uses.
struct RuntimeInfo {
  std::string version;
  /// For the copy inside Python's module, the library of the same build that lies beside it.
  std::filesystem::path path;
  bool has_cuda = false;
  std::vector<std::string> providers{};  ///< Those built in, such as "CPUExecutionProvider".
  bool is_pythons = false;               ///< It is the copy inside Python's `onnxruntime` module.
};

/// Loads ONNX Runtime on first use. Throws `unavailable`, saying where it looked and what to type,
/// and searches again at the next call.
const RuntimeInfo& runtime_info();

/// Whether that copy is a release before 1.`minor`.
bool runtime_is_before(int minor);

/// The file beside that copy that would hold a provider, such as "cuda".
std::filesystem::path provider_library(std::string_view provider);

namespace ort {

/// Sends a session's messages to our log where Python has made the environment, with its logger.
void forward_log(OrtSessionOptions* options);

}  // namespace ort
/// The Python package folders that may hold ONNX Runtime and NVIDIA's libraries: those given to
/// `add_package_folder`, or if there are none, those of the Python environments in reach.
std::vector<std::filesystem::path> package_folders();

}  // namespace ortlane
