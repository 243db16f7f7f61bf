#include "runtime/ort_own_nodes.h"

#include "onnx/own_nodes.h"
#include "runtime/ort_values.h"

namespace ortlane::ort {
namespace {

/// No exception may cross ONNX Runtime's C API.
template <class Action>
OrtStatus* status_of(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::exception& failure) {
    return api().CreateStatus(ORT_FAIL, failure.what());
  }
}

}  // namespace

void OwnNodes::Node::compute(OrtKernelContext* context) const {
  const Location location = device != nullptr ? device->location() : Location::cpu();
  const auto count = get<std::size_t>(api().KernelContext_GetInputCount, context);
  std::vector<TensorView> feeds;
  feeds.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    feeds.push_back(
        view_of(get<const OrtValue*>(api().KernelContext_GetInput, context, index), location));
  }
  const Shape shape = computation.check(feeds);
  auto* output =
      get<OrtValue*>(api().KernelContext_GetOutput, context, 0, shape.data(), shape.size());
  computation.compute(
      feeds, get<void*>(api().GetTensorMutableData, output), [&](const void* arguments, Grid grid) {
        if (grid.items() == 0) return;
        if (device == nullptr) return computation.kernel.twin(arguments, grid, nullptr);
        device->launch(kernel, arguments, grid,
                       get<void*>(api().KernelContext_GetGPUComputeStream, context));
      });
}

OwnNodes::Operator::Operator(OwnNodes& nodes, DType type)
    : OrtCustomOp{}, owner(&nodes), dtype(type) {
  static constexpr auto self = [](const OrtCustomOp* base) -> const Operator& {
    return *static_cast<const Operator*>(base);
  };
  version = ORT_API_VERSION;
  GetName = [](const OrtCustomOp* op) { return onnx::own_operator(self(op).dtype); };
  GetExecutionProviderType = [](const OrtCustomOp* op) {
    return self(op).owner->device_ != nullptr ? "CUDAExecutionProvider" : "CPUExecutionProvider";
  };
  GetInputTypeCount = GetOutputTypeCount = [](const OrtCustomOp*) { return std::size_t{1}; };
  GetInputType = GetOutputType = [](const OrtCustomOp* op, std::size_t) {
    return to_element_type(self(op).dtype);
  };
  GetInputCharacteristic = [](const OrtCustomOp*, std::size_t) { return INPUT_OUTPUT_VARIADIC; };
  GetOutputCharacteristic = [](const OrtCustomOp*, std::size_t) { return INPUT_OUTPUT_REQUIRED; };
  GetInputMemoryType = [](const OrtCustomOp*, std::size_t) { return OrtMemTypeDefault; };
  GetVariadicInputMinArity = GetVariadicInputHomogeneity = GetVariadicOutputMinArity =
      GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 1; };
  CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi*, const OrtKernelInfo* info,
                      void** made) noexcept {
    return status_of([&] {
      *made = &self(op).owner->nodes_.at(
          get<std::int64_t>(api().KernelInfoGetAttribute_int64, info, onnx::kOwnIndex));
    });
  };
  KernelComputeV2 = [](void* node, OrtKernelContext* context) noexcept {
    return status_of([&] { static_cast<const Node*>(node)->compute(context); });
  };
  KernelDestroy = [](void*) {};
}

OwnNodes::OwnNodes(const std::vector<Computation>& computations, Device* device)
    : device_(device),
      operators_{Operator(*this, DType::float32), Operator(*this, DType::float16)},
      domain_(make<OrtCustomOpDomain>(api().CreateCustomOpDomain, onnx::kOwnDomain)) {
  for (const Computation& each : computations) {
    nodes_.push_back({each, device, device != nullptr ? device->load(each.kernel) : nullptr});
  }
  for (const Operator& each : operators_) check(api().CustomOpDomain_Add(domain_.get(), &each));
}

void OwnNodes::add_to(OrtSessionOptions* options) const {
  if (!nodes_.empty()) check(api().AddCustomOpDomain(options, domain_.get()));
}

}  // namespace ortlane::ort
