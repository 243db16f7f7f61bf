#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ortlane/export.h"

namespace ortlane {

/// How a quantity has been distributed since the model was loaded.
struct Histogram {
  std::string name;                   ///< It ends in its unit, as "compute_seconds" does.
  std::vector<double> bounds;         ///< Rising. Each is the largest value that its bucket takes.
  std::vector<std::uint64_t> counts;  ///< One for each bound, and a last for larger values.
  double sum = 0;
};

/// Counts since the model was loaded, and the memory that it holds now.
struct ORTLANE_API Stats {
  // BEGIN generated stats: edit schema/, then run `make generate`.
  /// Calls that run or submit a request. A warm-up is not counted.
  std::uint64_t requests = 0;
  /// Requests that ended in an error.
  std::uint64_t failed_requests = 0;
  /// Runs that answered requests: replays and eager runs together.
  std::uint64_t batches = 0;
  /// Runs of a captured graph.
  std::uint64_t graph_replays = 0;
  /// Runs without a captured graph.
  std::uint64_t eager_runs = 0;
  /// Bytes of inputs that went to the GPU.
  std::uint64_t bytes_uploaded = 0;
  /// Bytes of outputs that came from the GPU.
  std::uint64_t bytes_downloaded = 0;
  /// Plans held now.
  std::uint64_t plans = 0;
  /// Plans dropped for others.
  std::uint64_t plans_evicted = 0;
  /// A plan has a graph for each lane that uses it.
  std::uint64_t graphs_captured = 0;
  /// Failed captures, whose requests ran eagerly.
  std::uint64_t captures_failed = 0;
  /// Held now, with the library handles that the memory limit leaves out.
  std::uint64_t device_bytes = 0;
  /// The most device memory that the model has held.
  std::uint64_t peak_device_bytes = 0;
  /// Page-locked host memory.
  std::uint64_t pinned_bytes = 0;
  /// Callers' rows that ran in merged batches.
  std::uint64_t batched_rows = 0;
  /// Rows that filled batches up to a bucket.
  std::uint64_t padding_rows = 0;
  /// Sequences open now.
  std::uint64_t sequences = 0;
  /// Requests that were compared with plain ONNX Runtime.
  std::uint64_t verified_requests = 0;
  /// Verified requests whose answers differed.
  std::uint64_t differing_requests = 0;
  /// Requests that are waiting now for their turn.
  std::uint64_t waiting_requests = 0;
  /// Requests that have had their turn, and have not ended.
  std::uint64_t running_requests = 0;
  // END generated stats
  std::vector<Histogram> histograms{};

  /// Every count, with its name.
  std::vector<std::pair<std::string_view, std::uint64_t>> items() const;
};

// BEGIN generated records: edit schema/, then run `make generate`.
/// A node that a compiled plan leaves to ONNX Runtime.
struct RuntimeNode {
  /// Such as `the LSTM node "encoder"`.
  std::string subject;
  /// Why it is not compiled.
  std::string reason;
};

/// What is prepared for one set of input shapes.
struct PlanReport {
  /// Such as `x [1,3,224,224]`.
  std::string inputs;
  /// One for each lane that has used the plan.
  int graphs = 0;
  /// The nodes of each graph.
  int graph_nodes = 0;
  /// The replays of all its graphs.
  std::uint64_t replays = 0;
  /// Whether the plan has a session of its own.
  bool sealed = false;
  /// "captured" while it replays the kernels of ONNX Runtime, or "eager" if it cannot, and then
  /// "compiled".
  std::string tier;
  /// The compiled kernels of each graph.
  int kernels = 0;
  /// Why a captured plan will stay so. Empty while it may yet be compiled.
  std::string not_compiled_reason;
  /// For a model that amplifies rounding, the relative error allowed to the compiled plan.
  /// Otherwise 0.
  double tolerance = 0;
  /// What a compiled plan leaves to ONNX Runtime.
  std::vector<RuntimeNode> runtime_nodes;
};

/// Something that runs eagerly, and why.
struct Fallback {
  /// "model", or the inputs concerned.
  std::string subject;
  /// Why it runs eagerly.
  std::string reason;
};

/// How the weights were loaded.
struct WeightsReport {
  /// Of the weights that ortlane loaded: all but the small ones.
  std::uint64_t bytes = 0;
  /// Such as "direct I/O".
  std::string route;
  /// Of the optimised graph: "hit", "stored", "not stored" or "unused".
  std::string cache;
};

/// One size of batch.
struct BucketReport {
  /// The size.
  std::int64_t rows = 0;
  /// How many batches ran at this size.
  std::uint64_t batches = 0;
};

/// How calls are merged.
struct BatchingReport {
  /// 0 when calls are not merged.
  std::int64_t max_batch = 0;
  /// Every bucket. Without padding, every size that has run.
  std::vector<BucketReport> buckets;
  /// The batch axis of each port that has rows.
  std::map<std::string, int> axes;
};

/// One candidate that tuning tried.
struct TuningTrial {
  /// Such as "threads=2".
  std::string settings;
  /// For a call. 0 if the trial does not count.
  double seconds = 0;
  /// Why the trial does not count.
  std::string failure;
};

/// What tuning chose.
struct TuningReport {
  /// The inputs that it timed. Empty for a model that is not tuned.
  std::string inputs;
  /// Each option's name and text. Empty if the defaults won.
  std::vector<std::pair<std::string, std::string>> settings;
  /// Over the defaults.
  double speedup = 1;
  /// Every candidate, the defaults first.
  std::vector<TuningTrial> trials;
};

/// One of TensorRT's engines.
struct EngineReport {
  /// Its smallest batch.
  std::int64_t min_rows = 0;
  /// Its largest batch. 0 if it serves every call.
  std::int64_t max_rows = 0;
  /// "hit", "stored", "not stored" or "unused".
  std::string cache;
};

/// One copy of a model that was loaded on a list of devices.
struct ReplicaReport {
  /// Such as "cpu", "cuda:0" or "dml:0".
  std::string device;
  /// The requests that were sent to it.
  std::uint64_t requests = 0;
};

/// What a model runs on, and which paths it takes.
struct ORTLANE_API Report {
  /// Such as "cpu", "cuda:0" or "dml:0".
  std::string device;
  /// What the device calls itself.
  std::string device_name;
  /// Why "auto" chose the device.
  std::string device_reason;
  /// Such as "cuda" or "tensorrt".
  std::string provider;
  /// How float32 is computed.
  std::string precision;
  /// How many places of the graph each rewrite has changed.
  std::map<std::string, int> rewrites;
  /// The version of ONNX Runtime.
  std::string runtime_version;
  /// The library of ONNX Runtime.
  std::string runtime_path;
  /// Requests that may compute side by side.
  int lanes = 0;
  /// In bytes.
  std::uint64_t memory_limit = 0;
  /// How the weights were loaded.
  WeightsReport weights;
  /// How calls are merged.
  BatchingReport batching;
  /// Empty on one device.
  std::vector<ReplicaReport> replicas;
  /// Empty without TensorRT.
  std::vector<EngineReport> engines;
  /// What tuning chose.
  TuningReport tuning;
  /// The plans held now.
  std::vector<PlanReport> plans;
  /// What runs eagerly, and why.
  std::vector<Fallback> fallbacks;
  /// Anything else that a user should know.
  std::vector<std::string> notices;
  /// The statistics at the time of the report.
  Stats stats;

  /// For a terminal: control characters in a model's names are escaped.
  std::string text() const;
  std::string json() const;
};
// END generated records

}  // namespace ortlane
