#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ortlane/export.h"
#include "ortlane/tensor.h"

namespace ortlane {

/// Any ONNX value. An optional is its content, or `Kind::none`.
class ORTLANE_API Value {
 public:
  enum class Kind { none, tensor, sequence, map };

  Value() = default;
  Value(const Value&) = default;
  Value& operator=(const Value&) = default;
  /// A value that has been moved from is `Kind::none`.
  Value(Value&& other) noexcept { *this = std::move(other); }
  Value& operator=(Value&& other) noexcept {
    kind_ = std::exchange(other.kind_, Kind::none);
    tensor_ = std::move(other.tensor_);
    items_ = std::exchange(other.items_, {});
    return *this;
  }
  ~Value() = default;

  Value(Tensor tensor) : kind_(Kind::tensor), tensor_(std::move(tensor)) {}  // NOLINT: implicit
  static Value sequence(std::vector<Value> items);
  /// `keys` and `values` are host tensors of one dimension and equal length.
  static Value map(Tensor keys, Tensor values);

  Kind kind() const { return kind_; }
  /// Each of these throws for a value of another kind.
  const Tensor& tensor() const;
  const std::vector<Value>& items() const;
  const Tensor& map_keys() const;
  const Tensor& map_values() const;

 private:
  void expect(Kind kind) const;

  Kind kind_ = Kind::none;
  Tensor tensor_;
  std::vector<Value> items_;
};

ORTLANE_API std::string_view to_string(Value::Kind kind);

/// One named input of a call: a view of the caller's memory, or a value that it shares.
class Input {
 public:
  Input(std::string name, TensorView view)
      : name_(std::move(name)), view_(std::move(view)), is_view_(true) {}
  Input(std::string name, Tensor tensor) : name_(std::move(name)), value_(std::move(tensor)) {}
  Input(std::string name, Value value) : name_(std::move(name)), value_(std::move(value)) {}

  const std::string& name() const { return name_; }
  Value::Kind kind() const { return is_view_ ? Value::Kind::tensor : value_.kind(); }
  /// Throws unless the input is a tensor.
  const TensorView& tensor() const { return is_view_ ? view_ : value_.tensor().view(); }
  /// Empty when the input is a view.
  const Value& value() const { return value_; }

 private:
  std::string name_;
  TensorView view_;
  Value value_;
  bool is_view_ = false;
};

using Inputs = std::vector<Input>;

struct Output {
  std::string name;
  Value value;
};

/// The results of a call, in the order asked for. They belong to the holder, and outlive the model.
class ORTLANE_API Outputs {
 public:
  Outputs() = default;
  explicit Outputs(std::vector<Output> items) : items_(std::move(items)) {}

  /// Throws if there is no such output, or if it is not a tensor.
  const Tensor& operator[](std::string_view name) const { return value(name).tensor(); }
  const Value& value(std::string_view name) const;
  const Output& at(std::size_t index) const;

  std::size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::vector<Output> items_;
};

}  // namespace ortlane
