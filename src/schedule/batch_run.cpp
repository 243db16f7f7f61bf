#include "schedule/batch_run.h"

#include <algorithm>

#include "core/text.h"
#include "schedule/job.h"

namespace ortlane {
namespace {

bool is_everyones_fault(const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  return error != nullptr &&
         (error->code() == ErrorCode::device_lost || error->code() == ErrorCode::closed);
}

}  // namespace

std::vector<Share> BatchRunner::run(const Batch& batch, std::span<const RowRange> members) {
  std::vector<Share> shares(members.size());
  if (!members.empty()) run_into(batch, members, shares);
  return shares;
}

void BatchRunner::run_into(const Batch& batch, std::span<const RowRange> members,
                           std::span<Share> shares) {
  std::int64_t rows = 0;
  for (const RowRange& member : members) rows += member.rows;
  const std::int64_t bucket = packing_.buckets.size_for(rows);
  try {
    const auto witness = packing_.witnessed ? std::make_shared<Witness>() : nullptr;
    if (witness) witness->shared_a_batch = members.size() > 1;
    const auto made = std::make_shared<const std::vector<Value>>(
        batch.as_request(members, bucket, [&](Request request) {
          request.witness = witness.get();
          return run_counted(request, rows, bucket);
        }));
    std::int64_t at = 0;
    for (std::size_t index = 0; index < members.size(); ++index) {
      shares[index] = {.made = made, .bucket = bucket, .at = at, .witness = witness};
      at += members[index].rows;
    }
    return;
  } catch (const std::exception& failure) {
    if (members.size() == 1 || is_everyones_fault(failure)) {
      std::ranges::fill(shares, Share{.failure = current_error()});
      return;
    }
  }
  const std::size_t half = members.size() / 2;
  run_into(batch, members.first(half), shares.first(half));
  run_into(batch, members.subspan(half), shares.subspan(half));
}

std::vector<Value> BatchRunner::run_whole(const Request& request, std::int64_t rows) {
  return run_counted(request, rows, rows);
}

std::vector<Value> BatchRunner::run_counted(const Request& request, std::int64_t rows,
                                            std::int64_t bucket) {
  if (request.planning == Planning::trial) return runner_.run(request);
  const Span span(observer_, "batch", request);
  auto values = runner_.run(request);
  observer_.meters().add(Quantity::batch_size, static_cast<double>(rows));
  observer_.meters().add(Quantity::batch_padding, static_cast<double>(bucket - rows));
  const std::lock_guard lock(mutex_);
  ++batches_[bucket];
  rows_ += rows;
  padding_ += bucket - rows;
  return values;
}

void BatchRunner::count(Stats& stats) const {
  observer_.meters().count(stats);
  const std::lock_guard lock(mutex_);
  stats.batched_rows += rows_;
  stats.padding_rows += padding_;
}

std::vector<BucketReport> BatchRunner::describe() const {
  std::unique_lock lock(mutex_);
  auto batches = batches_;
  lock.unlock();
  for (const std::int64_t size : packing_.buckets.sizes()) batches.try_emplace(size);
  std::vector<BucketReport> buckets;
  buckets.reserve(batches.size());
  for (const auto& [rows, count] : batches) buckets.push_back({rows, count});
  return buckets;
}

Receiver::Receiver(const Packing& packing, const Parcel& parcel)
    : packing_(packing),
      request_{.feeds = {},
               .fetches = parcel.request.fetches,
               .stream = parcel.request.stream,
               .planning = parcel.request.planning,
               .witness = parcel.request.witness},
      rows_(parcel.rows),
      sizes_(parcel.sizes),
      delivery_(packing.porter, packing.signature, request_) {}

void Receiver::receive(RowRange own, const Share& share) noexcept {
  if (!failure_) failure_ = share.failure;
  try {
    if (!failure_ && share.made) copy_out(own, share);
  } catch (const std::exception&) {
    failure_ = current_error();
  }
}

void Receiver::copy_out(RowRange own, const Share& share) {
  if (request_.witness != nullptr) {
    std::ranges::copy(share.witness->plans, std::back_inserter(request_.witness->plans));
    request_.witness->shared_a_batch |= share.witness->shared_a_batch;
  }
  Porter::Trip trip(packing_.porter, request_);
  for (std::size_t index = 0; index < request_.fetches.size(); ++index) {
    const std::size_t port = request_.fetches[index].port;
    const std::optional<int> axis = packing_.layout.outputs[port];
    const Value& value = (*share.made)[index];
    if (!axis && delivery_.has(index)) continue;
    if (value.kind() != Value::Kind::tensor) {
      delivery_.put(index, deep_copy(value));
      continue;
    }
    const TensorView& made = value.tensor().view();
    std::optional<Delivery::Rows> rows;
    if (axis) {
      if (std::cmp_greater_equal(*axis, made.shape().size()) ||
          made.shape()[*axis] != share.bucket) {
        fail(ErrorCode::unsupported,
             "Output {} is {} for a batch of {}, so axis {} does not have its rows. Correct "
             "batch_axis, or leave max_batch out.",
             quote(packing_.signature.outputs[port].name), describe(made), share.bucket, *axis);
      }
      rows = {.axis = *axis, .from = share.at, .to = own.first, .count = own.rows, .total = rows_};
    }
    delivery_.put(index, made, packing_.padding.trimmed_shape(port, made.shape(), sizes_), rows,
                  trip);
  }
  trip.finish();
}

std::vector<Value> Receiver::take() {
  if (failure_) std::rethrow_exception(failure_);
  return delivery_.take();
}

}  // namespace ortlane
