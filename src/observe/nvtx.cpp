#include "observe/trace.h"

// It has no library: at its first call it loads the profiler that the environment names.
#include <nvtx3/nvToolsExt.h>

#include "platform/process.h"

namespace ortlane::nvtx {
namespace {

nvtxDomainHandle_t domain() {
  static auto* const ours = nvtxDomainCreateA("ortlane");
  return ours;
}

}  // namespace

bool is_watched() { return platform::environment("NVTX_INJECTION64_PATH").has_value(); }

void begin_range(const char* name) noexcept {
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = name;
  nvtxDomainRangePushEx(domain(), &range);
}

void end_range() noexcept { nvtxDomainRangePop(domain()); }

}  // namespace ortlane::nvtx
