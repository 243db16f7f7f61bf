#include "device/cuda/cuda_graph.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/errors.h"
#include "core/text.h"
#include "device/cuda/cuda_device.h"
#include "device/cuda/module.h"
#include "device/cuda/nvrtc.h"
#include "device/memory_budget.h"

namespace ortlane::cuda {
namespace {

bool is_host(CUmemorytype type, CUdeviceptr unified) {
  if (type != CU_MEMORYTYPE_UNIFIED) return type == CU_MEMORYTYPE_HOST;
  // The driver knows nothing of pageable memory, and fails the question.
  unsigned found = CU_MEMORYTYPE_HOST;
  driver().cuPointerGetAttribute(&found, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, unified);
  return found != CU_MEMORYTYPE_DEVICE;
}

void read_copy(CUgraphNode node, GraphContents& contents) {
  CUDA_MEMCPY3D copy{};
  check(driver().cuGraphMemcpyNodeGetParams(node, &copy), "read a graph's copy");
  contents.involves_host |= is_host(copy.dstMemoryType, copy.dstDevice);
  if (!is_host(copy.srcMemoryType, copy.srcDevice)) return;
  const auto* base = copy.srcMemoryType == CU_MEMORYTYPE_HOST
                         ? static_cast<const std::byte*>(copy.srcHost)
                         : reinterpret_cast<const std::byte*>(copy.srcDevice);
  const std::size_t first_row = copy.srcZ * copy.srcHeight + copy.srcY;
  const std::size_t further_rows = (copy.Depth - 1) * copy.srcHeight + copy.Height - 1;
  contents.host_reads.push_back({base + first_row * copy.srcPitch + copy.srcXInBytes,
                                 further_rows * copy.srcPitch + copy.WidthInBytes});
}

/// cuBLAS frees each allocation before the next, so the largest one counts.
void read_allocation(CUgraphNode node, GraphContents& contents) {
  constexpr std::size_t kReservationStep = std::size_t{32} << 20U;
  CUDA_MEM_ALLOC_NODE_PARAMS allocation{};
  check(driver().cuGraphMemAllocNodeGetParams(node, &allocation), "read a graph's allocation");
  contents.reserved_bytes =
      std::max(contents.reserved_bytes, round_up(allocation.bytesize, kReservationStep));
}

void read_nodes(CUgraph graph, GraphContents& contents) {
  std::size_t count = 0;
  check(driver().cuGraphGetNodes(graph, nullptr, &count), "read a graph");
  if (count == 0) return;
  std::vector<CUgraphNode> nodes(count);
  check(driver().cuGraphGetNodes(graph, nodes.data(), &count), "read a graph");
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type{};
    check(driver().cuGraphNodeGetType(node, &type), "read a graph");
    ++contents.nodes;
    contents.involves_host |= type == CU_GRAPH_NODE_TYPE_HOST;
    if (type == CU_GRAPH_NODE_TYPE_MEMCPY) read_copy(node, contents);
    if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) read_allocation(node, contents);
    if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
      CUgraph child = nullptr;
      check(driver().cuGraphChildGraphNodeGetGraph(node, &child), "read a graph");
      read_nodes(child, contents);
    }
  }
}

class CudaGraph final : public GraphExec {
 public:
  CudaGraph(Device& device, CUgraph captured) : device_(device) {
    const auto destroy = [](CUgraph graph) { driver().cuGraphDestroy(graph); };
    const std::unique_ptr<CUgraph_st, decltype(destroy)> owner(captured);
    read_nodes(captured, contents_);
    check(driver().cuGraphInstantiateWithFlags(&executable_, captured, 0), "prepare a graph");
  }

  ~CudaGraph() override {
    ignore_errors([&] {
      const DeviceGuard current(device_);
      driver().cuGraphExecDestroy(executable_);
    });
  }

  const GraphContents& contents() const override { return contents_; }

  void launch(StreamHandle stream) override {
    const DeviceGuard current(device_);
    check(driver().cuGraphLaunch(executable_, static_cast<CUstream>(stream)), "launch a graph");
  }

 private:
  Device& device_;
  GraphContents contents_;
  CUgraphExec executable_ = nullptr;
};

bool survives_device_wait(CUgreenCtx context) {
  const Driver& api = driver();
  CUstream stream = nullptr;
  if (api.cuGreenCtxStreamCreate(&stream, context, CU_STREAM_NON_BLOCKING, 0) != CUDA_SUCCESS) {
    return false;
  }
  bool survived = false;
  if (api.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED) == CUDA_SUCCESS) {
    const CUresult waited = api.cuCtxSynchronize();
    CUgraph graph = nullptr;
    survived = api.cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS && waited == CUDA_SUCCESS;
    if (graph != nullptr) api.cuGraphDestroy(graph);
  }
  api.cuStreamDestroy(stream);
  return survived;
}

}  // namespace

std::unique_ptr<GraphExec> adopt_graph(Device& device, CUgraph captured) {
  return std::make_unique<CudaGraph>(device, captured);
}

CUgreenCtx open_capture_context(CUdevice device) {
  const Driver& api = driver();
  CUdevResource processors{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx context = nullptr;
  // The function that came last stands for them all.
  if (api.cuGreenCtxStreamCreate == nullptr ||
      api.cuDeviceGetDevResource(device, &processors, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS ||
      api.cuDevResourceGenerateDesc(&description, &processors, 1) != CUDA_SUCCESS ||
      api.cuGreenCtxCreate(&context, description, device, CU_GREEN_CTX_DEFAULT_STREAM) !=
          CUDA_SUCCESS) {
    return nullptr;
  }
  if (survives_device_wait(context)) return context;
  api.cuGreenCtxDestroy(context);
  return nullptr;
}

CUfunction Kernels::load(const Kernel& kernel) {
  std::unique_lock lock(mutex_);
  if (const auto found = by_source_.find(kernel.source); found != by_source_.end()) {
    return found->second;
  }
  const Nvrtc nvrtc = Nvrtc::find(driver_version());
  lock.unlock();  // Other kernels compile meanwhile.
  const std::string image = nvrtc.compile(kernel, traits_of(index_).architecture);
  lock.lock();
  if (const auto found = by_source_.find(kernel.source); found != by_source_.end()) {
    return found->second;
  }
  const std::shared_lock no_capture(capture_lock());
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, image.data()), "load a kernel");
  // Under lazy loading it is this call that puts the code on the GPU, so no launch has to.
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module, kernel.name.c_str()), "load a kernel");
  return by_source_[kernel.source] = function;
}

void Kernels::launch(CUfunction function, const void* arguments, Grid grid, CUstream stream) {
  std::uint64_t items = grid.items();
  const std::uint64_t blocks = (items + Kernel::kBlockThreads - 1) / Kernel::kBlockThreads;
  if (blocks > INT32_MAX) {
    fail(ErrorCode::invalid_argument, "{} items are too many for one launch. Split the batch.",
         items);
  }
  std::array<void*, 3> parameters{const_cast<void*>(arguments), &grid.columns, &items};
  check(driver().cuLaunchKernel(function, static_cast<unsigned>(blocks), 1, 1,
                                Kernel::kBlockThreads, 1, 1, 0, stream, parameters.data(), nullptr),
        "launch a kernel");
}

}  // namespace ortlane::cuda
