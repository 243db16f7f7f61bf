#pragma once

#include <cstddef>
#include <vector>

#include "core/compare.h"

namespace ortlane {

/// How much of each row is compared. A short window is cheap enough to check while timing.
enum class Coverage { whole, window };

/// Plain ONNX Runtime's answers, row by row, so that a batch of any size can be checked against
/// them. Every output holds floats, and has its rows on axis 0.
class ExpectedOutputs {
 public:
  explicit ExpectedOutputs(Tolerance tolerance) : tolerance_(tolerance) {}

  /// Appends the rows of one run.
  void add(const Outputs& outputs);

  /// Whether `got` is the `count` rows from `first` on. The number `call` selects the window.
  bool matches(const Outputs& got, std::size_t first, std::size_t count,
               Coverage coverage = Coverage::whole, std::size_t call = 0) const;

  /// Throws if one row could pass for another in such a check.
  void require_distinct_rows(Coverage coverage = Coverage::window) const;

 private:
  using Row = std::vector<Tensor>;  ///< The row's part of each output.

  /// Whether `wanted` is the row of `got` that starts at the element `first`.
  bool is_close(const TensorView& got, std::size_t first, const TensorView& wanted,
                Coverage coverage, std::size_t call) const;

  Tolerance tolerance_;
  std::vector<Row> rows_;
};

}  // namespace ortlane
