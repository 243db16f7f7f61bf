#pragma once

// A program with run-time sizes reads and writes its ports where they lie. For each launch the host
// writes a table of their addresses and of the sizes, with an entry for each of the program's
// requests. `TensorInfo::offset` of a port is the place of its entries.

#include "compiler/program.h"

namespace ortlane::compiler {

/// A port's address must be a multiple of this, since kernels load vectors.
constexpr std::size_t kPortAlignment = 16;

/// Where one request has one port. common.cu has the same struct.
struct PortEntry {
  std::uint64_t address = 0;
  std::uint32_t pitch = 0;  ///< Elements from the start of one slice to the start of the next.
  std::uint32_t last = 0;   ///< The place of the last element in a slice.
};

// Each request has two flags after its run-time sizes in `kSizesTensor`.

/// Whether the launch has that request. One that is absent stores to no port.
Expr is_present(const Program& program);
/// Whether the outputs of `Program::appends` lack their earlier parts.
Expr copies_earlier_parts(const Program& program);
inline std::int64_t words_per_request(const Program& program) { return program.sizes.count() + 2; }

/// Gives each port its place in the table.
void lay_out_port_table(Program& program);

/// Writes the table for one launch.
class PortTable {
 public:
  explicit PortTable(const Program& program);

  /// Starts the entries of a request. `sizes` is a result of `RuntimeSizes::complete`.
  void add(std::int64_t request, const Shape& sizes, bool appends_in_place = false);
  /// For a tensor of `count` elements. A `pitch` of 0 says that it is dense.
  void set(std::int64_t request, TensorId port, const void* address, std::size_t count,
           std::int64_t pitch = 0);
  /// Kernels may load for an absent request too, so those repeat one that is present.
  const Tensor& finish();

 private:
  std::byte* at(TensorId port, std::int64_t request) const;
  std::size_t entry_bytes(TensorId port) const;

  const Program& program_;
  Tensor bytes_;
  std::vector<bool> is_present_;
};

}  // namespace ortlane::compiler
