#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/formats.h"
#include "ortlane/port.h"
#include "ortlane/value.h"

namespace ortlane::io {

enum class Reading {
  at_once,
  on_demand,  ///< Reads only the headers of a .npy or .npz file for now, unless it is a pipe.
};

/// The path that stands for standard input.
inline constexpr std::string_view kStandardInput = "-";

/// Reads a .npy, .npz, .safetensors, .pb, .json, PNG or JPEG file, or a pipe. No two of the tensors
/// have the same name.
std::vector<OpenTensor> open_tensor_file(const std::filesystem::path& path, Reading reading);

/// Such as ".npz", in lower case.
std::string extension_of(const std::filesystem::path& path);

// Files hold only tensors, so a sequence or map is stored in parts. The items of a sequence "y" are
// "y/0", "y/1" and so on, and a map "y" is "y/keys" and "y/values".

/// An empty sequence or optional has no parts. Throws if two parts get the same name.
std::vector<NamedTensor> split_into_parts(const Outputs& outputs);

/// Whether `name` is that of the port's tensor, or has the form of one of its parts.
bool is_part_of(const Port& port, std::string_view name);

/// Gives the part of this name as this type, or nothing.
using FindPart = std::function<std::optional<Tensor>(const std::string& name, DType dtype)>;

/// The port's value, of the kind `none` if it has no part.
Value join_parts(const Port& port, const FindPart& find);

}  // namespace ortlane::io
