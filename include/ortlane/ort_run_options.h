#pragma once

// For inference_session.h, and not part of the API. `Ort::RunOptions` cannot be asked for their
// adapters or their terminate flag, so a tiny model is run with them on the CPU.

#include <onnxruntime_cxx_api.h>

#include <array>
#include <chrono>
#include <list>
#include <mutex>
#include <stop_token>
#include <string_view>
#include <thread>

#include "ortlane/ort_probes.h"

namespace ortlane::detail {

class RunOptionsProbe {
 public:
  enum class Finding { nothing, terminate, adapter, other };

  explicit RunOptionsProbe(const OrtEnv* env)
      : session_(probe::open(env, probe::one_node(probe::field(4, "Neg"), 1), quiet())) {}

  Finding examine(const OrtRunOptions* options) {
    if (options == nullptr) return Finding::nothing;
    const char* const from = "x";
    const char* const to = "y";
    const OrtValue* input = input_;
    OrtValue* output = nullptr;
    const Ort::Status status(
        Ort::GetApi().Run(session_, options, &from, &input, 1, &to, 1, &output));
    const Ort::Value released(output);
    if (status.IsOK()) return Finding::nothing;
    const std::string message = status.GetErrorMessage();
    if (message.find("terminate flag") != message.npos) return Finding::terminate;
    // An adapter adds inputs, which the probe does not have.
    return message.find("input name") != message.npos ? Finding::adapter : Finding::other;
  }

  /// A second handle on a value, for which the API has no function of its own.
  Ort::Value share(const Ort::Value& value) {
    Ort::IoBinding binding(session_);
    binding.BindOutput("y", value);
    return std::move(binding.GetOutputValues()[0]);
  }

 private:
  static Ort::SessionOptions quiet() {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
    return options;
  }

  Ort::Session session_;
  float zero_ = 0;
  std::array<std::int64_t, 2> shape_{1, 1};
  Ort::Value input_ = Ort::Value::CreateTensor(host_memory(), &zero_, 1, shape_.data(), 2);
};

/// Turns `SetTerminate` into a stop for the calls that are running, within some milliseconds.
class TerminateWatcher {
  struct Call {
    const OrtRunOptions* options;
    std::stop_source stop{};
  };

 public:
  explicit TerminateWatcher(RunOptionsProbe& probe) : probe_(probe) {}

  /// Watches one call's options for as long as it lives.
  class Scope {
   public:
    Scope(TerminateWatcher& watcher, const OrtRunOptions* options) : watcher_(watcher) {
      const std::lock_guard lock(watcher.mutex_);
      if (options != nullptr) watcher.wake();
      call_ = watcher.calls_.insert(watcher.calls_.end(), {options});
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      const std::lock_guard lock(watcher_.mutex_);
      watcher_.calls_.erase(call_);
    }

    std::stop_token token() const { return call_->stop.get_token(); }

   private:
    TerminateWatcher& watcher_;
    std::list<Call>::iterator call_;
  };

 private:
  static constexpr std::chrono::milliseconds kInterval{20};
  static constexpr int kIdleIntervals = 50;

  /// The thread ends when idle, since a forked child could not destroy one that waits on a signal.
  void wake() {
    idle_intervals_ = 0;
    if (awake_) return;
    thread_ = std::jthread([this](const std::stop_token& end) { poll(end); });
    awake_ = true;
  }

  void poll(const std::stop_token& end) {
    for (bool awake = true; awake && !end.stop_requested();) {
      std::this_thread::sleep_for(kInterval);
      const std::lock_guard lock(mutex_);
      for (Call& call : calls_) {
        if (probe_.examine(call.options) == RunOptionsProbe::Finding::terminate) {
          call.stop.request_stop();
        }
      }
      awake = awake_ = !calls_.empty() || ++idle_intervals_ < kIdleIntervals;
    }
  }

  RunOptionsProbe& probe_;
  std::mutex mutex_;
  std::list<Call> calls_;
  bool awake_ = false;
  int idle_intervals_ = 0;
  std::jthread thread_;  ///< Last, so that it ends first.
};

}  // namespace ortlane::detail
