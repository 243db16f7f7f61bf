#pragma once

// Pieces that several passes look for.

#include <optional>
#include <string>

#include "rewrite/graph.h"

namespace ortlane::rewrite {

/// The types that the fused operators take on every provider.
bool is_fusable(DType dtype);

/// Whether they differ only by the rounding of a constant of that type.
bool is_nearly(double number, double wanted, DType dtype);

/// Whether `value` is a constant list, as long as the last axis of `of`.
bool is_row_constant(const Graph& graph, const std::string& value, const std::string& of);

/// A value, and the constant that is added to it or multiplies it.
struct WithConstant {
  std::string value;
  std::string constant;
};

/// The operands of an Add or Mul, in either order, if one is a row constant for the other.
std::optional<WithConstant> with_row_constant(const Graph& graph, const Node* node);
/// The same if one is a known number.
std::optional<WithConstant> with_number(const Graph& graph, const Node* node);

/// `value` before it was multiplied or divided by numbers. Their product goes into `scale`.
std::string unscaled(const Graph& graph, std::string value, double& scale);

/// Whether `axis` is the last one of `value`.
bool is_last_axis(const Graph& graph, std::int64_t axis, const std::string& value);

}  // namespace ortlane::rewrite
