#include "runtime/ort_values.h"

#include <array>
#include <map>
#include <mutex>

#include "core/text.h"
#include "device/memory_scope.h"
#include "platform/library.h"
#include "runtime/loader.h"

namespace ortlane::ort {
namespace {

OrtMemoryInfo* create_info(MemoryKind space, int index) {
  if (space == MemoryKind::host) {
    return get<OrtMemoryInfo*>(api().CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
  }
  const bool pinned = space == MemoryKind::pinned;
  return get<OrtMemoryInfo*>(api().CreateMemoryInfo, pinned ? "CudaPinned" : "Cuda",
                             OrtDeviceAllocator, index,
                             pinned ? OrtMemTypeCPUOutput : OrtMemTypeDefault);
}

platform::ForkSafeMutex registry_mutex;

/// Under `registry_mutex`.
const OrtMemoryInfo*& known_info(Location location) {
  static auto* const infos = new std::map<std::pair<Location::Kind, int>, const OrtMemoryInfo*>;
  return (*infos)[{location.kind, location.index}];
}

/// An allocator that the program itself has registered for this memory, which ours will replace.
/// One of ONNX Runtime's own making is destroyed by that, and cannot be put back.
OrtAllocator* programs_own(const OrtMemoryInfo* info) {
  auto* shared = get<OrtAllocator*>(api().GetSharedAllocator, environment(), info);
  if (shared == nullptr) return nullptr;
  const auto home = platform::library_containing(reinterpret_cast<const void*>(shared->Alloc));
  const bool is_runtimes = home.parent_path() == runtime_info().path.parent_path() &&
                           to_utf8(home.filename()).find("onnxruntime") != std::string::npos;
  return is_runtimes ? nullptr : shared;
}

}  // namespace

/// Never destroyed: a tensor that ONNX Runtime made calls `Free` whenever its holder lets go.
struct OfferedAllocators::Allocator : OrtAllocator {
  Allocator(MemoryKind kind, Device* device)
      : OrtAllocator{},
        space(kind),
        info(create_info(kind, device != nullptr ? device->location().index : 0)),
        unscoped(std::make_shared<MemoryBudget>(device, 0)) {
    version = ORT_API_VERSION;
    Alloc = [](OrtAllocator* base, std::size_t bytes) -> void* {
      const auto& self = *static_cast<Allocator*>(base);
      std::array<char, 512> message;
      try {
        return MemoryScope::allocate(self.space, bytes, self.unscoped);
      } catch (const std::exception& failure) {
        message.at(std::string_view(failure.what()).copy(message.data(), message.size() - 1)) = 0;
      }
      platform::throw_to_calling_library(message.data());
    };
    Reserve = Alloc;
    Free = [](OrtAllocator*, void* memory) { MemoryScope::release(memory); };
    Info = [](const OrtAllocator* base) { return static_cast<const Allocator*>(base)->info; };
  }

  MemoryKind space;
  const OrtMemoryInfo* info;
  std::shared_ptr<MemoryBudget> unscoped;
  int offers = 0;
  OrtAllocator* replaced = nullptr;
};

const OrtMemoryInfo* memory_info(Location location) {
  static const OrtMemoryInfo* const host = create_info(MemoryKind::host, 0);
  if (location.on_host()) return host;
  const std::lock_guard lock(registry_mutex);
  auto& info = known_info(location);
  if (info == nullptr) info = create_info(MemoryKind::device, location.index);
  return info;
}

void name_memory(Location location, const OrtMemoryInfo* info) {
  const std::lock_guard lock(registry_mutex);
  known_info(location) = info;
}

OfferedAllocators::OfferedAllocators(Device* device) {
  static auto* const allocators = new std::map<std::pair<MemoryKind, Device*>, Allocator>;
  const std::lock_guard lock(registry_mutex);
  try {
    for (const MemoryKind space : {MemoryKind::host, MemoryKind::pinned, MemoryKind::device}) {
      if (device == nullptr && space != MemoryKind::host) break;
      Device* owner = space == MemoryKind::host ? nullptr : device;
      Allocator& allocator = allocators->try_emplace({space, owner}, space, owner).first->second;
      if (allocator.offers == 0) {
        allocator.replaced = programs_own(allocator.info);
        // The API promises an error for a second one. That there is none to remove is no matter.
        api().ReleaseStatus(api().UnregisterAllocator(environment(), allocator.info));
        check(api().RegisterAllocator(environment(), &allocator));
      }
      ++allocator.offers;
      offered_.push_back(&allocator);
    }
  } catch (...) {
    withdraw();
    throw;
  }
}

OfferedAllocators::~OfferedAllocators() {
  const std::lock_guard lock(registry_mutex);
  withdraw();
}

void OfferedAllocators::withdraw() noexcept {
  for (Allocator* allocator : offered_) {
    if (--allocator->offers > 0) continue;
    api().ReleaseStatus(api().UnregisterAllocator(environment(), allocator->info));
    if (allocator->replaced == nullptr) continue;
    api().ReleaseStatus(api().RegisterAllocator(environment(), allocator->replaced));
  }
}

}  // namespace ortlane::ort
