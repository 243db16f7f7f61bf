#include "weights/as_written.h"

#include <bit>

#include "core/text.h"
#include "onnx/file_kinds.h"
#include "onnx/seeds.h"
#include "runtime/open_session.h"
#include "weights/chunks.h"
#include "weights/constants.h"
#include "weights/read_weights.h"
#include "weights/sources.h"

namespace ortlane {
namespace {

/// The model for ONNX Runtime's own loader.
ModelSource for_plain_loader(const ModelSource& source, const Options& options) {
  const Constants& constants = options.constants;
  auto folder = source.base_dir().empty() ? source.file().parent_path() : source.base_dir();
  if (constants.empty() && !options.seed && !folder.empty()) return source;
  // Without one, ONNX Runtime would look for external data in the working folder.
  if (folder.empty()) folder = "/dev/null";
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

}  // namespace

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

}  // namespace ortlane
