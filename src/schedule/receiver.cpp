#include "schedule/receiver.h"

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "schedule/job.h"

namespace ortlane {

Receiver::Receiver(const Packing& packing, const Parcel& parcel)
    : packing_(packing),
      request_{.feeds = {},
               .fetches = parcel.request.fetches,
               .stream = parcel.request.stream,
               .wait_limit = parcel.request.wait_limit.once_started(),
               .planning = parcel.request.planning,
               .plans_used = parcel.request.plans_used},
      rows_(parcel.rows),
      sizes_(parcel.sizes),
      delivery_(packing.copier, packing.signature, request_) {}

void Receiver::receive(RowRange own, const Share& share) noexcept {
  if (!failure_) failure_ = share.failure;
  try {
    if (!failure_ && share.made) copy_out(own, share);
  } catch (const std::exception&) {
    failure_ = current_error();
  }
}

void Receiver::copy_out(RowRange own, const Share& share) {
  check_not_stopped(request_.wait_limit.stop);  // The batch has gone on for its other members.
  if (request_.plans_used != nullptr) {
    std::ranges::copy(share.plans_used->plans, std::back_inserter(request_.plans_used->plans));
    request_.plans_used->shared_a_batch |= share.plans_used->shared_a_batch;
  }
  TensorCopier::CopyBatch copies(packing_.copier, request_);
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
                  copies);
  }
  copies.finish();
}

std::vector<Value> Receiver::take() {
  if (failure_) std::rethrow_exception(failure_);
  return delivery_.take();
}

}  // namespace ortlane
