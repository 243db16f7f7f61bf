#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace ortlane::platform {

/// Writes at `offset`, or else at the file's position, through short and interrupted writes. On
/// false, `errno` says why.
bool write_all(int descriptor, std::string_view bytes, std::optional<std::uint64_t> offset = {});

}  // namespace ortlane::platform
