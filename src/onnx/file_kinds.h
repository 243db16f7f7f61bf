#pragma once

#include <cstddef>
#include <string_view>

namespace ortlane {

/// How much of a file's start tells its kind.
inline constexpr std::size_t kFileKindBytes = 128;

/// Whether these first bytes are those of ONNX Runtime's own `.ort` format.
bool is_ort_format(std::string_view start);

bool is_lfs_pointer(std::string_view start);

/// What a file that starts with these bytes is and what to do, if it is a usual mistake for a
/// model. Otherwise empty.
std::string_view name_impostor(std::string_view start);

}  // namespace ortlane
