#pragma once

// The proof that the rows of a batch are independent. It follows shape inference, with the batch
// size as a symbol, and gives a diagnostic to every value that it cannot show to be independent.

#include "analysis/layout.h"
#include "ir/inference.h"

namespace ortlane::analysis {

class BatchChecker : public ir::InferenceObserver {
 public:
  void visit_node(ir::InferenceContext& ctx) final;
  ir::ValueInfo visit_opaque(const ir::Graph& graph, const ir::Node& node,
                             std::string_view reason) override;

  /// `place`, such as " in model 1", follows the names of the next nodes in diagnostics.
  void enter_stage(std::string place);
  const std::string& place() const { return place_; }
  std::shared_ptr<const ir::Diagnostic> diagnose(std::string subject,
                                                 std::string_view reason) const;

 protected:
  std::shared_ptr<const ir::Diagnostic> diagnose(const ir::InferenceContext& ctx,
                                                 std::string_view reason) const;
  /// The last step for a node, whose outputs have only the node's own diagnostics so far. It adds
  /// those of the inputs.
  virtual void conclude(ir::InferenceContext& ctx);

 private:
  std::string place_;
  std::size_t order_ = 0;
};

/// Also accepts a `Range` over the batch whose numbers serve only to index each row's own data, as
/// when an exported decoder reads its mask.
class RowIndexChecker final : public BatchChecker {
 public:
  explicit RowIndexChecker(std::vector<ir::ValueInfo> feeds) : feeds_(std::move(feeds)) {}

  /// What keeps such indices inside their rows. The proof holds only for calls that meet them all.
  const std::vector<SizeCondition>& conditions() const { return conditions_; }

 private:
  void conclude(ir::InferenceContext& ctx) override;
  bool stays_in_rows(ir::InferenceContext& ctx);
  bool ensure_at_most(const ir::SymDim& size, const ir::SymDim& limit);
  std::optional<AxisSum> in_feed_axes(const ir::SymDim& size) const;

  std::vector<ir::ValueInfo> feeds_;
  std::vector<SizeCondition> conditions_;
};

}  // namespace ortlane::analysis
