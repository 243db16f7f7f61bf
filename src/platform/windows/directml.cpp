#include "platform/directml.h"

#include "core/text.h"
#include "platform/windows/win32.h"

// These need windows.h before them.
#include <d3d12.h>
#include <dxgi1_6.h>
#include <wrl/client.h>

namespace ortlane::platform {
namespace {

using Microsoft::WRL::ComPtr;

// From DirectML.h, which MinGW lacks.
constexpr GUID kDirectMlDeviceId{
    0x6dbd6437, 0x96fd, 0x423f, {0xa9, 0x8c, 0xae, 0x5e, 0x7c, 0x2a, 0x57, 0x3f}};
constexpr int kDirectMlFeatureLevel = 0x5000;  // What ONNX Runtime asks for.
using CreateDirectMlDevice = HRESULT(ID3D12Device*, int flags, int level, REFIID, void**);

/// Not linked, so that ortlane also starts on a server without graphics. Null if it is missing.
template <class Function>
Function* system_function(const char* library, const char* name) {
  const auto opened = Library::open(std::filesystem::path(get_text(GetSystemDirectoryW)) / library);
  return opened ? opened->function<Function>(name) : nullptr;
}

DXGI_ADAPTER_DESC1 description_of(IDXGIAdapter1& adapter) {
  DXGI_ADAPTER_DESC1 description{};
  adapter.GetDesc1(&description);
  return description;
}

std::vector<ComPtr<IDXGIAdapter1>> hardware_adapters() {
  constexpr UINT kMicrosoft = 0x1414;
  constexpr UINT kBasicRenderDriver = 0x8c;
  std::vector<ComPtr<IDXGIAdapter1>> adapters;
  auto* create = system_function<decltype(CreateDXGIFactory1)>("dxgi.dll", "CreateDXGIFactory1");
  ComPtr<IDXGIFactory6> factory;
  if (create == nullptr || FAILED(create(IID_PPV_ARGS(&factory)))) return adapters;
  for (UINT index = 0;; ++index) {
    ComPtr<IDXGIAdapter1> adapter;
    if (FAILED(factory->EnumAdapterByGpuPreference(index, DXGI_GPU_PREFERENCE_HIGH_PERFORMANCE,
                                                   IID_PPV_ARGS(&adapter)))) {
      return adapters;
    }
    const DXGI_ADAPTER_DESC1 about = description_of(*adapter.Get());
    const bool is_software = (about.Flags & DXGI_ADAPTER_FLAG_SOFTWARE) != 0 ||
                             (about.VendorId == kMicrosoft && about.DeviceId == kBasicRenderDriver);
    if (!is_software) adapters.push_back(adapter);
  }
}

void expect_success(HRESULT result, std::string_view what) {
  if (SUCCEEDED(result)) return;
  fail(ErrorCode::unavailable,
       "{} failed with error {:#x}. DirectML needs a GPU with DirectX 12, and a recent driver.",
       what, static_cast<std::uint32_t>(result));
}

}  // namespace

std::vector<GraphicsAdapter> graphics_adapters() {
  constexpr std::size_t kLeastOwnBytes = std::size_t{1} << 30U;
  std::vector<GraphicsAdapter> adapters;
  for (const auto& adapter : hardware_adapters()) {
    const DXGI_ADAPTER_DESC1 about = description_of(*adapter.Get());
    const std::size_t own = about.DedicatedVideoMemory;
    adapters.push_back({from_wide(about.Description),
                        own >= kLeastOwnBytes ? own : own + about.SharedSystemMemory});
  }
  return adapters;
}

DirectMlDevice create_directml_device(std::size_t adapter, const Library& directml) {
  auto* create_direct3d =
      system_function<decltype(D3D12CreateDevice)>("d3d12.dll", "D3D12CreateDevice");
  auto* create_directml = directml.function<CreateDirectMlDevice>("DMLCreateDevice1");
  if (create_direct3d == nullptr || create_directml == nullptr) {
    fail(ErrorCode::unavailable, "DirectML needs Windows 10, version 1903 or newer.");
  }
  ComPtr<ID3D12Device> device;
  expect_success(create_direct3d(hardware_adapters().at(adapter).Get(), D3D_FEATURE_LEVEL_11_0,
                                 IID_PPV_ARGS(&device)),
                 "Starting Direct3D 12");
  ComPtr<ID3D12CommandQueue> queue;
  D3D12_COMMAND_QUEUE_DESC description{};
  description.Type = D3D12_COMMAND_LIST_TYPE_DIRECT;
  description.Flags = D3D12_COMMAND_QUEUE_FLAG_DISABLE_GPU_TIMEOUT;
  expect_success(device->CreateCommandQueue(&description, IID_PPV_ARGS(&queue)),
                 "Creating a queue");
  void* created = nullptr;
  expect_success(
      create_directml(device.Get(), 0, kDirectMlFeatureLevel, kDirectMlDeviceId, &created),
      "Starting DirectML");
  return {created, queue.Detach()};
}

}  // namespace ortlane::platform
