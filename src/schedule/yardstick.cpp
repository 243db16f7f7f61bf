#include "schedule/yardstick.h"

#include <algorithm>
#include <cmath>

#include "core/compare.h"
#include "core/dtypes.h"
#include "core/text.h"

namespace ortlane {
namespace {

/// Not finite unless the value is a tensor of finite floats.
double root_mean_square(const Value& value) {
  double result = NAN;
  if (value.kind() != Value::Kind::tensor) return result;
  const Tensor& tensor = value.tensor();
  visit_float(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    double sum = 0;
    for (const T& element : tensor.values<T>()) sum += widen(element) * widen(element);
    result = std::sqrt(sum / static_cast<double>(tensor.size()));
  });
  return result;
}

}  // namespace

double OutputComparator::error_of(const PortValue& got, const PortValue& wanted) const {
  const double error = relative_error(got.value, wanted.value);
  const std::lock_guard lock(mutex_);
  const auto sizes = sizes_.find(wanted.port);
  if (error == 0 || sizes == sizes_.end()) return error;
  const double usual = std::exp(sizes->second.sum_of_logs / sizes->second.count);
  const double size = root_mean_square(wanted.value);
  if (size == 0 && got.value.kind() == Value::Kind::tensor &&
      got.value.tensor().shape() == wanted.value.tensor().shape()) {
    return root_mean_square(got.value) / usual;
  }
  return size > 0 && size < usual ? error * size / usual : error;
}

std::optional<std::string> OutputComparator::difference(
    const std::vector<PortValue>& got, const std::vector<PortValue>& wanted) const {
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    const Port& port = signature_.outputs[wanted[index].port];
    const double own = tolerance(port.dtype);
    const double error = error_of(got[index], wanted[index]);
    if (error <= (own > 0 ? std::max(own, tolerance(coarsest_)) : 0)) continue;
    const std::string where = format("output {}", quote(port.name));
    return std::isfinite(error) ? format("{}, by a relative error of {:.2g}", where, error) : where;
  }
  return std::nullopt;
}

void OutputComparator::learn(const std::vector<PortValue>& right) {
  for (const auto& [port, value] : right) {
    const double log = std::log(root_mean_square(value));
    if (!std::isfinite(log)) continue;
    const std::lock_guard lock(mutex_);
    sizes_[port].sum_of_logs += log;
    ++sizes_[port].count;
  }
}

}  // namespace ortlane
