#include "exec/cold_shapes.h"

#include <algorithm>
#include <utility>

namespace ortlane {
namespace {

// The first also starts cuDNN, so it takes a second to show what planning costs.
constexpr int kPlanningsToMeasure = 2;
// A shape that can have a graph has earned one well before, and then needs no eager plans.
constexpr int kPlanningsInAStreak = 2;
// One run may be slow by chance, as the first on each thread is.
constexpr int kLossesToGiveUp = 3;

}  // namespace

ConvDispatchPolicy::ConvPath ConvDispatchPolicy::choose(const Call& call) {
  const std::lock_guard lock(mutex_);
  if (call.shapes != std::exchange(streak_shapes_, call.shapes)) streak_took_ = {};
  if (call.shapes == planned_) return ConvPath::planned;
  if (plannings_ >= kPlanningsToMeasure && !call.must_plan && call.elements < too_large_ &&
      streak_took_ < kPlanningsInAStreak * planning_took_) {
    return ConvPath::unplanned;
  }
  planned_ = call.shapes;
  return ConvPath::planning;
}

void ConvDispatchPolicy::note(const Call& call, ConvPath way, Duration took) {
  const std::lock_guard lock(mutex_);
  if (way == ConvPath::planning) {
    plannings_ = std::min(plannings_ + 1, kPlanningsToMeasure);
    planning_took_ = took;
  }
  if (way != ConvPath::unplanned) return;
  if (call.shapes == streak_shapes_) streak_took_ += took;
  if (took > planning_took_) {
    losses_.least_elements = std::min(losses_.least_elements, call.elements);
    if (++losses_.count < kLossesToGiveUp) return;
    too_large_ = std::min(too_large_, std::exchange(losses_, {}).least_elements);
  } else if (call.elements >= losses_.least_elements) {
    losses_ = {};
  }
}

}  // namespace ortlane
