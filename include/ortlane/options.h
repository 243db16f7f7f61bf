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
#include "ortlane/preprocess.h"
#include "ortlane/tensor.h"

namespace ortlane {

enum class Precision {
  automatic,  ///< As ONNX Runtime: on CUDA, float32 products use TF32.
  fp32,       ///< Full float32.
  fp16,       ///< Computes in float16, but for sensitive operators. The ports keep their types.
};

enum class Graphs {
  automatic,  ///< Capture a shape once it has come back often enough, or in `warm_up`.
  warmed,     ///< Capture only in `warm_up`. No other call then waits for a capture.
  require,    ///< Capture at a shape's first call, and fail where that cannot be done.
  off,
};

enum class WhenFull {
  wait,
  fail,
  overflow,  ///< Join the queue past its limit. For `submit` on an event loop, which cannot wait.
};

/// ONNX Runtime's graph optimisation level.
enum class Optimization { none, basic, extended, layout, all };

/// Whether weights go to the GPU through NVIDIA's cuFile.
enum class DirectStorage {
  automatic,  ///< For files that are not in memory, where the nvidia-fs driver is loaded.
  on,
  off,
};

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
  /// "auto", "cpu", "cuda" or "cuda:N". A list such as "cuda:0,cuda:1" puts a replica on each.
  std::string device = "auto";
  /// "auto" is the device's own: "cpu" or "cuda". Else "tensorrt", or another of ONNX Runtime's.
  std::string provider = "auto";
  std::filesystem::path provider_library{};  ///< A plugin that has the provider.
  std::map<std::string, std::string> provider_options{};
  Precision precision = Precision::automatic;
  Graphs graphs = Graphs::automatic;
  int builder_level = 3;  ///< How hard TensorRT searches, from 0 to 5.
  /// For TensorRT: named dimensions that neither `max_batch` nor `pad` gives a range.
  std::map<std::string, DimensionRange> ranges{};

  int lanes = 0;                 ///< 0 chooses.
  int threads = 0;               ///< For each operator on the CPU. 0 leaves it to ONNX Runtime.
  std::size_t memory_limit = 0;  ///< Bytes of device memory. 0 is all of it.
  std::size_t max_queue = 1024;  ///< Requests waiting or running at once.
  WhenFull when_full = WhenFull::wait;

  std::int64_t max_batch = 0;            ///< Rows that concurrent calls merge into. 0 is off.
  std::chrono::nanoseconds max_delay{};  ///< How long a batch may wait for more rows.
  std::vector<std::int64_t> buckets{};  ///< The sizes that batches are padded up to. Empty chooses.
  /// For ports whose axis should not be found. `std::nullopt` says that a port has no rows.
  std::map<std::string, std::optional<int>> batch_axis{};
  bool assume_independent_rows = false;
  /// For named dimensions, the sizes that they are padded up to.
  std::map<std::string, std::vector<std::int64_t>> pad{};
  std::map<std::string, double>
      pad_values{};                   ///< For inputs that `pad` should not fill with zeros.
  bool assume_exact_padding = false;  ///< Pads every call, even where that may change its answer.

  std::map<std::string, Preprocessor> preprocess{};  ///< By the input that each one makes.
  std::map<std::string, std::string> state{};  ///< Each input, and the output that feeds it next.
  /// Inputs that are fixed at load, as host tensors. Numbers are converted to the input's type.
  std::map<std::string, Tensor> constants{};
  /// Of a `Pipeline`: each input, and what feeds it. "1.x" is the port x of the second model.
  std::map<std::string, std::string> wires{};

  std::filesystem::path base_dir{};  ///< Where a model given as bytes has its external data.
  bool map_weights = false;          ///< On the CPU, map the files, which then must not change.
  DirectStorage direct_storage = DirectStorage::automatic;
  std::filesystem::path cache_dir{};  ///< Empty: ORTLANE_CACHE_DIR, else the user's cache folder.
  std::size_t cache_limit = std::size_t{8} << 30U;  ///< Bytes. 0 turns the cache off.
  /// Called on the loading thread, until the load returns. False fails it as `cancelled`.
  std::function<bool(const LoadProgress&)> progress{};

  std::map<std::string, std::int64_t> dimensions{};  ///< Fixes named dimensions at load.
  Optimization optimization = Optimization::all;
  /// Switches our own rewrites of the graph on or off, by name. "all" stands for those not named.
  std::map<std::string, bool> rewrites{};
  bool use_tuning = true;  ///< Use the settings that tuning has left in the cache.
  std::vector<std::filesystem::path> custom_ops{};
  std::map<std::string, std::string> session_config{};

  double verify = 0;  ///< The share of requests that are compared with plain ONNX Runtime.
  std::filesystem::path trace{};  ///< Where to write a Chrome trace of the model's work.
  /// Makes a model that draws random numbers draw the same ones after every load.
  std::optional<std::uint64_t> seed{};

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
  bool plans = false;  ///< Drop the plans too. Shapes that come back earn new ones.
};

}  // namespace ortlane
