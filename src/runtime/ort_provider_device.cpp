#include "runtime/ort_provider_device.h"

#include <map>

#include "core/text.h"
#include "device/memory_budget.h"
#include "onnx/proto.h"
#include "onnx/structure.h"
#include "runtime/loader.h"
#include "runtime/ort_values.h"

namespace ortlane::ort {
namespace {

constexpr const char* kCopyInput = "from";
constexpr const char* kCopyOutput = "to";
/// Both providers round each buffer up to whole words.
constexpr std::size_t kWordBytes = 4;

/// A model that gives back a vector of any length: as it is, or through an Identity node.
std::string copying_model(DType dtype, bool through_node) {
  using wire::bytes_field;
  const auto element = wire::integer_field(proto::kTypeElement, static_cast<std::uint64_t>(dtype));
  const auto shape = bytes_field(proto::kTypeShape, bytes_field(proto::kShapeDimension, ""));
  const auto port = [&](const char* name) {
    return bytes_field(proto::kPortName, name) +
           bytes_field(proto::kPortType, bytes_field(proto::kTypeTensor, element + shape));
  };
  const auto node = bytes_field(proto::kNodeInput, kCopyInput) +
                    bytes_field(proto::kNodeOutput, kCopyOutput) +
                    bytes_field(proto::kNodeOperator, "Identity");
  return model_around(
      (through_node ? bytes_field(proto::kGraphNode, node) : "") +
      bytes_field(proto::kGraphName, "copy") + bytes_field(proto::kGraphInput, port(kCopyInput)) +
      bytes_field(proto::kGraphOutput, port(through_node ? kCopyOutput : kCopyInput)));
}

/// DirectML has no part in ONNX Runtime's `CopyTensors`, so two small sessions make the copies.
/// One has no nodes, and ONNX Runtime moves its input to wherever its output is wanted, by way of
/// the host. The other copies within the device, and its allocator makes the buffers.
class OrtProviderDevice final : public ProviderDevice {
 public:
  OrtProviderDevice(Location location, std::size_t total_bytes,
                    const std::function<void(OrtSessionOptions*)>& append)
      : location_(location),
        total_bytes_(total_bytes),
        across_(open(copying_model(DType::uint8, false), append)),
        within_(open(copying_model(DType::int32, true), append)) {
    const OrtMemoryInfo* memory = nullptr;
    check(api().SessionGetMemoryInfoForOutputs(within_.get(), &memory, 1));
    OrtMemoryInfoDeviceType type{};
    api().MemoryInfoGetDeviceType(memory, &type);
    if (type == OrtMemoryInfoDeviceType_CPU) {
      fail(ErrorCode::unavailable, "The provider keeps no tensor on {}.", to_string(location));
    }
    allocator_ = get<OrtAllocator*>(api().CreateAllocator, within_.get(), memory);
    name_memory(location, get<const OrtMemoryInfo*>(api().AllocatorGetInfo, allocator_));
    marker_ = allocate_bytes(kWordBytes);
    waiting_ = make<OrtIoBinding>(api().CreateIoBinding, within_.get());
  }

  Location location() const override { return location_; }
  std::size_t total_bytes() const override { return total_bytes_; }

 private:
  static Owned<OrtSession> open(const std::string& model,
                                const std::function<void(OrtSessionOptions*)>& append) {
    const auto options = make<OrtSessionOptions>(api().CreateSessionOptions);
    check(api().SetIntraOpNumThreads(options.get(), 1));
    check(api().SetSessionGraphOptimizationLevel(options.get(), ORT_DISABLE_ALL));
    check(api().DisableCpuMemArena(options.get()));
    forward_log(options.get());
    append(options.get());
    return make<OrtSession>(api().CreateSessionFromArray, environment(), model.data(), model.size(),
                            options.get());
  }

  /// The tensor's memory as a vector of `T`.
  template <class T>
  static Owned<OrtValue> as_vector_of(const TensorView& tensor) {
    const auto length =
        static_cast<std::int64_t>(round_up(tensor.size_bytes(), sizeof(T)) / sizeof(T));
    return to_ort(TensorView(static_cast<const T*>(tensor.data()), {length}, tensor.location()));
  }

  static void run(OrtSession* session, const OrtValue* from, const char* output, OrtValue** to) {
    check(api().Run(session, nullptr, &kCopyInput, &from, 1, &output, 1, to));
  }

  Tensor allocate_bytes(std::size_t bytes) override try {
    const auto length = static_cast<std::int64_t>(round_up(bytes, kWordBytes));
    auto value = make<OrtValue>(api().CreateTensorAsOrtValue, allocator_, &length, 1U,
                                ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8);
    return from_ort(std::move(value), location_).tensor();
  } catch (const Error& failure) {
    throw AllocationError(format("Out of memory: {} has no room for {} more: {}",
                                 to_string(location_), describe_bytes(bytes), failure.what()),
                          bytes);
  }

  Tensor download_bytes(const TensorView& from) override {
    OrtValue* result = nullptr;
    run(across_.get(), as_vector_of<std::uint8_t>(from).get(), kCopyInput, &result);
    uploading_ = false;
    return from_ort(Owned<OrtValue>(result)).tensor();
  }

  void write_bytes(const TensorView& from, const Tensor& to) override {
    const bool uploads = from.location().on_host();
    const auto as_vector = uploads ? as_vector_of<std::uint8_t> : as_vector_of<std::int32_t>;
    const auto target = as_vector(to.view());
    OrtValue* result = target.get();
    (uploads ? uploading_ : copying_) = true;
    run((uploads ? across_ : within_).get(), as_vector(from).get(),
        uploads ? kCopyInput : kCopyOutput, &result);
  }

  void finish() override {
    // This also makes DirectML drop what it has kept for the copies.
    if (std::exchange(copying_, false)) check(api().SynchronizeBoundOutputs(waiting_.get()));
    // Only a download waits for a session without nodes.
    if (uploading_) download_bytes(marker_.view());
  }

  Location location_;
  std::size_t total_bytes_;
  Owned<OrtSession> across_;
  Owned<OrtSession> within_;
  OrtAllocator* allocator_ = nullptr;
  Tensor marker_;
  Owned<OrtIoBinding> waiting_;
  bool uploading_ = false;
  bool copying_ = false;
};

class SessionOnProviderDevice final : public Session {
 public:
  SessionOnProviderDevice(std::unique_ptr<Session> session, ProviderDevice& device)
      : session_(std::move(session)), device_(device) {}
  ~SessionOnProviderDevice() override { device_.release(std::move(session_)); }

  const Signature& signature() const override { return session_->signature(); }
  Placement placement() const override { return session_->placement(); }

  std::vector<Value> run(const Request& request) override {
    const std::lock_guard alone(device_);
    auto values = session_->run(request);
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Fetch& fetch = request.fetches[index];
      if (!fetch.on_device || fetch.into != nullptr) continue;
      if (values[index].kind() != Value::Kind::tensor) continue;
      values[index] = device_.adopt(values[index].tensor(), session_);
    }
    return values;
  }

 private:
  std::shared_ptr<Session> session_;
  ProviderDevice& device_;
};

}  // namespace

ProviderDevice& provider_device(Location location, std::size_t total_bytes,
                                const std::function<void(OrtSessionOptions*)>& append) {
  static std::mutex mutex;
  static auto* const devices = new std::map<std::string, std::unique_ptr<ProviderDevice>>;
  const std::lock_guard lock(mutex);
  auto& device = (*devices)[to_string(location)];
  if (!device) device = std::make_unique<OrtProviderDevice>(location, total_bytes, append);
  return *device;
}

std::unique_ptr<Session> on_provider_device(std::unique_ptr<Session> session,
                                            ProviderDevice& device) {
  return std::make_unique<SessionOnProviderDevice>(std::move(session), device);
}

}  // namespace ortlane::ort
