#include "analysis/padding/bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/dtypes.h"

namespace ortlane::analysis::padding {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kHalfLimit = 65504;
/// Adding this to the lowest float32 still gives that number, and not an infinity.
constexpr double kFloatLimit = 1e30;
constexpr double kExactIntegerLimit = 0x1p53;

double magnitude(const Bounds& a) { return std::max(std::abs(a.low), std::abs(a.high)); }

bool may_be_zero(const Bounds& a) { return a.least() <= 0 && a.greatest() >= 0; }

/// The first term as given, and a second term that is either operand's.
Bounds with_terms_of(const Bounds& a, const Bounds& b, double low, double high) {
  if (a.unknown || b.unknown || std::isnan(low) || std::isnan(high)) return Bounds::anything();
  return {.low = low,
          .high = high,
          .spread = std::max(a.spread, b.spread),
          .degree = std::max(a.degree, b.degree),
          .at_least_low = a.at_least_low && b.at_least_low};
}

/// An activation that was scaled by up to `factor`.
Bounds scaled_activation(double factor, double degree, bool is_nonnegative) {
  const double reach = factor >= kWeightLimit ? factor * kActivationLimit : 0;
  return {.low = is_nonnegative ? 0 : -reach,
          .high = reach,
          .spread = kActivationLimit,
          .degree = degree,
          .at_least_low = is_nonnegative};
}

/// `factor` has no second term.
Bounds multiply_by_known(const Bounds& a, const Bounds& factor) {
  if (factor.is(1)) return a;
  if ((may_be_zero(a) && !factor.is_finite()) || (may_be_zero(factor) && !a.is_finite()) ||
      (a.spread > 0 && !factor.is_finite())) {
    return Bounds::anything();
  }
  if (factor.is(0)) return factor;
  const auto [low, high] = std::minmax(
      {a.low * factor.low, a.low * factor.high, a.high * factor.low, a.high * factor.high});
  const Bounds first = with_terms_of({}, {}, low, high);
  if (a.spread == 0) return first;
  return add(first,
             scaled_activation(magnitude(factor), a.degree, a.at_least_low && factor.low >= 0));
}

Bounds truth(bool always, bool never) { return Bounds::between(always ? 1 : 0, never ? 0 : 1); }

template <class T>
double round_to(double value) {
  if constexpr (std::is_same_v<T, double>) {
    return value;
  } else {
    const bool overflows = std::abs(value) > std::numeric_limits<float>::max();
    return overflows ? std::copysign(kInfinity, value) : widen(T(static_cast<float>(value)));
  }
}

double input_limit(double room, double spread, double degree) {
  if (room < spread) return 0;
  return spread == 0 || degree == 0 ? kInfinity : std::pow(room / spread, 1 / degree);
}

}  // namespace

Bounds Bounds::of(double value) { return with_terms_of({}, {}, value, value); }

bool Bounds::is_finite() const { return !unknown && std::isfinite(low) && std::isfinite(high); }

double Bounds::least() const { return !unknown && at_least_low ? low : -kInfinity; }

double Bounds::greatest() const { return !unknown && spread == 0 ? high : kInfinity; }

Bounds either(const Bounds& a, const Bounds& b) {
  return with_terms_of(a, b, std::min(a.low, b.low), std::max(a.high, b.high));
}

Bounds weighted(const Bounds& a) {
  if (!a.is_finite()) return Bounds::anything();
  return a.is(0) ? Bounds::of(0) : scaled_activation(magnitude(a), a.degree, a.least() >= 0);
}

Bounds rounded(Bounds a, DType dtype) {
  if (bit_width(dtype) < 32) a.past_length.reset();
  visit_integer(dtype, [&]<class T>(std::type_identity<T>) {
    const auto whole = Bounds::between(static_cast<double>(std::numeric_limits<T>::min()),
                                       static_cast<double>(std::numeric_limits<T>::max()));
    a.low = std::floor(a.low);
    a.high = std::ceil(a.high);
    const bool wraps = a.low - a.spread < whole.low || a.high + a.spread > whole.high;
    if (a.unknown || wraps || magnitude(a) > kExactIntegerLimit) a = whole;
  });
  visit_float(dtype, [&]<class T>(std::type_identity<T>) {
    const bool sinks = !a.at_least_low && std::isinf(round_to<T>(a.low - a.spread));
    const bool rises = std::isinf(round_to<T>(a.high + a.spread));
    a.low = sinks && a.low < 0 ? -kInfinity : round_to<T>(a.low);
    a.high = rises && a.high > 0 ? kInfinity : round_to<T>(a.high);
  });
  return a;
}

Bounds negate(const Bounds& a) {
  Bounds result = with_terms_of(a, a, -a.high, -a.low);
  result.at_least_low = a.spread == 0;
  return result;
}

Bounds absolute(const Bounds& a) { return maximum(maximum(a, negate(a)), Bounds::of(0)); }

Bounds square_root(const Bounds& a) {
  if (a.least() < 0) return Bounds::anything();
  Bounds result = with_terms_of(a, a, std::sqrt(a.low), std::sqrt(a.high));
  result.degree /= 2;
  return result;
}

Bounds add(const Bounds& a, const Bounds& b) {
  if (std::isnan(a.low + b.high) || std::isnan(a.high + b.low)) return Bounds::anything();
  Bounds sum = with_terms_of(a, b, a.low + b.low, a.high + b.high);
  if (sum.unknown) return sum;
  sum.spread = std::min(a.spread + b.spread, kActivationLimit);
  const Bounds& position = a.past_length ? a : b;
  const Bounds& offset = a.past_length ? b : a;
  // Only a whole offset leaves a position exact in every type that keeps `past_length`.
  if (position.past_length && offset.is(std::trunc(offset.low)) && magnitude(sum) < 0x1p24) {
    sum.past_length = {position.past_length->low + offset.low,
                       position.past_length->high + offset.low};
  }
  return sum;
}

Bounds subtract(const Bounds& a, const Bounds& b) {
  Bounds difference = add(a, negate(b));
  if (a.past_length && b.past_length) {
    difference.low = std::max(difference.low, a.past_length->low - b.past_length->high);
    difference.high = std::min(difference.high, a.past_length->high - b.past_length->low);
  }
  return difference;
}

Bounds multiply(const Bounds& a, const Bounds& b) {
  if (a.unknown || b.unknown) return Bounds::anything();
  if (b.spread == 0) return multiply_by_known(a, b);
  if (a.spread == 0) return multiply_by_known(b, a);
  if (!a.is_finite() || !b.is_finite()) return Bounds::anything();
  return scaled_activation(std::max(magnitude(a), 1.0) * std::max(magnitude(b), 1.0),
                           a.degree + b.degree, a.least() >= 0 && b.least() >= 0);
}

Bounds divide(const Bounds& a, const Bounds& b) {
  if (may_be_zero(b) || !b.is_finite()) return Bounds::anything();
  if (!b.is(b.low)) return multiply(a, scaled_activation(1, 0, b.least() > 0));
  if (a.spread > 0) return multiply(a, Bounds::of(1 / b.low));
  const auto [low, high] = std::minmax({a.low / b.low, a.high / b.low});
  return with_terms_of(a, b, low, high);
}

Bounds power(const Bounds& base, const Bounds& exponent) {
  if (exponent.is(1)) return base;
  if (exponent.is(2)) return multiply(absolute(base), absolute(base));
  if (exponent.is(3)) return multiply(base, multiply(base, base));
  if (exponent.is(0.5)) return square_root(base);
  return exponent.is(-0.5) ? divide(Bounds::of(1), square_root(base)) : Bounds::anything();
}

Bounds maximum(const Bounds& a, const Bounds& b) {
  Bounds result = with_terms_of(a, b, std::max(a.low, b.low), std::max(a.high, b.high));
  result.at_least_low = std::max(a.least(), b.least()) >= result.low;
  return result;
}

Bounds minimum(const Bounds& a, const Bounds& b) {
  return with_terms_of(a, b, std::min(a.low, b.low), std::min(a.high, b.high));
}

Bounds is_nonzero(const Bounds& a) { return truth(!may_be_zero(a), a.is(0)); }

Bounds logical_not(const Bounds& a) { return truth(a.is(0), !may_be_zero(a)); }

Bounds less(const Bounds& a, const Bounds& b) {
  const Bounds difference = subtract(a, b);
  return truth(difference.greatest() < 0, difference.least() >= 0);
}

Bounds less_or_equal(const Bounds& a, const Bounds& b) {
  const Bounds difference = subtract(a, b);
  return truth(difference.greatest() <= 0, difference.least() > 0);
}

Bounds equal(const Bounds& a, const Bounds& b) { return logical_not(subtract(a, b)); }

Bounds select(const Bounds& condition, const Bounds& chosen, const Bounds& otherwise) {
  if (condition.is(0)) return otherwise;
  return may_be_zero(condition) ? either(chosen, otherwise) : chosen;
}

double input_limit_for_gap(const Bounds& a, const Bounds& b, double margin) {
  if (!a.is_finite() || b.unknown) return 0;
  return input_limit(a.low - b.high - margin, (a.at_least_low ? 0 : a.spread) + b.spread,
                     std::max(a.degree, b.degree));
}

double input_limit_for_type(const Bounds& a, DType dtype) {
  double room = dtype == DType::float16 ? kHalfLimit : kFloatLimit;
  visit_integer(dtype, [&]<class T>(std::type_identity<T>) {
    room = static_cast<double>(std::numeric_limits<T>::max()) - magnitude(a);
  });
  return a.unknown || a.spread == 0 ? kInfinity : input_limit(room, a.spread, a.degree);
}

}  // namespace ortlane::analysis::padding
