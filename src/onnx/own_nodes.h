#pragma once

// How a graph names a node that a kernel of ours computes. No file holds one.

#include <string_view>

#include "ortlane/dtype.h"

namespace ortlane::onnx {

/// One that ONNX Runtime knows and leaves empty. It would add a new one to a table that other
/// threads' loads read without a lock.
inline constexpr const char* kOwnDomain = "com.microsoft.experimental";
/// The attribute that gives the node's place among its blueprint's `own_nodes`.
inline constexpr const char* kOwnIndex = "index";

/// Its inputs and its one output all have this type, which is float32 or float16. The output of one
/// that only checks is its input, in the same memory.
constexpr const char* own_operator(DType dtype, bool only_checks) {
  if (dtype == DType::float16) return only_checks ? "OrtlaneCheck16" : "OrtlaneKernel16";
  return only_checks ? "OrtlaneCheck32" : "OrtlaneKernel32";
}

constexpr bool is_own_operator(std::string_view op) {
  return op.starts_with("OrtlaneKernel") || op.starts_with("OrtlaneCheck");
}

}  // namespace ortlane::onnx
