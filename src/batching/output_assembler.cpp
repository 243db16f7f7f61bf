#include "batching/output_assembler.h"

#include "core/text.h"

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
    values_[fetch] = *wanted.into;
  } else {
    values_[fetch] = copier_.allocate(made.dtype(), std::move(whole), wanted.on_device);
  }
  copies.copy(made, from, values_[fetch].tensor(), to, trimmed);
}

std::vector<Value> OutputAssembler::take() {
  for (std::size_t fetch = 0; request_.stream && fetch < values_.size(); ++fetch) {
    if (request_.fetches[fetch].on_device && has(fetch)) {
      values_[fetch].tensor().use_on(*request_.stream);
    }
  }
  return std::move(values_);
}

}  // namespace ortlane
