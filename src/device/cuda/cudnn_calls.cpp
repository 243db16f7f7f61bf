#include <algorithm>
#include <deque>
#include <map>
#include <mutex>

#include "core/errors.h"
#include "device/cuda/library_calls.h"
#include "platform/library_names.h"
#include "platform/lifetime.h"

namespace ortlane::cuda {
namespace {

// From cudnn_graph.h. Each attribute is listed with the type of its elements.
// clang-format off
enum DescriptorKind {
  kPointwise = 0, kConvolution = 1, kEngine = 2, kEngineConfig = 3, kHeuristics = 4, kPlan = 5,
  kConvolutionOp = 10, kPointwiseOp = 13, kOpGraph = 15, kVariantPack = 16, kTensor = 17,
};
enum ElementType {
  kHandle = 0, kDataType = 1, kBoolean = 2, kInt64 = 3, kFloat = 4, kPointer = 6, kConvMode = 7,
  kHeuristicMode = 8, kNanMode = 10, kNumericalNote = 11, kPointwiseMode = 14, kDescriptor = 15,
  kBehaviorNote = 19,
};
struct Attribute { int name; ElementType type; };
constexpr Attribute
    kModeOfPointwise{0, kPointwiseMode}, kMathOfPointwise{1, kDataType}, kNanOfPointwise{2, kNanMode},
    kMathOfConv{100, kDataType}, kModeOfConv{101, kConvMode}, kDilations{102, kInt64},
    kFilterStrides{103, kInt64}, kPostPadding{104, kInt64}, kPrePadding{105, kInt64},
    kSpatialAxes{106, kInt64},
    kModeOfHeuristics{200, kHeuristicMode}, kGraphOfHeuristics{201, kDescriptor},
    kSuggestions{202, kDescriptor}, kEngineOfConfig{300, kDescriptor},
    kHandleOfPlan{400, kHandle}, kConfigOfPlan{401, kDescriptor}, kWorkspaceOfPlan{402, kInt64},
    kAlpha{700, kFloat}, kBeta{701, kFloat}, kConvOfOp{702, kDescriptor}, kFilter{703, kDescriptor},
    kImage{704, kDescriptor}, kConvolved{705, kDescriptor},
    kPointwiseOfOp{750, kDescriptor}, kFirst{751, kDescriptor}, kSecond{752, kDescriptor},
    kComputed{753, kDescriptor},
    kHandleOfGraph{800, kHandle}, kOps{801, kDescriptor},
    kByteAlignment{900, kInt64}, kTypeOfTensor{901, kDataType}, kSizes{902, kInt64},
    kStrides{903, kInt64}, kTensorId{906, kInt64}, kIsVirtual{907, kBoolean},
    kPackIds{1000, kInt64}, kPackPointers{1001, kPointer}, kPackWorkspace{1003, kPointer},
    kNumericalNotes{1303, kNumericalNote}, kBehaviorNotes{1305, kBehaviorNote};
constexpr int kDataFloat = 0, kDataHalf = 2, kDataBFloat16 = 9;
constexpr int kAdd = 0, kRelu = 100, kCrossCorrelation = 1, kPropagateNan = 1, kQuickHeuristics = 3;
constexpr int kUsesTensorCores = 0, kPropagatesNan = 9, kCompilesAtRunTime = 0;
// clang-format on

/// One for each GPU, which lasts until the process ends.
struct Cudnn {
  platform::Library library;
  void* handle = nullptr;
  std::mutex mutex{};  ///< The handle has one stream at a time.

  static Cudnn& of(const Device& device) {
    static std::mutex making;
    static auto* const all = new std::map<const Device*, std::unique_ptr<Cudnn>>;
    const std::lock_guard lock(making);
    std::unique_ptr<Cudnn>& own = (*all)[&device];
    if (own) return *own;
    const auto found =
        platform::Library::loaded(platform::library_name(platform::KnownLibrary::cudnn, 9));
    if (!found) fail(ErrorCode::unavailable, "cuDNN is not loaded");
    void* made = nullptr;
    call_library(*found, "cudnnCreate", &made);
    own.reset(new Cudnn{*found, made});
    return *own;
  }
};

class Descriptor {
 public:
  Descriptor(const Cudnn& cudnn, DescriptorKind kind) : library_(cudnn.library) {
    void* made = nullptr;
    call_library(library_, "cudnnBackendCreateDescriptor", int{kind}, &made);
    owner_ = {made, [destroy = library_.function<int(void*)>("cudnnBackendDestroyDescriptor")](
                        void* each) {
                if (!platform::exiting()) destroy(each);
              }};
  }

  void* get() const { return owner_.get(); }

  template <class T>
  const Descriptor& set(Attribute attribute, const std::vector<T>& values) const {
    return set_elements(attribute, static_cast<const void*>(values.data()), std::ssize(values));
  }
  template <class T>
  const Descriptor& set(Attribute attribute, T value) const {
    return set_elements(attribute, static_cast<const void*>(&value), 1);
  }
  const Descriptor& finalize() const {
    call_library(library_, "cudnnBackendFinalize", get());
    return *this;
  }

  /// `values` has room for the result, and for descriptors has empty ones.
  template <class T>
  std::vector<T> read(Attribute attribute, std::vector<T> values) const {
    std::int64_t count = 0;
    call_library(library_, "cudnnBackendGetAttribute", get(), attribute.name, int{attribute.type},
                 std::int64_t{std::ssize(values)}, &count, static_cast<void*>(values.data()));
    values.resize(std::min<std::size_t>(count, values.size()));
    return values;
  }

 private:
  const Descriptor& set_elements(Attribute attribute, const void* values,
                                 std::int64_t count) const {
    call_library(library_, "cudnnBackendSetAttribute", get(), attribute.name, int{attribute.type},
                 count, values);
    return *this;
  }

  platform::Library library_;
  std::shared_ptr<void> owner_;
};

class CudnnCall final : public LibraryCall {
 public:
  CudnnCall(const Device& device, const LibraryOp& op) : cudnn_(Cudnn::of(device)), op_(op) {
    const std::lock_guard lock(cudnn_.mutex);
    const Descriptor& heuristics = make(kHeuristics)
                                       .set(kGraphOfHeuristics, describe_graph())
                                       .set(kModeOfHeuristics, kQuickHeuristics)
                                       .finalize();
    std::vector<void*> configs;
    while (configs.size() < 16) configs.push_back(make(kEngineConfig).get());
    int skipped = 0;
    for (const auto& config : heuristics.read(kSuggestions, configs)) {
      ignore_errors([&] { try_plan(config); });
      if (plan_ != nullptr && skipped++ == op.choice) return;
      plan_ = nullptr;
    }
    fail(ErrorCode::unsupported, "cuDNN has no further engine");
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void launch(const LibraryOperands<void*>& operands, void* workspace,
              StreamHandle stream) const override {
    std::vector<std::int64_t> ids{'x', 'w', 'y'};
    std::vector pointers{operands.a, operands.b, operands.result};
    if (op_.has_residual) ids.push_back('z'), pointers.push_back(operands.residual);
    if (op_.has_bias) ids.push_back('b'), pointers.push_back(operands.bias);
    const Descriptor pack(cudnn_, kVariantPack);
    pack.set(kPackIds, ids).set(kPackPointers, pointers).set(kPackWorkspace, workspace).finalize();
    const std::lock_guard lock(cudnn_.mutex);
    call_library(cudnn_.library, "cudnnSetStream", cudnn_.handle, stream);
    call_library(cudnn_.library, "cudnnBackendExecute", cudnn_.handle, plan_, pack.get());
  }

 private:
  using Sizes = std::vector<std::int64_t>;

  const Descriptor& make(DescriptorKind kind) { return descriptors_.emplace_back(cudnn_, kind); }

  /// `sizes` are in NCHW order, and the memory is in NHWC. Ids below 'a' are of intermediate sums.
  void* tensor(std::int64_t id, const Sizes& sizes) {
    const bool is_virtual = id < 'a';
    const int type = is_virtual || op_.dtype == DType::float32 ? kDataFloat
                     : op_.dtype == DType::float16             ? kDataHalf
                                                               : kDataBFloat16;
    return make(kTensor)
        .set(kTypeOfTensor, type)
        .set(kSizes, sizes)
        .set(kStrides, Sizes{sizes[1] * sizes[2] * sizes[3], 1, sizes[1] * sizes[3], sizes[1]})
        .set(kTensorId, id)
        .set(kByteAlignment, std::int64_t{32})
        .set(kIsVirtual, is_virtual)
        .finalize()
        .get();
  }

  void* describe_graph() {
    const auto& [images, channels, input, output, window, stride, padding, dilation] =
        *op_.convolution;
    Sizes after;
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const std::int64_t reach =
          (output[axis] - 1) * stride[axis] + (window[axis] - 1) * dilation[axis] + 1;
      const std::int64_t least = reach - input[axis] - padding[axis];
      const bool may_be_symmetric = least <= padding[axis] && padding[axis] < least + stride[axis];
      after.push_back(may_be_symmetric ? padding[axis] : std::max<std::int64_t>(least, 0));
    }
    const Descriptor& convolution = make(kConvolution)
                                        .set(kMathOfConv, kDataFloat)
                                        .set(kModeOfConv, kCrossCorrelation)
                                        .set(kSpatialAxes, std::int64_t{2})
                                        .set(kPrePadding, Sizes{padding[0], padding[1]})
                                        .set(kPostPadding, after)
                                        .set(kDilations, Sizes{dilation[0], dilation[1]})
                                        .set(kFilterStrides, Sizes{stride[0], stride[1]})
                                        .finalize();
    const Sizes sizes{images, op_.columns, output[0], output[1]};
    std::int64_t further =
        (op_.has_residual ? 1 : 0) + (op_.has_bias ? 1 : 0) + (op_.has_relu ? 1 : 0);
    void* latest = nullptr;
    const auto next_result = [&] {
      return latest = tensor(further-- > 0 ? further + 1 : 'y', sizes);
    };
    std::vector ops{make(kConvolutionOp)
                        .set(kImage, tensor('x', {images, channels, input[0], input[1]}))
                        .set(kFilter, tensor('w', {op_.columns, channels, window[0], window[1]}))
                        .set(kConvolved, next_result())
                        .set(kConvOfOp, convolution.get())
                        .set(kAlpha, 1.0F)
                        .set(kBeta, 0.0F)
                        .finalize()
                        .get()};
    const auto add_pointwise = [&](int mode, void* second) {
      const Descriptor& pointwise = make(kPointwise)
                                        .set(kModeOfPointwise, mode)
                                        .set(kMathOfPointwise, kDataFloat)
                                        .set(kNanOfPointwise, kPropagateNan)
                                        .finalize();
      const Descriptor& step =
          make(kPointwiseOp).set(kPointwiseOfOp, pointwise.get()).set(kFirst, latest);
      if (second != nullptr) step.set(kSecond, second);
      ops.push_back(step.set(kComputed, next_result()).finalize().get());
    };
    if (op_.has_residual) add_pointwise(kAdd, tensor('z', sizes));
    if (op_.has_bias) add_pointwise(kAdd, tensor('b', {1, op_.columns, 1, 1}));
    if (op_.has_relu) add_pointwise(kRelu, nullptr);
    return make(kOpGraph).set(kOps, ops).set(kHandleOfGraph, cudnn_.handle).finalize().get();
  }

  /// Sets the plan, unless the engine is slow to build, loses precision or is not deterministic.
  void try_plan(void* config) {
    const Descriptor& engine = make(kEngine);
    std::ranges::find(descriptors_, config, &Descriptor::get)
        ->read(kEngineOfConfig, std::vector{engine.get()});
    const bool allows_tensor_cores = op_.dtype != DType::float32 || op_.allows_tf32;
    for (const int note : engine.read(kNumericalNotes, std::vector<int>(16))) {
      if (note != kPropagatesNan && !(note == kUsesTensorCores && allows_tensor_cores)) return;
    }
    if (std::ranges::count(engine.read(kBehaviorNotes, std::vector<int>(16)), kCompilesAtRunTime) >
        0)
      return;
    const Descriptor& plan =
        make(kPlan).set(kHandleOfPlan, cudnn_.handle).set(kConfigOfPlan, config).finalize();
    workspace_bytes_ = static_cast<std::size_t>(plan.read(kWorkspaceOfPlan, Sizes(1)).at(0));
    if (workspace_bytes_ <= kMaxWorkspaceBytes) plan_ = plan.get();
  }

  Cudnn& cudnn_;
  LibraryOp op_;
  std::deque<Descriptor> descriptors_;
  void* plan_ = nullptr;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<LibraryCall> plan_cudnn_call(Device& device, const LibraryOp& op) {
  return std::make_unique<CudnnCall>(device, op);
}

}  // namespace ortlane::cuda
