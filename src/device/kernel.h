#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/non_copyable.h"
#include "device/device.h"

namespace ortlane {

/// A launch does its work once for each column of each row, in any order.
struct Grid {
  std::uint64_t columns = 0;
  std::uint64_t rows = 0;

  std::uint64_t items() const { return columns * rows; }
};

/// How the host reaches the memory of a device that it stands in for.
class AddressMap : NonCopyable {
 public:
  virtual ~AddressMap() = default;

  virtual std::byte* resolve(const void* address, std::size_t bytes, std::size_t alignment) = 0;
};

/// One of our own kernels. device/portable.h makes both its forms from one text.
struct Kernel {
  static constexpr unsigned kBlockThreads = 256;

  std::string name;
  /// CUDA C++ that includes nothing. It defines `extern "C"` `name(arguments, columns, items)`.
  std::string source;
  std::size_t argument_bytes = 0;
  /// Does a whole launch on the host: to the same bits, but for functions such as `expf`. With no
  /// map, addresses are the host's own.
  void (*host_fn)(const void* arguments, Grid grid, AddressMap* map) = nullptr;
};

/// A kernel's inputs, which lie where it computes. The host may read only those meant for it.
using Feeds = std::span<const TensorView>;

/// Launches the computation's kernel, whose struct `arguments` must be.
using Launch = std::function<void(const void* arguments, Grid grid)>;

/// What one kernel computes, apart from where.
struct KernelOp {
  Kernel kernel;
  /// Checks the feeds against each other, and gives the output's shape.
  std::function<Shape(Feeds feeds)> check{};
  std::function<void(Feeds feeds, void* output, const Launch& launch)> compute{};
  bool on_host = false;  ///< Even in a session on a device. It then has no kernel to launch.
};

/// Compiled kernels that stand for many nodes, in a session that runs one set of shapes.
struct Subprogram {
  std::vector<Shape> output_shapes{};
  std::function<void(std::span<void* const> inputs, std::span<void* const> outputs,
                     StreamHandle stream)>
      enqueue{};
};

}  // namespace ortlane
