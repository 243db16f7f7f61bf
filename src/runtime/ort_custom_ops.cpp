#include "runtime/ort_session.h"

#include <algorithm>
#include <atomic>
#include <map>

#include "ir/op_info.h"
#include "platform/process.h"
#include "runtime/ort_values.h"
#include "threads/worker_pool.h"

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

void CustomOps::Node::run_subprogram(OrtKernelContext* context, Feeds feeds,
                                     StreamHandle stream) const {
  std::vector<void*> inputs;
  for (const TensorView& feed : feeds) inputs.push_back(const_cast<void*>(feed.data()));
  std::vector<void*> outputs;
  for (const Shape& shape : subprogram.output_shapes) {
    auto* output = get<OrtValue*>(api().KernelContext_GetOutput, context, outputs.size(),
                                  shape.data(), shape.size());
    outputs.push_back(get<void*>(api().GetTensorMutableData, output));
  }
  subprogram.enqueue(inputs, outputs, stream);
}

void CustomOps::Node::compute(OrtKernelContext* context) const {
  const Location location = device != nullptr ? device->location() : Location::cpu();
  const auto count = get<std::size_t>(api().KernelContext_GetInputCount, context);
  std::vector<TensorView> feeds;
  feeds.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    feeds.push_back(
        view_of(get<const OrtValue*>(api().KernelContext_GetInput, context, index), location));
  }
  StreamHandle stream =
      device != nullptr ? get<void*>(api().KernelContext_GetGPUComputeStream, context) : nullptr;
  if (subprogram.enqueue) return run_subprogram(context, feeds, stream);
  const Shape shape = computation.check(feeds);
  auto* output =
      get<OrtValue*>(api().KernelContext_GetOutput, context, 0, shape.data(), shape.size());
  void* result = get<void*>(api().GetTensorMutableData, output);
  computation.compute(feeds, result, [&](const void* arguments, Grid grid) {
    if (grid.items() == 0) return;
    if (device == nullptr) return computation.kernel.host_fn(arguments, grid, nullptr);
    device->launch(kernel, arguments, grid, stream);
  });
}

CustomOps::Operator::Operator(CustomOps& nodes, const char* called, DType type, bool runs_on_device)
    : OrtCustomOp{}, owner(&nodes), dtype(type), name(called), on_device(runs_on_device) {
  static constexpr auto self = [](const OrtCustomOp* base) -> const Operator& {
    return *static_cast<const Operator*>(base);
  };
  version = ORT_API_VERSION;
  GetName = [](const OrtCustomOp* op) { return self(op).name; };
  GetExecutionProviderType = [](const OrtCustomOp* op) {
    return self(op).on_device ? "CUDAExecutionProvider" : "CPUExecutionProvider";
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
          get<std::int64_t>(api().KernelInfoGetAttribute_int64, info, ir::kCustomOpIndex));
    });
  };
  KernelComputeV2 = [](void* node, OrtKernelContext* context) noexcept {
    return status_of([&] { static_cast<const Node*>(node)->compute(context); });
  };
  KernelDestroy = [](void*) {};
  if (type == DType::undefined) {
    GetOutputCharacteristic = GetInputCharacteristic;
    GetVariadicInputHomogeneity =
        GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 0; };
  }
}

CustomOps::CustomOps(const SessionSpec& spec, Device* device)
    : device_(device),
      operators_{
          Operator(*this, ir::custom_op_name(DType::float32), DType::float32, device != nullptr),
          Operator(*this, ir::custom_op_name(DType::float16), DType::float16, device != nullptr),
          Operator(*this, ir::kSubprogramOp, DType::undefined, device != nullptr),
          Operator(*this, ir::kHostOp, DType::float32, false)},
      domain_(make<OrtCustomOpDomain>(api().CreateCustomOpDomain, ir::kCustomOpDomain)) {
  for (const KernelOp& each : spec.custom_kernels)
    nodes_.push_back({each, each.on_host ? nullptr : device, nullptr});
  for (const Subprogram& each : spec.subprograms) nodes_.push_back({{}, device, nullptr, each});
  if (device != nullptr) load_kernels();
  for (const Operator& each : operators_) check(api().CustomOpDomain_Add(domain_.get(), &each));
}

/// Side by side, since NVRTC takes a tenth of a second for each.
void CustomOps::load_kernels() {
  std::map<std::string_view, Node*> by_source;
  std::vector<Node*> distinct;
  for (Node& node : nodes_) {
    const std::string& source = node.computation.kernel.source;
    if (!source.empty() && by_source.emplace(source, &node).second) distinct.push_back(&node);
  }
  std::atomic<std::size_t> next = 0;
  parallel_for(std::min<std::size_t>(distinct.size(), platform::core_count()), [&](std::size_t) {
    for (std::size_t index = next++; index < distinct.size(); index = next++) {
      distinct[index]->kernel = device_->load(distinct[index]->computation.kernel);
    }
  });
  for (Node& node : nodes_) {
    const auto found = by_source.find(node.computation.kernel.source);
    if (found != by_source.end()) node.kernel = found->second->kernel;
  }
}

void CustomOps::add_to(OrtSessionOptions* options) const {
  if (!nodes_.empty()) check(api().AddCustomOpDomain(options, domain_.get()));
}

}  // namespace ortlane::ort
