#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ortlane/tensor.h"
#include "rewrite/node.h"

namespace ortlane::rewrite {

/// A number, or a symbol for a size that only a run shows. Equal ones are equal in every run.
struct Dim {
  std::int64_t value = 0;
  int symbol = 0;  ///< 0 for a number.

  bool is_known() const { return symbol == 0; }
  bool operator==(const Dim&) const = default;
};

using Dims = std::vector<Dim>;
using Elements = std::vector<std::optional<Dim>>;

/// What holds for a value in every run.
struct Fact {
  DType dtype = DType::undefined;
  std::optional<Dims> shape{};
  std::optional<Elements> elements{};  ///< Of a short list of integers, or a lone one.
  std::optional<double> number{};      ///< Of a scalar, or a list of one.
  bool constant = false;               ///< ONNX Runtime can work it out at load.

  /// 0 if that is not known.
  std::size_t rank() const { return shape ? shape->size() : 0; }
};

Dims to_dims(const Shape& shape);

/// Follows types, shapes and shape arithmetic through the common operators. It takes no shape that
/// the model declares on trust, but for the inputs' fixed sizes, which ONNX Runtime enforces.
class Facts {
 public:
  /// Any name has one, which may say nothing.
  const Fact& operator[](const std::string& value) const;
  void set(const std::string& value, Fact fact);
  /// Sets those of the node's outputs.
  void infer(const Node& node);
  Dim new_symbol() { return {0, ++symbols_}; }

  /// A list of integers that is an attribute in old opsets and an input in new ones.
  std::optional<Integers> list(const Node& node, std::string_view name, std::size_t input) const;

 private:
  std::unordered_map<std::string, Fact> facts_;
  int symbols_ = 0;
};

}  // namespace ortlane::rewrite
