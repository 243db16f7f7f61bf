#pragma once

// Finds the axes that hold the rows, from the declarations of ports, the options and the graphs.

#include <optional>
#include <string>
#include <vector>

#include "batching/proof/trace.h"
#include "core/request.h"

namespace ortlane::proof {

/// Where the graphs say that the rows are.
struct RowProof {
  Axes feeds;
  BatchTrace trace;
  /// A clause that says why the listed outputs are not shown independent. Empty if they are.
  std::string refusal;
};

/// Looks for axes of the feeds under which rows are independent, and failing that gives the
/// likeliest. Empty if no feed can have rows. `options.batch_axis` must have been checked.
std::optional<RowProof> prove_rows(const StageGraph& stage_graph, const Options& options);

/// Throws `invalid_argument` for an unknown port, or an axis that it cannot have.
void check_batch_axes(const Signature& signature, const Options& options);

bool is_named_as_batch(const Dimension& dimension);

/// Whether a port is a tensor whose elements are whole bytes or strings.
bool can_be_cut(const Port& port);

/// The axis that an output's declaration suggests.
std::optional<int> hinted_axis(const Port& output, const Signature& signature, const Axes& feeds,
                               std::int64_t fixed_rows);

}  // namespace ortlane::proof
