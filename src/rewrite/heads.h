#pragma once

#include <optional>
#include <string>

#include "rewrite/graph.h"

namespace ortlane::rewrite {

/// A query, key or value of attention: `scale * (x @ weight + bias)`, cut into heads.
struct Heads {
  std::string x;  ///< [batch, sequence, features], or with the first two merged.
  std::string weight;
  std::string bias;  ///< Empty if there is none.
  /// Which third it is, if one product gives all three.
  std::optional<std::int64_t> third{};
  Dim batch;
  Dim length;  ///< Of the sequence. It is known if `x` lacks that axis.
  std::int64_t count = 0;
  std::int64_t size = 0;
  /// For each of its axes, which it is of [batch, sequence, head, element].
  Integers order{0, 1, 2, 3};
  double scale = 1;
};

std::optional<Heads> find_heads(const Graph& graph, std::string value);

}  // namespace ortlane::rewrite
