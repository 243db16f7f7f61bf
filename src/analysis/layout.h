#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ortlane {

struct FeedAxis {
  std::size_t feed = 0;
  int axis = 0;
};

/// The sum of a constant and of the sizes of some axes.
struct AxisSum {
  std::vector<FeedAxis> axes{};
  std::int64_t constant = 0;
};

struct SizeCondition {
  AxisSum size;
  AxisSum limit;  ///< `size` is at most this.
};

/// Where each port has its rows: on an axis of exactly that size, or nowhere.
struct RowLayout {
  std::vector<std::optional<int>> feeds;    ///< For each of the signature's.
  std::vector<std::optional<int>> outputs;  ///< One without rows depends on no feed that has them.
  std::int64_t fixed_rows = 0;              ///< The only batch size that the model takes, if any.
  /// For each output, whether it depends on the rows and has no axis for them. A call that asks for
  /// such an output must run alone.
  std::vector<bool> unsplittable{};
  /// Rows are independent only in calls that meet these. Any other call must run alone.
  std::vector<SizeCondition> conditions{};
};

/// It includes both ends, and no NaN.
struct ValueRange {
  double low = 0;
  double high = 0;
};

struct ValueCondition {
  std::size_t feed = 0;
  std::optional<ValueRange> all{};
  std::optional<ValueRange> first{};  ///< Of the elements at index 0 on `axis`.
  int axis = 0;
  bool may_be_left_out = false;  ///< The model then has a value of its own, which is a weight.
};

/// What a call must meet for padding it to be exact. Any other call runs unpadded.
struct PaddingConditions {
  std::vector<ValueCondition> values{};
  std::vector<std::vector<FeedAxis>> equal_axes{};  ///< Each list's axes have one size.
  std::vector<std::size_t> scalars{};               ///< These feeds have no axes.
  std::vector<std::size_t> given_feeds{};  ///< It gives these, since a default cannot be padded.
  std::vector<std::size_t> inexact_outputs{};  ///< It asks for none of these.
};

/// Which axes a dimension of `pad` is.
struct PaddedDimension {
  std::string name;
  std::vector<std::int64_t> sizes;        ///< Ascending.
  std::vector<std::vector<int>> feeds;    ///< For each of the signature's, its axes of that size.
  std::vector<std::vector<int>> outputs;  ///< The same for the outputs, which are trimmed there.
  PaddingConditions conditions{};
};

}  // namespace ortlane
