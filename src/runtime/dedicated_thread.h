#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>

#include "core/non_copyable.h"
#include "platform/lifetime.h"

namespace ortlane {

/// A thread that sleeps between jobs, so that what they leave in its thread-local storage lasts as
/// long as this object. It starts with the first job.
class DedicatedThread : NonCopyable {
 public:
  ~DedicatedThread();

  /// Waits for the job, and throws what it throws. For one caller at a time.
  void run(std::function<void()> job);

 private:
  struct Mailbox {
    std::mutex mutex;
    std::condition_variable changed;
    std::packaged_task<void()> job;
    bool ended = false;
  };

  static void serve(const std::shared_ptr<Mailbox>& mailbox);

  platform::Origin origin_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::thread thread_;
};

}  // namespace ortlane
