#pragma once

#include <string>
#include <vector>

namespace ortlane {

class PlanManager;

/// The plans that have answered a request, so that they can be retired if the answer is wrong.
struct PlansUsed {
  struct Plan {
    PlanManager* plan_manager = nullptr;
    std::string key;
  };

  std::vector<Plan> plans;
  bool shared_a_batch = false;
};

}  // namespace ortlane
