#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "ortlane/export.h"
#include "ortlane/postprocess.h"
#include "ortlane/preprocess.h"
#include "ortlane/tensor.h"

namespace ortlane {

// BEGIN generated choices: edit schema/, then run `make generate`.
/// How float32 is computed.
enum class Precision {
  /// As ONNX Runtime: on CUDA, float32 products use TF32.
  automatic,
  /// Full float32.
  fp32,
  /// Computes in float16, but for sensitive operators. The ports keep their types.
  fp16,
};

/// When a shape's CUDA graph is captured.
enum class Graphs {
  /// Once the shape has come back often enough, or in a warm-up.
  automatic,
  /// Only in a warm-up.
  warmed,
  /// At the shape's first call, which fails where that cannot be done.
  require,
  /// Never.
  off,
};

/// What a request does at a full queue.
enum class WhenFull {
  /// Blocks until there is room.
  wait,
  /// Fails at once, to shed load.
  fail,
  /// Joins the queue past its limit. Only for a call from an event loop.
  overflow,
};

/// What max_batch does for a model that cannot be batched.
enum class WhenUnbatchable {
  /// Fails the load.
  fail,
  /// Runs each call alone, and says why in the report's notices.
  run_alone,
};

/// ONNX Runtime's graph optimisation level.
enum class Optimization {
  /// Leaves the graph as it is.
  none,
  /// Folds constants and removes redundant nodes.
  basic,
  /// Also fuses nodes for the provider.
  extended,
  /// Also changes layouts.
  layout,
  /// Every optimisation.
  all,
};

/// Whether weights go to the GPU through NVIDIA's cuFile.
enum class DirectStorage {
  /// For files that are not in memory, where the nvidia-fs driver is loaded.
  automatic,
  /// Always.
  on,
  /// Never.
  off,
};
// END generated choices

/// The sizes that a dimension may take, and the one to be fastest at.
struct DimensionRange {
  std::int64_t min = 1;
  std::int64_t opt = 1;
  std::int64_t max = 1;
};

struct LoadProgress {
  /// "optimizing", "reading", "building", then "opening". A load skips those that it does not need.
  std::string_view step;
  /// Bytes of weights while reading, engines of TensorRT while building, and else both 0.
  std::uint64_t done = 0;
  std::uint64_t total = 0;
};

/// How a model is loaded. docs/options.md describes each field.
struct ORTLANE_API Options {
  // BEGIN generated options: edit schema/, then run `make generate`.
  /// Where the model runs: auto, cpu, cuda, cuda:N, dml or dml:N; a list of devices puts a replica
  /// on each.
  std::string device = "auto";
  /// The execution provider: auto for the device's own, tensorrt, or another of ONNX Runtime's.
  std::string provider = "auto";
  /// A plugin that has the provider.
  std::filesystem::path provider_library{};
  /// Options of ONNX Runtime's provider.
  std::map<std::string, std::string> provider_options{};
  /// How float32 is computed, which by default is with TF32 on CUDA.
  Precision precision = Precision::automatic;
  /// When CUDA graphs are captured.
  Graphs graphs = Graphs::automatic;
  /// How hard TensorRT searches, from 0 to 5.
  int builder_level = 3;
  /// The sizes of a named dimension that TensorRT builds for, and the one to be fastest at.
  std::map<std::string, DimensionRange> ranges{};
  /// Requests that compute side by side; 0 chooses.
  int lanes = 0;
  /// Threads for each operator on the CPU; 0 chooses.
  int threads = 0;
  /// Bytes of device memory to use at most; 0 is all.
  std::size_t memory_limit = 0;
  /// Gives plans and scratch memory back after this long without a request; 0 is never.
  std::chrono::nanoseconds idle_release{0};
  /// Requests that may be waiting or running at once.
  std::size_t max_queue = 1024;
  /// What a request does at a full queue.
  WhenFull when_full = WhenFull::wait;
  /// Merges concurrent calls into batches of up to this many rows; 0 is off.
  std::int64_t max_batch = 0;
  /// How long a batch may wait for more rows.
  std::chrono::nanoseconds max_delay{0};
  /// The sizes that batches are padded up to; without any they are chosen.
  std::vector<std::int64_t> buckets{};
  /// The axis of a port's rows, or none if it has no rows; other ports' axes are found.
  std::map<std::string, std::optional<int>> batch_axis{};
  /// Batches even a model whose rows seem to affect each other.
  bool assume_independent_rows = false;
  /// What max_batch does for a model that cannot be batched.
  WhenUnbatchable when_unbatchable = WhenUnbatchable::fail;
  /// The sizes that a named dimension is padded up to.
  std::map<std::string, std::vector<std::int64_t>> pad{};
  /// What an input is padded with, if not zeros.
  std::map<std::string, double> pad_values{};
  /// Pads every call, even where that is not shown to keep the answers.
  bool assume_exact_padding = false;
  /// Makes an input from something smaller, on the device.
  std::map<std::string, Preprocessor> preprocess{};
  /// Makes something smaller of an output, on the device.
  std::map<std::string, Postprocessor> postprocess{};
  /// The output that feeds an input at a sequence's next step; a * on each side makes a pattern.
  std::map<std::string, std::string> state{};
  /// Fixes an input at load; numbers are converted to the input's type.
  std::map<std::string, Tensor> constants{};
  /// In a pipeline, the output that feeds an input; 1.x is the port x of the second model, and
  /// caller.z is an input of the pipeline.
  std::map<std::string, std::string> wires{};
  /// Where the model's external data is; a model given as bytes needs it.
  std::filesystem::path base_dir{};
  /// On the CPU, maps the model's files, which then must not change.
  bool map_weights = false;
  /// Whether weights go to the GPU through cuFile (GPUDirect Storage).
  DirectStorage direct_storage = DirectStorage::automatic;
  /// Where optimised graphs are kept, if not in ORTLANE_CACHE_DIR or the user's cache folder.
  std::filesystem::path cache_dir{};
  /// The cache's bytes at most, 8 GiB by default; 0 turns it off.
  std::size_t cache_limit = 8589934592;
  /// Called on the loading thread, until the load returns; false cancels the load.
  std::function<bool(const LoadProgress&)> progress{};
  /// Fixes a named dimension at load.
  std::map<std::string, std::int64_t> dimensions{};
  /// ONNX Runtime's graph optimisation level.
  Optimization optimization = Optimization::all;
  /// Switches one of our own rewrites of the graph on or off; "all" stands for those not named.
  std::map<std::string, bool> rewrites{};
  /// On CUDA, replaces ONNX Runtime's kernels in each plan by compiled ones, in the background.
  bool compile = true;
  /// Uses the settings that tuning has left in the cache.
  bool use_tuning = true;
  /// Libraries of custom operators.
  std::vector<std::filesystem::path> custom_ops{};
  /// Session config entries of ONNX Runtime.
  std::map<std::string, std::string> session_config{};
  /// The share of requests that are compared with plain ONNX Runtime.
  double verify = 0;
  /// Where to write a Chrome trace of the model's work.
  std::filesystem::path trace{};
  /// Makes a model that draws random numbers draw the same ones after every load.
  std::optional<std::uint64_t> seed{};
  // END generated options

  /// Sets a field from text, as in `set("memory_limit", "2GiB")`. A map takes "KEY=VALUE", and
  /// it and a list gain an entry with each call.
  void set(std::string_view name, std::string_view text);
  /// The same for one entry of a map, whose key may hold any character.
  void set(std::string_view name, std::string_view key, std::string_view text);
};

/// One field of `Options`, for front ends that build their flags from this list.
struct OptionInfo {
  std::string_view name;
  std::string_view placeholder;
  std::string_view help;
  bool repeats = false;
};

ORTLANE_API std::span<const OptionInfo> option_list();

/// The caller's buffer for one output, of exactly that output's type and shape.
struct Destination {
  std::string name;
  Tensor tensor;
};

struct RunOptions {
  std::vector<std::string> outputs{};  ///< Empty asks for all.
  std::vector<Destination> into{};
  bool keep_on_device = false;  ///< Leave tensor results on the model's device.
  /// Device tensors are read and written in this stream's order. When every result stays on the
  /// device, `run` may then return before the GPU has finished.
  std::optional<StreamHandle> stream{};
  /// How long the request may wait before it starts. It does not limit the run itself.
  std::optional<std::chrono::nanoseconds> timeout{};
  std::optional<WhenFull> when_full{};  ///< Overrides the model's option for this call.
  /// Polled on the calling thread while it waits for its turn. True fails the call as `cancelled`.
  std::function<bool()> interrupted{};
  /// Held until a submitted request and its future have let go of `stream` and `into`.
  std::shared_ptr<void> owner{};
  /// A stop fails the call as `cancelled`, whether it waits or runs. A node or a CUDA graph that
  /// has been launched finishes first, so the call may still return its answer.
  std::stop_token stop{};
};

struct TuneProgress {
  std::string_view candidate;  ///< The settings about to be tried.
  int done = 0;
  int total = 0;
};

struct TuneOptions {
  std::chrono::nanoseconds budget = std::chrono::seconds(60);
  /// Called on the tuning thread. False ends the search, which keeps its best so far.
  std::function<bool(const TuneProgress&)> progress{};
};

struct TrimOptions {
  bool plans = false;  ///< Drop the plans too. Shapes that come back get new ones.
};

}  // namespace ortlane
