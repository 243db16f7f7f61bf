#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "io/open_tensor.h"

namespace ortlane::io {

enum class Reading {
  at_once,
  on_demand,  ///< Of a .npy or .npz file that is no pipe, only the headers are read for now.
};

/// Reads a .npy, .npz, .pb or .json file, or a pipe. No two of the tensors have the same name.
std::vector<OpenTensor> open_tensor_file(const std::filesystem::path& path, Reading reading);

/// Such as ".npz", in lower case.
std::string extension_of(const std::filesystem::path& path);

}  // namespace ortlane::io
