#include "weights/open_model.h"

#include <algorithm>
#include <bit>

#include "core/text.h"
#include "onnx/file_kinds.h"
#include "onnx/graph_io.h"
#include "onnx/seeds.h"
#include "platform/folders.h"
#include "runtime/session_pool.h"
#include "weights/chunks.h"
#include "weights/read_weights.h"

namespace ortlane {
namespace {

/// The model for ONNX Runtime's own loader.
ModelSource for_plain_loader(const ModelSource& source, const Options& options) {
  const Constants& constants = options.constants;
  auto folder = source.base_dir().empty() ? source.file().parent_path() : source.base_dir();
  if (constants.empty() && !options.seed && !folder.empty()) return source;
  // Without one, ONNX Runtime would look for external data in the working folder.
  if (folder.empty()) folder = platform::childless_path();
  Structure whole{.skeleton = source.start(SIZE_MAX)};
  try {
    fix_constants(whole, constants);
    onnx::seed_random_nodes(whole, options.seed);
  } catch (const WeightError&) {
    throw;
  } catch (const Error& failure) {
    if (failure.code() != ErrorCode::invalid_model) throw;
    fail(ErrorCode::invalid_model, "{} is damaged, cut short or not ONNX: {}.", source.name(),
         failure.what());
  }
  return source.rewritten(std::move(whole.skeleton), folder);
}

/// Empty for a model that reads no external data, and for one that is too damaged to tell.
std::optional<Structure> structure_with_external_data(const ModelSource& source) {
  if (is_ort_format(source.start(8))) return std::nullopt;
  for (const Subgraphs way : {Subgraphs::lift_weights, Subgraphs::embed_weights}) {
    try {
      ParsedModel parsed = parse_model(source, way);
      if (parsed.files.size() == 1) break;
      return std::move(parsed.structure);
    } catch (const WeightError&) {
      throw;
    } catch (const Error& failure) {
      if (failure.code() != ErrorCode::unsupported) break;
    }
  }
  return std::nullopt;
}

/// A session that copies the structure's weights while it opens.
std::unique_ptr<Session> open_with_copies(const ModelSource& source, const Structure& structure,
                                          const Provider& provider,
                                          const std::shared_ptr<MemoryBudget>& budget,
                                          const Options& options) {
  const auto open = [&](const std::vector<NamedWeight>& tensors) {
    report_progress(options, {"opening"});
    return open_session(provider, {.source = without_files(source, structure), .given = tensors},
                        budget);
  };
  if constexpr (std::endian::native == std::endian::big) {
    return open(read_to_host(structure.weights, budget, options).tensors);
  }
  const LentWeights lent(structure.weights, options);
  auto session = open(lent.tensors());
  lent.check_all_read();
  return session;
}

/// Whether ONNX Runtime's own loader might do better, or else give the truer error.
bool worth_a_plain_load(const Error& failure) {
  return failure.code() == ErrorCode::invalid_model || failure.code() == ErrorCode::unsupported ||
         (failure.code() == ErrorCode::invalid_argument && failure.ort_status() != 0);
}

/// The model, with an input in the place of each weight.
std::string with_weights_as_inputs(const Structure& structure) {
  const auto declare_weights = [&](ir::Graph& graph) {
    for (const ir::ValueId id : graph.main.initializers) {
      const ir::Constant& constant = *graph[id].initializer;
      if (!constant.weight || structure.input_names.contains(graph[id].name)) continue;
      std::vector<Dimension> shape;
      for (const std::int64_t size : constant.shape) shape.push_back({size, {}});
      graph.main.inputs.push_back({id, constant.dtype, std::move(shape)});
    }
  };
  return onnx::with_edited_graph(structure, declare_weights).skeleton;
}

class Opener {
 public:
  Opener(const ModelSource& source, const Provider& provider,
         const std::shared_ptr<MemoryBudget>& budget, const Options& options, Report& report)
      : source_(source), provider_(provider), budget_(budget), options_(options), report_(report) {}

  OpenedModel open_or_fall_back() const {
    if (is_ort_format(source_.start(8))) {
      if (!options_.constants.empty()) {
        fail(ErrorCode::unsupported,
             "{} is an .ort file, whose inputs cannot be made constants. Load the .onnx file, or "
             "feed them with each call.",
             source_.name());
      }
      if (options_.seed) {
        fail(
            ErrorCode::unsupported,
            "{} is an .ort file, whose nodes cannot be given a seed. Load the .onnx file, or leave "
            "seed out.",
            source_.name());
      }
      return {.session = open_as_written(source_, provider_, budget_, options_),
              .not_capturable_reason = "the nodes of an .ort file cannot be checked"};
    }
    try {
      return parse_rewrite_and_open();
    } catch (const WeightError&) {
      throw;
    } catch (const Error& failure) {
      if (!worth_a_plain_load(failure)) throw;
      return unshared_after(failure, open_as_written(source_, provider_, budget_, options_));
    }
  }

 private:
  OpenedModel unshared_after(const Error& failure, std::unique_ptr<Session> session) const {
    report_.notices.push_back(
        format("ONNX Runtime loaded the weights itself, after this: {}", failure.what()));
    return {.session = std::move(session),
            .not_capturable_reason = "its sessions cannot share weights, as the notice says"};
  }

  OpenedModel parse_rewrite_and_open() const {
    ParsedModel parsed = parse_model(source_);
    fix_constants(parsed.structure, options_.constants);
    auto graph = onnx::try_import_graph(parsed.structure);
    const bool on_gpu = provider_.device() != nullptr;
    Options wanted = on_gpu ? with_gpu_rewrites(options_) : options_;
    // Timing chooses between the fallback session and the main one, and each has its own
    // random state, so seeded results would vary.
    if (onnx::seed_random_nodes(parsed.structure, options_.seed)) {
      wanted.rewrites[kColdShapes] = false;
    }
    Rewritten rewritten =
        rewrite_model(parsed.structure, wanted, parallel_abs_max(parsed.structure.weights));
    OpenedModel opened = place(parsed, rewritten, wanted);
    opened.graph = std::move(graph);
    rewritten.counts.merge(opened.rewritten.counts);
    opened.rewritten = std::move(rewritten);
    opened.used_names = std::move(parsed.structure.used_names);
    return opened;
  }

  std::unique_ptr<Session> open(const SessionSpec& spec) const {
    report_progress(options_, {"opening"});
    return open_session(provider_, spec, budget_);
  }

  std::unique_ptr<Session> open_shareable(const SessionSpec& spec) const {
    report_progress(options_, {"opening"});
    return open_for_eager_runs(provider_, spec, budget_, Need::essential);
  }

  OpenedModel place(const ParsedModel& parsed, const Rewritten& rewritten,
                    const Options& wanted) const try {
    if (provider_.provider_device() != nullptr) return on_provider_device(parsed);
    return provider_.device() != nullptr ? on_device(parsed, rewritten, wanted) : on_host(parsed);
  } catch (const WeightError&) {
    throw;
  } catch (const Error& failure) {
    // Such as for over 2 GB of converted weights. Reopening the file would discard the conversion.
    if (!rewritten.in_half || !worth_a_plain_load(failure)) throw;
    return unshared_after(
        failure, open_with_copies(source_, parsed.structure, provider_, budget_, options_));
  }

  OpenedModel on_host(const ParsedModel& parsed) const {
    const Structure& structure = parsed.structure;
    if (options_.map_weights && can_read_files(structure)) {
      return {.session = open({reading_files(source_, structure)}),
              .weights = {structure.weight_bytes(), "mapping", "unused"}};
    }
    auto reservation = std::make_unique<MemoryReservation>(budget_, structure.weight_bytes());
    return {.session = open_with_copies(source_, structure, provider_, budget_, options_),
            .reservation = std::move(reservation),
            .weights = {structure.weight_bytes(), "plain reads", "unused"}};
  }

  /// The host keeps the weights for the sessions of graphs, if there can be any.
  OpenedModel on_provider_device(const ParsedModel& parsed) const {
    const Structure& structure = parsed.structure;
    const std::size_t room = room_for_weights(*provider_.provider_device(), *budget_);
    if (options_.graphs == Graphs::off || structure.weight_bytes() > room / 2) {
      OpenedModel opened = on_host(parsed);
      opened.not_capturable_reason =
          format("a graph needs another copy of the weights, which would take the model past {}",
                 describe_bytes(room));
      return opened;
    }
    auto reservation = std::make_unique<MemoryReservation>(budget_, structure.weight_bytes());
    const auto host_budget = std::make_shared<MemoryBudget>(nullptr, 0);
    const SessionSpec spec{.source = without_files(source_, structure),
                           .given = read_to_host(structure.weights, host_budget, options_).tensors};
    return {.session = open(spec),
            .reservation = std::move(reservation),
            .spec = spec,
            .weights = {structure.weight_bytes(), "plain reads", "unused"}};
  }

  OpenedModel on_device(const ParsedModel& parsed, const Rewritten& rewritten,
                        const Options& wanted) const {
    if (parsed.structure.weights.empty()) {
      const SessionSpec spec{without_files(source_, parsed.structure)};
      return {.session = open_shareable(spec),
              .spec = spec,
              .compiler_source = {{parsed.structure, {}}}};
    }
    const auto [structure, cache] =
        optimize(source_, parsed, provider_, budget_, options_, rewritten.disabled_optimizers);
    OpenedModel opened;
    try {
      opened = load_weights_and_open(structure, {}, wanted);
    } catch (const Error& failure) {
      // ONNX Runtime rejects a GPU weight that a kernel wants on the host. Few models have any, so
      // only now is it worth another session to find out.
      if (failure.ort_status() == 0 || failure.code() == ErrorCode::out_of_memory) throw;
      const auto on_host = wanted_on_host(structure);
      if (on_host.empty()) throw;
      opened = load_weights_and_open(structure, on_host, wanted);
    }
    opened.weights.cache = cache;
    return opened;
  }

  OpenedModel load_weights_and_open(const Structure& structure,
                                    const std::set<std::string>& on_host,
                                    const Options& wanted) const {
    std::vector<Weight> for_device;
    std::vector<Weight> for_host;
    for (const Weight& weight : structure.weights) {
      (on_host.contains(weight.name) ? for_host : for_device).push_back(weight);
    }
    SessionSpec spec{.source = without_files(source_, structure), .already_optimized = true};
    if (!for_host.empty()) spec.shared = read_to_host(for_host, budget_, options_).tensors;
    const auto loaded = read_to_device(for_device, budget_, options_);
    spec.shared.insert(spec.shared.end(), loaded.tensors.begin(), loaded.tensors.end());
    OpenedModel opened = with_custom_kernels(structure, spec, wanted);
    opened.weights = {structure.weight_bytes(), loaded.route, {}};
    opened.compiler_source = {structure, {}};
    for (Weight& weight : opened.compiler_source->structure.weights) weight.file.reset();
    for (const auto& [name, tensor] : spec.shared) opened.compiler_source->weights[name] = tensor;
    return opened;
  }

  /// The model does without our kernels if it must, as where NVRTC is missing.
  OpenedModel with_custom_kernels(const Structure& structure, const SessionSpec& plain,
                                  Options wanted) const {
    const auto open_variants = [&]() -> OpenedModel {
      const Variants variants = make_variants(structure, plain, wanted);
      return {.session = open_shareable(variants.main),
              .spec = variants.main,
              .fallback = variants.fallback,
              .rewritten = {.counts = variants.counts}};
    };
    try {
      return open_variants();
    } catch (const Error& failure) {
      const bool may_be_ours = worth_a_plain_load(failure) || failure.ort_status() != 0 ||
                               failure.code() == ErrorCode::unavailable;
      if (!may_be_ours || failure.code() == ErrorCode::out_of_memory ||
          !(is_switched_on(kElementwise, wanted) || is_switched_on(kColdShapes, wanted))) {
        throw;
      }
      wanted.rewrites[kElementwise] = wanted.rewrites[kColdShapes] = false;
      OpenedModel opened = open_variants();
      report_.notices.push_back(format("The rewrites {} and {} were left out, after this: {}",
                                       kElementwise, kColdShapes, failure.what()));
      return opened;
    }
  }

  /// ONNX Runtime says where it wants an input, and not where it wants an initializer.
  std::set<std::string> wanted_on_host(const Structure& structure) const {
    const auto probe = open({.source = source_.rewritten(with_weights_as_inputs(structure), {}),
                             .already_optimized = true});
    const auto host_feeds = probe->placement().host_feeds;
    std::set<std::string> names;
    for (const Weight& weight : structure.weights) {
      if (host_feeds[find_feed(probe->signature(), weight.name)]) names.insert(weight.name);
    }
    return names;
  }

  const ModelSource& source_;
  const Provider& provider_;
  const std::shared_ptr<MemoryBudget>& budget_;
  const Options& options_;
  Report& report_;
};

}  // namespace

std::unique_ptr<Session> open_as_written(const ModelSource& source, const Provider& provider,
                                         const std::shared_ptr<MemoryBudget>& budget,
                                         const Options& options) {
  if (auto structure = structure_with_external_data(source)) {
    fix_constants(*structure, options.constants);
    onnx::seed_random_nodes(*structure, options.seed);
    return open_with_copies(source, *structure, provider, budget, options);
  }
  const ModelSource whole = for_plain_loader(source, options);
  report_progress(options, {"opening"});
  return open_session(provider, {whole}, budget);
}

std::size_t room_for_weights(const ProviderDevice& device, const MemoryBudget& budget) {
  constexpr std::size_t kOnUnknownGpu = std::size_t{2} << 30U;
  if (budget.limit() > 0) return budget.limit();
  return device.total_bytes() > 0 ? device.total_bytes() / 2 : kOnUnknownGpu;
}

OpenedModel open_model(const ModelSource& source, const Provider& provider,
                       const std::shared_ptr<MemoryBudget>& budget, const Options& options,
                       Report& report) {
  const Opener opener(source, provider, budget, options, report);
  auto opened = from_one_version(source, [&] { return opener.open_or_fall_back(); });
  report_rewrites(opened.rewritten, options, report);
  return opened;
}

}  // namespace ortlane
