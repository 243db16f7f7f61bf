#pragma once

#include <memory>

#include "ortlane/options.h"
#include "runtime/session.h"

namespace ortlane {

std::unique_ptr<Provider> cpu_provider(const Options& options);

/// Throws `unavailable`, naming what is missing and the fix.
std::unique_ptr<Provider> cuda_provider(const Options& options, int index);

}  // namespace ortlane
