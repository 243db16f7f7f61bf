#include "ortlane/runtime.h"

#include "api/c/boundary.h"
#include "core/text.h"
#include "platform/library.h"
#include "runtime/loader.h"

using namespace ortlane;
using namespace ortlane::c;

int32_t ortlane_abi_version() { return ORTLANE_ABI_VERSION; }
const char* ortlane_version() { return ORTLANE_VERSION; }

ortlane_error* ortlane_runtime_describe(const ortlane_runtime_info** out) {
  return produce(out, [] {
    const RuntimeInfo& info = runtime_info();
    static const ortlane_runtime_info described{info.version.c_str(), info.path.c_str(),
                                                info.has_cuda};
    return &described;
  });
}

ortlane_error* ortlane_use_runtime_library(const char* path) {
  return guard([&] {
    std::string why;
    const auto library = platform::Library::open(text(path, "path"), &why);
    if (!library) fail(ErrorCode::unavailable, "ONNX Runtime did not load: {}", printable(why));
    auto* entry = library->function<const OrtApiBase*()>("OrtGetApiBase");
    if (entry == nullptr) {
      fail(ErrorCode::unavailable, "{} is not ONNX Runtime: it has no OrtGetApiBase.", quote(path));
    }
    use_runtime(entry());
  });
}

ortlane_error* ortlane_use_runtime(const void* api_base) {
  return guard([&] { use_runtime(static_cast<const OrtApiBase*>(api_base)); });
}

ortlane_error* ortlane_add_package_folder(const char* folder) {
  return guard([&] { add_package_folder(text(folder, "folder")); });
}
