#pragma once

// Interval arithmetic, for showing that a padded element is zero, finite, or far below a real one.

#include <optional>

#include "ortlane/dtype.h"

namespace ortlane::analysis::padding {

/// The one thing that the analysis assumes, since it does not read weights: while a call's own
/// numbers are within ±1, weights and activations are within ±this. It is just under half of
/// 10,000, the smallest additive mask in common use.
constexpr double kActivationLimit = 4900;
/// A constant factor below this counts as a weight. A larger one may be that of a mask.
constexpr double kWeightLimit = 1000;

struct Interval {
  double low = 0;
  double high = 0;
};

/// What holds for each of some elements. An element is a number from `low` to `high`, plus a term
/// that weights and inputs decide. That term is within ±`spread` * X^`degree`, where X, at least 1,
/// bounds the magnitude of the call's inputs. Keeping the two apart lets a mask's -10000 show
/// through the scores that it is added to.
struct Bounds {
  double low = 0;
  double high = 0;
  double spread = 0;
  double degree = 0;
  bool at_least_low = true;  ///< The second term is not negative.
  bool unknown = false;      ///< An element may be anything, NaN included.
  /// Of an element less the real length. It tells padded positions from real ones.
  std::optional<Interval> past_length{};

  static Bounds of(double value);
  static Bounds between(double low, double high) { return {.low = low, .high = high}; }
  static Bounds anything() { return {.unknown = true}; }
  static Bounds activation() { return {.spread = kActivationLimit, .at_least_low = false}; }

  bool is_finite() const;
  bool is(double value) const { return !unknown && spread == 0 && low == value && high == value; }
  /// No element is below or above these, which may be infinite.
  double least() const;
  double greatest() const;
};

/// Holds for the elements of both.
Bounds either(const Bounds& a, const Bounds& b);
/// Of a sum of finite elements with weights, or of an activation function of one.
Bounds weighted(const Bounds& a);
/// After rounding to a type, in which it may overflow.
Bounds rounded(Bounds a, DType dtype);

Bounds negate(const Bounds& a);
Bounds absolute(const Bounds& a);
Bounds square_root(const Bounds& a);
Bounds add(const Bounds& a, const Bounds& b);
Bounds subtract(const Bounds& a, const Bounds& b);
Bounds multiply(const Bounds& a, const Bounds& b);
Bounds divide(const Bounds& a, const Bounds& b);
Bounds power(const Bounds& base, const Bounds& exponent);
Bounds maximum(const Bounds& a, const Bounds& b);
Bounds minimum(const Bounds& a, const Bounds& b);

// A truth value is 0, 1, or between them where it is not known.

Bounds is_nonzero(const Bounds& a);
Bounds logical_not(const Bounds& a);
Bounds less(const Bounds& a, const Bounds& b);
Bounds less_or_equal(const Bounds& a, const Bounds& b);
Bounds equal(const Bounds& a, const Bounds& b);
Bounds select(const Bounds& condition, const Bounds& chosen, const Bounds& otherwise);

/// The greatest X at which the elements of `a` are at least `margin` above those of `b`. Below 1 if
/// there is none.
double input_limit_for_gap(const Bounds& a, const Bounds& b, double margin);
/// The greatest X at which the term that inputs decide does not overflow `dtype`.
double input_limit_for_type(const Bounds& a, DType dtype);

}  // namespace ortlane::analysis::padding
