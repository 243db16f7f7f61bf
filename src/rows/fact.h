#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnx/graph.h"
#include "rows/size.h"

namespace ortlane::rows {

namespace padding {
struct Contents;
}

/// One element of a short tensor that has no rows, such as a shape.
struct Number {
  std::optional<Size> exact{};
  bool counts_rows = false;  ///< Whether it depends on the batch size.

  static Number of(const Size& size) { return {size, size.has_batch()}; }
  std::optional<std::int64_t> constant() const { return exact ? exact->constant() : std::nullopt; }
  bool is_size() const { return exact && !exact->is_negative(); }
};

using Numbers = std::vector<Number>;

/// The first thing that keeps a value from being shown independent.
struct Flaw {
  std::string text;   ///< A clause, such as `the Softmax node "a" computes across the rows`.
  std::size_t order;  ///< How far the analysis had come.
};

/// What is known of one value, for every batch size at once.
///
/// Unless it has a flaw, at most one axis has the batch size in it. That axis is `outer` runs, each
/// of which gives every row an equal stretch in turn, and an element there depends on no other row,
/// nor on its row's place, nor on the batch size. With no such axis, the value depends on the batch
/// only as its `elements` say.
struct Fact {
  std::optional<Sizes> shape{};
  Size outer{};
  std::optional<Numbers> elements{};
  bool real = false;  ///< Whether `elements` are of a floating-point type.
  std::shared_ptr<const Flaw> flaw{};
  /// Only the padding analysis sets it. Without it the value may hold anything.
  std::shared_ptr<const padding::Contents> contents{};

  static Fact of(const onnx::Constant& constant);
  static Fact flawed(std::string text, std::size_t order);

  std::optional<int> row_axis() const;
  /// The row axis, if it has one element for each row.
  std::optional<int> plain_row_axis() const;
  bool counts_rows() const;
  bool involves_batch() const { return flaw || row_axis() || counts_rows(); }
  /// Keeps the earlier of its own flaw and this one, which may be null.
  void inherit(const std::shared_ptr<const Flaw>& other);
};

/// How many elements a shape has, if it is constant and they are few enough to follow one by one.
std::optional<std::size_t> listed_count(const Sizes& shape);

}  // namespace ortlane::rows
