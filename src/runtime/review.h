#pragma once

#include <string>
#include <vector>

#include "runtime/session.h"

namespace ortlane {

/// ONNX Runtime silently gives the nodes that a provider declines to the next. This notes them, and
/// throws `unsupported` if `provider`, in its full name, has taken none.
void review_placement(const Placement& placement, const std::string& provider,
                      std::vector<std::string>& notices);

}  // namespace ortlane
