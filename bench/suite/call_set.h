#pragma once

// Cases that make independent calls.

#include <vector>

#include "expected_outputs.h"
#include "throughput.h"

namespace ortlane {

/// Calls of one batch size. Call n has the rows from n on, so consecutive calls differ.
struct CallSet {
  std::vector<Inputs> calls;
  std::size_t rows = 1;
  const ExpectedOutputs* expected_rows = nullptr;
};

/// A view of some rows of a host tensor.
TensorView rows_of(const TensorView& tensor, std::size_t first, std::size_t count);

/// `plain`'s answers for every row of `pool`, which it gets `rows` at a time.
ExpectedOutputs expected_outputs(const Setup& setup, const RunFunction& plain, const Inputs& pool,
                                 std::size_t rows = 1);

/// A call for every `rows` consecutive rows of `pool`. It points into `pool` and `expected_rows`.
CallSet make_call_set(const Inputs& pool, const ExpectedOutputs& expected_rows,
                      std::size_t rows = 1);

// `call_set` must outlive the cases that these functions return.
ThroughputCase calling(std::string name, RunFunction run, const CallSet& call_set, int callers = 1);
ThroughputCase calling(std::string name, const Model& model, const CallSet& call_set,
                       int callers = 1);
/// Each caller keeps `in_flight` calls submitted.
ThroughputCase submitting(const Model& model, const CallSet& call_set, int callers,
                          std::size_t in_flight);

}  // namespace ortlane
