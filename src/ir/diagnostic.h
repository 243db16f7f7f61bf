#pragma once

#include <string>

namespace ortlane::ir {

/// Why a node or a port stands in the way of capture, batching or padding.
struct Diagnostic {
  std::string subject{};  ///< Such as `the NonZero node "finder"`.
  std::string reason{};   ///< Worded to follow `subject`.
  std::string remedy{};
  std::string node{};  ///< The node's own name, if the subject is a node.
  std::string op{};
  std::size_t order = 0;  ///< How many nodes the analysis had passed.

  std::string text() const { return subject + ' ' + reason; }
};

}  // namespace ortlane::ir
