#pragma once

// The passes, and what they share. pipeline.cpp lists them, and docs/performance.md describes them.

#include "device/kernel.h"
#include "ir/editor.h"
#include "ir/op_info.h"
#include "onnx/structure.h"
#include "ortlane/options.h"

namespace ortlane::passes {

using namespace ir;

/// A model as a pass sees it: the graph, the range of its weights, and kernels of ours.
///
/// A pass makes no weights. It adds the nodes that compute them, which ONNX Runtime folds and the
/// cache keeps.
class ModelEditor : public Editor {
 public:
  /// `structure` must outlive this. Throws `invalid_model`.
  explicit ModelEditor(const Structure& structure, const Options& options = {},
                       FindAbsMax find_abs_max = read_abs_max);

  /// The option of that name.
  int threads() const { return threads_; }

  /// The largest magnitude in a float32 initializer, which this may have to read. Else 0.
  float abs_max(ValueId id) const;

  /// Adds a custom operator that runs `kernel` to define `output`, and is named after `like`.
  void add_kernel(const Node& like, ValueIds inputs, ValueId output, DType dtype, KernelOp kernel);
  const std::vector<KernelOp>& kernels() const { return kernels_; }

 private:
  const Structure& structure_;
  int threads_;
  FindAbsMax find_abs_max_;
  std::vector<KernelOp> kernels_;
};

// Each pass returns how many places it has changed.

int fuse_layer_norm(ModelEditor& graph);
int fuse_hard_sigmoid(ModelEditor& graph);
int reshape_unit_transposes(ModelEditor& graph);
/// Returns how many matrix multiplications and convolutions are in float16 afterwards.
int convert_to_half(ModelEditor& graph);
int fuse_elementwise(ModelEditor& graph);
int share_stft_among_threads(ModelEditor& graph);
int use_direct_convolutions(ModelEditor& graph);

/// Whether the fused operators take this type on every provider.
bool is_fusable(DType dtype);

/// Whether two numbers differ only by the rounding of a constant of that type.
bool is_nearly(double number, double wanted, DType dtype);

/// A value, and the constant that is added to it or multiplies it.
struct WithConstant {
  ValueId value;
  ValueId constant;
};

/// The operands of an Add or Mul, in either order, if one is a constant list as long as the last
/// axis of the other.
std::optional<WithConstant> with_row_constant(const Editor& graph, const Node* node);
/// The operands of a binary node, in either order, if one is a known number.
std::optional<WithConstant> with_number(const Editor& graph, const Node* node);

}  // namespace ortlane::passes
