#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ortlane/model.h"

namespace ortlane {

/// A model with its small and its large case.
struct Workload {
  std::string model;
  Shapes small;
  Shapes large;
  double lone_target = 0;  ///< Against plain, for one caller of the small case.
};

/// The inputs of minilm and bert, and of ocr.
Shapes tokens(std::int64_t batch, std::int64_t length);
Shapes line(std::int64_t batch, std::int64_t width);

/// The four that have targets.
std::vector<Workload> core_workloads();
/// With those of `models.py large`.
std::vector<Workload> all_workloads();

}  // namespace ortlane
