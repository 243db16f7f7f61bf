#include <atomic>
#include <deque>
#include <mutex>

#include "api/c/boundary.h"
#include "core/text.h"
#include "ortlane/log.h"
#include "ortlane/runtime.h"
#include "platform/library.h"
#include "platform/lifetime.h"
#include "runtime/loader.h"

using namespace ortlane;
using namespace ortlane::c;

int32_t ortlane_abi_version() { return ORTLANE_ABI_VERSION; }
const char* ortlane_version() { return ORTLANE_VERSION; }

ortlane_error* ortlane_runtime_describe(const ortlane_runtime_info** out) {
  return produce(out, [] {
    const RuntimeInfo& info = runtime_info();
    static const std::string path = to_utf8(info.path);
    static const ortlane_runtime_info described{info.version.c_str(), path.c_str(), info.has_cuda};
    return &described;
  });
}

ortlane_error* ortlane_use_runtime_library(const char* path) {
  return guard([&] {
    std::string why;
    const auto library = platform::Library::open(path_from_utf8(text(path, "path")), &why);
    if (!library) fail(ErrorCode::unavailable, "ONNX Runtime did not load: {}", printable(why));
    auto* entry = library->function<const OrtApiBase*()>("OrtGetApiBase");
    if (entry == nullptr) {
      fail(ErrorCode::unavailable, "{} is not ONNX Runtime: it has no OrtGetApiBase.", quote(path));
    }
    use_runtime(entry());
  });
}

ortlane_error* ortlane_use_runtime(const void* api_base) {
  return guard([&] { use_runtime(static_cast<const OrtApiBase*>(api_base)); });
}

ortlane_error* ortlane_add_package_folder(const char* folder) {
  return guard([&] { add_package_folder(path_from_utf8(text(folder, "folder"))); });
}

namespace {

struct KeptRecord : ortlane_log_record {
  explicit KeptRecord(const LogRecord& record) : ortlane_log_record(), text(record.message) {
    level = static_cast<ortlane_log_level>(record.level);
    source = record.source.data();  // NOLINT(bugprone-suspicious-stringview-data-usage): a literal
    message = text.c_str();
  }

  std::string text;
};

class LogQueue {
 public:
  /// Never destroyed, since other threads may use it during the exit.
  static LogQueue& only() {
    static auto* const queue = new LogQueue;
    return *queue;
  }

  void push(const LogRecord& record) {
    const std::lock_guard lock(mutex_);
    if (records_.size() >= kCapacity) return;
    constexpr LogRecord kFull{LogLevel::warning, "ortlane",
                              "The log's queue is full, so messages may be missing here."};
    records_.push_back(
        std::make_unique<KeptRecord>(records_.size() + 1 < kCapacity ? record : kFull));
    any_ = true;
  }

  std::unique_ptr<KeptRecord> take() {
    if (!any_.load(std::memory_order_relaxed)) return nullptr;
    const std::lock_guard lock(mutex_);
    if (records_.empty()) return nullptr;
    auto oldest = std::move(records_.front());
    records_.pop_front();
    any_ = !records_.empty();
    return oldest;
  }

 private:
  static constexpr std::size_t kCapacity = 4096;

  platform::ForkSafeMutex mutex_;
  std::deque<std::unique_ptr<KeptRecord>> records_;
  std::atomic<bool> any_ = false;  ///< Python looks after every call, so that takes no lock.
};

LogLevel to_log_level(ortlane_log_level level) {
  if (level >= ORTLANE_LOG_DEBUG && level <= ORTLANE_LOG_ERROR) return static_cast<LogLevel>(level);
  fail(kInvalid, "There is no log level {}. Use ORTLANE_LOG_DEBUG to ORTLANE_LOG_ERROR.", level);
}

}  // namespace

ortlane_error* ortlane_log_to_callback(ortlane_log_level least, ortlane_log_callback callback,
                                       ortlane_release_callback release, void* context) {
  return guard([&] {
    const auto owner = adopt(release, context);
    if (callback == nullptr) fail_null("callback");
    const auto call = [owner, callback, context](const LogRecord& record) {
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): both end in a NUL
      const ortlane_log_record plain{record.source.data(), record.message.data(),
                                     static_cast<ortlane_log_level>(record.level)};
      callback(context, &plain);
    };
    set_log_callback(call, to_log_level(least));
  });
}

ortlane_error* ortlane_log_to_queue(ortlane_log_level least) {
  return guard([&] {
    set_log_callback([](const LogRecord& record) { LogQueue::only().push(record); },
                     to_log_level(least));
  });
}

void ortlane_log_to_nowhere() { set_log_callback(nullptr); }

ortlane_log_record* ortlane_log_take() { return LogQueue::only().take().release(); }

void ortlane_log_record_free(ortlane_log_record* record) {
  delete static_cast<KeptRecord*>(record);
}
