#pragma once

#include "ortlane/options.h"
#include "ortlane/ortlane.h"

struct ortlane_options {
  ortlane::Options options;
};

namespace ortlane::c {

inline Options to_options(const ortlane_options* given) {
  return given != nullptr ? given->options : Options{};
}

}  // namespace ortlane::c
