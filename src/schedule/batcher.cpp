#include "schedule/batcher.h"
#include "schedule/receiver.h"

#include <algorithm>
#include <array>

namespace ortlane {

Batcher::Batcher(std::unique_ptr<Runner> inner, Packing packing, const Options& options,
                 std::size_t lanes)
    : RunnerWrapper(std::move(inner)),
      packing_(std::move(packing)),
      max_batch_(options.max_batch),
      runner_(RunnerWrapper::inner(), packing_, options),
      line_(std::make_shared<BatchLine>(runner_, packing_, options.max_delay, lanes)) {}

std::vector<Value> Batcher::run(const Request& request) {
  const auto rows = packing_.rows_of(request);
  if (!rows) return inner().run(request);
  packing_.copier.refuse_capturing(request.stream);
  auto sizes = packing_.padding.sizes_for(request);
  // A trial may be made by a worker, which must not wait for the others.
  if (request.planning == Planning::trial) return run_alone(request, *rows, std::move(sizes));
  if (*rows <= packing_.buckets.largest()) {
    if (const auto lane = line_->take_lane_for(*rows)) {
      return run_alone(request, *rows, std::move(sizes));
    }
  }
  return line_->run(Parcel(packing_, request, *rows, std::move(sizes)));
}

std::vector<Value> Batcher::run_alone(const Request& request, std::int64_t rows,
                                      Padding::Sizes sizes) {
  const Buckets& buckets = packing_.buckets;
  if (rows <= buckets.largest() && buckets.size_for(rows) == rows &&
      Padding::changes_nothing(sizes)) {
    return runner_.run_whole(request, rows);
  }
  const Parcel parcel(packing_, request, rows, std::move(sizes));
  Receiver receiver(packing_, parcel);
  if (request.planning != Planning::trial) runner_.note_wait(request.wait_limit.since);
  std::int64_t first = 0;
  do {
    const RowRange own{first, std::min(rows - first, buckets.largest())};
    Batch batch(packing_, parcel, buckets.size_for(own.rows), Batch::Memory::pinned);
    batch.write(parcel, own, 0);
    batch.seal(own.rows);
    const auto shares =
        runner_.run(batch, std::array{RowRange{0, own.rows}}, {&request.wait_limit.stop, 1});
    receiver.receive(own, shares.front());
    first += own.rows;
  } while (first < rows && !receiver.failed());
  return receiver.take();
}

void Batcher::submit(std::unique_ptr<Job> job, Aftermath& aftermath) {
  std::optional<Parcel> parcel;
  try {
    const Request& request = job->request();
    parcel.emplace(packing_, request, packing_.rows_of(request).value(),
                   packing_.padding.sizes_for(request));
  } catch (const std::exception&) {
    return aftermath.settle(std::move(job), current_error());
  }
  line_->submit(*parcel, std::move(job), aftermath);
}

void Batcher::warm_up(const Request& request) {
  const auto rows = packing_.rows_of(request);
  if (!rows) return inner().warm_up(request);
  std::vector<std::int64_t> buckets = packing_.buckets.sizes();
  if (buckets.empty()) buckets.push_back(std::min(*rows, packing_.buckets.largest()));
  // The largest first, so that the others fit in the memory that it leaves on each lane.
  for (const auto& sizes : packing_.padding.all_sizes(request)) {
    const Parcel parcel(packing_, request, *rows, sizes);
    for (auto bucket = buckets.rbegin(); bucket != buckets.rend(); ++bucket) {
      const std::array own{RowRange{0, std::min(*rows, *bucket)}};
      Batch batch(packing_, parcel, *bucket, Batch::Memory::pinned);
      batch.write(parcel, own.front(), 0);
      batch.seal(own.front().rows);
      batch.as_request(own, *bucket, [&](const Request& padded) { inner().warm_up(padded); });
    }
  }
}

void Batcher::count(Stats& stats) const {
  RunnerWrapper::count(stats);
  runner_.count(stats);
}

void Batcher::describe(Report& report) const {
  RunnerWrapper::describe(report);
  BatchingReport& batching = report.batching;
  // A model with state has a batcher for its own calls, and others for its sequences' steps.
  for (const BucketReport& bucket : runner_.describe()) {
    auto at = std::ranges::lower_bound(batching.buckets, bucket.rows, {}, &BucketReport::rows);
    if (at == batching.buckets.end() || at->rows != bucket.rows) {
      at = batching.buckets.insert(at, {.rows = bucket.rows});
    }
    at->batches += bucket.batches;
  }
  batching.max_batch = max_batch_;
  const Signature& ports = signature();
  for (std::size_t index = 0; index < ports.inputs.size(); ++index) {
    if (const auto axis = packing_.layout.feeds[index])
      batching.axes[ports.inputs[index].name] = *axis;
  }
  for (std::size_t index = 0; index < ports.outputs.size(); ++index) {
    if (const auto axis = packing_.layout.outputs[index]) {
      batching.axes[ports.outputs[index].name] = *axis;
    }
  }
}

}  // namespace ortlane
