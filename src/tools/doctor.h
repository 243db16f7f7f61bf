#pragma once

#include <string>
#include <vector>

namespace ortlane {

struct Finding {
  std::string subject;
  bool ok = false;
  std::string detail;  ///< What was found. If nothing: where it was looked for, and what to type.
};

struct Diagnosis {
  std::vector<Finding> findings;
  bool cpu_works = false;
  bool cuda_works = false;
};

/// Looks for everything that ortlane loads at run time, then runs a small model on each device.
Diagnosis diagnose();

}  // namespace ortlane
