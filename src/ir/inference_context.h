#pragma once

#include "ir/value_info.h"

namespace ortlane::ir {

/// One node, as the shape rule of its operator sees it.
///
/// Beside the outputs' shapes, a rule says how it reads each input and which axes it computes
/// across. The proof that rows are independent holds whatever a rule leaves unsaid against the
/// node: rows in an input whose `shape` it did not take, a batch size in one whose `scalars` it did
/// not, and an output that it did not set, or set without the rows.
class InferenceContext {
 public:
  struct InputUse {
    bool by_row = false;
    bool as_sizes = false;
    bool values_ignored = false;
  };

  /// Applies the operator's rules. An input that is left out is null.
  InferenceContext(const Graph& graph, const Node& node, std::vector<const ValueInfo*> inputs,
                   std::int64_t fixed_rows);

  const Graph& graph() const { return graph_; }
  const Node& node() const { return node_; }
  const std::string& op() const { return node_.op; }
  std::int64_t opset() const { return graph_.opset; }
  /// The batch size, or 0 if it is open.
  std::int64_t fixed_rows() const { return fixed_rows_; }
  std::span<const ValueInfo* const> inputs() const { return inputs_; }
  std::size_t input_count() const { return inputs_.size(); }
  std::size_t output_count() const { return outputs_.size(); }
  bool has(std::size_t input) const { return input < inputs_.size() && inputs_[input] != nullptr; }
  DType dtype(std::size_t input) const { return has(input) ? info(input).dtype : DType::undefined; }
  /// Whether an input is left out or has one element.
  bool is_single(std::size_t input) const;

  // Each function of this group throws `CannotInfer` for what is missing or not known.

  const ValueInfo& info(std::size_t input) const;
  /// Of an input that may have rows.
  const SymShape& shape(std::size_t input);
  /// Of an input that all rows share, such as a weight.
  const SymShape& shared_shape(std::size_t input) const;
  /// The elements of an input that holds sizes, which may be the batch's.
  SymScalars scalars(std::size_t input);
  /// The elements of a short input, to fold the output's from. Empty for a long one.
  std::optional<SymScalars> elements(std::size_t input) const;
  /// The constants in an attribute or, in later opsets, an input. Empty if both are left out.
  std::optional<Integers> integers(std::string_view attribute, std::size_t input = SIZE_MAX) const;
  std::int64_t integer(std::string_view attribute, std::int64_t fallback) const;

  /// Gives the first input this rank, if its own is not known. The rule must hold for any rank
  /// that ONNX Runtime accepts there.
  void assume_rank(std::size_t rank);
  /// Says that no output depends on this input's values.
  void ignore_values(std::size_t input) { uses_.at(input).values_ignored = true; }
  /// Says that the node mixes, moves or tells apart the elements along these axes.
  void across(const SymDim& axis);
  void across(std::span<const SymDim> axes);
  /// Notes why rows may depend on each other. The rule goes on with the shapes.
  void flag(std::string_view reason);
  /// The size of two axes that the node walks together, and that must be equal.
  SymDim match(const SymDim& a, const SymDim& b);
  SymDim broadcast(const SymDim& a, const SymDim& b);
  SymShape broadcast(SymShape a, SymShape b);
  /// Whether `size` is all of `axis`.
  bool is_whole(const SymDim& axis, const SymScalar& size) const;
  /// The output's rows are arranged as the inputs' are, unless the rule then sets `batch.outer`.
  ValueInfo& set_output(SymShape shape, std::size_t output = 0);

  // What the rule has found.

  std::span<ValueInfo> outputs() { return outputs_; }
  const InputUse& use(std::size_t input) const { return uses_[input]; }
  /// Why the outputs have no shapes. Empty if the rule ran to its end.
  const std::string& failure() const { return failure_; }
  /// The first reason that `flag` was given, or nothing.
  const std::string& flagged() const { return flagged_; }
  /// Whether nothing but `across` has flagged the node.
  bool only_crosses() const { return only_crosses_; }

  static constexpr std::string_view kAcross = "computes across the rows";
  static constexpr std::string_view kMisaligned =
      "lines up values whose rows are arranged differently";
  static constexpr std::string_view kNoRule = "is not known to keep rows apart";

 private:
  const Graph& graph_;
  const Node& node_;
  std::int64_t fixed_rows_;
  std::vector<const ValueInfo*> inputs_;
  std::vector<InputUse> uses_;
  std::vector<ValueInfo> outputs_;
  ValueInfo spare_output_;  ///< Stands for the outputs that the node leaves out.
  ValueInfo assumed_input_;
  std::string failure_;
  std::string flagged_;
  bool only_crosses_ = true;
};

/// The index of an axis that may count from the end. Throws `CannotInfer` if there is none such.
std::size_t axis_index(std::int64_t axis, std::size_t rank);

}  // namespace ortlane::ir
