#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/cache.h"
#include "tensorrt/network.h"

namespace ortlane::tensorrt {

class EngineFolder;

/// All that it takes to open a session without a build.
struct BuiltEngine {
  NamedRanges ranges;
  bool names_axes = false;  ///< The provider has asked for `with_named_axes`.
  FileSet files{};
  std::string cache{};  ///< As in `EngineReport`.
};

struct EngineSession {
  /// TensorRT allocates an engine's weights itself. They take about as much as its files.
  std::unique_ptr<MemoryReservation> reservation;
  std::unique_ptr<Session> session;
  /// For a graph's session, its share of `host_copies_budget`.
  std::unique_ptr<MemoryReservation> host_copy{};
};

/// Each session of the provider keeps the parsed model, with its weights, on the host. This bounds
/// those copies for the graphs of all models together, to a quarter of the host's memory.
const std::shared_ptr<MemoryBudget>& host_copies_budget();

/// Makes a network's engines, and opens sessions on them.
class Builder {
 public:
  Builder(std::shared_ptr<const Provider> provider, std::shared_ptr<MemoryBudget> budget,
          Network network)
      : provider_(std::move(provider)), budget_(std::move(budget)), network_(std::move(network)) {}

  const Network& network() const { return network_; }

  /// The engine, from the cache or else built and stored there, and a session on it without a
  /// stream. `waiting` is called while another process builds it.
  std::pair<BuiltEngine, EngineSession> build(const EngineBuildSpec& build_spec,
                                              const Options& options,
                                              const std::function<void()>& waiting) const;
  /// Whether another session can open without a build. The provider takes an engine from its cache
  /// only if that has all of the model's ranges, which one for a part of the model may not.
  bool reopens(const BuiltEngine& engine) const;
  /// A session for a graph. Throws `AllocationError` if the GPU or the host has no room for one.
  EngineSession open(const BuiltEngine& engine, StreamHandle stream) const;

 private:
  std::unique_ptr<Session> open_in(const EngineFolder& folder, const BuiltEngine& engine,
                                   std::optional<StreamHandle> stream = {}) const;
  std::unique_ptr<Session> open_somehow(EngineFolder& folder, const Profile& profile,
                                        BuiltEngine& engine) const;
  void add_ranges(const std::vector<std::string>& tensors, const Profile& profile,
                  NamedRanges& ranges) const;
  std::unique_ptr<MemoryReservation> reserve_for(const BuiltEngine& engine) const;

  std::shared_ptr<const Provider> provider_;
  std::shared_ptr<MemoryBudget> budget_;
  Network network_;
};

}  // namespace ortlane::tensorrt
