#pragma once

#include <string>

namespace ortlane::platform {

/// Tells one kind of CPU from another: its vendor, model and features. It is not for people.
std::string processor_kind();

}  // namespace ortlane::platform
