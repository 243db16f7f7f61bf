#pragma once

// The padding analysis compares two runs of a model: on a call's inputs, and on those inputs padded
// along one dimension. It traces the graph as the analysis of rows does, with the padded length as
// the batch size, so a node that treats each position alone needs no rule here. The rules here show
// that some nodes which compute across positions still give both runs the same real positions.
//
// In this analysis, a value without a flaw is the same in both runs wherever all its indices are
// real. It has at most two padded axes, as attention scores do.

#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rows/padding/bounds.h"
#include "rows/step.h"

namespace ortlane::rows::padding {

/// Some positions along a padded axis. The first position is among the real ones too. A mask that
/// leaves it visible gives every query a key that outweighs the padded keys.
enum class Region { first, real, padded };
constexpr Region kRegions[] = {Region::first, Region::real, Region::padded};

/// A region for each axis of a value, of which only those of the padded axes matter.
using Place = std::vector<Region>;
using BoundsAt = std::function<Bounds(const Place&)>;

/// What a value holds in the padded run.
struct Contents {
  DType dtype = DType::undefined;
  std::vector<Bounds> regions;  ///< For each combination of regions along its padded axes.
};

std::vector<int> padded_axes(const Sizes& shape);
/// Every place that differs along the padded axes, in the order of `Contents::regions`.
std::vector<Place> places_in(const Sizes& shape);
Bounds bounds_of(const onnx::Constant& constant);

/// Runs the rules on each node of a trace.
class PaddingPass final : public Pass {
 public:
  explicit PaddingPass(std::int64_t largest_size) : largest_size_(largest_size) {}

  void visit(const onnx::Constant& constant, Fact& fact) override;
  void visit(Step& step, std::span<Fact> outputs) override;
  /// Sets the contents of a value that has its shape.
  void describe(Fact& fact, DType dtype, const BoundsAt& bounds_at);

  std::int64_t largest_size() const { return largest_size_; }
  /// What has been shown holds while the inputs whose magnitude matters are within ±this.
  double input_limit() const { return input_limit_; }
  /// Whether `a` is at least `margin` above `b`. It lowers `input_limit` until that is so.
  bool ensure_gap(const Bounds& a, const Bounds& b, double margin);

 private:
  std::int64_t largest_size_;
  double input_limit_ = std::numeric_limits<double>::max();
};

/// One node, as its padding rule sees it. The rule of rows has given the shapes of its outputs, and
/// flaws that stand unless the padding rule calls `accept`. A rule throws `Refusal` to say why the
/// padding leaks. An output that it does not `give` may hold anything.
struct PaddedStep {
  Step& node;
  std::span<Fact> outputs;
  PaddingPass& pass;

  const Sizes& shape(std::size_t input) const { return node.shared_shape(input); }
  Sizes& output_shape() const { return outputs.front().shape.value(); }
  DType dtype(std::size_t input) const;
  /// `place` is aligned with the input's last axes, as in broadcasting.
  Bounds at(std::size_t input, const Place& place) const;
  /// Of all the elements of an input.
  Bounds everywhere(std::size_t input) const;
  /// At a place in the first output, of an input that has the same padded axes in the same order.
  Bounds in_order(std::size_t input, const Place& place) const;
  /// Of the indices in a region.
  Bounds position(Region region) const;

  void give(DType type, const BoundsAt& bounds_at, std::size_t output = 0) const;
  /// Says that the real positions of the first output are those of the unpadded run.
  void accept() const;
};

using PaddingRule = void (*)(const PaddedStep&);

struct PaddingRuleEntry {
  std::string_view ops;  ///< As in `RuleEntry`.
  PaddingRule rule;
};

std::span<const PaddingRuleEntry> value_rules();
std::span<const PaddingRuleEntry> moving_rules();
std::span<const PaddingRuleEntry> mixing_rules();

}  // namespace ortlane::rows::padding
