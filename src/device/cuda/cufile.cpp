#include "device/cuda/cufile.h"

#include <array>

#include "core/text.h"
#include "platform/lifetime.h"
#include "platform/process.h"

// The few structures needed are declared here, because cufile.h comes only with the whole library.

namespace ortlane::cuda {
namespace {

/// The start of CUfileDrvProps_t, with room for the rest.
struct DriverProperties {
  unsigned major_version;
  unsigned minor_version;
  std::size_t poll_threshold;
  std::size_t max_direct_io;
  unsigned status_flags;
  unsigned control_flags;
  std::array<std::byte, 1024> rest;
};

constexpr unsigned kAllowsCompatibilityMode = 1U << 1U;
constexpr int kDescriptorHandle = 1;

template <class Function>
Function* find(const platform::Library& library, const char* name) {
  auto* function = library.function<Function>(name);
  if (function == nullptr) {
    fail(ErrorCode::unavailable, "{} has no {}", to_utf8(library.path()), name);
  }
  return function;
}

}  // namespace

/// CUfileDescr_t.
struct CuFile::Description {
  int type = kDescriptorHandle;
  alignas(void*) int descriptor = -1;
  const void* file_system_operations = nullptr;
};

CuFile::CuFile(const platform::Library& library)
    : register_(find<Status(void**, Description*)>(library, "cuFileHandleRegister")),
      deregister_(find<void(void*)>(library, "cuFileHandleDeregister")),
      read_(find<std::remove_pointer_t<decltype(read_)>>(library, "cuFileRead")) {
  if (const int error = find<Status()>(library, "cuFileDriverOpen")().error; error != 0) {
    fail(ErrorCode::unavailable, "cuFile did not start: error {} (see gdscheck -p)", error);
  }
  platform::watch_exit();
  DriverProperties properties{};
  const bool known =
      find<Status(DriverProperties*)>(library, "cuFileDriverGetProperties")(&properties).error == 0;
  if (!platform::has_nvidia_fs() || platform::environment("CUFILE_FORCE_COMPAT_MODE") == "true") {
    route_ = "cuFile in compatibility mode, through host memory";
  } else if (known && (properties.control_flags & kAllowsCompatibilityMode) == 0) {
    route_ = "GPUDirect Storage";
  } else {
    route_ = "cuFile, which may have used its compatibility mode";
  }
}

CuFile::Handle::Handle(const CuFile& api, const platform::File& file) : api_(api) {
  Description description{.descriptor = static_cast<int>(file.native_handle())};
  if (const int error = api.register_(&handle_, &description).error; error != 0) {
    fail(ErrorCode::unavailable, "cuFile does not take the file: error {} (see gdscheck -p)",
         error);
  }
}

bool CuFile::Handle::read(std::uint64_t offset, void* to, std::size_t bytes) const {
  return api_.read_(handle_, to, bytes, static_cast<std::int64_t>(offset), 0) ==
         static_cast<std::int64_t>(bytes);
}

}  // namespace ortlane::cuda
