#include "answer_key.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/dtypes.h"
#include "core/text.h"

namespace ortlane {
namespace {

constexpr std::size_t kStretch = 32;
/// Each batch size has other kernels, and a few values vary more than a whole tensor.
constexpr double kTolerance = 0.03;

template <class T>
bool is_close(std::span<const T> got, std::span<const float> wanted, Check check,
              std::size_t turn) {
  if (got.size() != wanted.size()) return false;
  const std::size_t count = check == Check::stretch ? std::min(kStretch, got.size()) : got.size();
  const std::size_t start = turn * kStretch % (got.size() - count + 1);
  double distance = 0;
  double length = 0;
  for (std::size_t at = start; at < start + count; ++at) {
    const double expected = wanted[at];
    const double difference = widen(got[at]) - expected;
    distance += difference * difference;
    length += expected * expected;
  }
  return distance <= kTolerance * kTolerance * length;
}

}  // namespace

void AnswerKey::add(const Outputs& outputs) {
  const std::size_t first = rows_.size();
  const std::size_t count = outputs.at(0).value.tensor().shape().at(0);
  rows_.resize(first + count);
  for (const Output& output : outputs) {
    const Tensor& tensor = output.value.tensor();
    const std::size_t size = tensor.size() / count;
    visit_float(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
      for (std::size_t row = 0; row < count; ++row) {
        auto& kept = rows_[first + row].emplace_back();
        for (const T value : tensor.values<T>().subspan(row * size, size)) {
          kept.push_back(static_cast<float>(value));
        }
      }
    });
  }
}

bool AnswerKey::matches(const Outputs& got, std::size_t first, std::size_t count, Check check,
                        std::size_t turn) const {
  bool right = got.size() == rows_.at(first + count - 1).size();
  for (std::size_t output = 0; right && output < got.size(); ++output) {
    const Tensor& tensor = got.at(output).value.tensor();
    if (std::cmp_not_equal(tensor.shape().at(0), count)) return false;
    const std::size_t size = tensor.size() / count;
    const bool floats = visit_float(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
      const auto values = tensor.view().values<T>();
      for (std::size_t row = 0; row < count; ++row) {
        right &=
            is_close(values.subspan(row * size, size), rows_[first + row][output], check, turn);
      }
    });
    right &= floats;
  }
  return right;
}

void AnswerKey::require_distinct_rows(Check check) const {
  for (std::size_t one = 0; one < rows_.size(); ++one) {
    for (std::size_t other = 0; other < one; ++other) {
      const auto alike = [&](const auto& a, const auto& b) {
        return is_close<float>(a, b, check, one + other);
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
