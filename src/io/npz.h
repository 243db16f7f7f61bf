#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "io/named_tensor.h"

namespace ortlane::io {

std::vector<NamedTensor> read_npz(std::string_view bytes);

/// Writes host tensors, uncompressed. A failure leaves a file that is already there as it was.
void write_npz(const std::filesystem::path& path, const std::vector<NamedTensor>& tensors);

}  // namespace ortlane::io
