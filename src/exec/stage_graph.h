#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "exec/stage.h"

namespace ortlane {

/// Where a value comes from: an output of an earlier stage, or else a feed of the whole graph.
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

/// Stages in the order in which they run, and the edges between them. A plain model has one stage.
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
  /// The first part on a `Device`, else on a `ProviderDevice`, else the first of all. Callers'
  /// device tensors are where it runs.
  const Stage& main_part() const;
  Device* device() const { return main_part().device(); }
  Location location() const;
  /// Whether `like` runs on a GPU, and no part reads `source` anywhere else.
  bool is_read_only_beside(const Stage& like, const PortRef& source) const;
};

/// Whether nothing that the two ports declare stands against passing a value between them.
bool can_feed(const Port& output, const Port& input);

/// Takes requests through the stages of a graph, in order. A stage that no wanted output needs is
/// skipped, unless it writes to its inputs. Any thread may call.
class StageGraphWalker {
 public:
  /// Runs one part. It may change the request, which is its own.
  using RunPart = std::function<std::vector<Value>(std::size_t part, Request& request)>;
  /// Whether the output that `source` names should stay on the device for the parts that read it.
  using StaysOnDevice = std::function<bool(const PortRef& source)>;

  /// The signatures are the stages', and must outlive this object.
  StageGraphWalker(StageEdges edges, std::vector<const Signature*> parts,
                   const StaysOnDevice& stays_on_device);

  const StageEdges& edges() const { return edges_; }
  /// One value for each fetch. Each goes to its part as it is, with its buffer.
  std::vector<Value> walk(const Request& request, const RunPart& run_part) const;

 private:
  struct Cell;
  std::size_t cell_of(const PortRef& source) const {
    return first_cell_[*source.part] + source.port;
  }
  std::vector<bool> find_needed(const Request& request, std::vector<Cell>& cells) const;

  StageEdges edges_;
  std::vector<const Signature*> parts_;
  std::vector<std::size_t> first_cell_;  ///< The outputs of all parts are numbered in one row.
  std::vector<bool> stays_on_device_;
};

}  // namespace ortlane
