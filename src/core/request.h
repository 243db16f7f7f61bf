#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "core/request_counts.h"
#include "ortlane/options.h"
#include "ortlane/port.h"
#include "ortlane/value.h"

namespace ortlane {

using Clock = std::chrono::steady_clock;

/// What a model takes and gives.
struct Signature {
  std::vector<Port> inputs;
  std::vector<Port> initializers;
  std::vector<Port> outputs;
  Metadata metadata;
  /// How many of the last outputs a call gets only by asking for them.
  std::size_t unlisted_outputs = 0;

  bool is_listed(std::size_t output) const { return output + unlisted_outputs < outputs.size(); }

  /// Feeds are the inputs, followed by the initializers that a call may override.
  std::size_t feed_count() const { return inputs.size() + initializers.size(); }
  const Port& feed(std::size_t index) const {
    return index < inputs.size() ? inputs[index] : initializers[index - inputs.size()];
  }
};

/// One wanted output.
struct Fetch {
  std::size_t port = 0;
  const Tensor* into = nullptr;
  bool on_device = false;  ///< Where the result goes: to `into`, or to a new tensor.
  /// A sequence's state, which may be a tensor with room to grow (exec/growing_tensor.h).
  bool may_have_room = false;
};

/// How long a request may wait in a queue, and what cancels it.
struct WaitLimit {
  std::optional<Clock::time_point> deadline{};
  const std::function<bool()>* interrupted = nullptr;
  /// When the caller made it. Empty for the library's own, such as a batch, whose members waited.
  std::optional<Clock::time_point> since{};
  std::stop_token stop{};             ///< Ends a wait, and also a run.
  CountedRequest* counted = nullptr;  ///< Of a caller's request, for the statistics.

  /// The request has its turn.
  void note_start() const {
    if (counted != nullptr) counted->start();
  }
  /// For the further work of a request that has started, which only `stop` can end.
  WaitLimit once_started() const { return {.stop = stop}; }
};

/// Throws `cancelled` if a stop has been requested. The error has no status of ONNX Runtime's, so
/// code that tries again after ONNX Runtime's failures passes it on.
void check_not_stopped(const std::stop_token& stop);

/// Whether a request may have a plan.
enum class Planning {
  when_frequent,
  /// A step of state that grows: its shapes will not come back. Its device results stay in the
  /// memory where they were computed.
  never,
  trial,  ///< It runs eagerly to learn something of the model, and counts in no statistic.
};

/// The plans that have answered a request, so that they can be retired if the answer is wrong.
struct PlansUsed {
  /// Each drops one plan, and gives `reason` in the report.
  std::vector<std::function<void(const std::string& reason)>> retire;
  double tolerance = 0;  ///< The largest of those plans' own.
  bool shared_a_batch = false;
};

/// Sends a request to one lane, if its plan has a graph there. Otherwise only timing leads a
/// request past the first lane, so `ortlane check` could not be sure to meet every graph.
struct ForcedLane {
  std::size_t index = 0;
  bool reached = false;  ///< Set when a request has been replayed there.
};

/// A call that has been checked against a signature. It points into the caller's arguments.
struct Request {
  std::vector<const Input*> feeds;  ///< One for each of the signature's; null when left out.
  std::vector<Fetch> fetches;
  std::optional<StreamHandle> stream{};
  WaitLimit wait_limit{};
  Planning planning = Planning::when_frequent;
  /// Its device tensors are the library's own and complete, so no stream need be followed.
  bool settled = false;
  PlansUsed* plans_used = nullptr;  ///< Of a request that is to be verified.
  ForcedLane* forced_lane = nullptr;

  /// Whether it has an input or an output buffer in the caller's device memory.
  bool brings_device_memory() const;
};

/// Checks names, kinds, types, shapes and locations, for a model on `device`.
Request check_request(const Signature& signature, Location device, const Inputs& inputs,
                      const RunOptions& options);

/// Throws unless the caller's buffer for `port` has the type and shape that the run produced.
void check_destination(const Port& port, const Tensor& into, DType dtype, const Shape& shape);

/// The same for every buffer of a request, against the values of a run without them.
void check_destinations(const Signature& signature, const Request& request,
                        const std::vector<Value>& values);

/// The index of the feed called `name`. Throws, naming those there are, if there is none.
std::size_t find_feed(const Signature& signature, std::string_view name);

/// The same for an output.
std::size_t find_output(const Signature& signature, std::string_view name);

/// `request`, which was checked against `from`, for the same ports in the order of `to`.
Request for_ports(const Signature& to, const Signature& from, Request request);

/// Whether a port is a tensor of anything but strings.
bool is_numeric_tensor(const Port& port);

/// Whether a feed is given, and is a device tensor.
bool is_on_device(const Input* feed);

/// The storage of an input that is a `Tensor`, else null.
Storage* storage_of(const Input& input);

/// Such as "x [1,3,224,224], mask [1,32]".
std::string describe_feeds(const Request& request);

}  // namespace ortlane
