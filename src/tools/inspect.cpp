#include "tools/inspect.h"

#include <algorithm>

#include "api/check_options.h"
#include "api/load.h"
#include "compiler/compiler.h"
#include "core/text.h"
#include "ortlane/model.h"
#include "runtime/providers.h"
#include "weights/open_model.h"
#include "weights/sources.h"

namespace ortlane {
namespace {

// Any size shows whether rows can be merged.
constexpr std::int64_t kTrialMaxBatch = 8;

/// Options for CUDA's own provider on one GPU, or else for the CPU's.
Options for_own_provider(Options options, std::vector<std::string>& notes) {
  const Options usual;
  const ProviderKind kind = provider_kind(options);
  const bool is_other = kind == ProviderKind::directml || kind == ProviderKind::named;
  if (kind == ProviderKind::tensorrt || is_other) {
    notes.push_back(
        format("The nodes are shown as CUDA's provider has them. {} takes those that it can when "
               "the model loads.",
               quote(kind == ProviderKind::directml ? "dml" : options.provider)));
    options.provider_options.clear();
    options.rewrites = {{"all", false}};
  }
  if (kind == ProviderKind::tensorrt && options.precision == Precision::fp16) {
    options.precision = usual.precision;
  }
  const bool on_host = kind == ProviderKind::cpu || is_other;
  options.device = on_host ? "cpu" : listed_devices(options.device).front();
  options.provider = usual.provider;
  options.provider_library.clear();
  options.builder_level = usual.builder_level;
  options.ranges.clear();
  options.graphs = usual.graphs;
  options.trace.clear();
  options.verify = 0;
  try {
    if (choose_provider(options).provider->device() != nullptr) return options;
  } catch (const Error& missing) {
    if (missing.code() != ErrorCode::unavailable || options.device == "cpu") throw;
    notes.emplace_back(missing.what());
  }
  options.device = "cpu";
  options.provider_options.clear();
  // Higher levels fuse nodes into ones that only the CPU has.
  options.optimization = std::min(options.optimization, Optimization::basic);
  return options;
}

void add_port_obstacles(const Signature& signature, std::vector<ir::Diagnostic>& obstacles) {
  for (const Port& port : signature.inputs) {
    if (is_numeric_tensor(port)) continue;
    obstacles.push_back({"input " + quote(port.name),
                         format("is a {}, which lives on the host", port.type),
                         "Move the nodes that read it into a model of their own, in a pipeline."});
  }
  for (const Port& port : signature.outputs) {
    const bool handed_back = std::ranges::count(signature.inputs, port.name, &Port::name) > 0;
    if (is_numeric_tensor(port) && !port.optional && !handed_back) continue;
    obstacles.push_back({"output " + quote(port.name),
                         handed_back ? "is an input handed back, which no kernel writes"
                                     : format("is a {}, which has no fixed buffer", port.type),
                         "Ask only for the other outputs."});
  }
}

BatchingFacts try_batching(const std::filesystem::path& file, Options options,
                           std::vector<std::string>& notes) {
  if (options.max_batch == 0) options.max_batch = kTrialMaxBatch;
  options.when_unbatchable = WhenUnbatchable::fail;
  try {
    const Report report = Model::load(file, options).report();
    for (const std::string& notice : report.notices) {
      if (std::ranges::count(notes, notice) == 0) notes.push_back(notice);
    }
    return {{}, report.batching.axes};
  } catch (const Error& refusal) {
    if (refusal.code() != ErrorCode::unsupported) throw;
    return {refusal.what(), {}};
  }
}

TierPreview find_tier(const std::filesystem::path& file, const Options& options,
                      const Shapes& shapes, const Inspection& found) {
  if (options.graphs == Graphs::off) return {"eager", "graphs is off"};
  const auto& obstacles = found.graph_obstacles;
  const ProviderKind kind = provider_kind(options);
  const bool has_own_provider =
      kind == ProviderKind::automatic || kind == ProviderKind::cpu || kind == ProviderKind::cuda;
  const bool compiles = has_own_provider && wants_compiling(options);
  const auto source = ModelSource::from_file(file, options.base_dir);
  const CutPreview cut = compiles && found.sites && !obstacles.empty()
                             ? preview_cutting(source, options)
                             : CutPreview();
  if (cut.in_pieces) return *cut.in_pieces;
  // Compiling removes branches, round trips to the host and some NonZero nodes, and nothing else.
  const std::size_t removed = std::ranges::count_if(obstacles, [&](const ir::Diagnostic& each) {
    return each.op == "If" || (each.op == "NonZero" && cut.may_compile_whole);
  });
  const bool has_other_obstacle =
      !found.sites || obstacles.size() > found.sites->round_trips.size() + removed;
  if (!obstacles.empty() && (has_other_obstacle || !compiles))
    return {"eager", obstacles.front().text()};
  if (!compiles) return {"captured", reason_not_to_compile(options)};
  std::vector<std::string> known_notes;
  const Options own = for_own_provider(options, known_notes);
  Inputs example;
  try {
    example = find_example(file, own, shapes);
  } catch (const Error& failure) {
    if (!shapes.empty()) throw;
    return {{}, failure.what()};
  }
  return preview_compiling(source, *choose_provider(own).provider, own, example, obstacles.empty());
}

}  // namespace

Inspection inspect_graph(const ModelSource& source, const Provider& provider,
                         const Options& options) {
  Device* device = provider.device();
  Report report;
  const auto budget = std::make_shared<MemoryBudget>(device, options.memory_limit);
  const OpenedModel opened = open_model(source, provider, budget, options, report);
  Inspection found;
  found.signature = opened.session->signature();
  found.notes = report.notices;
  if (!opened.graph || !opened.not_capturable_reason.empty()) {
    found.graph_obstacles.push_back({"the model",
                                     opened.not_capturable_reason.empty()
                                         ? "has a graph that cannot be read"
                                         : "stays eager, because " + opened.not_capturable_reason,
                                     "Use an .onnx file that passes onnx.checker."});
    return found;
  }
  found.opset = opened.graph->opset;
  found.weights = parse_model(source).structure.weights;
  std::ranges::stable_sort(found.weights, std::greater(), &Weight::bytes);

  auto nodes = opened.session->placement().nodes;
  if (device != nullptr)
    found.gpu = format("{} ({})", to_string(device->location()), device->name());
  found.sites =
      device != nullptr ? count_sites(nodes) : predict_sites(*opened.graph, options.dimensions);
  // These are the nodes that folding has left, so a branch on a constant is no obstacle.
  for (PlacedNode& node : nodes) {
    node.on_host = false;  // The round trips have those.
    if (const auto obstacle = check_capture(node)) found.graph_obstacles.push_back(*obstacle);
  }
  std::ranges::copy(found.sites->round_trips, std::back_inserter(found.graph_obstacles));
  if (found.sites->on_device.empty()) {
    found.graph_obstacles.push_back(
        {"the model", "has no node that runs on the GPU", "Run it with --device cpu."});
  }
  add_port_obstacles(found.signature, found.graph_obstacles);
  return found;
}

Inspection inspect_model(const std::filesystem::path& file, const Options& options,
                         const Shapes& shapes) {
  const auto source = ModelSource::from_file(file, options.base_dir);
  check_model_options(options);
  const ProviderKind kind = provider_kind(options);
  Inspection found;
  if (auto signature = kind == ProviderKind::tensorrt
                           ? tensorrt::signature_if_tensorrt_only(source, options)
                           : std::nullopt) {
    const std::string reason = "has nodes that only TensorRT can open";
    found.signature = std::move(*signature);
    found.graph_obstacles.push_back(
        {"the model", reason, "The report of a load says whether it gets graphs."});
    found.batching.obstacle = format("The model {}, so only a load can tell.", reason);
  } else {
    std::vector<std::string> notes;
    const Options own = for_own_provider(options, notes);
    found = inspect_graph(source, *choose_provider(own).provider, own);
    found.notes.insert(found.notes.begin(), notes.begin(), notes.end());
    found.batching = try_batching(file, own, found.notes);
  }
  try {
    if (kind == ProviderKind::tensorrt)
      found.profiles = tensorrt::preview_profiles(source, options);
  } catch (const Error& refusal) {
    if (refusal.code() != kInvalid && refusal.code() != ErrorCode::unsupported) throw;
    found.notes.emplace_back(refusal.what());
  }
  if (kind == ProviderKind::named && !is_bound_provider(options)) {
    found.graph_obstacles.push_back({"the provider " + quote(options.provider),
                                     "always runs eagerly", "Use CUDA or TensorRT."});
  }
  found.tier = find_tier(file, options, shapes, found);
  return found;
}

}  // namespace ortlane
