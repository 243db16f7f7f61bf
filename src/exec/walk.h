#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "exec/circuit.h"

namespace ortlane {

/// Takes requests through the parts of a wiring, in order. Parts that no wanted output needs are
/// skipped, writers aside. Any thread may walk.
class StageGraphWalker {
 public:
  /// Runs one part. It may change the request, which is its own.
  using RunPart = std::function<std::vector<Value>(std::size_t part, Request& request)>;
  /// Whether the output that `source` names should stay on the device for the parts that read it.
  using StaysOnDevice = std::function<bool(const PortRef& source)>;

  /// The signatures are the parts', and must outlive the walker.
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
