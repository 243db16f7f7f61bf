#pragma once

#include <cstddef>
#include <vector>

#include "core/compare.h"

namespace ortlane {

/// How much of each row is compared. A short stretch is cheap enough to check while timing.
enum class Check { whole, stretch };

/// Plain ONNX Runtime's answers, row by row, so that a batch of any size can be checked against
/// them. Every output holds floats, and has its rows on axis 0.
class AnswerKey {
 public:
  explicit AnswerKey(Tolerance tolerance) : tolerance_(tolerance) {}

  /// Appends the rows of one run.
  void add(const Outputs& outputs);

  /// Whether `got` is the `count` rows from `first` on. Each `turn` has another stretch.
  bool matches(const Outputs& got, std::size_t first, std::size_t count, Check check = Check::whole,
               std::size_t turn = 0) const;

  /// Throws if one row could pass for another in such a check.
  void require_distinct_rows(Check check = Check::stretch) const;

 private:
  using Row = std::vector<Tensor>;  ///< The row's part of each output.

  /// Whether `wanted` is the row of `got` that starts at the element `first`.
  bool is_close(const TensorView& got, std::size_t first, const TensorView& wanted, Check check,
                std::size_t turn) const;

  Tolerance tolerance_;
  std::vector<Row> rows_;
};

}  // namespace ortlane
