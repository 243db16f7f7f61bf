#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "console.h"
#include "io/numbers.h"
#include "ortlane/value.h"

namespace ortlane {

/// A tensor's type, shape, first values and range, which can be gathered from its parts.
class TensorDigest {
 public:
  TensorDigest(DType dtype, Shape shape);
  explicit TensorDigest(const Tensor& whole);

  /// `values` are the elements from this row-major position on.
  void add(std::int64_t first_element, const Tensor& values);

  std::string text(const std::string& indent) const;
  Json json() const;

 private:
  void measure(const TensorView& values);
  double mean() const;

  Shape shape_;
  std::size_t size_;
  Tensor first_;  ///< At least as many of the first elements as are shown.
  // NaNs are left out, so that one of them does not hide the rest.
  io::Number least_ = NAN;
  io::Number greatest_ = NAN;
  long double sum_ = 0;
  std::size_t measured_ = 0;
  std::size_t nans_ = 0;
};

/// What `run` prints of its outputs.
class Summary {
 public:
  Summary() = default;
  explicit Summary(const Outputs& outputs);

  void add(std::string name, std::variant<Value, TensorDigest> output);
  std::size_t size() const { return outputs_.size(); }

  /// Each output's name, type and shape, with its range and first values.
  std::string text() const;
  /// The same as a list of objects. `with_values` adds every value of each `Value`, flat and in
  /// row-major order.
  Json json(bool with_values) const;

 private:
  std::vector<std::pair<std::string, std::variant<Value, TensorDigest>>> outputs_;
};

}  // namespace ortlane
