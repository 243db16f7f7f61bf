#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rows/fact.h"
#include "rows/refusal.h"

namespace ortlane::rows {

class Step;

/// Gives the shapes of a node's outputs, and names the axes that it computes `across`.
using Rule = void (*)(Step&);

/// A further analysis, which goes through the graph together with the rules.
class Pass {
 public:
  Pass() = default;
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  virtual ~Pass() = default;

  virtual void visit(const onnx::Constant& constant, Fact& fact) = 0;
  /// Follows the node's rule. The outputs have the node's own flaws, and not yet its inputs'.
  virtual void visit(Step& step, std::span<Fact> outputs) = 0;
};

/// One node, as its rule sees it. What a rule leaves unsaid counts against the node: rows in an
/// input whose `shape` it did not take, a batch size in one whose `numbers` it did not, and an
/// output that it did not give, or gave without the rows.
class Step {
 public:
  struct Setting {
    std::int64_t opset;
    std::int64_t fixed_rows;  ///< The batch size, or 0 if it is open.
    std::string_view place;   ///< Follows the node's name in a flaw.
    std::size_t order;
    Pass* pass = nullptr;
  };

  /// An input that is left out is null.
  static std::vector<Fact> apply(Rule rule, const onnx::Node& node, std::vector<const Fact*> inputs,
                                 const Setting& setting);

  const std::string& op() const { return node_.op; }
  std::int64_t opset() const { return setting_.opset; }
  std::int64_t fixed_rows() const { return setting_.fixed_rows; }
  std::size_t input_count() const { return inputs_.size(); }
  std::size_t output_count() const { return outputs_.size(); }
  bool has(std::size_t input) const { return input < inputs_.size() && inputs_[input] != nullptr; }
  const Fact& fact(std::size_t input) const;

  // Each of these throws `Refusal` for what is missing or not known.

  /// Of an input that may have rows.
  const Sizes& shape(std::size_t input);
  /// Of an input that all rows share, such as a weight.
  const Sizes& shared_shape(std::size_t input) const;
  /// The elements of an input that holds sizes, which may be the batch's.
  Numbers numbers(std::size_t input);
  /// The constants in an attribute or, in later opsets, an input. Empty if both are left out.
  std::optional<Shape> integers(std::string_view attribute, std::size_t input = SIZE_MAX) const;
  std::int64_t integer(std::string_view attribute, std::int64_t otherwise) const;

  const onnx::Attribute* attribute(std::string_view name) const;
  std::string_view text(std::string_view attribute, std::string_view otherwise) const;
  /// Those of a short input without rows, to compute the output's from.
  std::optional<Numbers> elements(std::size_t input) const;
  /// Whether an input is left out or has one element.
  bool is_single(std::size_t input) const;
  /// Says that no output depends on this input's values.
  void ignore_values(std::size_t input) { uses_.at(input).ignored = true; }

  /// Says that the node mixes, moves or tells apart the elements along these axes.
  void across(const Size& axis);
  void across(std::span<const Size> axes);
  /// Two axes that the node walks together, and that must be equal.
  Size match(const Size& a, const Size& b);
  Size broadcast(const Size& a, const Size& b);
  Sizes broadcast(Sizes a, Sizes b);
  /// Whether `size` is all of `axis`.
  bool is_whole(const Size& axis, const Number& size) const;
  /// Notes a flaw, but goes on with the shapes, which still tell where the rows are.
  void flag(std::string_view reason);
  bool is_flagged() const { return flaw_ != nullptr; }
  /// Whether it has been flagged for nothing but `across`.
  bool only_crosses() const { return only_crosses_; }
  /// A flaw that names this node.
  std::shared_ptr<const Flaw> flaw(std::string_view reason) const;

  /// Its rows are arranged as the inputs' are, unless the rule then sets `outer`.
  Fact& give(Sizes shape, std::size_t output = 0);

 private:
  struct Use {
    bool rows = false;
    bool sizes = false;
    bool ignored = false;
  };

  Step(const onnx::Node& node, std::vector<const Fact*> inputs, const Setting& setting);
  /// Returns whether the outputs must have rows.
  bool check_inputs();
  void check_output(Fact& output, bool needs_rows) const;

  const onnx::Node& node_;
  Setting setting_;
  std::vector<const Fact*> inputs_;
  std::vector<Use> uses_;
  std::vector<Fact> outputs_;
  Fact spare_output_;  ///< For those that the node leaves out.
  std::shared_ptr<const Flaw> flaw_;
  bool only_crosses_ = true;
};

/// An axis that may count from the end. Throws `Refusal` if there is none such.
std::size_t axis_index(std::int64_t axis, std::size_t rank);

/// The sizes from `first` up to `last`, or to the end.
Sizes part(const Sizes& sizes, std::size_t first, std::size_t last = SIZE_MAX);
Sizes joined(Sizes first, const Sizes& second);

}  // namespace ortlane::rows
