#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "exec/stage.h"

namespace ortlane {

/// Where a value comes from: an output of an earlier part, or else a feed of the whole circuit.
struct PortRef {
  std::optional<std::size_t> part{};
  std::size_t port = 0;

  auto operator<=>(const PortRef&) const = default;
};

/// What feeds what, apart from whatever does the work.
struct StageEdges {
  Signature signature;
  /// For each part, the source of each of its feeds.
  std::vector<std::vector<PortRef>> feeds;
  std::vector<PortRef> outputs;  ///< For each of the signature's.
  /// The parts that write to memory of their own accord, and so run whatever outputs are wanted.
  std::set<std::size_t> writers{};
};

/// Stages in the order in which they run, and their wiring. A plain model is a circuit of one.
struct StageGraph {
  std::vector<std::shared_ptr<Stage>> parts;
  StageEdges edges;
  /// For reports, in a pipeline: each part's model, such as "model 1".
  std::vector<std::string> labels{};

  static StageGraph of(std::shared_ptr<Stage> stage);

  const Signature& signature() const { return edges.signature; }
  const Port& port(const PortRef& source) const {
    return source.part ? parts[*source.part]->signature().outputs[source.port]
                       : signature().feed(source.port);
  }
  /// The first GPU among the parts, or null. Callers' device tensors are there.
  Device* device() const;
  Location location() const { return device() != nullptr ? device()->location() : Location::cpu(); }
  /// Whether `device` is a GPU, and no part reads `source` anywhere else.
  bool is_read_only_on(const Device* device, const PortRef& source) const;
};

/// Whether nothing that the two ports declare stands against passing a value between them.
bool can_feed(const Port& output, const Port& input);

}  // namespace ortlane
