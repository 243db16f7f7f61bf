#pragma once

#include <map>
#include <string>

#include "core/request.h"

namespace ortlane {

/// The option `state`, with each pattern replaced by the pairs of ports that it matches. The `*` in
/// a pattern stands for the same text on both sides. An input whose output does not exist is no
/// state, and an entry that names an input comes before any pattern. Throws for a pattern that
/// matches no pair, and for two that disagree.
std::map<std::string, std::string> expand_state_patterns(
    const std::map<std::string, std::string>& state, const Signature& signature);

}  // namespace ortlane
