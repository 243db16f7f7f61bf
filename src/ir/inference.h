#pragma once

#include "ir/inference_context.h"

#include "core/non_copyable.h"

namespace ortlane::ir {

/// An analysis that follows shape inference through a graph, and may annotate each value.
class InferenceObserver : NonCopyable {
 public:
  virtual ~InferenceObserver() = default;

  virtual void visit_constant(const Constant& /*constant*/, ValueInfo& /*info*/) {}
  /// Follows the node's rule.
  virtual void visit_node(InferenceContext& ctx) = 0;
  /// For the outputs of a node that may read any value, such as a Loop.
  virtual ValueInfo visit_opaque(const Graph& graph, const Node& node, std::string_view reason) = 0;
};

/// Infers types and symbolic shapes, and folds the short tensors with which graphs compute shapes.
/// It goes into the branches of an If and into functions. It trusts no shape that a model declares,
/// but for the fixed sizes of inputs, which ONNX Runtime enforces.
class ShapeInference {
 public:
  /// `graph` and `observer` must outlive this. `fixed_rows` is the batch size, if that is fixed.
  explicit ShapeInference(const Graph& graph, InferenceObserver* observer = nullptr,
                          std::int64_t fixed_rows = 0)
      : graph_(graph), observer_(observer), fixed_rows_(fixed_rows) {}

  void set(ValueId id, ValueInfo info);
  /// Sets the inputs as they are declared, with the named sizes that the option `dimensions` fixes.
  void set_declared_inputs(const std::map<std::string, std::int64_t>& dimensions = {});
  /// Infers the whole main block from the inputs that have been set.
  void run() { infer_block(graph_.main, {}); }
  /// Infers one node of the main block, which is new or whose inputs have changed.
  void update(const Node& node) { infer_node(node, {}); }

  /// Null for a value that is neither set nor inferred. Later calls do not move the result.
  const ValueInfo* find(ValueId id) const;
  /// For such a value the result says nothing.
  const ValueInfo& operator[](ValueId id) const { return find(id) ? *find(id) : nothing_; }

 private:
  struct Scope {
    const Attributes* arguments = nullptr;  ///< Inside a function, the attributes of its call.
    int depth = 0;
  };
  using Operands = std::vector<const ValueInfo*>;
  using Results = std::vector<ValueInfo>;

  void infer_block(const Block& block, Scope scope);
  Results infer_inner_block(const Node& owner, const Block& block, Scope scope);
  void infer_node(const Node& node, Scope scope);
  Results infer_outputs(const Node& node, Scope scope);
  Results infer_if(const Node& node, const Operands& inputs, Scope scope);
  Results infer_call(const Function& function, const Node& node, const Operands& inputs,
                     Scope scope);
  ValueInfo opaque(const Node& node, std::string_view reason, const Operands& inputs = {}) const;

  const Graph& graph_;
  InferenceObserver* observer_;
  std::int64_t fixed_rows_;
  std::deque<std::optional<ValueInfo>> infos_;  ///< By `ValueId`.
  ValueInfo nothing_;
};

/// The main block as text, with a line for each input and node, and the types that are inferred.
std::string print(const Graph& graph, const ShapeInference& types);

}  // namespace ortlane::ir
