#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "io/numbers.h"

namespace ortlane::io {

/// Makes one tensor of nested lists, which arrive a token at a time.
class NestedLists {
 public:
  void open();
  void close();
  void add_boolean(bool value);
  void add_integer(Number value);
  void add_float(double value);
  void add_string(std::string value);

  bool in_list() const { return !position_.empty(); }
  /// Such as "at [0,2]", for the next item.
  std::string where() const;
  /// bool, string, the first of int64 and uint64 that holds every number, or else float64.
  Tensor finish();

 private:
  void add_value(bool is_string);

  Shape shape_;     ///< -1 along an axis whose first list is still open.
  Shape position_;  ///< The items so far in each open list.
  std::optional<std::size_t> rank_;
  std::vector<Number> numbers_;
  std::vector<std::string> strings_;
  bool has_integer_ = false;
  bool has_float_ = false;
};

}  // namespace ortlane::io
