#include "core/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/dtypes.h"

namespace ortlane {
namespace {

constexpr double kDifferent = std::numeric_limits<double>::infinity();

// Rounding spreads over a tensor unevenly, so one element may be this many times as far off as the
// whole.
constexpr double kElementAllowance = 10;
// What masks fill with, from -10,000 down, says nothing of the size of the other elements.
constexpr double kMaskMagnitude = 1e4;

template <class T>
double float_error(std::span<const T> got, std::span<const T> wanted, std::size_t stride = 1) {
  double distance = 0;
  double length = 0;
  double count = 0;
  for (std::size_t index = 0; index < got.size(); index += stride) {
    const double a = widen(got[index]);
    const double b = widen(wanted[index]);
    if (!std::isfinite(a) || !std::isfinite(b)) {
      if (a != b && !(std::isnan(a) && std::isnan(b))) return kDifferent;
    } else if (a != b || b > -kMaskMagnitude) {
      distance += (a - b) * (a - b);
      length += b * b;
      ++count;
    }
  }
  if (distance == 0) return 0;
  double error = std::sqrt(distance / length);
  if (!std::isfinite(error)) return kDifferent;
  // The norm of so few elements already bounds the error of each.
  if (count <= kElementAllowance * kElementAllowance) return error;
  const double typical = std::sqrt(length / count);
  for (std::size_t index = 0; index < got.size(); index += stride) {
    const double b = widen(wanted[index]);
    if (!std::isfinite(b)) continue;
    const double off = std::abs(widen(got[index]) - b) / (std::abs(b) + typical);
    error = std::max(error, off / kElementAllowance);
  }
  return error;
}

/// The largest `measure` over the tensors of two values.
template <class Measure>
double worst(const Value& got, const Value& wanted, const Measure& measure) {
  if (got.kind() != wanted.kind()) return kDifferent;
  switch (got.kind()) {
    case Value::Kind::tensor: return measure(got.tensor().view(), wanted.tensor().view());
    case Value::Kind::map:
      return std::max(measure(got.map_keys().view(), wanted.map_keys().view()),
                      measure(got.map_values().view(), wanted.map_values().view()));
    case Value::Kind::sequence: {
      if (got.items().size() != wanted.items().size()) return kDifferent;
      double largest = 0;
      for (std::size_t index = 0; index < got.items().size(); ++index) {
        largest = std::max(largest, worst(got.items()[index], wanted.items()[index], measure));
      }
      return largest;
    }
    case Value::Kind::none: break;
  }
  return 0;
}

}  // namespace

double relative_error(const TensorView& got, const TensorView& wanted) {
  if (got.dtype() != wanted.dtype() || got.shape() != wanted.shape()) return kDifferent;
  if (got.dtype() == DType::string) {
    return std::ranges::equal(got.values<std::string>(), wanted.values<std::string>()) ? 0
                                                                                       : kDifferent;
  }
  if (got.size() == 0) return 0;
  // The last byte of a packed tensor may end in bits that belong to no element.
  const std::size_t bits = got.size() * bit_width(got.dtype());
  const auto* a = static_cast<const unsigned char*>(got.data());
  const auto* b = static_cast<const unsigned char*>(wanted.data());
  if (std::memcmp(a, b, bits / 8) == 0 &&
      (bits % 8 == 0 || ((a[bits / 8] ^ b[bits / 8]) & ((1U << (bits % 8)) - 1)) == 0)) {
    return 0;
  }
  double error = kDifferent;
  visit_float(got.dtype(), [&]<class T>(std::type_identity<T>) {
    error = float_error(got.values<T>(), wanted.values<T>());
  });
  return error;
}

double relative_error(const Value& got, const Value& wanted) {
  return worst(got, wanted,
               [](const TensorView& a, const TensorView& b) { return relative_error(a, b); });
}

double relative_error(const TensorView& got, const TensorView& wanted, const ElementRange& range) {
  if (got.dtype() != wanted.dtype()) return kDifferent;
  const std::size_t extent = range.count == 0 ? 0 : (range.count - 1) * range.stride + 1;
  double error = kDifferent;
  visit_float(got.dtype(), [&]<class T>(std::type_identity<T>) {
    error = float_error(got.values<T>().subspan(range.got_first, extent),
                        wanted.values<T>().subspan(range.wanted_first, extent), range.stride);
  });
  return error;
}

Tolerance Tolerance::for_precision(std::string_view precision) {
  Tolerance tolerance;
  tolerance.rounds_like_float16_ = precision.find("fp16") != std::string_view::npos ||
                                   precision.find("tf32") != std::string_view::npos;
  return tolerance;
}

Tolerance Tolerance::for_report(const Report& report) {
  Tolerance tolerance = for_precision(report.precision);
  for (const PlanReport& plan : report.plans) tolerance = tolerance.at_least(plan.tolerance);
  return tolerance;
}

Tolerance Tolerance::at_least(double limit) const {
  Tolerance wider = *this;
  wider.least_ = std::max(least_, limit);
  return wider;
}

double Tolerance::limit(DType dtype) const {
  constexpr double kFloat16 = 1e-2;
  const double least = std::max(least_, rounds_like_float16_ ? kFloat16 : 0);
  switch (dtype) {
    case DType::float64: return std::max(least, 1e-9);
    case DType::float32: return std::max(least, 2e-3);
    case DType::float16: return std::max(least, kFloat16);
    case DType::bfloat16: return std::max(least, 5e-2);
    default: return 0;
  }
}

bool Tolerance::accepts(const Value& got, const Value& wanted) const {
  return worst(got, wanted, [this](const TensorView& a, const TensorView& b) {
           return relative_error(a, b) <= limit(b.dtype()) ? 0.0 : kDifferent;
         }) == 0;
}

}  // namespace ortlane
