#include "exec/fallback_session.h"

#include <algorithm>
#include <utility>

#include "core/log.h"
#include "core/shapes.h"

namespace ortlane {
namespace {

// The first also starts cuDNN, so it takes a second to show what planning costs.
constexpr int kPlanningsToMeasure = 2;
// A shape that can be captured has its graph well before this, and then runs eagerly no more.
constexpr int kPlanningsInAStreak = 2;
// One run may be slow by chance, as the first on each thread is.
constexpr int kLossesToGiveUp = 3;

ConvDispatchPolicy::Call call_of(const Request& request) {
  constexpr std::size_t kMixer = 0x100000001b3;
  // Trials compare answers across shapes, which different kernels would blur.
  ConvDispatchPolicy::Call call{.must_plan = request.planning == Planning::trial};
  for (const Input* feed : request.feeds) {
    call.shapes = ~call.shapes * kMixer;
    if (feed == nullptr || feed->kind() != Value::Kind::tensor) continue;
    for (const auto size : feed->tensor().shape()) call.shapes = (call.shapes ^ size) * kMixer;
    call.elements += feed->tensor().size();
  }
  return call;
}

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

std::shared_ptr<Session> FallbackSession::session_if_possible() try {
  if (++asked_ < next_try_) return nullptr;
  const std::lock_guard lock(opening_);
  if (!session_) session_ = open_();
  return session_;
} catch (const Error& failure) {
  next_try_ = failure.code() == ErrorCode::out_of_memory ? 4 * asked_ : UINT64_MAX;
  write_log(LogLevel::warning, "The model's fallback session could not be opened: {}",
            failure.what());
  return nullptr;
}

void FallbackSession::trim(TrimOptions options) {
  std::unique_lock lock(opening_);
  const auto session = options.plans ? std::exchange(session_, nullptr) : session_;
  lock.unlock();
  if (session) session->trim();
}

void FallbackSession::open_ahead(const Signature& signature) {
  const auto is_open = [](const Port& port) { return !fixed_shape(port); };
  if (std::ranges::any_of(signature.inputs, is_open)) session_if_possible();
}

std::vector<Value> FallbackSession::run(Session& usual, const Request& request) {
  const ConvDispatchPolicy::Call call = call_of(request);
  const ConvDispatchPolicy::ConvPath way = shapes_.choose(call);
  const auto fallback =
      way == ConvDispatchPolicy::ConvPath::unplanned ? session_if_possible() : nullptr;
  if (way == ConvDispatchPolicy::ConvPath::unplanned && !fallback) return usual.run(request);
  const auto start = Clock::now();
  auto values = (fallback ? *fallback : usual).run(request);
  shapes_.note(call, way, Clock::now() - start);
  return values;
}

}  // namespace ortlane
