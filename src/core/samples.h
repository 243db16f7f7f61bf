#pragma once

// Generated inputs, for warm-up, tuning, checks and benchmarks. The same seed gives the same
// values.

#include <cstdint>
#include <set>

#include "core/shapes.h"
#include "ortlane/error.h"

namespace ortlane {

/// The inputs of one call, and the outputs that it should give.
struct Sample {
  Inputs inputs;
  Outputs expected;
};

/// Which values generated inputs have. Floats always lie in [-1, 1]. By default integers are 0 or
/// 1, which most models accept as indices, and other types are zeros or empty strings.
struct InputPolicy {
  std::int64_t min_integer = 0;
  std::int64_t max_integer = 1;
  /// The names of inputs whose integers are no indices and may have any value, such as pixels.
  std::set<std::string> unbounded{};
  /// An input whose name ends in "mask" gets 0 or 1, and 1 at the start of each row. A row that is
  /// masked entirely attends to its padding too, and no real input has such a row.
  bool realistic_masks = false;
  bool distinct_strings = false;
};

Tensor zero_tensor(DType dtype, Shape shape);
/// A host tensor for the input called `name`.
Tensor generate_input(const std::string& name, DType dtype, Shape shape, std::uint64_t seed,
                      const InputPolicy& policy = {});
/// `generate_input` with integers from 0 to `max_integer`.
Tensor random_tensor(DType dtype, Shape shape, std::uint64_t seed, std::int64_t max_integer = 1);
/// An input for each port of `resolve_shapes`, with the seeds from `seed` on.
Inputs generate_inputs(const Signature& signature, const std::map<std::string, Shape>& shapes,
                       std::uint64_t seed = 0, const InputPolicy& policy = {});

/// Calls `use` with generated inputs. If ONNX Runtime rejects them, perhaps because an index of 1
/// is out of range, calls it again with zeros for the integers.
template <class Use>
auto with_generated_inputs(const Signature& signature, const std::map<std::string, Shape>& shapes,
                           const Use& use) {
  try {
    return use(generate_inputs(signature, shapes));
  } catch (const Error& failure) {
    if (failure.ort_status() == 0) throw;
    return use(generate_inputs(signature, shapes, 0, {.max_integer = 0}));
  }
}

}  // namespace ortlane
