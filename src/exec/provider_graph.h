#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/compare.h"
#include "device/memory_budget.h"
#include "device/provider_device.h"
#include "exec/stage.h"

namespace ortlane {

/// A session that captures its first run with its provider's own graph, and replays that for every
/// later one, whatever tensors it is given. Throws `unsupported` if a graph would be wrong for it,
/// and `AllocationError` if there is no room for its copy of the weights.
std::unique_ptr<Session> open_graph_session(const Provider& provider, SessionSpec spec,
                                            const Request& like,
                                            const std::set<std::string, std::less<>>& used_names,
                                            const std::shared_ptr<MemoryBudget>& budget,
                                            const Signature& signature);

/// The graph of a stage on a `ProviderDevice` for one plan key, with the buffers that it was
/// captured on. Every call needs the device's lock.
class ProviderGraph : NonCopyable {
 public:
  /// Captures on other values than the request's, and then checks a replay on the request's against
  /// `expected`. Throws if there can be no graph.
  ProviderGraph(Stage& stage, const Request& request, const std::vector<Value>& expected,
                Tolerance tolerance);

  /// The request's results without a graph, on the host.
  static std::vector<Value> run_eagerly(Stage& stage, const Request& request);

  /// Copies the request's inputs in and replays. Returns the graph's own buffers, one for each
  /// fetch, which the next replay overwrites.
  const std::vector<Tensor>& replay(const Request& request);

 private:
  void bind(const Request& request, const std::vector<Value>& results);
  void capture_on_other_values(const Request& request);

  ProviderDevice& device_;
  std::unique_ptr<Session> session_;
  Inputs inputs_;
  std::vector<Tensor> outputs_;
  Request bound_;
};

}  // namespace ortlane
