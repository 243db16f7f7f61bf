#pragma once

// The padding analysis compares two runs of a model: on a call's inputs, and on those inputs padded
// along one dimension. It traces the graph as the analysis of rows does, with the padded length as
// the batch size, so a node that treats each position alone needs no rule here. The rules here show
// that some nodes which compute across positions still give both runs the same real positions.
//
// In this analysis, a value without a diagnostic is the same in both runs wherever all its indices
// are real. It has at most two padded axes, as attention scores do.

#include <functional>
#include <limits>

#include "analysis/batch_checker.h"
#include "analysis/padding/bounds.h"

namespace ortlane::analysis::padding {

using namespace ir;

/// Some positions along a padded axis. The first position is among the real ones too. A mask that
/// leaves it visible gives every query a key that outweighs the padded keys.
enum class Region { first, real, padded };
constexpr Region kRegions[] = {Region::first, Region::real, Region::padded};

/// A region for each axis of a value, of which only those of the padded axes matter.
using Place = std::vector<Region>;
using BoundsAt = std::function<Bounds(const Place&)>;

/// A value's annotation: what it holds in the padded run, for each combination of regions along its
/// padded axes. A value without one may hold anything.
using Contents = std::vector<Bounds>;

std::vector<int> padded_axes(const SymShape& shape);
/// Every place that differs along the padded axes, in the order of `Contents`.
std::vector<Place> places_in(const SymShape& shape);
Bounds bounds_of(const Constant& constant);

/// Applies the padding rules to each node, after the checks for rows.
class PaddingChecker final : public BatchChecker {
 public:
  explicit PaddingChecker(std::int64_t largest_size) : largest_size_(largest_size) {}

  void visit_constant(const Constant& constant, ValueInfo& info) override;
  ValueInfo visit_opaque(const Graph& graph, const Node& node, std::string_view reason) override;
  /// Sets the contents of a value that has its shape.
  void describe(ValueInfo& info, const BoundsAt& bounds_at);

  std::int64_t largest_size() const { return largest_size_; }
  /// What has been shown holds while the inputs whose magnitude matters are within ±this.
  double input_limit() const { return input_limit_; }
  /// Whether `a` is at least `margin` above `b`. It lowers `input_limit` until that is so.
  bool ensure_gap(const Bounds& a, const Bounds& b, double margin);

 private:
  void conclude(InferenceContext& ctx) override;

  std::int64_t largest_size_;
  double input_limit_ = std::numeric_limits<double>::max();
};

/// One node, as its padding rule sees it. The outputs have their shapes, and diagnostics that stand
/// unless the rule calls `accept`. A rule throws `CannotInfer` to say why the padding leaks. An
/// output whose bounds the rule does not set may hold anything.
struct PaddingContext {
  InferenceContext& shapes;
  std::span<ValueInfo> outputs;
  PaddingChecker& checker;

  const SymShape& shape(std::size_t input) const { return shapes.shared_shape(input); }
  SymShape& output_shape() const { return outputs.front().shape.value(); }
  bool is_flagged() const { return !shapes.flagged().empty(); }
  /// `place` is aligned with the input's last axes, as in broadcasting.
  Bounds at(std::size_t input, const Place& place) const;
  /// Of all the elements of an input.
  Bounds everywhere(std::size_t input) const;
  /// At a place in the first output, of an input that has the same padded axes in the same order.
  Bounds in_order(std::size_t input, const Place& place) const;
  /// Of the indices in a region.
  Bounds position(Region region) const;

  void set_bounds(const BoundsAt& bounds_at, std::size_t output = 0) const;
  /// Says that the real positions of the first output are those of the unpadded run.
  void accept() const;
};

using PaddingRule = void (*)(const PaddingContext&);

struct PaddingRuleEntry {
  std::string_view ops;  ///< As `operator_names` takes them.
  PaddingRule rule;
};

std::span<const PaddingRuleEntry> value_rules();
std::span<const PaddingRuleEntry> moving_rules();
std::span<const PaddingRuleEntry> mixing_rules();

}  // namespace ortlane::analysis::padding
