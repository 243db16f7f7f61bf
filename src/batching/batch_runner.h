#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "batching/batch.h"
#include "exec/tensor_copier.h"
#include "observe/telemetry.h"

namespace ortlane {

/// Puts one request's results together from parts of larger or smaller ones, in its own buffers
/// where it has them.
class OutputAssembler {
 public:
  /// All three must outlive it.
  OutputAssembler(const TensorCopier& copier, const Signature& signature, const Request& request)
      : copier_(copier), signature_(signature), request_(request) {}

  /// Rows from `from` go to rows from `to` of a result that has `total` of them.
  struct Rows {
    int axis = 0;
    std::int64_t from = 0;
    std::int64_t to = 0;
    std::int64_t count = 0;
    std::int64_t total = 0;
  };

  /// Copies the corner of `made` that has the shape `trimmed`: of that only `rows`, if given.
  void put(std::size_t fetch, const TensorView& made, Shape trimmed, std::optional<Rows> rows,
           TensorCopier::CopyBatch& copies);
  /// For a value that is no tensor, or that needs no copy.
  void put(std::size_t fetch, Value value) { values()[fetch] = std::move(value); }
  bool has(std::size_t fetch) const {
    return fetch < values_.size() && values_[fetch].kind() != Value::Kind::none;
  }

  /// Call it when every `CopyBatch` has finished.
  std::vector<Value> take();

 private:
  /// Allocated at the first use, and so by the thread that will free them.
  std::vector<Value>& values() {
    values_.resize(request_.fetches.size());
    return values_;
  }

  const TensorCopier& copier_;
  const Signature& signature_;
  const Request& request_;
  std::vector<Value> values_;
};

/// One member's part in a batch that has run. It is empty for a member that never joined one.
struct BatchResultSlice {
  std::exception_ptr failure{};
  std::shared_ptr<const std::vector<Value>> made{};  ///< The whole batch's results.
  std::int64_t bucket = 0;  ///< 0 for a member that was not stacked: `made` is then its own.
  std::int64_t at = 0;      ///< Where the member's rows are in them.
  std::shared_ptr<const PlansUsed> plans_used{};  ///< Only with the option `verify`.
};

/// Runs batches, and counts them. Any thread may call.
class BatchRunner {
 public:
  BatchRunner(Runner& runner, const BatchConfig& config, const Options& options)
      : runner_(runner), config_(config), telemetry_(options) {}

  /// A slice of the results for each member. A batch that fails runs again in halves, until the
  /// members that are at fault have failed alone. `stops` has each member's token, and a run stops
  /// once all of its members have been stopped.
  std::vector<BatchResultSlice> run(const Batch& batch, std::span<const RowRange> members,
                                    std::span<const std::stop_token> stops);
  /// As `Runner::run_together`.
  std::vector<Outcome> run_together(Requests requests, const WaitLimit& limit);
  /// For a request that fills a bucket as it is.
  std::vector<Value> run_whole(const Request& request, std::int64_t rows);

  /// The first rows of a request are about to run in a batch.
  void note_start(const WaitLimit& wait_limit, Clock::time_point now) {
    wait_limit.note_start();
    telemetry_.note_wait(wait_limit.since, now);
  }

  Runner& inner() const { return runner_; }
  void count(Stats& stats) const;
  std::vector<BucketReport> describe() const;

 private:
  void run_into(const Batch& batch, std::span<const RowRange> members,
                std::span<const std::stop_token> stops, std::span<BatchResultSlice> slices);
  void count_batch(std::int64_t rows, std::int64_t bucket, std::int64_t padding);
  std::vector<Value> run_counted(const Request& request, std::int64_t rows, std::int64_t bucket);

  Runner& runner_;
  const BatchConfig& config_;
  Telemetry telemetry_;
  mutable std::mutex mutex_;
  std::map<std::int64_t, std::uint64_t> batches_;  ///< By bucket.
  std::uint64_t rows_ = 0;
  std::uint64_t padding_ = 0;
};

/// Gathers one request's results from its slices of one or more batches.
class ResultCollector {
 public:
  /// It keeps nothing of the request's inputs, which may be gone by the time its results come.
  ResultCollector(const BatchConfig& config, const BatchItem& item);

  /// Copies out the results for the request's rows `own`. It never throws: `take` does.
  void receive(RowRange own, const BatchResultSlice& slice) noexcept;
  bool failed() const { return failure_ != nullptr; }
  std::vector<Value> take();

 private:
  void copy_out(RowRange own, const BatchResultSlice& slice);

  const BatchConfig& config_;
  Request request_;
  std::int64_t rows_;
  Padding::Sizes sizes_;
  OutputAssembler assembler_;
  std::exception_ptr failure_;
};

}  // namespace ortlane
