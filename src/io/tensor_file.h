#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "io/named_tensor.h"

namespace ortlane::io {

/// Reads a .npy, .npz, .pb or .json file, or a pipe. No two of the tensors have the same name.
std::vector<NamedTensor> read_tensor_file(const std::filesystem::path& path);

/// Such as ".npz", in lower case.
std::string extension_of(const std::filesystem::path& path);

}  // namespace ortlane::io
