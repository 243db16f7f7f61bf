#pragma once

// A kernel is written once, in the C++ that both the host's compiler and NVRTC take. It is a struct
// whose members are the launch's arguments, and whose call does one item:
//
//   void operator()(Index column, Index row, auto memory) const;
//
// Neighbouring columns go to neighbouring threads. It reaches memory only through `memory`, and may
// use the sized integers of `std`, `Float16`, `BFloat16`, and what `kKernelSupport` holds.
//
// A kernel whose threads work together has a type `Shared`, for the memory that a block of
// `kBlockThreads` threads shares. It is launched over `blocks(rows)`, and its call does one row:
//
//   void operator()(Index row, Shared& shared, auto block, auto memory) const;
//
// `block.each_thread(work)` calls `work(thread)` for all threads, in any order, and waits for them.
// Outside those calls the kernel writes nothing, and does not read what the next call writes.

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

  constexpr Index kBlockThreads = 256;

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

static_assert(kBlockThreads == Kernel::kBlockThreads);

/// The grid of a kernel whose threads work together.
constexpr Grid blocks(Index rows) { return {kBlockThreads, rows}; }

template <class Body>
concept SharesMemory = requires { typename Body::Shared; };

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

  /// Atomic on a device. Returns the earlier value.
  std::uint32_t fetch_add(std::uint32_t* to, std::uint32_t amount) const {
    const std::uint32_t earlier = load(to);
    store(to, earlier + amount);
    return earlier;
  }
};

/// The `block` argument of a kernel's CPU reference.
struct HostBlock {
  /// Last thread first, so that tests fail if a thread counts on an earlier one's work.
  void each_thread(const auto& work) const {
    for (Index thread = kBlockThreads; thread-- > 0;) work(thread);
  }
};

template <class Body>
void run_on_host(const void* arguments, Grid grid, AddressMap* map) {
  Body body;
  std::memcpy(&body, arguments, sizeof body);
  const auto run = [&]<class Resolve>(Resolve resolve) {
    for (Index row = 0; row < grid.rows; ++row) {
      if constexpr (SharesMemory<Body>) {
        typename Body::Shared shared{};
        body(row, shared, HostBlock(), HostMemory<Resolve>{resolve});
      } else {
        for (Index column = 0; column < grid.columns; ++column) {
          body(column, row, HostMemory<Resolve>{resolve});
        }
      }
    }
  };
  if (map == nullptr) return run([](auto* address) { return address; });
  run([map]<class T>(T* address) { return map->resolve(address, sizeof(T), alignof(T)); });
}

/// What `text` needs around it to be the source of a kernel.
std::string cuda_source(const Kernel& kernel, std::string_view body_type, std::string_view text,
                        bool shares_memory);

/// The kernel of `Body`, which `text` defines and calls `body_type`. Profilers show `name`.
template <class Body>
Kernel make_kernel(std::string_view name, std::string_view body_type, std::string_view text) {
  static_assert(std::is_trivially_copyable_v<Body>);
  Kernel kernel{"ortlane_" + std::string(name), {}, sizeof(Body), run_on_host<Body>};
  kernel.source = cuda_source(kernel, body_type, text, SharesMemory<Body>);
  return kernel;
}

}  // namespace ortlane
