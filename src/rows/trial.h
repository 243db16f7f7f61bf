#pragma once

// Runs on made-up inputs, to learn what a graph does not tell.

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "exec/runner.h"
#include "exec/stage_graph.h"
#include "ortlane/error.h"
#include "rows/trace_circuit.h"

namespace ortlane::rows {

/// Sizes to try for open dimensions. Most models take the first; the next suit images and sound.
constexpr std::array<std::int64_t, 5> kTrialSizes{32, 224, 512, 4, 1};
/// Those sizes, in the order that is safest for this circuit, without any at which a trial with
/// `rows` on the axes of `feeds` would take much memory.
Shape trial_sizes(const StageGraph& stage_graph, const Axes& feeds, std::int64_t rows);

/// For each of a signature's feeds, a host tensor or else nothing.
using TrialFeeds = std::vector<Value>;

/// Gives the size of an open axis of a feed.
using SizeOf = std::function<std::int64_t(std::size_t feed, int axis)>;
using MakeTensor = std::function<Tensor(std::size_t feed, DType dtype, Shape shape)>;

struct TrialResult {
  std::vector<Value> outputs{};  ///< For each of the signature's. One not fetched is empty.
  std::optional<Error> failure{};
};

/// A tensor for every feed that is required or in `also`. One that cannot be made is left out,
/// so that the run fails.
TrialFeeds make_feeds(const Signature& signature, const std::vector<bool>& also,
                      const SizeOf& size_of, const MakeTensor& make);

/// Throws only what leaves the model unusable.
TrialResult run_trial(Runner& runner, const TrialFeeds& feeds);

/// Random floats and strings. Integers are 1, which suits indices, lengths and masks alike.
Tensor plain_sample(DType dtype, Shape shape, std::uint64_t seed);

}  // namespace ortlane::rows
