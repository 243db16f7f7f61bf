#pragma once

#include <memory>

#include "exec/stage.h"

namespace ortlane {

/// One model, loaded twice. It has the ports of `general`, and gives `fixed` the requests that fit
/// its fixed dimensions. Throws `unsupported` if the two could not be captured alike.
std::unique_ptr<Stage> with_fixed_shapes(std::shared_ptr<Stage> general,
                                         std::shared_ptr<Stage> fixed);

}  // namespace ortlane
