#pragma once

#include <string>
#include <vector>

namespace ortlane {

struct Finding {
  std::string subject;
  bool ok = false;
  std::string detail;  ///< What was found, or else where it was looked for and how to install it.
};

struct Diagnosis {
  std::vector<Finding> findings;
  bool cpu_works = false;
  bool cuda_works = false;
  bool directml_works = false;
};

/// The bytes of a model that computes y = -x for two floats.
std::string negation_model();

/// Looks for everything that ortlane loads at run time, then runs a small model on each device.
Diagnosis diagnose();

}  // namespace ortlane
