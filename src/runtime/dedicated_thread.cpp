#include "runtime/dedicated_thread.h"

#include <utility>

#include "device/device.h"

namespace ortlane {

void DedicatedThread::serve(const std::shared_ptr<Mailbox>& mailbox) {
  std::unique_lock lock(mailbox->mutex);
  while (true) {
    mailbox->changed.wait(lock, [&] { return mailbox->ended || mailbox->job.valid(); });
    if (mailbox->ended) return;
    std::exchange(mailbox->job, {})();
  }
}

void DedicatedThread::run(std::function<void()> job) {
  if (!thread_.joinable()) thread_ = std::thread(serve, mailbox_);
  std::unique_lock lock(mailbox_->mutex);
  mailbox_->job = std::packaged_task<void()>(std::move(job));
  auto done = mailbox_->job.get_future();
  mailbox_->changed.notify_one();
  lock.unlock();
  done.get();
}

DedicatedThread::~DedicatedThread() {
  if (thread_.joinable() && origin_.abandoned()) thread_.detach();
  if (!thread_.joinable()) return;
  // As the thread ends, ONNX Runtime destroys its library handles, which waits on the device.
  const std::shared_lock no_capture(capture_lock());
  {
    const std::lock_guard lock(mailbox_->mutex);
    mailbox_->ended = true;
  }
  mailbox_->changed.notify_one();
  thread_.join();
}

}  // namespace ortlane
