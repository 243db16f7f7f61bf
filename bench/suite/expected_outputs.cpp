#include "expected_outputs.h"

#include <algorithm>
#include <utility>

#include "core/shapes.h"
#include "core/text.h"

namespace ortlane {
namespace {

constexpr std::size_t kWindow = 32;
// The error of one short row varies more than that of a whole tensor.
constexpr double kRowAllowance = 3;

}  // namespace

void ExpectedOutputs::add(const Outputs& outputs) {
  for (std::int64_t row = 0; row < outputs.at(0).value.tensor().shape().at(0); ++row) {
    Row& kept = rows_.emplace_back();
    for (const Output& output : outputs)
      kept.push_back(take_rows(output.value.tensor(), 0, row, 1));
  }
}

bool ExpectedOutputs::is_close(const TensorView& got, std::size_t first, const TensorView& wanted,
                               Coverage coverage, std::size_t call) const {
  const std::size_t size = wanted.size();
  const std::size_t count = coverage == Coverage::window ? std::min(kWindow, size) : size;
  const std::size_t start = call * kWindow % (size - count + 1);
  return relative_error(got, wanted, {first + start, start, count}) <=
         kRowAllowance * tolerance_.limit(wanted.dtype());
}

bool ExpectedOutputs::matches(const Outputs& got, std::size_t first, std::size_t count,
                              Coverage coverage, std::size_t call) const {
  if (got.size() != rows_.at(first + count - 1).size()) return false;
  for (std::size_t output = 0; output < got.size(); ++output) {
    const TensorView& tensor = got.at(output).value.tensor().view();
    if (std::cmp_not_equal(tensor.shape().at(0), count)) return false;
    const std::size_t size = tensor.size() / count;
    for (std::size_t row = 0; row < count; ++row) {
      const TensorView& wanted = rows_[first + row][output].view();
      if (wanted.size() != size || !is_close(tensor, row * size, wanted, coverage, call))
        return false;
    }
  }
  return true;
}

void ExpectedOutputs::require_distinct_rows(Coverage coverage) const {
  for (std::size_t one = 0; one < rows_.size(); ++one) {
    for (std::size_t other = 0; other < one; ++other) {
      const auto alike = [&](const auto& a, const auto& b) {
        return is_close(a.view(), 0, b.view(), coverage, one + other);
      };
      if (std::ranges::equal(rows_[one], rows_[other], alike)) {
        fail(ErrorCode::runtime,
             "Rows {} and {} have nearly the same answer, so swapping them would go unseen. Vary "
             "the benchmark's inputs more.",
             other, one);
      }
    }
  }
}

}  // namespace ortlane
