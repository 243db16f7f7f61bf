#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/batch_checker.h"
#include "core/request.h"
#include "exec/runner.h"
#include "exec/stage_graph.h"
#include "ortlane/error.h"

namespace ortlane::proof {

using ir::SymDim;
using ir::SymShape;
using ir::ValueInfo;

/// For each of some ports, the axis of its rows, if it has any.
using Axes = std::vector<std::optional<int>>;

struct BatchTrace {
  std::vector<ValueInfo> outputs;  ///< For each of the signature's.
  std::int64_t fixed_rows = 0;     ///< The size that a port on the rows' way declares for them.
  std::vector<SizeCondition> conditions{};
};

/// What follows for the outputs if the feeds have their rows on these axes.
BatchTrace trace_stage_graph(const StageGraph& stage_graph, const Axes& feeds);
/// What follows for the outputs from what is known of each feed, as `checker` sees it.
BatchTrace trace_stage_graph(const StageGraph& stage_graph, std::vector<ValueInfo> feeds,
                             analysis::BatchChecker& checker);

// Finds the axes that hold the rows, from the declarations of ports, the options and the graphs.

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

// Runs on generated inputs, which confirm what the graphs show of the rows.

using NamedSizes = std::map<std::string, std::int64_t>;

struct TrialResult {
  std::vector<Value> outputs{};  ///< For each of the signature's. One not fetched is empty.
  std::optional<Error> failure{};
};

/// Runs some rows together, then one place further on beside a new row, and then, unless the batch
/// size is fixed, the last of them alone. That takes two shapes.
class BatchProbe {
 public:
  /// Ignores the outputs' part of `layout`. Tries sizes for open dimensions until the model runs.
  BatchProbe(const StageGraph& stage_graph, Runner& runner, RowLayout layout);

  /// Why no trial ran, if none did. Nothing below can then be asked.
  const std::optional<Error>& failure() const { return failure_; }
  /// Whether the failure was of several rows, at sizes where one row ran.
  bool fails_only_together() const { return fails_only_together_; }

  /// The axes on which an output's size is the number of rows.
  std::vector<int> axes_of(std::size_t output) const;
  /// Whether each row got one answer in all the runs; or with no axis, whether the output stayed
  /// the same. `axis` must be among `axes_of(output)`.
  bool is_steady(std::size_t output, std::optional<int> axis);

 private:
  struct Runs {
    TrialResult alone;
    TrialResult together;
    TrialResult shifted;
  };

  std::int64_t size_of(std::size_t feed, int axis) const;
  Runs run(std::uint64_t seed) const;
  bool is_steady(const Runs& runs, std::size_t output, std::optional<int> axis) const;

  Runner& runner_;
  RowLayout layout_;
  std::int64_t rows_;
  std::int64_t open_size_ = 0;
  NamedSizes named_sizes_;  ///< Of the open dimensions that have another size.
  std::vector<Runs> draws_;
  std::optional<Error> failure_;
  bool fails_only_together_ = false;
};

}  // namespace ortlane::proof
