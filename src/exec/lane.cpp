#include "exec/lane.h"

namespace ortlane {
namespace {

constexpr std::size_t kMaxRunAhead = 8;

}  // namespace

Lane::Lane(const std::shared_ptr<Budget>& budget)
    : device_(budget->device()),
      stream_(device_),
      scratch_(std::make_shared<Arena>(budget, Space::device)) {}

const Stream& Lane::download_stream() {
  if (!download_) download_.emplace(device_);
  return *download_;
}

void Lane::limit_run_ahead() {
  if (next_unwaited_ == unwaited_.size()) unwaited_.emplace_back(device_);
  Event& oldest = unwaited_[next_unwaited_];
  next_unwaited_ = (next_unwaited_ + 1) % kMaxRunAhead;
  oldest.finish();
  oldest.record(stream_.handle());
}

}  // namespace ortlane
