#include "io/json_lists.h"

#include <algorithm>
#include <cmath>

#include "io/checks.h"

namespace ortlane::io {

std::string NestedLists::where() const {
  return in_list() ? "at " + describe(position_) : "at the top";
}

void NestedLists::open() {
  if (rank_ == position_.size()) {
    refuse("The lists are ragged: there is a list {}, where the first has a value.", where());
  }
  if (shape_.size() == position_.size()) add_dimension(shape_, -1);
  position_.push_back(0);
}

void NestedLists::close() {
  const std::int64_t length = position_.back();
  position_.pop_back();
  std::int64_t& size = shape_[position_.size()];
  if (size >= 0 && size != length) {
    refuse("The lists are ragged: the one {} has length {}, but the first has {}.", where(), length,
           size);
  }
  size = length;
  if (in_list()) ++position_.back();
}

void NestedLists::add_value(bool is_string) {
  if (position_.size() < shape_.size()) {
    refuse("The lists are ragged: there is a value {}, where the first has a list.", where());
  }
  if (is_string ? !numbers_.empty() : !strings_.empty()) {
    refuse("Strings and numbers are mixed {}.", where());
  }
  rank_ = position_.size();
  if (in_list()) ++position_.back();
}

void NestedLists::add_boolean(bool value) {
  add_value(false);
  numbers_.push_back(value ? 1 : 0);
}

void NestedLists::add_integer(Number value) {
  add_value(false);
  numbers_.push_back(value);
  has_integer_ = true;
}

void NestedLists::add_float(double value) {
  add_value(false);
  numbers_.push_back(value);
  has_float_ = true;
}

void NestedLists::add_string(std::string value) {
  add_value(true);
  strings_.push_back(std::move(value));
}

Tensor NestedLists::finish() {
  if (!strings_.empty()) {
    Tensor tensor = Tensor::empty(DType::string, shape_);
    std::ranges::move(strings_, tensor.values<std::string>().begin());
    return tensor;
  }
  DType dtype = DType::float64;
  if (!has_float_ && !numbers_.empty()) {
    const auto [least, greatest] = std::ranges::minmax(numbers_);
    if (least >= 0) dtype = DType::uint64;
    if (greatest <= INT64_MAX) dtype = has_integer_ ? DType::int64 : DType::boolean;
  }
  Tensor tensor = Tensor::empty(dtype, shape_);
  for (std::size_t index = 0; index < numbers_.size(); ++index) {
    const Number value = numbers_[index];
    if (!store_number(tensor, index, value) ||
        (load_number(tensor.view(), index) != value && !std::isnan(value))) {
      refuse(
          "The integer {:.0f} at {} would change: the numbers beside it need float64, which "
          "cannot hold it.",
          value, describe_position(shape_, index));
    }
  }
  return tensor;
}

}  // namespace ortlane::io
