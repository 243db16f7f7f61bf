#include "weights/variants.h"

#include "nodes/own_graph.h"
#include "rewrite/passes.h"
#include "rewrite/rewrite.h"
#include "weights/sources.h"

namespace ortlane {
namespace {

SessionSpec spec_of(const nodes::OwnGraph& own, SessionSpec plain) {
  const Structure structure = own.graph.structure();
  plain.source = without_files(plain.source, structure);
  plain.own_nodes = own.computations;
  std::erase_if(plain.shared, [&](const NamedWeight& weight) {
    return !structure.used_names.contains(weight.name) &&
           !structure.input_names.contains(weight.name);
  });
  return plain;
}

}  // namespace

Variants make_variants(const Structure& structure, const SessionSpec& plain, const Options& options,
                       const std::map<std::string, int>& rewritten) {
  Variants made{plain};
  const bool attends = rewritten.contains("attention") && rewritten.at("attention") > 0;
  if (const bool chains = is_switched_on(kElementwise, options); chains || attends) {
    nodes::OwnGraph own(structure);
    if (chains) made.counts[kElementwise] = nodes::fuse_chains(own);
    if (attends) nodes::guard_attention(own);
    if (!own.computations.empty()) made.main = spec_of(own, plain);
  }

  const bool cold = is_switched_on(kColdShapes, options);
  if (!cold && !attends) return made;
  nodes::OwnGraph own(structure);
  const bool spelled_out = attends && rewrite::spell_out_attention(own.graph) > 0;
  const bool direct = cold && (made.counts[kColdShapes] = nodes::replace_convolutions(own)) > 0;
  if (spelled_out || direct) made.fallback = {spec_of(own, plain), direct, spelled_out};
  return made;
}

}  // namespace ortlane
