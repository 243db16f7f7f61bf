#include "schedule/receiver.h"

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "schedule/job.h"

namespace ortlane {

ResultCollector::ResultCollector(const BatchConfig& config, const BatchItem& item)
    : config_(config),
      request_{.feeds = {},
               .fetches = item.request.fetches,
               .stream = item.request.stream,
               .wait_limit = item.request.wait_limit.once_started(),
               .planning = item.request.planning,
               .plans_used = item.request.plans_used},
      rows_(item.rows),
      sizes_(item.sizes),
      assembler_(config.copier, config.signature, request_) {}

void ResultCollector::receive(RowRange own, const BatchResultSlice& share) noexcept {
  if (!failure_) failure_ = share.failure;
  try {
    if (!failure_ && share.made) copy_out(own, share);
  } catch (const std::exception&) {
    failure_ = current_error();
  }
}

void ResultCollector::copy_out(RowRange own, const BatchResultSlice& share) {
  check_not_stopped(request_.wait_limit.stop);  // The batch has gone on for its other members.
  if (request_.plans_used != nullptr) {
    std::ranges::copy(share.plans_used->plans, std::back_inserter(request_.plans_used->plans));
    request_.plans_used->shared_a_batch |= share.plans_used->shared_a_batch;
  }
  TensorCopier::CopyBatch copies(config_.copier, request_);
  for (std::size_t index = 0; index < request_.fetches.size(); ++index) {
    const std::size_t port = request_.fetches[index].port;
    const std::optional<int> axis = config_.layout.outputs[port];
    const Value& value = (*share.made)[index];
    if (!axis && assembler_.has(index)) continue;
    if (value.kind() != Value::Kind::tensor) {
      assembler_.put(index, deep_copy(value));
      continue;
    }
    const TensorView& made = value.tensor().view();
    std::optional<OutputAssembler::Rows> rows;
    if (axis) {
      if (std::cmp_greater_equal(*axis, made.shape().size()) ||
          made.shape()[*axis] != share.bucket) {
        fail(ErrorCode::unsupported,
             "Output {} is {} for a batch of {}, so axis {} does not have its rows. Correct "
             "batch_axis, or leave max_batch out.",
             quote(config_.signature.outputs[port].name), describe(made), share.bucket, *axis);
      }
      rows = {.axis = *axis, .from = share.at, .to = own.first, .count = own.rows, .total = rows_};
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
