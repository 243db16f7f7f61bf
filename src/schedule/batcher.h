#pragma once

#include <cstddef>
#include <memory>

#include "schedule/batch_line.h"

namespace ortlane {

/// Merges concurrent requests into batches, and splits the results.
class Batcher final : public RunnerWrapper {
 public:
  /// `lanes` batches run at once.
  Batcher(std::unique_ptr<Runner> inner, BatchConfig config, const Options& options,
          std::size_t lanes);
  ~Batcher() override { queue_->stop(); }

  const Signature& signature() const override { return config_.signature; }
  std::vector<Value> run(const Request& request) override;
  void warm_up(const Request& request) override;
  void count(Stats& stats) const override;
  void describe(Report& report) const override;

  /// Whether the request can be submitted here. The others have no rows to merge.
  bool takes(const Request& request) const { return config_.rows_of(request).has_value(); }
  /// Reads the job's inputs before it returns.
  void submit(std::unique_ptr<Job> job, DeferredCallbacks& callbacks);
  std::shared_ptr<WorkerPool> pool() const { return queue_; }

 private:
  std::vector<Value> run_alone(const Request& request, std::int64_t rows, Padding::Sizes sizes);

  BatchConfig config_;
  std::int64_t max_batch_;
  BatchRunner runner_;
  std::shared_ptr<BatchScheduler> queue_;
};

}  // namespace ortlane
