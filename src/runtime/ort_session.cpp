#include "runtime/ort_session.h"

#include <algorithm>
#include <mutex>
#include <stop_token>

#include "core/errors.h"
#include "core/storage.h"
#include "device/device.h"
#include "runtime/ort_values.h"

namespace ortlane::ort {
namespace {

/// Names and values, side by side as the C API takes them.
struct Arguments : NonCopyable {
  explicit Arguments(std::size_t capacity) {
    names.reserve(capacity);
    values.reserve(capacity);
  }
  ~Arguments() { std::ranges::for_each(values, Release{}); }

  void add(const Port& port, Owned<OrtValue> value) {
    names.push_back(port.name.c_str());
    values.push_back(value.release());
  }

  std::vector<const char*> names;
  std::vector<OrtValue*> values;
};

/// A model may give an input straight back, and ONNX Runtime then returns the caller's memory.
bool aliases_a_feed(const Value& result, const Request& request) {
  return result.kind() == Value::Kind::tensor &&
         std::ranges::any_of(request.feeds, [&](const Input* feed) {
           return feed != nullptr && feed->kind() == Value::Kind::tensor &&
                  overlap(feed->tensor(), result.tensor().view());
         });
}

/// The host tensor that an output of the same name gives back, or null.
const Input* feed_handed_back(const Port& output, const Request& request) {
  const auto found = std::ranges::find_if(request.feeds, [&](const Input* feed) {
    return feed != nullptr && feed->kind() == Value::Kind::tensor &&
           feed->tensor().location().on_host() && feed->name() == output.name;
  });
  return found != request.feeds.end() ? *found : nullptr;
}

class OrtBackedSession final : public Session {
 public:
  OrtBackedSession(Owned<OrtSession> session, const SessionSite& site, Borrowed borrowed)
      : borrowed_(std::move(borrowed)),
        session_(std::move(session)),
        device_(site.device),
        stream_(site.stream),
        provider_memory_(site.provider_memory),
        forbids_graphs_(site.forbids_graphs),
        signature_(read_signature(session_.get())) {
    if (stream_) release_thread_context();
  }

  ~OrtBackedSession() override {
    if (device_ == nullptr) return;
    OrtSession* session = session_.release();
    ignore_errors([&] {
      const DeviceGuard current(*device_);
      const std::shared_lock no_capture(capture_lock());
      Release{}(session);
    });
  }

  const Signature& signature() const override { return signature_; }
  Placement placement() const override { return read_placement(session_.get(), signature_); }

  std::vector<Value> run(const Request& request) override {
    Arguments results(request.fetches.size());
    try {
      call_until_stopped(request, results);
    } catch (const Error&) {
      if (device_ != nullptr) ignore_errors([&] { finish_queued_kernels(); });
      check_not_stopped(request.wait_limit.stop);
      throw;
    }
    std::vector<Value> values(request.fetches.size());
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Fetch& fetch = request.fetches[index];
      if (fetch.into != nullptr) {
        values[index] = *fetch.into;
        continue;
      }
      values[index] = from_ort(Owned<OrtValue>(std::exchange(results.values[index], nullptr)),
                               location_of(fetch));
      if (fetch.on_device) continue;
      // On a GPU, ONNX Runtime downloads such an output without waiting for the input's upload.
      if (const Input* feed = feed_handed_back(signature_.outputs[fetch.port], request)) {
        values[index] = Tensor::copy_of(feed->tensor());
      } else if (aliases_a_feed(values[index], request)) {
        values[index] = Tensor::copy_of(values[index].tensor().view());
      }
    }
    return values;
  }

  void enqueue(const Request& request) override {
    Arguments results(request.fetches.size());
    call(request, unsynchronized_run_options().get(), results);
  }

 private:
  Location location_of(const Fetch& fetch) const {
    if (!fetch.on_device) return Location::cpu();
    return provider_memory_ ? *provider_memory_ : device_->location();
  }

  /// ONNX Runtime reads the terminate flag before each node, also in the body of a loop.
  void call_until_stopped(const Request& request, Arguments& results) {
    if (!request.wait_limit.stop.stop_possible() && !forbids_graphs_) {
      return call(request, nullptr, results);
    }
    const auto options = make<OrtRunOptions>(api().CreateRunOptions);
    if (forbids_graphs_) check(api().AddRunConfigEntry(options.get(), "gpu_graph_id", "-1"));
    const std::stop_callback terminate(request.wait_limit.stop, [&] {
      api().ReleaseStatus(api().RunOptionsSetTerminate(options.get()));
    });
    call(request, options.get(), results);
  }

  /// The CUDA provider lends its library handles to the thread that opens the session, until that
  /// thread's next run ends. A run on another thread would make a second set. So this makes a run
  /// that is terminated before its first node.
  void release_thread_context() {
    if (signature_.outputs.empty()) return;
    const auto options = make<OrtRunOptions>(api().CreateRunOptions);
    check(api().RunOptionsSetTerminate(options.get()));
    check(api().RunOptionsSetRunLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
    Arguments results(1);
    results.add(signature_.outputs.front(), nullptr);
    api().ReleaseStatus(api().Run(session_.get(), options.get(), nullptr, nullptr, 0,
                                  results.names.data(), 1, results.values.data()));
  }

  /// A run that fails does not wait for the kernels that it has queued, which still use its scratch
  /// and the caller's tensors. A stream of ONNX Runtime's is hidden, so it takes a wait on the
  /// whole device.
  void finish_queued_kernels() {
    if (stream_) return device_->synchronize_stream(*stream_);
    const auto binding = make<OrtIoBinding>(api().CreateIoBinding, session_.get());
    const std::shared_lock no_capture(capture_lock());
    check(api().SynchronizeBoundInputs(binding.get()));
    check(api().SynchronizeBoundOutputs(binding.get()));
  }

  void call(const Request& request, const OrtRunOptions* options, Arguments& results) {
    Arguments feeds(request.feeds.size());
    for (std::size_t index = 0; index < request.feeds.size(); ++index) {
      if (request.feeds[index] == nullptr) continue;
      feeds.add(signature_.feed(index), to_ort(*request.feeds[index], signature_.feed(index)));
    }
    bool needs_binding = false;
    for (const Fetch& fetch : request.fetches) {
      results.add(signature_.outputs[fetch.port],
                  fetch.into != nullptr ? to_ort(fetch.into->view()) : nullptr);
      needs_binding |= fetch.on_device && fetch.into == nullptr;
    }
    if (needs_binding) return call_bound(request, options, feeds, results);
    check(api().Run(session_.get(), options, feeds.names.data(), feeds.values.data(),
                    feeds.values.size(), results.names.data(), results.names.size(),
                    results.values.data()));
  }

  /// Only a binding can leave an output of unknown shape on the device. Each call has its own.
  void call_bound(const Request& request, const OrtRunOptions* options, const Arguments& feeds,
                  Arguments& results) {
    const auto binding = make<OrtIoBinding>(api().CreateIoBinding, session_.get());
    for (std::size_t index = 0; index < feeds.names.size(); ++index) {
      check(api().BindInput(binding.get(), feeds.names[index], feeds.values[index]));
    }
    for (std::size_t index = 0; index < results.names.size(); ++index) {
      check(results.values[index] != nullptr
                ? api().BindOutput(binding.get(), results.names[index], results.values[index])
                : api().BindOutputToDevice(binding.get(), results.names[index],
                                           memory_info(location_of(request.fetches[index]))));
    }
    check(api().RunWithBinding(session_.get(), options, binding.get()));
    // DirectML returns before its work is done, and keeps what that used until it is waited for.
    if (provider_memory_) check(api().SynchronizeBoundOutputs(binding.get()));
    OrtValue** bound = nullptr;
    const auto count =
        get<std::size_t>(api().GetBoundOutputValues, binding.get(), default_allocator(), &bound);
    const Allocated<OrtValue*> list(bound);
    for (std::size_t index = 0; index < count; ++index) {
      Release{}(std::exchange(results.values[index], bound[index]));
    }
  }

  Borrowed borrowed_;
  Owned<OrtSession> session_;
  Device* device_;
  std::optional<StreamHandle> stream_;
  std::optional<Location> provider_memory_;
  bool forbids_graphs_;
  Signature signature_;
};

}  // namespace

std::unique_ptr<Session> adopt_session(Owned<OrtSession> session, const SessionSite& site,
                                       Borrowed borrowed) {
  return std::make_unique<OrtBackedSession>(std::move(session), site, std::move(borrowed));
}

}  // namespace ortlane::ort
