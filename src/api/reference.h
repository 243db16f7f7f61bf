#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "verify/verifier.h"

namespace ortlane {

/// What the option `verify` compares `stage` with. Nothing without that option, or for a model that
/// cannot be verified, of which `static_report` then has a notice.
std::optional<Reference> load_reference(const Stage& stage, const Provider& provider,
                                        const ModelSource& source,
                                        const std::shared_ptr<MemoryBudget>& budget,
                                        const Options& options, Report& static_report);

/// The reference of a pipeline, made from those of its models. If the pipeline does not set
/// `verify`, it takes the largest value of theirs.
std::optional<Reference> join_references(const std::vector<std::optional<Reference>>& models,
                                         const Options& options, Report& static_report);

}  // namespace ortlane
