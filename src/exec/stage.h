#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "core/non_copyable.h"
#include "runtime/session.h"

namespace ortlane {

namespace ir {
struct Graph;
}

/// Whether `feed` is given, and is all of `buffer`.
inline bool is_same_buffer(const Input* feed, const Tensor& buffer) {
  return feed != nullptr && feed->kind() == Value::Kind::tensor && buffer.size() > 0 &&
         feed->tensor().data() == buffer.data() && feed->tensor().dtype() == buffer.dtype() &&
         feed->tensor().shape() == buffer.shape();
}

class CompiledStage;
struct StageGraph;

enum class FeedRole {
  device,    ///< Read on the device, so a graph sees each call's values.
  by_value,  ///< Read on the host, so a capture freezes it and it is part of the plan's key.
  unused,
};

struct CaptureRules {
  std::string not_capturable_reason;  ///< Why the stage can never be captured, or empty.
  std::vector<FeedRole> feeds;
  bool sealed = true;  ///< Each plan needs a session of its own.
  /// False for a lone kernel, which runs however the stage beside it does.
  bool worth_a_graph = true;
  /// A session computes in memory of its own, so even one plan's graphs cannot share one.
  bool session_per_graph = false;
  /// Its graphs use what its kernels keep for the thread that recorded them.
  bool bound_to_thread = false;
  /// The feeds and outputs, by index, that an operator updates in place if they are one buffer.
  std::vector<std::pair<std::size_t, std::size_t>> in_place{};
  /// An operator writes to some feeds even if no output is bound to them.
  bool writes_to_feeds = false;

  /// Nodes on the CPU or branches rule out a capture, but a plan may get a graph by being compiled
  /// whole.
  bool needs_compiling = false;
  /// For such a stage: the feeds, by index, whose values decide a branch.
  std::vector<std::size_t> branch_feeds{};
  /// The stage itself, if it is compiled for a range of sizes.
  const CompiledStage* ranged = nullptr;

  FeedRole role_in_plans(std::size_t feed) const {
    if (!needs_compiling) return feeds[feed];
    return std::ranges::count(branch_feeds, feed) > 0 ? FeedRole::by_value : FeedRole::device;
  }

  /// Whether the caller's buffer for `fetch` is such a feed's own memory.
  bool updates_in_place(const Request& request, const Fetch& fetch) const {
    return fetch.into != nullptr && std::ranges::any_of(in_place, [&](const auto& ports) {
             return ports.second == fetch.port &&
                    is_same_buffer(request.feeds[ports.first], *fetch.into);
           });
  }
};

/// What can be known of how a stage computes.
struct StageInfo {
  /// False for a kernel of ours, which works row by row, with the rows on axis 0 of every port.
  bool is_model = false;
  const ir::Graph* graph = nullptr;  ///< Of a model, unless it cannot be read.
};

/// Work with ports that can be run eagerly and, rules permitting, captured.
class Stage : NonCopyable {
 public:
  virtual ~Stage() = default;

  virtual const Signature& signature() const = 0;
  /// Null for the CPU, and on a `provider_device`.
  virtual Device* device() const = 0;
  virtual ProviderDevice* provider_device() const { return nullptr; }
  virtual const CaptureRules& capture_rules() const = 0;
  virtual StageInfo info() const { return {}; }
  /// Of a model that is cut into pieces, each of which should get an executor of its own.
  virtual const StageGraph* pieces() const { return nullptr; }

  /// As `Session::run`, from any number of threads.
  virtual std::vector<Value> run(const Request& request) = 0;
  /// A copy of the stage that queues its work on `stream`, to be captured there.
  virtual std::unique_ptr<Session> open_on(StreamHandle stream) = 0;
  /// The stage with a new `CompiledStage` for each of its models, which are added to `models`. Null
  /// if it has none that can be compiled. This stage must outlive the result.
  virtual std::shared_ptr<Stage> specialize(
      std::vector<std::shared_ptr<CompiledStage>>& /*models*/) {
    return nullptr;
  }
  /// On a `provider_device`: the result of `open_graph_session` for the shapes of `like`.
  virtual std::unique_ptr<Session> open_with_graph(const Request& /*like*/) {
    throw std::logic_error("This stage has no graph of a provider's.");
  }
  /// Closes the sessions that only add speed, and are idle.
  virtual void trim(TrimOptions /*options*/) {}
};

}  // namespace ortlane
