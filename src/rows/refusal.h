#pragma once

#include <stdexcept>

namespace ortlane::rows {

/// Why the rows cannot be followed through a node, worded to come after the node's name. It never
/// leaves the analysis.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ortlane::rows
