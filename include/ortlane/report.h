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
  std::uint64_t requests = 0;
  std::uint64_t failed_requests = 0;
  std::uint64_t batches = 0;  ///< Runs that answered requests: replays and eager runs together.
  std::uint64_t graph_replays = 0;
  std::uint64_t eager_runs = 0;
  std::uint64_t bytes_uploaded = 0;
  std::uint64_t bytes_downloaded = 0;
  std::uint64_t plans = 0;  ///< Held now.
  std::uint64_t plans_evicted = 0;
  std::uint64_t graphs_captured = 0;
  std::uint64_t captures_failed = 0;
  std::uint64_t device_bytes = 0;  ///< With the library handles that `memory_limit` leaves out.
  std::uint64_t peak_device_bytes = 0;
  std::uint64_t pinned_bytes = 0;
  std::uint64_t batched_rows = 0;        ///< Callers' rows that ran under `max_batch`.
  std::uint64_t padding_rows = 0;        ///< Those that filled their batches up to a bucket.
  std::uint64_t sequences = 0;           ///< Open now.
  std::uint64_t verified_requests = 0;   ///< Those that `verify` compared with plain ONNX Runtime.
  std::uint64_t differing_requests = 0;  ///< Those of them whose answers differed.
  std::vector<Histogram> histograms{};

  /// Every count, with its name.
  std::vector<std::pair<std::string_view, std::uint64_t>> items() const;
};

struct PlanReport {
  std::string inputs;  ///< Such as "x [1,3,224,224]".
  int graphs = 0;      ///< One for each lane that has used the plan.
  int graph_nodes = 0;
  std::uint64_t replays = 0;
  bool sealed = false;  ///< The plan has a session of its own.
};

/// Something that runs eagerly, and why.
struct Fallback {
  std::string subject;  ///< "model", or the inputs concerned.
  std::string reason;
};

/// How the weights were loaded.
struct WeightsReport {
  std::uint64_t bytes = 0;  ///< Of those that ortlane loaded: all but the small ones.
  std::string route;        ///< Such as "direct I/O".
  std::string cache;        ///< Of the optimised graph: "hit", "stored", "not stored" or "unused".
};

struct BucketReport {
  std::int64_t rows = 0;
  std::uint64_t batches = 0;
};

/// How calls are merged.
struct BatchingReport {
  std::int64_t max_batch = 0;  ///< 0 when they are not.
  /// Every bucket. Where batches are not padded, every size that has run.
  std::vector<BucketReport> buckets;
  std::map<std::string, int> axes;  ///< Of the ports that have rows.
};

/// One candidate that tuning tried.
struct TuningTrial {
  std::string settings;
  double seconds = 0;   ///< For a call. 0 if it does not count.
  std::string failure;  ///< Why it does not count.
};

/// What tuning chose.
struct TuningReport {
  std::string inputs;  ///< Those that it timed. Empty for a model that is not tuned.
  /// Each as `Options::set` takes it. None means that the defaults won.
  std::vector<std::pair<std::string, std::string>> settings;
  double speedup = 1;  ///< Over the defaults.
  std::vector<TuningTrial> trials;
};

/// One of TensorRT's engines.
struct EngineReport {
  std::int64_t min_rows = 0;
  std::int64_t max_rows = 0;
  std::string cache;  ///< "hit", "stored", "not stored" or "unused".
};

struct ReplicaReport {
  std::string device;
  std::uint64_t requests = 0;
};

/// What a model runs on, and which paths it takes.
struct ORTLANE_API Report {
  std::string device;  ///< "cpu" or "cuda:N".
  std::string device_name;
  std::string device_reason;  ///< Why "auto" chose it.
  std::string provider;
  std::string precision;
  std::string runtime_version;
  std::string runtime_path;
  int lanes = 0;
  std::uint64_t memory_limit = 0;
  WeightsReport weights;
  BatchingReport batching;
  std::map<std::string, int> rewrites;  ///< How many places of the graph each has changed.
  TuningReport tuning;
  std::vector<EngineReport> engines;
  std::vector<ReplicaReport> replicas;  ///< Empty on one device.
  std::vector<PlanReport> plans;
  std::vector<Fallback> fallbacks;
  std::vector<std::string> notices;
  Stats stats;

  /// For a terminal: control characters in a model's names are escaped.
  std::string text() const;
  std::string json() const;
};

}  // namespace ortlane
