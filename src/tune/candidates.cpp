#include "tune/candidates.h"

#include <algorithm>
#include <set>

#include "core/shapes.h"
#include "core/text.h"

namespace ortlane::tune {
namespace {

/// What a setting sets: the option, and for a map also its key.
std::string key_of(const Settings::value_type& setting) {
  const auto& [name, text] = setting;
  return name + ' ' + text.substr(0, text.find('=') + 1);
}

constexpr int kCallersForLanes = 16;
constexpr std::int64_t kMostCallers = 256;

struct Operators {
  bool convolution = false;
  bool attention = false;
};

Operators operators_of(const ir::Graph* graph) {
  if (graph == nullptr) return {.convolution = true, .attention = true};
  Operators found;
  bool after_softmax = false;
  for_each_node(*graph, [&](const ir::Node& node) {
    found.convolution |= node.is("Conv ConvTranspose");
    // The optimiser may fuse what a Softmax weighs into an attention operator.
    found.attention |= node.op.ends_with("Attention") || (after_softmax && node.op == "MatMul");
    after_softmax |= node.op == "Softmax";
  });
  return found;
}

class Lister {
 public:
  explicit Lister(const Subject& subject) : subject_(subject), options_(subject.options) {}

  std::vector<Candidate> list() && {
    if (subject_.report.provider == "cuda" && !subject_.is_compiled) add_kernels();
    if (subject_.report.provider == "cpu") add_rewrites();
    if (subject_.report.provider == "cpu" && options_.threads == 0) add_threads();
    if (options_.buckets.empty()) add_buckets();
    if (options_.lanes == 0) add_lanes();
    return std::move(candidates_);
  }

 private:
  void add(Settings settings) {
    candidates_.push_back({std::move(settings), usual_callers(options_)});
  }

  /// On CUDA they are the default, and other providers get none.
  void add_rewrites() {
    if (subject_.graph != nullptr && options_.optimization != Optimization::none &&
        !options_.rewrites.contains("all")) {
      add({{"rewrites", "all=true"}});
    }
  }

  void add_provider_option(const std::string& key, std::string_view value) {
    if (options_.provider_options.contains(key)) return;
    add({{"provider_options", format("{}={}", key, value)}});
  }

  void add_kernels() {
    const Operators operators = operators_of(subject_.graph);
    const bool has_one_shape = std::ranges::all_of(
        subject_.signature.inputs, [](const Port& port) { return fixed_shape(port).has_value(); });
    // Under it cuDNN plans for each new shape, which the fallback session would have spared.
    if (operators.convolution && (has_one_shape || options_.max_batch > 0))
      add_provider_option("prefer_nhwc", "1");
    // Memory-efficient attention, cuDNN's, and the unfused kernels.
    for (const char* kernel : {"2", "8", "16"}) {
      if (operators.attention) add_provider_option("sdpa_kernel", kernel);
    }
    // It would cost each further shape seconds.
    if (operators.convolution && has_one_shape) {
      add_provider_option("cudnn_conv_algo_search", "EXHAUSTIVE");
    }
  }

  /// ONNX Runtime takes one for each of the machine's cores, whatever this process may use.
  void add_threads() {
    std::set<int> counts{1};
    for (const int share : {1, 2, 4}) counts.insert(std::max(1, subject_.cores / share));
    for (const int count : counts) add({{"threads", std::to_string(count)}});
  }

  void add_buckets() {
    std::vector<std::int64_t> present;
    for (const BucketReport& bucket : subject_.report.batching.buckets) {
      present.push_back(bucket.rows);
    }
    // The CPU pads no batch, TensorRT would build engines, and a fixed batch size is the only one.
    if (subject_.report.provider != "cuda" || present.size() < 2) return;
    const std::int64_t largest = options_.max_batch;
    std::set<std::int64_t> doubling{largest};
    for (std::int64_t rows = 1; rows < largest; rows *= 2) doubling.insert(rows);
    std::set<std::int64_t> even = doubling;
    for (std::int64_t step = 1; step < 16; ++step) even.insert((largest * step + 15) / 16);
    // An earlier winner must win again, since the search starts from the defaults.
    const bool are_tuned = std::ranges::count(subject_.report.tuning.settings, "buckets",
                                              &Settings::value_type::first) > 0;
    for (const auto& sizes : std::set{doubling, even}) {
      if (!are_tuned && std::ranges::equal(sizes, present)) continue;
      add({{"buckets", join_sizes({sizes.begin(), sizes.end()}, ",")}});
    }
  }

  void add_lanes() {
    const bool on_gpu = subject_.report.device.starts_with("cuda");
    if (!on_gpu && subject_.report.device != "cpu") return;  // DirectML and WebGPU have one lane.
    if (options_.max_batch > 0) {
      for (const int lanes : {on_gpu ? 2 : 1, on_gpu ? 8 : 4}) {
        add({{"lanes", std::to_string(lanes)}});
      }
    } else if (on_gpu) {
      for (const char* lanes : {"2", "4", "16"}) {
        candidates_.push_back({{{"lanes", lanes}}, {kCallersForLanes}});
      }
    }
  }

  const Subject& subject_;
  const Options& options_;
  std::vector<Candidate> candidates_;
};

}  // namespace

Settings merged(Settings base, const Settings& more) {
  for (const auto& setting : more) {
    const auto same = std::ranges::find(base, key_of(setting), key_of);
    if (same == base.end()) {
      base.push_back(setting);
    } else {
      *same = setting;
    }
  }
  return base;
}

Options with_settings(Options options, const Settings& settings) {
  for (const auto& [name, text] : settings) options.set(name, text);
  return options;
}

Options for_trials(Options options) {
  if (options.max_batch > 0 || !options.pad.empty()) options.compile = false;
  return options;
}

Options without_usage_options(Options options) {
  const Options usual;
  const auto reset = [&](auto... fields) { ((options.*fields = usual.*fields), ...); };
  reset(&Options::max_queue, &Options::when_full, &Options::progress, &Options::use_tuning,
        &Options::verify, &Options::trace, &Options::seed, &Options::postprocess,
        &Options::idle_release);
  return options;
}

std::vector<int> usual_callers(const Options& options) {
  if (options.max_batch == 0) return {1};
  const auto rows = static_cast<int>(std::min(options.max_batch, kMostCallers));
  return {rows / 8 + 2, rows / 2 + 3, 2 * rows + 4};
}

std::vector<Candidate> list_candidates(const Subject& subject) { return Lister(subject).list(); }

}  // namespace ortlane::tune
