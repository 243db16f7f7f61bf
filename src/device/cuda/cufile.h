#pragma once

// NVIDIA's cuFile, loaded at run time. It includes no CUDA header.

#include <cstdint>
#include <string>

#include "core/non_copyable.h"
#include "platform/file.h"
#include "platform/library.h"

namespace ortlane::cuda {

class CuFile {
 public:
  /// Starts cuFile's driver, which then stays. Throws `unavailable`.
  explicit CuFile(const platform::Library& library);

  /// Says "GPUDirect Storage" only where cuFile cannot be going through host memory instead.
  const std::string& route() const { return route_; }

  /// A file that is registered with cuFile. It must outlive this.
  class Handle : NonCopyable {
   public:
    Handle(const CuFile& api, const platform::File& file);
    ~Handle() { api_.deregister_(handle_); }

    /// Reads to the current device, and waits. Returns whether all of `bytes` came.
    bool read(std::uint64_t offset, void* to, std::size_t bytes) const;

   private:
    const CuFile& api_;
    void* handle_ = nullptr;
  };

 private:
  struct Status {
    int error;
    int cuda_error;
  };
  struct Description;

  Status (*register_)(void**, Description*);
  void (*deregister_)(void*);
  std::int64_t (*read_)(void*, void*, std::size_t, std::int64_t, std::int64_t);
  std::string route_;
};

}  // namespace ortlane::cuda
