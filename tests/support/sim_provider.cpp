#include "support/sim_provider.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

#include "core/storage.h"
#include "device/memory_scope.h"
#include "runtime/providers.h"
#include "support/sim_backend.h"

namespace ortlane::testing {
namespace {

using Allocation = std::shared_ptr<void>;

Allocation allocate(MemoryKind space, std::size_t bytes) {
  return {MemoryScope::allocate(space, bytes + 1, nullptr), MemoryScope::release};
}

/// What a session's kernels need of it.
struct Kernels {
  std::unique_ptr<Session> cpu;
  Scratch own_memory{std::make_shared<MemoryBudget>(nullptr, 0)};
  std::vector<NamedWeight> shared_weights;
  Allocation small_weights;
  bool keeps_last_shape = false;
  bool keeps_plans_in_thread = false;
  std::atomic<std::size_t> last_shape = 0;

  /// The CPU session's memory is no part of the simulation, whichever thread's turn it is.
  std::vector<Value> run(const std::vector<std::optional<Input>>& inputs,
                         std::vector<Fetch> fetches, const WaitLimit& wait_limit = {}) const {
    Request request{.feeds = {}, .fetches = std::move(fetches), .wait_limit = wait_limit};
    for (const auto& input : inputs) request.feeds.push_back(input ? &*input : nullptr);
    for (Fetch& fetch : request.fetches) fetch = {.port = fetch.port};
    const MemoryScope scope(own_memory);
    return cpu->run(request);
  }
};

std::size_t hash_shapes(const Request& request) {
  return std::hash<std::string>{}(describe_feeds(request));
}

class SimSession final : public Session {
 public:
  SimSession(SimDevice& device, std::unique_ptr<Session> cpu, std::vector<NamedWeight> shared,
             std::optional<StreamHandle> stream, Quirk quirk)
      : device_(device), kernels_(std::make_shared<Kernels>()), stream_(stream), quirk_(quirk) {
    make_handles(0);
    kernels_->cpu = std::move(cpu);
    kernels_->shared_weights = std::move(shared);
    kernels_->small_weights = allocate(MemoryKind::device, 1024);
    kernels_->keeps_last_shape = std::ranges::count(placement().nodes, "Conv", &PlacedNode::op) > 0;
    kernels_->keeps_plans_in_thread =
        std::ranges::count(placement().nodes, "Attention", &PlacedNode::op) > 0;
  }

  const Signature& signature() const override { return kernels_->cpu->signature(); }

  Placement placement() const override {
    Placement placement = kernels_->cpu->placement();
    for (auto& node : placement.nodes) node.on_host = node.domain == "ai.onnx.ml";
    for (std::size_t index = 0; index < signature().feed_count(); ++index) {
      const std::string& name = signature().feed(index).name;
      placement.host_feeds[index] =
          name == "shape" || name == "unused" || name.starts_with("host_");
    }
    return placement;
  }

  std::vector<Value> run(const Request& request) override {
    EXPECT_TRUE(SimDevice::entered()) << "A run would change the thread's current device.";
    device_.check_health();
    const Stream own(device_);
    static std::atomic<std::uint64_t> threads = 0;
    thread_local const std::uint64_t thread = ++threads;
    if (!stream_) make_handles(thread);
    // Without a stream, the opening thread holds the session's own set until it has run.
    if (!stream_ && !has_run_.exchange(true) && std::this_thread::get_id() != opener_) {
      make_handles(UINT64_MAX);
    }
    const auto alone = std::unique_lock(running_, std::try_to_lock);
    EXPECT_TRUE(alone || !stream_) << "Two threads ran a session on one stream.";
    kernels_->last_shape = hash_shapes(request);
    const auto table = allocate(MemoryKind::pinned, sizeof(std::size_t));
    *static_cast<std::size_t*>(table.get()) = hash_shapes(request);

    std::vector<std::optional<Input>> inputs;
    for (const Input* feed : request.feeds) {
      inputs.push_back(feed != nullptr ? std::optional(*feed) : std::nullopt);
      if (!is_on_device(feed)) continue;
      const Tensor copy = Tensor::empty(feed->tensor().dtype(), feed->tensor().shape());
      own.copy(Copy::download, copy.data(), feed->tensor().data(), copy.size_bytes());
      inputs.back() = Input(feed->name(), copy);
    }
    auto values = kernels_->run(inputs, request.fetches, request.wait_limit);
    device_.let_time_pass(device_.session_time);
    if (quirk_ == Quirk::freezes_inputs && stream_) last_values_ = values;

    // As much device memory as the real provider would need, counting Expand's result.
    std::vector<Allocation> scratch{allocate(MemoryKind::device, expanded_bytes(request))};
    for (std::size_t index = 0; index < values.size(); ++index) {
      if (values[index].kind() != Value::Kind::tensor) continue;
      const Tensor made = values[index].tensor();
      if (const Tensor* into = request.fetches[index].into) {
        EXPECT_TRUE(std::ranges::any_of(request.feeds, [&](const Input* feed) {
          return is_on_device(feed) && feed->tensor().data() == into->data();
        })) << "An eager run binds only a buffer that it updates in place.";
        own.copy(Copy::upload, into->data(), made.data(), made.size_bytes());
        own.synchronize();
        values[index] = *into;
        continue;
      }
      const auto memory = scratch.emplace_back(allocate(MemoryKind::device, made.size_bytes()));
      if (!request.fetches[index].on_device) continue;
      own.copy(Copy::upload, memory.get(), made.data(), made.size_bytes());
      own.synchronize();
      values[index] =
          Tensor::wrap(memory.get(), made.dtype(), made.shape(), device_.location(), memory);
    }
    return values;
  }

  void enqueue(const Request& request) override {
    StreamHandle stream = stream_.value();
    kernels_->last_shape = hash_shapes(request);
    act_out_quirk(stream);

    const auto table = allocate(MemoryKind::pinned, sizeof(std::size_t));
    const auto table_on_device = allocate(MemoryKind::device, sizeof(std::size_t));
    *static_cast<std::size_t*>(table.get()) = hash_shapes(request);
    device_.copy(Copy::upload, table_on_device.get(), table.get(), sizeof(std::size_t), stream);

    // Through scratch, in steps of their own, so that two streams that share it go wrong.
    std::vector<Allocation> scratch;
    const auto in_scratch = [&](const TensorView& like) {
      return TensorView(scratch.emplace_back(allocate(MemoryKind::device, like.size_bytes())).get(),
                        like.dtype(), like.shape(), like.location());
    };
    Launch launch{&device_, kernels_, hash_shapes(request), table_on_device.get(), request.fetches};
    launch.frozen = last_values_;
    thread_local const auto own_plans = std::make_shared<int>();
    launch.thread_plans = own_plans;
    for (const Input* feed : request.feeds) {
      auto& input = launch.inputs.emplace_back();
      if (is_on_device(feed)) {
        input.emplace(feed->name(), in_scratch(feed->tensor()));
        move(input->tensor().data(), feed->tensor());
      } else if (feed != nullptr) {
        input.emplace(feed->name(), Tensor::copy_of(feed->tensor()));
      }
    }
    for (const Fetch& fetch : request.fetches)
      launch.outputs.push_back(in_scratch(fetch.into->view()));
    device_.run_kernel(stream, launch);
    for (std::size_t index = 0; index < launch.outputs.size(); ++index) {
      move(request.fetches[index].into->data(), launch.outputs[index]);
    }
  }

 private:
  /// The model as one kernel, on the addresses that it was queued with.
  struct Launch {
    SimDevice* device;
    std::weak_ptr<Kernels> session;
    std::size_t shape;
    const void* table;
    std::vector<Fetch> fetches;
    std::vector<std::optional<Input>> inputs{};
    std::vector<TensorView> outputs{};
    std::vector<Value> frozen{};
    std::weak_ptr<int> thread_plans{};

    void operator()() const {
      const auto kernels = session.lock();
      ASSERT_TRUE(kernels) << "A graph outlived its session.";
      ASSERT_TRUE(!kernels->keeps_last_shape || kernels->last_shape == shape)
          << "A graph ran after its session had dropped its convolution plans.";
      ASSERT_FALSE(kernels->keeps_plans_in_thread && thread_plans.expired())
          << "A graph outlived the thread that held its attention's plans.";
      ASSERT_EQ(std::memcmp(device->resolve(table, sizeof shape), &shape, sizeof shape), 0)
          << "Pinned memory that a graph reads was reused.";
      device->let_time_pass(device->session_time);
      auto on_host = inputs;
      for (auto& input : on_host) {
        if (!input || !is_on_device(&*input)) continue;
        const TensorView view = input->tensor();
        input = Input(input->name(), TensorView(device->resolve(view.data(), view.size_bytes()),
                                                view.dtype(), view.shape()));
      }
      const auto values = frozen.empty() ? kernels->run(on_host, fetches) : frozen;
      for (std::size_t index = 0; index < outputs.size(); ++index) {
        const Tensor& made = values[index].tensor();
        ASSERT_EQ(made.shape(), outputs[index].shape());
        if (made.size() == 0) continue;
        std::memcpy(device->resolve(outputs[index].data(), made.size_bytes()), made.data(),
                    made.size_bytes());
      }
    }
  };

  /// Behind every allocator's back, and until the session closes.
  void make_handles(std::uint64_t thread) {
    const std::size_t bytes = device_.handle_bytes;
    const std::lock_guard lock(handles_mutex_);
    if (bytes == 0 || handles_.contains(thread)) return;
    handles_[thread] = Allocation(device_.allocate(MemoryKind::device, bytes),
                                  [&device = device_, bytes](void* memory) {
                                    device.release(MemoryKind::device, memory, bytes);
                                  });
  }

  static std::size_t expanded_bytes(const Request& request) {
    std::size_t bytes = 0;
    for (const Input* feed : request.feeds) {
      if (feed == nullptr || feed->name() != "shape" || is_on_device(feed)) continue;
      const auto sizes = feed->tensor().values<std::int64_t>();
      if (sizes.size() == 1) bytes = tensor_bytes(DType::float32, {sizes[0]});
    }
    return bytes;
  }

  void move(const void* to, const TensorView& from) {
    if (from.size() == 0) return;
    device_.copy(Copy::on_device, const_cast<void*>(to), from.data(), from.size_bytes(), *stream_);
  }

  void act_out_quirk(StreamHandle stream) {
    int local = 0;
    const auto cell = allocate(MemoryKind::device, sizeof local);
    if (quirk_ == Quirk::waits_for_stream) device_.synchronize_stream(stream);
    if (quirk_ == Quirk::downloads) {
      device_.copy(Copy::download, &local, cell.get(), sizeof local, stream);
    }
    if (quirk_ == Quirk::uploads_from_stack) {
      device_.copy(Copy::upload, cell.get(), &local, sizeof local, stream);
    }
  }

  SimDevice& device_;
  std::shared_ptr<Kernels> kernels_;
  std::optional<StreamHandle> stream_;
  Quirk quirk_;
  std::vector<Value> last_values_;
  std::thread::id opener_ = std::this_thread::get_id();
  std::atomic<bool> has_run_ = false;
  std::mutex running_;
  std::mutex handles_mutex_;
  std::map<std::uint64_t, Allocation> handles_;  ///< By thread, and the session's own under 0.
};

class SimProvider final : public Provider {
 public:
  SimProvider(SimDevice& device, Options options, Quirk quirk) : device_(device), quirk_(quirk) {
    options.threads = 1;
    // The CPU's own layouts would hide the convolutions.
    options.optimization = std::min(options.optimization, Optimization::basic);
    cpu_ = cpu_provider(options);
  }

  Device* device() const override { return &device_; }
  std::size_t handle_bytes() const override { return device_.handle_bytes; }

  std::shared_ptr<const compiler::Backend> compiler_backend() const override {
    return device_.compiles ? sim_backend(device_) : nullptr;
  }

  void describe(Report& report) const override {
    cpu_->describe(report);
    report.provider = "simulated";
    if (device_.reports_tf32) report.precision = "tf32";
  }

  std::string fingerprint() const override { return "simulated " + cpu_->fingerprint(); }

  std::unique_ptr<Session> open(const SessionSpec& spec,
                                std::optional<StreamHandle> stream) const override {
    if (quirk_ == Quirk::cannot_save && !spec.save_optimized_to.empty()) {
      throw Error(ErrorCode::invalid_model, "Protobuf serialization failed.", 1);
    }
    // The kernel computes with what is on the device now, so a wrong upload gives wrong answers.
    SessionSpec on_host = spec;
    const Stream own(device_);
    for (auto& [name, tensor] : on_host.shared) {
      if (tensor.location().on_host()) continue;
      if (name.starts_with("host_") && spec.already_optimized) {
        throw Error(ErrorCode::invalid_model, "A weight is on the wrong side.", 1);
      }
      const Tensor copy = Tensor::empty(tensor.dtype(), tensor.shape());
      own.copy(Copy::download, copy.data(), tensor.data(), tensor.size_bytes());
      tensor = copy;
    }
    return std::make_unique<SimSession>(device_, cpu_->open(on_host, {}), spec.shared, stream,
                                        quirk_);
  }

 private:
  SimDevice& device_;
  Quirk quirk_;
  std::unique_ptr<Provider> cpu_;
};

}  // namespace

std::unique_ptr<Provider> sim_provider(SimDevice& device, const Options& options, Quirk quirk) {
  return std::make_unique<SimProvider>(device, options, quirk);
}

}  // namespace ortlane::testing
