#include "passes/pipeline.h"

#include <algorithm>

#include "core/text.h"
#include "onnx/graph_io.h"
#include "passes/passes.h"
#include "runtime/providers.h"

namespace ortlane {
namespace {

/// What switches a pass on.
enum class Trigger { rewrite_of_its_name, precision };

struct Pass {
  std::string_view name;
  int (*run)(passes::ModelEditor&);
  PassPhase phase = PassPhase::source;
  Trigger trigger = Trigger::rewrite_of_its_name;
};

constexpr std::string_view kHalfPass = "fp16";

// Every pass, in the order in which they run.
constexpr Pass kPasses[] = {
    {"layer_norm", passes::fuse_layer_norm},
    {"hard_sigmoid", passes::fuse_hard_sigmoid},
    {"unit_transpose", passes::reshape_unit_transposes},
    {kHalfPass, passes::convert_to_half, PassPhase::source, Trigger::precision},
    {kElementwise, passes::fuse_elementwise, PassPhase::main},
    {"stft", passes::share_stft_among_threads, PassPhase::main},
    {kColdShapes, passes::use_direct_convolutions, PassPhase::fallback},
};

// `rewrites` takes these names to no effect, since the compiler does their work.
constexpr std::string_view kCompiledRewrites[] = {"attention", "bias_gelu", "global_pool",
                                                  "skip_layer_norm"};
constexpr std::string_view kAllPasses = "all";
// Before this opset, broadcasting and Expand differ, and CUDA lacks kernels.
constexpr std::int64_t kOldestOpset = 8;

/// Other providers fuse for themselves, and would leave ONNX Runtime's own operators to these.
bool takes_fusions(const Options& options) {
  const ProviderKind kind = provider_kind(options);
  return kind != ProviderKind::tensorrt && kind != ProviderKind::directml &&
         kind != ProviderKind::named;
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

Options with_gpu_rewrites(Options options) {
  if (options.optimization >= Optimization::extended)
    options.rewrites.try_emplace(std::string(kAllPasses), true);
  return options;
}

void check_rewrites(const Options& options) {
  std::vector<std::string> names{std::string(kAllPasses)};
  for (const Pass& pass : kPasses) {
    if (pass.trigger == Trigger::rewrite_of_its_name) names.emplace_back(pass.name);
  }
  for (const auto& [name, on] : options.rewrites) {
    if (std::ranges::count(names, name) + std::ranges::count(kCompiledRewrites, name) > 0) continue;
    fail(kInvalid, "rewrites has no {}. Its names are {}.", quote(name), join(names));
  }
}

PassResults run_passes(PassPhase phase, const Structure& structure, const Options& options,
                       const FindAbsMax& find_abs_max) {
  const auto runs = [&](const Pass& pass) {
    if (pass.phase != phase) return false;
    return pass.trigger == Trigger::precision ? needs_conversion(options)
                                              : is_switched_on(pass.name, options);
  };
  if (std::ranges::none_of(kPasses, runs)) return {};
  passes::ModelEditor editor(structure, options, find_abs_max);
  if (phase == PassPhase::source && editor.opset() < kOldestOpset) return {};
  PassResults results;
  for (const Pass& pass : kPasses) {
    if (!runs(pass)) continue;
    const int count = pass.run(editor);
    if (count > 0) results.changed_by.insert(pass.name);
    if (pass.trigger == Trigger::rewrite_of_its_name) results.counts.emplace(pass.name, count);
  }
  if (!results.changed_by.empty())
    results.structure = onnx::export_graph(editor.graph(), structure);
  results.kernels = editor.kernels();
  return results;
}

Rewritten rewrite_model(Structure& structure, const Options& options,
                        const FindAbsMax& find_abs_max) {
  PassResults results = run_passes(PassPhase::source, structure, options, find_abs_max);
  const auto& changed_by = results.changed_by;
  Rewritten rewritten{!changed_by.empty(), changed_by.contains(kHalfPass), results.counts};
  // The pass can bring a residual sum within reach of ONNX Runtime's own fusion, whose kernel finds
  // the variance in one pass, and so is wrong for rows that lie far from zero.
  if (changed_by.contains("layer_norm"))
    rewritten.disabled_optimizers.emplace_back("SkipLayerNormFusion");
  if (results.structure) structure = std::move(*results.structure);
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
    if (pass.phase != PassPhase::source || pass.trigger != Trigger::rewrite_of_its_name)
      return false;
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
