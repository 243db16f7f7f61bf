#include "tensorrt/network.h"

#include <algorithm>
#include <sstream>

#include "cache/cache.h"
#include "core/errors.h"
#include "core/samples.h"
#include "core/text.h"
#include "device/memory_scope.h"
#include "exec/stages.h"
#include "onnx/file_kinds.h"
#include "onnx/graph_io.h"
#include "onnx/seeds.h"
#include "platform/file.h"
#include "runtime/loader.h"
#include "runtime/session_pool.h"
#include "tensorrt/graph_facts.h"
#include "weights/read_weights.h"
#include "weights/sources.h"

namespace ortlane::tensorrt {
namespace {

/// The provider's lists of shapes have no way to escape their separators.
std::string profile_name(const Signature& signature, std::size_t input) {
  const std::string& name = signature.inputs[input].name;
  return name.find_first_of(":,") == std::string::npos ? name : format("ortlane_input_{}", input);
}

/// Gives an input another name, and its old one to an Identity of it. Sessions are fed by position.
void rename_input(Structure& structure, const std::string& from, const std::string& to) {
  structure = onnx::with_edited_graph(structure, [&](ir::Graph& graph) {
    const ir::ValueId old = graph.find(from);
    const auto input = std::ranges::find(graph.main.inputs, old, &ir::Declaration::value);
    input->value = graph.add_value(to);
    graph.main.nodes.push_front({.op = "Identity", .inputs = {input->value}, .outputs = {old}});
  });
}

/// The files that the options name, and whose contents go into an engine.
std::vector<std::filesystem::path> files_named(const Options& options, Settings settings) {
  std::vector<std::filesystem::path> files = options.custom_ops;
  std::istringstream list(settings["trt_extra_plugin_lib_paths"] + ";" +
                          settings["trt_int8_calibration_table_name"]);
  for (std::string name; std::getline(list, name, ';');) {
    if (platform::stamp(path_from_utf8(name))) files.push_back(path_from_utf8(name));
  }
  return files;
}

/// By content alone, so that a copy of the model, on this machine or another, has the same.
std::string key_of_graph(const Network& network, const Options& options) {
  std::vector<std::string> parts{
      runtime_info().version,
      format("{} {}", static_cast<int>(options.optimization), static_cast<int>(options.precision))};
  const auto add = [&](const char* kind, const auto& entries) {
    for (const auto& [key, value] : entries)
      parts.insert(parts.end(), {kind, key, format("{}", value)});
  };
  add("provider", network.settings);
  add("config", options.session_config);
  add("dimension", options.dimensions);
  for (const auto& file : files_named(options, network.settings)) {
    if (std::filesystem::is_regular_file(file)) parts.push_back(platform::read_file(file));
  }
  std::vector<std::string_view> views(parts.begin(), parts.end());
  views.push_back(network.spec.source.bytes());
  return cache_key(views);
}

std::string key_of_weights(const std::vector<NamedWeight>& weights) {
  std::vector<std::string_view> contents;
  for (const auto& [name, tensor] : weights) {
    contents.emplace_back(static_cast<const char*>(tensor.data()), tensor.size_bytes());
  }
  return cache_key(contents);
}

std::vector<EngineBuildSpec> make_recipes(const Network& network, std::vector<Profile> profiles,
                                          const Options& options) {
  const std::string graph = key_of_graph(network, options);
  const std::string weights = key_of_weights(network.spec.given);
  std::vector<EngineBuildSpec> build_specs;
  for (Profile& profile : profiles) {
    EngineBuildSpec& build_spec = build_specs.emplace_back();
    for (const auto& [input, range] : profile.inputs) {
      build_spec.ranges[profile_name(network.cuda_stage->signature(), input)] = range;
    }
    std::string shapes;
    for (const auto& entry : with_ranges({}, build_spec.ranges)) shapes += entry.second + '\n';
    build_spec.profile = std::move(profile);
    build_spec.timing_key = cache_key({{"tensorrt timings", graph, shapes}});
    build_spec.key = cache_key({{"tensorrt engine", graph, shapes, weights}});
  }
  return build_specs;
}

SessionSpec with_outputs(const Network& network, const std::vector<std::string>& tensors) {
  const ModelSource& source = network.spec.source;
  const Structure edited =
      onnx::with_edited_graph({std::string(source.bytes())}, [&](ir::Graph& graph) {
        for (const std::string& name : tensors) {
          const ir::ValueId id = graph.find(name);
          if (!id) fail(ErrorCode::unsupported, "The model has no tensor {}.", quote(name));
          if (!graph[id].is_output) graph.main.outputs.push_back({id});
        }
      });
  SessionSpec spec = network.spec;
  spec.source = source.rewritten(edited.skeleton, source.base_dir());
  return spec;
}

enum class Fill { samples, zeros };

std::vector<Value> run_at(Shape ShapeRange::* end, Fill fill, const Profile& profile,
                          Session& session, const std::vector<std::string>& tensors) {
  const Signature& signature = session.signature();
  Inputs inputs;
  for (std::size_t index = 0; index < signature.inputs.size(); ++index) {
    const Port& port = signature.inputs[index];
    if (port.kind != Value::Kind::tensor) continue;
    Shape shape;
    for (const auto& dimension : port.shape.value_or(std::vector<Dimension>())) {
      shape.push_back(dimension.size < 0 ? 1 : dimension.size);
    }
    if (profile.inputs.contains(index)) shape = profile.inputs.at(index).*end;
    inputs.emplace_back(port.name, fill == Fill::zeros ? zero_tensor(port.dtype, shape)
                                                       : generate_input({}, port.dtype, shape,
                                                                        index, {.min_integer = 1}));
  }
  const RunOptions wanted{.outputs = tensors};
  return session.run(check_request(signature, Location::cpu(), inputs, wanted));
}

Shape values_of(const Tensor& tensor) {
  if (tensor.dtype() == DType::int64) {
    const auto values = tensor.values<std::int64_t>();
    return {values.begin(), values.end()};
  }
  const auto values = tensor.values<std::int32_t>();
  return {values.begin(), values.end()};
}

/// Integers of a fixed length need no range, unless TensorRT takes them for a shape.
bool is_a_shape(const Port& port) {
  return (port.dtype == DType::int64 || port.dtype == DType::int32) && fixed_shape(port);
}

}  // namespace

ParsedModel parse_for_tensorrt(const ModelSource& source, const Options& options) try {
  ParsedModel parsed = parse_model(source);
  fix_constants(parsed.structure, options.constants);
  return parsed;
} catch (const WeightError&) {
  throw;
} catch (const Error& failure) {
  if (failure.code() != ErrorCode::invalid_model) throw;
  fail(ErrorCode::invalid_model, "{} is damaged, cut short or not ONNX: {}.", source.name(),
       failure.what());
}

Network read_network(std::shared_ptr<const Provider> provider, const ModelSource& source,
                     const std::shared_ptr<MemoryBudget>& budget, const Options& options,
                     Report& report) try {
  if (is_ort_format(source.start(8))) {
    fail(ErrorCode::unsupported, "{} is an .ort file, and TensorRT needs the .onnx file.",
         source.name());
  }
  if (platform::kIsWindows && source.is_memory_only()) {
    fail(
        ErrorCode::unsupported,
        "TensorRT writes its engines, which hold the weights, to a folder, and Windows has none in "
        "memory. Load the model from a file.");
  }
  ParsedModel parsed = parse_for_tensorrt(source, options);
  Structure& structure = parsed.structure;
  const auto graph = onnx::try_import_graph(structure);
  const bool only_tensorrt = graph && needs_tensorrt(*graph);
  Options eager = options;
  eager.graphs = Graphs::off;
  const std::shared_ptr<Stage> cuda_stage =
      only_tensorrt ? ports_stage(source, structure, options, provider->device())
                    : ortlane::load_stage(std::move(provider), source, budget, eager, report);
  if (onnx::seed_random_nodes(structure, options.seed)) {
    fail(ErrorCode::unsupported,
         "{} draws random numbers, and seed cannot reach TensorRT's generators. Leave provider or "
         "seed out.",
         source.name());
  }

  auto profiles = make_profiles(cuda_stage, structure.used_names, options);
  for (const auto& entry : profiles.front().inputs) {
    const std::string& own = cuda_stage->signature().inputs[entry.first].name;
    const std::string name = profile_name(cuda_stage->signature(), entry.first);
    if (name != own) rename_input(structure, own, name);
  }
  structure = onnx::with_edited_graph(structure, name_input_axes);
  Network network{
      .cuda_stage = cuda_stage,
      .needs_tensorrt = only_tensorrt,
      .spec = {.source = without_files(source, structure),
               .given = read_to_host(structure.weights, budget, options).tensors},
      .used_names = std::move(structure.used_names),
      .outer_names = graph ? names_outside_subgraphs(*graph) : std::set<std::string>(),
      .settings = common_settings(options, structure.skeleton.size() + structure.weight_bytes()),
      .build_specs = {},
      .is_memory_only = source.is_memory_only()};
  source.files().check_unchanged();
  network.build_specs = make_recipes(network, std::move(profiles), options);
  return network;
} catch (const WeightError& fault) {
  fail(ErrorCode::invalid_model, "{} cannot be loaded. {}", source.name(), fault.what());
}

SessionSpec with_named_axes(const Network& network) {
  const ModelSource& source = network.spec.source;
  const Structure structure{std::string(source.bytes())};
  SessionSpec spec = network.spec;
  spec.source = source.rewritten(
      structure.skeleton + declare_inner_axes(onnx::import_graph(structure)), source.base_dir());
  return spec;
}

std::vector<std::string> tensors_without_range(std::string_view error) {
  const auto at = error.find(kRangesWanted);
  if (at == std::string_view::npos) return {};
  error.remove_prefix(at + kRangesWanted.size());
  std::istringstream list{std::string(error.substr(0, error.find('\n')))};
  std::vector<std::string> names;
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

NamedRanges measure_ranges(const std::vector<std::string>& tensors, const Profile& profile,
                           const Network& network, const Provider& provider,
                           const std::shared_ptr<MemoryBudget>& budget) {
  const auto session = open_session(provider, with_outputs(network, tensors), budget);
  const Signature& signature = session->signature();
  const DeviceGuard current(budget->device());
  const Scratch scratch{.budget = budget};
  const auto measure = [&](Shape ShapeRange::* end, Fill fill = Fill::samples) {
    const auto values =
        MemoryScope(scratch).run([&] { return run_at(end, fill, profile, *session, tensors); });
    std::vector<Shape> shapes;
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Port& port = signature.outputs[find_output(signature, tensors[index])];
      const Tensor& tensor = values[index].tensor();
      shapes.push_back(is_a_shape(port) ? values_of(tensor) : tensor.shape());
    }
    return shapes;
  };
  const auto min = measure(&ShapeRange::min);
  const auto opt = measure(&ShapeRange::opt);
  const auto max = measure(&ShapeRange::max);
  auto on_zeros = max;
  ignore_errors([&] { on_zeros = measure(&ShapeRange::max, Fill::zeros); });
  NamedRanges ranges;
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (on_zeros[index] != max[index]) continue;
    // Some releases of ONNX Runtime swap the last two for a tensor that is a shape.
    const bool may_be_swapped =
        is_a_shape(signature.outputs[find_output(signature, tensors[index])]);
    ranges[tensors[index]] = {min[index], may_be_swapped ? max[index] : opt[index], max[index]};
  }
  return ranges;
}

}  // namespace ortlane::tensorrt
