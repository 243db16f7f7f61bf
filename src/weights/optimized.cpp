#include "weights/optimized.h"

#include <algorithm>
#include <sstream>

#include "cache/cache.h"
#include "core/text.h"
#include "onnx/proto.h"
#include "passes/pipeline.h"
#include "runtime/session_pool.h"
#include "weights/chunks.h"
#include "weights/read_weights.h"
#include "weights/withheld.h"

namespace ortlane {
namespace {

/// The weights that went into an optimised graph, by index, with the hash of each.
using GivenHashes = std::map<std::size_t, std::string>;

struct OptimizerResult {
  Structure structure;  ///< Each weight that the optimiser left alone is withheld.
  GivenHashes given;
};

std::vector<Weight> weights_at(const Structure& structure, const WeightIndices& indices) {
  std::vector<Weight> weights;
  for (const std::size_t index : indices) weights.push_back(structure.weights[index]);
  return weights;
}

GivenHashes hashes_by_index(const WeightIndices& indices, std::span<const Weight> weights) {
  GivenHashes hashes;
  auto index = indices.begin();
  for (std::string& hash : hash_weights(weights)) hashes[*index++] = std::move(hash);
  return hashes;
}

/// ONNX Runtime saves a weight that it was given even if it has not changed it.
void withhold_unchanged(OptimizerResult& result, const Structure& original) {
  std::map<std::string_view, std::size_t> given;
  for (const auto& [index, hash] : result.given) given[original.weights[index].name] = index;
  WeightIndices kept;
  for (std::size_t at = 0; at < result.structure.weights.size(); ++at) {
    if (given.contains(result.structure.weights[at].name)) kept.insert(at);
  }
  for (const auto& [at, hash] : hashes_by_index(kept, weights_at(result.structure, kept))) {
    Weight& weight = result.structure.weights[at];
    const std::size_t index = given.at(weight.name);
    if (hash == result.given.at(index)) withhold(weight, index);
  }
}

/// ONNX Runtime can only save the graph from a whole session, which never runs. Stand-ins keep that
/// session from uploading the withheld weights.
OptimizerResult optimize_with(const WeightIndices& given, SessionSpec spec,
                              const Structure& structure, const Provider& provider,
                              const std::shared_ptr<MemoryBudget>& budget) {
  std::vector<Weight> copies = weights_at(structure, given);
  spec.given = read_to_host(copies, budget, {}).tensors;
  // The copies are hashed, since the files may change again.
  for (std::size_t at = 0; at < copies.size(); ++at) {
    const auto* data = static_cast<const char*>(spec.given[at].tensor.data());
    copies[at].file = std::make_shared<DataFile>(std::string_view(data, copies[at].bytes));
    copies[at].offset = 0;
  }
  GivenHashes hashes = hashes_by_index(given, copies);

  const auto stand_in = std::make_shared<Block>(
      budget, MemoryKind::device,
      round_up(std::ranges::max(structure.weights, {}, &Weight::bytes).bytes));
  for (std::size_t index = 0; index < structure.weights.size(); ++index) {
    if (given.contains(index)) continue;
    const Weight& weight = structure.weights[index];
    spec.shared.push_back({weight.name, Tensor::wrap(stand_in->data(), weight.dtype, weight.shape,
                                                     budget->device().location(), stand_in)});
  }
  auto saved = platform::File::written_by([&](const std::filesystem::path& path) {
    spec.save_optimized_to = path;
    open_session(provider, spec, budget);
  });
  OptimizerResult result{read_withholding(std::move(saved), 0), std::move(hashes)};
  withhold_unchanged(result, structure);
  return result;
}

OptimizerResult run_optimizer(const SessionSpec& spec, const Structure& structure,
                              const Provider& provider, const std::shared_ptr<MemoryBudget>& budget,
                              const Options& options) {
  for (WeightIndices given = first_weights_to_give(structure);;) {
    report_progress(options, {"optimizing"});
    try {
      return optimize_with(given, spec, structure, provider, budget);
    } catch (const Error& failure) {
      if (failure.ort_status() == 0 || failure.code() == ErrorCode::out_of_memory ||
          !give_more_weights(structure, failure.what(), given)) {
        throw;
      }
    }
  }
}

/// The source is the graph after our rewrites, so the key changes with whatever they do. The paths
/// only keep models of one graph from replacing each other's entry.
std::string key_for(const SessionSpec& spec, const ParsedModel& parsed, const Provider& provider) {
  std::vector<std::string> paths;
  for (const auto& file : parsed.files) paths.push_back(to_utf8(file->path()));
  return cache_key({{"optimized graph 3", spec.source.bytes(), join(paths), provider.fingerprint(),
                     join(spec.disabled_optimizers)}});
}

/// An entry is this line, and then the graph.
std::string heading_of(const GivenHashes& given) {
  std::string indices;
  std::string hashes;
  for (const auto& [index, hash] : given) {
    indices += format(" {}", index);
    hashes += hash;
  }
  return cache_key({{hashes}}) + indices + '\n';
}

/// The cached graph, if the weights that went into it are still the same.
std::optional<Structure> find_optimized(const Cache& cache, const std::string& key,
                                        const Structure& structure) {
  auto entry = cache.find(key);
  if (!entry) return std::nullopt;
  const std::string heading = entry->take_line();
  std::istringstream words(heading);
  std::string hash;
  words >> hash;
  WeightIndices given;
  for (std::size_t index = 0; words >> index && index < structure.weights.size();) {
    given.insert(index);
  }
  if (heading != heading_of(hashes_by_index(given, weights_at(structure, given)))) {
    return std::nullopt;
  }
  return read_withholding(std::move(entry->file), entry->offset);
}

bool store_optimized(const Cache& cache, const std::string& key,
                     const OptimizerResult& result) try {
  const auto entry = platform::File::in_memory();
  entry.append(heading_of(result.given));
  entry.append(result.structure.skeleton);
  for (const Weight& weight : result.structure.weights) {
    const auto tensor = encode_tensor(weight, data_unless_withheld(weight));
    entry.append(
        wire::bytes_field(proto::kModelGraph, wire::bytes_field(proto::kGraphInitializer, tensor)));
  }
  return cache.store(key, entry);
} catch (const std::system_error&) {
  return false;
}

SessionSpec spec_of(PassResults& results, const SessionSpec& plain) {
  SessionSpec spec = with_graph(plain, *results.structure);
  spec.custom_kernels = std::move(results.kernels);
  return spec;
}

}  // namespace

OptimizedModel optimize(const ModelSource& source, const ParsedModel& parsed,
                        const Provider& provider, const std::shared_ptr<MemoryBudget>& budget,
                        const Options& options,
                        const std::vector<std::string>& disabled_optimizers) {
  const Structure& original = parsed.structure;
  const SessionSpec spec{.source = withholding_weights(source, original),
                         .disabled_optimizers = disabled_optimizers};
  const Cache cache(options);
  const bool caches = options.cache_limit > 0 && !source.is_memory_only();
  const std::string key = key_for(spec, parsed, provider);
  if (auto found = caches ? find_optimized(cache, key, original) : std::nullopt) {
    return {with_withheld_from(*std::move(found), original), "hit"};
  }
  OptimizerResult result = run_optimizer(spec, original, provider, budget, options);
  const bool stored = caches && store_optimized(cache, key, result);
  return {with_withheld_from(std::move(result.structure), original),
          stored ? "stored" : "not stored"};
}

SessionSpec with_graph(SessionSpec plain, const Structure& structure) {
  plain.source = without_files(plain.source, structure);
  std::erase_if(plain.shared, [&](const NamedWeight& weight) {
    return !structure.used_names.contains(weight.name) &&
           !structure.input_names.contains(weight.name);
  });
  return plain;
}

Variants make_variants(const Structure& structure, const SessionSpec& plain,
                       const Options& options) {
  PassResults main = run_passes(PassPhase::main, structure, options);
  PassResults fallback = run_passes(PassPhase::fallback, structure, options);
  Variants made{.main = main.structure ? spec_of(main, plain) : plain, .counts = main.counts};
  made.counts.merge(fallback.counts);
  if (fallback.structure) made.fallback = spec_of(fallback, plain);
  return made;
}

}  // namespace ortlane
