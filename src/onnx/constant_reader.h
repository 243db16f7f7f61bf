#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "onnx/graph.h"
#include "onnx/wire.h"

namespace ortlane::onnx {

/// The name and content of a `TensorProto`.
std::pair<std::string, Constant> read_tensor(std::string_view message);

/// Gathers a repeated field of numbers, packed or not.
class NumberList {
 public:
  /// `dtype` is float32 or float64, or else says what a varint holds.
  void add(const wire::Field& field, DType dtype);
  void add_raw(std::string_view bytes, DType dtype);

  std::size_t size() const { return size_; }
  /// It has elements only if they fill `shape`.
  Constant as_constant(Shape shape) &&;

 private:
  void add_bits(std::uint64_t bits, DType dtype);

  Constant constant_;
  std::size_t size_ = 0;
};

}  // namespace ortlane::onnx
