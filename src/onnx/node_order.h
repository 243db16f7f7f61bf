#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.h"

namespace ortlane::onnx {

/// Puts each node after those that it reads from, which files need not do. `for_each_read(node,
/// action)` calls `action` with every name that a node reads.
template <class Node, class ForEachRead>
void put_in_order(std::vector<Node>& nodes, const ForEachRead& for_each_read) {
  std::map<std::string_view, std::size_t> makers;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for (const auto& output : nodes[index].outputs) makers[output] = index;
  }
  makers.erase("");
  std::vector<std::size_t> waits(nodes.size());
  std::vector<std::vector<std::size_t>> readers(nodes.size());
  std::set<std::size_t> ready;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for_each_read(nodes[index], [&](const std::string& name) {
      const auto maker = makers.find(name);
      if (maker == makers.end() || maker->second == index) return;
      readers[maker->second].push_back(index);
      ++waits[index];
    });
    if (waits[index] == 0) ready.insert(index);
  }
  std::vector<Node> sorted;
  sorted.reserve(nodes.size());
  while (!ready.empty()) {
    const std::size_t index = ready.extract(ready.begin()).value();
    sorted.push_back(std::move(nodes[index]));
    for (const auto reader : readers[index]) {
      if (--waits[reader] == 0) ready.insert(reader);
    }
  }
  if (sorted.size() != nodes.size()) fail(ErrorCode::invalid_model, "its nodes form a cycle");
  nodes = std::move(sorted);
}

}  // namespace ortlane::onnx
