#pragma once

#include <compare>
#include <string_view>

#include "ortlane/report.h"
#include "ortlane/value.h"

namespace ortlane {

/// How far `got` is from `wanted`, both on the host. For floats it is the larger of two figures:
/// |got - wanted| / |wanted| in the Euclidean norm, and a tenth of the worst element's difference,
/// relative to that element's magnitude plus the tensor's root mean square. The second keeps a
/// large tensor from hiding one wrong element. It is infinite if a kind, type, shape, NaN, infinity
/// or any value of another type differs.
double relative_error(const TensorView& got, const TensorView& wanted);
double relative_error(const Value& got, const Value& wanted);

/// Which elements of two tensors to compare: `count` of each, `stride` apart.
struct ElementRange {
  std::size_t got_first = 0;
  std::size_t wanted_first = 0;
  std::size_t count = 0;
  std::size_t stride = 1;
};

/// `relative_error` over some elements, which is quick enough to compute between timed calls. It is
/// infinite unless both tensors have the same float type.
double relative_error(const TensorView& got, const TensorView& wanted, const ElementRange& range);

/// The `relative_error` that rounding alone explains, between different kernels for one model.
class Tolerance {
 public:
  /// For a model that computes in the types of its outputs.
  Tolerance() = default;
  /// For a report's `precision`. With fp16 or TF32, a matmul keeps only float16's ten bits, so no
  /// float is held to less than float16's limit: plain ONNX Runtime's own answers then differ by
  /// 0.5% between two of its convolution searches.
  static Tolerance for_precision(std::string_view precision);

  /// For the report's precision, and no tighter than any of its plans' tolerances.
  static Tolerance for_report(const Report& report);
  /// With no float held to less than `limit`.
  Tolerance at_least(double limit) const;
  /// The relative size of one rounding, in a model's least exact arithmetic on float32.
  double rounding_error() const { return rounds_like_float16_ ? 0x1p-11 : 0x1p-23; }

  /// 0 for a type that is no float.
  double limit(DType dtype) const;
  /// Whether every tensor in `got` is within the limit of its type.
  bool accepts(const Value& got, const Value& wanted) const;
  /// The greater of two is the looser.
  auto operator<=>(const Tolerance&) const = default;

 private:
  bool rounds_like_float16_ = false;
  double least_ = 0;
};

inline bool agree(const Value& got, const Value& wanted) {
  return Tolerance().accepts(got, wanted);
}

}  // namespace ortlane
