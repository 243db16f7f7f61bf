#include "batching/batch_runner.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <list>
#include <utility>

#include "core/text.h"
#include "schedule/job.h"

namespace ortlane {

void OutputAssembler::put(std::size_t fetch, const TensorView& made, Shape trimmed,
                          std::optional<Rows> rows, TensorCopier::CopyBatch& copies) {
  const Fetch& wanted = request_.fetches[fetch];
  const Port& port = signature_.outputs[wanted.port];
  Shape whole = trimmed;
  SliceOffset from;
  SliceOffset to;
  if (rows) {
    whole[rows->axis] = rows->total;
    trimmed[rows->axis] = rows->count;
    from = {rows->axis, rows->from};
    to = {rows->axis, rows->to};
  }
  if (has(fetch)) {
    if (const Shape& earlier = values_[fetch].tensor().shape(); earlier != whole) {
      fail(ErrorCode::unsupported,
           "Output {} would be {} for some rows and {} for others. Give those in calls of their "
           "own.",
           quote(port.name), describe(earlier), describe(whole));
    }
  } else if (wanted.into != nullptr) {
    check_destination(port, *wanted.into, made.dtype(), whole);
    values()[fetch] = *wanted.into;
  } else {
    values()[fetch] = copier_.allocate(made.dtype(), std::move(whole), wanted.on_device);
  }
  copies.copy(made, from, values_[fetch].tensor(), to, trimmed);
}

std::vector<Value> OutputAssembler::take() {
  for (std::size_t fetch = 0; request_.stream && fetch < values_.size(); ++fetch) {
    if (request_.fetches[fetch].on_device && has(fetch)) {
      values_[fetch].tensor().use_on(*request_.stream);
    }
  }
  return std::move(values());
}

namespace {

/// A token that is stopped once all of some others are.
class UnanimousStop {
 public:
  explicit UnanimousStop(std::span<const std::stop_token> stops) : remaining_(stops.size()) {
    if (!std::ranges::all_of(stops, &std::stop_token::stop_possible)) return;
    source_ = std::stop_source();
    for (const std::stop_token& stop : stops) {
      callbacks_.emplace_back(stop, [this] {
        if (--remaining_ == 0) source_.request_stop();
      });
    }
  }

  std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_{std::nostopstate};
  std::atomic<std::size_t> remaining_;
  std::list<std::stop_callback<std::function<void()>>> callbacks_;
};

bool is_everyones_fault(const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  return error != nullptr &&
         (error->code() == ErrorCode::device_lost || error->code() == ErrorCode::closed ||
          error->code() == ErrorCode::cancelled);
}

}  // namespace

std::vector<BatchResultSlice> BatchRunner::run(const Batch& batch,
                                               std::span<const RowRange> members,
                                               std::span<const std::stop_token> stops) {
  std::vector<BatchResultSlice> slices(members.size());
  if (members.empty()) return slices;
  if (batch.unstacked().empty()) {
    run_into(batch, members, stops, slices);
    return slices;
  }
  std::vector<const Request*> requests;
  requests.reserve(members.size());
  for (const RowRange& member : members) requests.push_back(batch.unstacked()[member.first]);
  std::ranges::transform(run_together(requests, {}), slices.begin(), [](Outcome& outcome) {
    return BatchResultSlice{outcome.failure,
                            std::make_shared<const std::vector<Value>>(std::move(outcome.values))};
  });
  return slices;
}

std::vector<Outcome> BatchRunner::run_together(Requests requests, const WaitLimit& limit) {
  const Span span(telemetry_, "batch", *requests.front());
  std::vector<Outcome> outcomes = runner_.run_together(requests, limit);
  const auto count = [&](std::int64_t rows) {
    count_batch(rows, config_.buckets.size_for(rows), 0);
  };
  if (outcomes.front().shared_a_launch) count(std::ssize(requests));
  for (const Outcome& outcome : outcomes) {
    if (!outcome.shared_a_launch && !outcome.failure) count(1);
  }
  return outcomes;
}

void BatchRunner::run_into(const Batch& batch, std::span<const RowRange> members,
                           std::span<const std::stop_token> stops,
                           std::span<BatchResultSlice> slices) {
  std::int64_t rows = 0;
  for (const RowRange& member : members) rows += member.rows;
  const std::int64_t bucket = config_.buckets.size_for(rows);
  try {
    const auto plans_used = config_.tracks_plans ? std::make_shared<PlansUsed>() : nullptr;
    if (plans_used) plans_used->shared_a_batch = members.size() > 1;
    const UnanimousStop stop(stops);
    const auto made = std::make_shared<const std::vector<Value>>(
        batch.as_request(members, bucket, [&](Request request) {
          request.plans_used = plans_used.get();
          request.wait_limit.stop = stop.token();
          const auto run = [&](const Request& own) { return run_counted(own, rows, bucket); };
          if (members.size() > 1) return run(request);
          return config_.padding.run_or_unpad(request, batch.sizes_at(members[0].first), run);
        }));
    std::int64_t at = 0;
    for (std::size_t index = 0; index < members.size(); ++index) {
      slices[index] = {.made = made, .bucket = bucket, .at = at, .plans_used = plans_used};
      at += members[index].rows;
    }
    return;
  } catch (const std::exception& failure) {
    if (members.size() == 1 || is_everyones_fault(failure)) {
      std::ranges::fill(slices, BatchResultSlice{.failure = current_error()});
      return;
    }
  }
  const std::size_t half = members.size() / 2;
  run_into(batch, members.first(half), stops.first(half), slices.first(half));
  run_into(batch, members.subspan(half), stops.subspan(half), slices.subspan(half));
}

std::vector<Value> BatchRunner::run_whole(const Request& request, std::int64_t rows) {
  return run_counted(request, rows, rows);
}

std::vector<Value> BatchRunner::run_counted(const Request& request, std::int64_t rows,
                                            std::int64_t bucket) {
  if (request.planning == Planning::trial) return runner_.run(request);
  const Span span(telemetry_, "batch", request);
  auto values = runner_.run(request);
  count_batch(rows, bucket, bucket - rows);
  return values;
}

void BatchRunner::count_batch(std::int64_t rows, std::int64_t bucket, std::int64_t padding) {
  telemetry_.histograms().add(Quantity::batch_size, static_cast<double>(rows));
  telemetry_.histograms().add(Quantity::batch_padding, static_cast<double>(padding));
  const std::lock_guard lock(mutex_);
  ++batches_[bucket];
  rows_ += rows;
  padding_ += padding;
}

void BatchRunner::count(Stats& stats) const {
  telemetry_.histograms().count(stats);
  const std::lock_guard lock(mutex_);
  stats.batched_rows += rows_;
  stats.padding_rows += padding_;
}

std::vector<BucketReport> BatchRunner::describe() const {
  std::unique_lock lock(mutex_);
  auto batches = batches_;
  lock.unlock();
  for (const std::int64_t size : config_.buckets.sizes()) batches.try_emplace(size);
  std::vector<BucketReport> buckets;
  buckets.reserve(batches.size());
  for (const auto& [rows, count] : batches) buckets.push_back({rows, count});
  return buckets;
}

ResultCollector::ResultCollector(const BatchConfig& config, const BatchItem& item)
    : config_(config),
      request_{.feeds = {},
               .fetches = item.request.fetches,
               .stream = item.request.stream,
               .wait_limit = item.request.wait_limit.once_started(),
               .planning = item.request.planning,
               .plans_used = item.request.plans_used,
               .forced_lane = item.request.forced_lane},
      rows_(item.rows),
      sizes_(item.sizes),
      assembler_(config.copier, config.signature, request_) {}

void ResultCollector::receive(RowRange own, const BatchResultSlice& slice) noexcept {
  if (!failure_) failure_ = slice.failure;
  try {
    if (!failure_ && slice.made) copy_out(own, slice);
  } catch (const std::exception&) {
    failure_ = current_error();
  }
}

void ResultCollector::copy_out(RowRange own, const BatchResultSlice& slice) {
  check_not_stopped(request_.wait_limit.stop);  // The batch has gone on for its other members.
  if (slice.bucket == 0) {
    for (std::size_t index = 0; index < slice.made->size(); ++index)
      assembler_.put(index, (*slice.made)[index]);
    return;
  }
  if (request_.plans_used != nullptr) {
    std::ranges::copy(slice.plans_used->retire, std::back_inserter(request_.plans_used->retire));
    request_.plans_used->tolerance =
        std::max(request_.plans_used->tolerance, slice.plans_used->tolerance);
    request_.plans_used->shared_a_batch |= slice.plans_used->shared_a_batch;
  }
  TensorCopier::CopyBatch copies(config_.copier, request_);
  for (std::size_t index = 0; index < request_.fetches.size(); ++index) {
    const std::size_t port = request_.fetches[index].port;
    const std::optional<int> axis = config_.layout.outputs[port];
    const Value& value = (*slice.made)[index];
    if (!axis && assembler_.has(index)) continue;
    if (value.kind() != Value::Kind::tensor) {
      assembler_.put(index, deep_copy(value));
      continue;
    }
    const TensorView& made = value.tensor().view();
    std::optional<OutputAssembler::Rows> rows;
    if (axis) {
      if (std::cmp_greater_equal(*axis, made.shape().size()) ||
          made.shape()[*axis] != slice.bucket) {
        fail(ErrorCode::unsupported,
             "Output {} is {} for a batch of {}, so axis {} does not have its rows. Correct "
             "batch_axis, or leave max_batch out.",
             quote(config_.signature.outputs[port].name), describe(made), slice.bucket, *axis);
      }
      rows = {.axis = *axis, .from = slice.at, .to = own.first, .count = own.rows, .total = rows_};
    }
    assembler_.put(index, made, config_.padding.trimmed_shape(port, made.shape(), sizes_), rows,
                   copies);
  }
  copies.finish();
}

std::vector<Value> ResultCollector::take() {
  if (failure_) std::rethrow_exception(failure_);
  return assembler_.take();
}

}  // namespace ortlane
