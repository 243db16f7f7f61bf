#include "weights/optimized.h"

#include <algorithm>
#include <map>

#include "cache/cache.h"
#include "core/text.h"
#include "runtime/open_session.h"
#include "weights/chunks.h"

namespace ortlane {
namespace {

/// `readable` is the graph after our rewrites, so the key changes with whatever they do. Empty if
/// the model must not be cached.
std::string key_for(const ModelSource& readable, const ParsedModel& parsed,
                    const Provider& provider, const std::vector<std::string>& disabled_optimizers) {
  const std::string stamps = parsed.identity();
  if (stamps.empty()) return {};
  const std::string fingerprint = provider.fingerprint() + join(disabled_optimizers);
  return cache_key({{"optimized graph", readable.bytes(), stamps, fingerprint}});
}

/// ONNX Runtime can only save the graph from a whole session. Stand-ins for the weights keep that
/// session from uploading them; the optimiser reads the files, and the session never runs.
platform::File run_optimizer(const ModelSource& readable, const Structure& structure,
                             const Provider& provider, const std::shared_ptr<Budget>& budget,
                             const std::vector<std::string>& disabled_optimizers) {
  auto saved = platform::File::in_memory();
  Blueprint blueprint{.source = readable,
                      .save_optimized_to = saved.own_path(),
                      .disabled_optimizers = disabled_optimizers};
  const auto stand_in = std::make_shared<Block>(
      budget, Space::device,
      round_up(std::ranges::max(structure.weights, {}, &Weight::bytes).bytes));
  for (const Weight& weight : structure.weights) {
    if (weight.file->path().empty()) continue;
    blueprint.shared.push_back(
        {weight.name, Tensor::wrap(stand_in->data(), weight.dtype, weight.shape,
                                   budget->device().location(), stand_in)});
  }
  open_session(provider, blueprint, budget);
  return saved;
}

Structure read_optimized(platform::File file, std::uint64_t offset, const ParsedModel& parsed) {
  std::map<std::string, std::shared_ptr<const DataFile>> originals;
  for (const auto& original : parsed.files) originals[location_of(*original)] = original;
  const FindFile find_file = [&](const std::string& location) {
    const auto found = originals.find(location);
    if (found != originals.end()) return found->second;
    fail(ErrorCode::unsupported, "the optimised graph refers to {}", quote(location));
  };
  return read_structure(std::make_shared<DataFile>(std::move(file), "the optimised graph"), offset,
                        find_file, Subgraphs::keep_weights);
}

}  // namespace

OptimizedModel optimize(const ModelSource& source, const ParsedModel& parsed,
                        const Provider& provider, const std::shared_ptr<Budget>& budget,
                        const Options& options,
                        const std::vector<std::string>& disabled_optimizers) {
  const ModelSource readable = reading_files(source, parsed.structure);
  const Cache cache(options);
  const std::string key = key_for(readable, parsed, provider, disabled_optimizers);
  if (auto entry = key.empty() ? std::nullopt : cache.find(key)) {
    return {read_optimized(std::move(entry->file), entry->offset, parsed), "hit"};
  }
  report_progress(options, {"optimizing"});
  auto saved = run_optimizer(readable, parsed.structure, provider, budget, disabled_optimizers);
  parsed.check_unchanged();
  const bool stored = !key.empty() && cache.store(key, saved);
  return {read_optimized(std::move(saved), 0, parsed), stored ? "stored" : "not stored"};
}

}  // namespace ortlane
