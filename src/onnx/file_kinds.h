#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ortlane {

/// How much of a file's start tells its kind.
inline constexpr std::size_t kFileKindBytes = 128;

/// Whether these first bytes are those of ONNX Runtime's own `.ort` format.
bool is_ort_format(std::string_view start);

bool is_lfs_pointer(std::string_view start);
bool is_safetensors(std::string_view start);

/// What a file that starts with these bytes is and what to do, if it is a usual mistake for a
/// model. Otherwise empty.
std::string name_impostor(std::string_view start);

/// The same for an input that is in none of the formats of tensor files. `extension` is in lower
/// case.
std::string name_unreadable_input(std::string_view start, std::string_view extension);
/// The same for an input that is a zip archive, if its first entry shows it to be no .npz file.
std::string name_foreign_archive(std::string_view start);

}  // namespace ortlane
