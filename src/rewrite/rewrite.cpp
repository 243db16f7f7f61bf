#include "rewrite/rewrite.h"

#include <algorithm>

#include "core/text.h"
#include "rewrite/passes.h"
#include "runtime/provider_kind.h"

namespace ortlane {
namespace {

struct Pass {
  std::string_view name;
  int (*run)(rewrite::Graph&);
};

// In the order in which they run. Attention comes before the residual sums, whose shapes it
// settles, and before its Transposes can become Reshapes.
constexpr Pass kPasses[] = {
    {"layer_norm", rewrite::fuse_layer_norm},
    {"attention", rewrite::fuse_attention},
    {"skip_layer_norm", rewrite::fuse_skip_layer_norm},
    {"bias_gelu", rewrite::fuse_bias_gelu},
    {"hard_sigmoid", rewrite::fuse_hard_sigmoid},
    {"global_pool", rewrite::use_global_pool},
    {"unit_transpose", rewrite::reshape_unit_transposes},
};

constexpr std::string_view kAllPasses = "all";
// Before it, broadcasting and Expand differ, and CUDA lacks kernels.
constexpr std::int64_t kOldestOpset = 8;

/// Other providers fuse for themselves, and would leave ONNX Runtime's own operators to these.
bool takes_fusions(const Options& options) {
  const ProviderKind kind = provider_kind(options);
  return kind != ProviderKind::tensorrt && kind != ProviderKind::named;
}

bool needs_conversion(const Options& options) {
  return options.precision == Precision::fp16 && provider_kind(options) != ProviderKind::tensorrt;
}

}  // namespace

bool is_switched_on(std::string_view rewrite, const Options& options) {
  if (!takes_fusions(options)) return false;
  for (const std::string_view name : {rewrite, kAllPasses}) {
    const auto found = options.rewrites.find(std::string(name));
    if (found != options.rewrites.end()) return found->second;
  }
  // Written out, each normalisation would stay in float32, between two casts.
  return rewrite == "layer_norm" && options.precision == Precision::fp16;
}

Options with_gpu_rewrites(Options options, const Structure& structure) {
  // A model without weights goes to ONNX Runtime whole, so attention would lack its guard.
  if (structure.weight_bytes() == 0) options.rewrites["attention"] = false;
  const bool is_decided = options.rewrites.contains(std::string(kAllPasses));
  if (is_decided || options.optimization < Optimization::extended) return options;
  // Not global_pool, whose one kernel is often no quicker than two, nor bias_gelu, whose work is
  // left to a chain, nor skip_layer_norm, which is wrong for rows that lie far from zero, nor
  // attention, which is slower for long sequences and for many short ones.
  for (const char* name :
       {"layer_norm", "hard_sigmoid", "unit_transpose", kElementwise, kColdShapes}) {
    options.rewrites.try_emplace(name, true);
  }
  return options;
}

void check_rewrites(const Options& options) {
  std::vector<std::string> names{std::string(kAllPasses)};
  for (const Pass& pass : kPasses) names.emplace_back(pass.name);
  names.insert(names.end(), {kElementwise, kColdShapes});
  for (const auto& [name, on] : options.rewrites) {
    if (std::ranges::count(names, name) > 0) continue;
    fail(kInvalid, "rewrites has no {}. Its names are {}.", quote(name), join(names));
  }
}

Rewritten rewrite_model(Structure& structure, const Options& options,
                        const rewrite::FindPeak& find_peak) {
  const auto runs = [&](const Pass& pass) { return is_switched_on(pass.name, options); };
  if (std::ranges::none_of(kPasses, runs) && !needs_conversion(options)) return {};
  rewrite::Graph graph(structure, options.dimensions, find_peak);
  if (graph.opset() < kOldestOpset) return {};
  Rewritten rewritten;
  for (const Pass& pass : kPasses) {
    if (!runs(pass)) continue;
    const int count = pass.run(graph);
    rewritten.counts[std::string(pass.name)] = count;
    rewritten.changed |= count > 0;
  }
  // These two can bring a residual sum within reach of ONNX Runtime's own fusion, which has the
  // same kernel as skip_layer_norm.
  const auto fused = [&](const char* name) {
    return rewritten.counts.contains(name) && rewritten.counts.at(name) > 0;
  };
  if ((fused("layer_norm") || fused("attention")) && !is_switched_on("skip_layer_norm", options)) {
    rewritten.disabled_optimizers.emplace_back("SkipLayerNormFusion");
  }
  rewritten.in_half = needs_conversion(options) && rewrite::convert_to_half(graph);
  rewritten.changed |= rewritten.in_half;
  if (rewritten.changed) structure = graph.structure();
  return rewritten;
}

void report_rewrites(const Rewritten& rewritten, const Options& options, Report& report) {
  report.rewrites = rewritten.counts;
  if (rewritten.in_half) {
    report.precision = "fp16";
  } else if (needs_conversion(options)) {
    report.notices.push_back(
        format("precision is fp16, but the model runs as it was written. That needs an .onnx file "
               "of opset {} or newer, with a float32 matrix product or convolution in its main "
               "graph whose operands fit float16.",
               kOldestOpset));
  }
  const auto is_asked_for = [&](const Pass& pass) {
    const auto own = options.rewrites.find(std::string(pass.name));
    const auto found =
        own != options.rewrites.end() ? own : options.rewrites.find(std::string(kAllPasses));
    return found != options.rewrites.end() && found->second;
  };
  if (rewritten.counts.empty() && std::ranges::any_of(kPasses, is_asked_for)) {
    report.notices.push_back(
        format("rewrites had no effect. They need an .onnx file of opset {} or newer, and the "
               "provider \"cpu\" or \"cuda\".",
               kOldestOpset));
  }
}

}  // namespace ortlane
