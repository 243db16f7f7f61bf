#include "schedule/route.h"

#include <algorithm>

#include "exec/planner.h"
#include "schedule/padder.h"

namespace ortlane {

Route::Route(std::unique_ptr<Runner> runner, const Signature& signature,
             const Arrangement& arrangement, const TensorCopier& copier, const Options& options)
    : signature_(arrangement.rows ? with_open_rows(signature, *arrangement.rows) : signature),
      runner_(std::move(runner)) {
  const std::size_t concurrency = runner_->concurrency();
  if (const auto& rows = arrangement.rows) {
    Packing packing{.signature = signature_,
                    .layout = *rows,
                    .padding = arrangement.padding,
                    .buckets = Buckets(options, rows->fixed_rows, copier.device() != nullptr),
                    .copier = copier,
                    .tracks_plans = options.verify > 0};
    const std::size_t lanes = copier.device() != nullptr ? lanes_for(options) : concurrency;
    auto batcher =
        std::make_unique<Batcher>(std::move(runner_), std::move(packing), options, lanes);
    batcher_ = batcher.get();
    runner_ = std::move(batcher);
  } else if (!arrangement.padding.empty()) {
    runner_ = padder(std::move(runner_), arrangement.padding, copier);
  }
  dispatcher_ = std::make_shared<Dispatcher>(*runner_, std::min(concurrency, options.max_queue));
}

void Route::submit(std::unique_ptr<Job> job, Aftermath& aftermath) const {
  if (reads_at_once(job->request())) return batcher_->submit(std::move(job), aftermath);
  dispatcher_->submit(std::move(job), aftermath);
}

void Route::list_crews(std::vector<std::shared_ptr<Crew>>& crews) const {
  crews.push_back(dispatcher_);
  if (batcher_ != nullptr) crews.push_back(batcher_->crew());
}

}  // namespace ortlane
