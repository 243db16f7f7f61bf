#pragma once

// A kernel is written once, in the C++ that both the host's compiler and NVRTC take. It is a struct
// whose members are the launch's arguments, and whose call does one item:
//
//   void operator()(Index column, Index row, auto memory) const;
//
// Neighbouring columns go to neighbouring threads. It reaches memory only through `memory`, and may
// use the sized integers of `std`, `Float16`, `BFloat16`, and what `kKernelSupport` holds.

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "device/kernel.h"
#include "ortlane/dtype.h"

/// Compiles the code for the host, and keeps its text under `name` for NVRTC.
#define ORTLANE_PORTABLE(name, ...) \
  __VA_ARGS__                       \
  constexpr std::string_view name = #__VA_ARGS__;

namespace ortlane {

// clang-format off
ORTLANE_PORTABLE(kKernelSupport,
  using Index = std::uint64_t;

  /// The widest that a thread loads or stores at once.
  template <class T>
  struct alignas(16) Pack {
    static constexpr Index kSize = 16 / sizeof(T);
    T values[kSize];
  };

  /// Stores the pack's first `count` values, all at once where that is allowed.
  template <class T>
  inline void store_pack(T* to, const Pack<T>& pack, Index count, auto memory) {
    if (count >= Pack<T>::kSize && reinterpret_cast<Index>(to) % sizeof pack == 0) {
      return memory.store(reinterpret_cast<Pack<T>*>(to), pack);
    }
    for (Index index = 0; index < Pack<T>::kSize; ++index) {
      if (index < count) memory.store(to + index, pack.values[index]);
    }
  }
)
// clang-format on

/// How many packs hold `count` values.
template <class T>
constexpr Index packs_for(Index count) {
  return (count + Pack<T>::kSize - 1) / Pack<T>::kSize;
}

/// The `memory` argument of a kernel's CPU reference. `resolve` turns a kernel's address into the
/// host's.
template <class Resolve>
struct HostMemory {
  Resolve resolve;

  template <class T>
  T load(const T* from) const {
    T value;
    std::memcpy(&value, resolve(from), sizeof value);
    return value;
  }

  template <class T>
  void store(T* to, const T& value) const {
    std::memcpy(resolve(to), &value, sizeof value);
  }
};

template <class Body>
void run_on_host(const void* arguments, Grid grid, AddressMap* map) {
  Body body;
  std::memcpy(&body, arguments, sizeof body);
  const auto run = [&]<class Resolve>(Resolve resolve) {
    for (Index row = 0; row < grid.rows; ++row) {
      for (Index column = 0; column < grid.columns; ++column) {
        body(column, row, HostMemory<Resolve>{resolve});
      }
    }
  };
  if (map == nullptr) return run([](auto* address) { return address; });
  run([map]<class T>(T* address) { return map->resolve(address, sizeof(T), alignof(T)); });
}

/// What `text` needs around it to be the source of a kernel.
std::string cuda_source(const Kernel& kernel, std::string_view body_type, std::string_view text);

/// The kernel of `Body`, which `text` defines and calls `body_type`. Profilers show `name`.
template <class Body>
Kernel make_kernel(std::string_view name, std::string_view body_type, std::string_view text) {
  static_assert(std::is_trivially_copyable_v<Body>);
  Kernel kernel{"ortlane_" + std::string(name), {}, sizeof(Body), run_on_host<Body>};
  kernel.source = cuda_source(kernel, body_type, text);
  return kernel;
}

}  // namespace ortlane
