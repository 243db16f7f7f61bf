#include "weights/variants.h"

#include "passes/pipeline.h"
#include "weights/sources.h"

namespace ortlane {
namespace {

SessionSpec spec_of(PassResults& results, SessionSpec plain) {
  const Structure& structure = *results.structure;
  plain.source = without_files(plain.source, structure);
  plain.own_nodes = std::move(results.kernels);
  std::erase_if(plain.shared, [&](const NamedWeight& weight) {
    return !structure.used_names.contains(weight.name) &&
           !structure.input_names.contains(weight.name);
  });
  return plain;
}

}  // namespace

Variants make_variants(const Structure& structure, const SessionSpec& plain, const Options& options,
                       const std::map<std::string, int>& rewritten) {
  PassResults main = run_passes(PassPhase::main, structure, options, rewritten);
  PassResults fallback = run_passes(PassPhase::fallback, structure, options, rewritten);
  Variants made{.main = main.structure ? spec_of(main, plain) : plain, .counts = main.counts};
  made.counts.merge(fallback.counts);
  if (fallback.structure) {
    made.fallback = {spec_of(fallback, plain), fallback.changed_by.contains(kColdShapes),
                     fallback.changed_by.contains(kDecomposeAttention)};
  }
  return made;
}

}  // namespace ortlane
