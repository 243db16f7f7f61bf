#include "runtime/dedicated_thread.h"

#include <utility>

#include "device/device.h"

namespace ortlane {

void DedicatedThread::serve(const std::shared_ptr<Post>& post) {
  std::unique_lock lock(post->mutex);
  while (true) {
    post->changed.wait(lock, [&] { return post->ended || post->job.valid(); });
    if (post->ended) return;
    std::exchange(post->job, {})();
  }
}

void DedicatedThread::run(std::function<void()> job) {
  if (!thread_.joinable()) thread_ = std::thread(serve, post_);
  std::unique_lock lock(post_->mutex);
  post_->job = std::packaged_task<void()>(std::move(job));
  auto done = post_->job.get_future();
  post_->changed.notify_one();
  lock.unlock();
  done.get();
}

DedicatedThread::~DedicatedThread() {
  if (thread_.joinable() && origin_.abandoned()) thread_.detach();
  if (!thread_.joinable()) return;
  // As the thread ends, ONNX Runtime destroys its library handles, which waits on the device.
  const std::shared_lock no_capture(capture_lock());
  {
    const std::lock_guard lock(post_->mutex);
    post_->ended = true;
  }
  post_->changed.notify_one();
  thread_.join();
}

}  // namespace ortlane
