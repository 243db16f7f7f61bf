#include "rows/probe.h"

#include "core/compare.h"
#include "core/samples.h"
#include "core/shapes.h"

namespace ortlane::rows {
namespace {

constexpr std::int64_t kRows = 3;
// Rounding may tip an ArgMax or a quantiser in one draw. Dependence shows in all.
constexpr std::size_t kDraws = 3;

bool has_size(const Value& value, int axis, std::int64_t size) {
  return value.kind() == Value::Kind::tensor && axis < std::ssize(value.tensor().shape()) &&
         value.tensor().shape()[axis] == size;
}

}  // namespace

Probe::Probe(const StageGraph& stage_graph, Runner& runner, RowLayout layout)
    : runner_(runner),
      layout_(std::move(layout)),
      rows_(layout_.fixed_rows > 0 ? layout_.fixed_rows : kRows) {
  const Shape sizes = trial_sizes(stage_graph, layout_.feeds, rows_);
  if (sizes.empty()) {
    failure_.emplace(ErrorCode::out_of_memory, "Its tensors would be too large for a trial.");
  }
  for (const std::int64_t size : sizes) {
    open_size_ = size;
    Runs runs = run(0);
    const auto& failure = runs.alone.failure      ? runs.alone.failure
                          : runs.together.failure ? runs.together.failure
                                                  : runs.shifted.failure;
    if (!failure) {
      draws_.push_back(std::move(runs));
      failure_.reset();
      fails_only_together_ = false;
      return;
    }
    const bool only_together = layout_.fixed_rows == 0 && !runs.alone.failure &&
                               failure->code() != ErrorCode::out_of_memory;
    if (!failure_ || (only_together && !fails_only_together_)) failure_ = failure;
    fails_only_together_ |= only_together;
  }
}

Probe::Runs Probe::run(std::uint64_t seed) const {
  const auto& axes = layout_.feeds;
  std::vector<bool> has_rows;
  for (const auto& axis : axes) has_rows.push_back(axis.has_value());
  const TrialFeeds pool = make_feeds(
      runner_.signature(), has_rows,
      [&](std::size_t feed, int axis) { return axes[feed] == axis ? rows_ : open_size_; },
      [&](std::size_t feed, DType dtype, Shape shape) {
        const std::uint64_t own_seed = seed * axes.size() + feed;
        if (!axes[feed]) return plain_sample(dtype, std::move(shape), own_seed);
        ++shape[*axes[feed]];
        return dtype == DType::string ? plain_sample(dtype, std::move(shape), own_seed)
                                      : random_tensor(dtype, std::move(shape), own_seed);
      });
  const auto run_rows = [&](std::int64_t start, std::int64_t count) {
    TrialFeeds feeds = pool;
    for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
      if (!axes[feed] || pool[feed].kind() == Value::Kind::none) continue;
      feeds[feed] = take_rows(pool[feed].tensor(), *axes[feed], start, count);
    }
    return run_trial(runner_, feeds);
  };
  Runs runs;
  if (layout_.fixed_rows == 0) runs.alone = run_rows(rows_, 1);
  if (!runs.alone.failure) runs.together = run_rows(1, rows_);
  if (!runs.alone.failure && !runs.together.failure) runs.shifted = run_rows(0, rows_);
  return runs;
}

std::vector<int> Probe::axes_of(std::size_t output) const {
  const Runs& runs = draws_.front();
  const Value& together = runs.together.outputs[output];
  std::vector<int> axes;
  if (together.kind() != Value::Kind::tensor) return axes;
  for (int axis = 0; axis < std::ssize(together.tensor().shape()); ++axis) {
    if (has_size(together, axis, rows_) && has_size(runs.shifted.outputs[output], axis, rows_) &&
        (layout_.fixed_rows > 0 || has_size(runs.alone.outputs[output], axis, 1))) {
      axes.push_back(axis);
    }
  }
  return axes;
}

bool Probe::is_steady(std::size_t output, std::optional<int> axis) {
  for (std::size_t draw = 0; draw < kDraws; ++draw) {
    if (draw == draws_.size()) draws_.push_back(run(draw));
    if (is_steady(draws_[draw], output, axis)) return true;
  }
  return false;
}

bool Probe::is_steady(const Runs& runs, std::size_t output, std::optional<int> axis) const {
  if (runs.alone.failure || runs.together.failure || runs.shifted.failure) return false;
  const Value& together = runs.together.outputs[output];
  const Value& shifted = runs.shifted.outputs[output];
  const Value* alone = layout_.fixed_rows == 0 ? &runs.alone.outputs[output] : nullptr;
  if (!axis) return agree(shifted, together) && (alone == nullptr || agree(*alone, together));
  if (!has_size(together, *axis, rows_) || !has_size(shifted, *axis, rows_)) return false;
  const auto row = [&](const Value& value, std::int64_t index) {
    return take_rows(value.tensor(), *axis, index, 1);
  };
  for (std::int64_t index = 0; index + 1 < rows_; ++index) {
    if (!agree(row(shifted, index + 1), row(together, index))) return false;
  }
  return alone == nullptr || agree(*alone, row(together, rows_ - 1));
}

}  // namespace ortlane::rows
