#include "exec/lane.h"

#include "core/errors.h"

namespace ortlane {
namespace {

constexpr std::size_t kMaxRunAhead = 8;

}  // namespace

GraphReservation::~GraphReservation() {
  ignore_errors([&] { device_.trim_graph_memory(); });
}

Lane::Lane(const std::shared_ptr<MemoryBudget>& budget)
    : budget_(budget),
      device_(budget->device()),
      stream_(device_),
      scratch_(std::make_shared<Arena>(budget, MemoryKind::device)) {}

std::shared_ptr<const GraphReservation> Lane::reserve_for_graph(std::size_t bytes) {
  auto reservation = reservation_.lock();
  if (bytes > (reservation ? reservation->bytes() : 0)) {
    reservation_ = reservation = std::make_shared<GraphReservation>(budget_, bytes);
  }
  return bytes > 0 ? reservation : nullptr;
}

const Stream& Lane::download_stream() {
  if (!download_) download_.emplace(device_);
  return *download_;
}

void Lane::limit_run_ahead() {
  if (next_unwaited_ == unwaited_.size()) unwaited_.emplace_back(device_);
  Event& oldest = unwaited_[next_unwaited_];
  next_unwaited_ = (next_unwaited_ + 1) % kMaxRunAhead;
  oldest.synchronize();
  oldest.record(stream_.handle());
}

}  // namespace ortlane
