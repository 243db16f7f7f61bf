#include "schedule/side_work.h"

#include "core/errors.h"

namespace ortlane {

void ForkJoinPool::run_all(std::vector<std::function<void()>> parts) {
  std::vector<std::shared_ptr<Part>> all;
  all.reserve(parts.size());
  for (auto& action : parts) all.push_back(std::make_shared<Part>(std::move(action)));
  ignore_errors([&] {
    const Lock held = lock();
    for (std::size_t index = 1; index < all.size() && !stopped(); ++index) {
      wake_worker(waiting_.size() + 1);
      waiting_.push_back(all[index]);
    }
  });
  for (const auto& part : all) part->run_once();
  for (const auto& part : all) part->ended.wait();
  for (const auto& part : all) part->ended.get();
}

bool ForkJoinPool::serve(Lock& lock, DrainMode /*pace*/) {
  if (waiting_.empty()) return false;
  const auto part = std::move(waiting_.front());
  waiting_.pop_front();
  lock.unlock();
  part->run_once();
  lock.lock();
  return true;
}

void ForkJoinPool::reject_pending(Lock& lock) {
  waiting_.clear();
  lock.unlock();
}

}  // namespace ortlane
