#pragma once

#include <map>
#include <optional>
#include <string>

#include "onnx/structure.h"
#include "runtime/session.h"

namespace ortlane {

/// A second form of a model, on the same weights, for the calls that suit the first one badly.
struct FallbackSpec {
  SessionSpec spec;
  bool needs_no_planning = false;  ///< Its convolutions are ours.
  bool takes_any_rows = false;     ///< Its attention is spelled out again.
};

/// What kernels of ours make of an optimised graph.
struct Variants {
  SessionSpec main;
  std::optional<FallbackSpec> fallback{};
  std::map<std::string, int> counts{};  ///< Of the rewrites that ran.
};

/// `plain` is the blueprint of `structure`, and `rewritten` has the counts of the earlier rewrites.
Variants make_variants(const Structure& structure, const SessionSpec& plain, const Options& options,
                       const std::map<std::string, int>& rewritten);

}  // namespace ortlane
