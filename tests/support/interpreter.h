#pragma once

// Runs a compiled program on the host, so that lowering and the passes are checked without a GPU.

#include "compiler/backend.h"

namespace ortlane::testing {

/// A kernel may or may not compute the iterations that its loops do not need.
enum class Unneeded { skipped, computed };

/// Gives the host's address of a tensor, or of a port's entries in the port table.
using FindTensor = std::function<void*(compiler::TensorId)>;

struct Memory {
  FindTensor find;
  /// Gives the host's address for one in a port table.
  std::function<void*(void* address, std::size_t bytes)> resolve = [](void* address, std::size_t) {
    return address;
  };
};

/// The elements of one tensor, by their places in the program.
class Elements {
 public:
  Elements() = default;
  Elements(const compiler::Program& program, compiler::TensorId id, const Memory& memory);

  /// Null for a place outside the tensor, or past its size in a request.
  void* at(std::int64_t place) const;

 private:
  struct Part {
    std::byte* data;
    std::int64_t pitch, count;
  };

  std::vector<Part> requests_;
  std::int64_t element_bytes_ = 0, slices_ = 1, slice_size_ = 0;
};

/// A load outside its tensor gives NaN or a large integer, and a store outside its tensor throws.
void interpret(const compiler::Program& program, const compiler::Kernel& kernel,
               const Memory& memory, Unneeded unneeded = Unneeded::skipped);

}  // namespace ortlane::testing
