#pragma once

#include <string_view>
#include <vector>

#include "io/named_tensor.h"

namespace ortlane::io {

/// One tensor without a name, as nested lists or a lone value; or an object of named ones.
std::vector<NamedTensor> read_json(std::string_view bytes);

}  // namespace ortlane::io
