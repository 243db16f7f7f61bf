#pragma once

// Opens a model's first session. ONNX Runtime is never left to open external data: it maps those
// files, so a later write would change answers or kill the process.

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "compiler/lowering/lower.h"
#include "device/memory_budget.h"
#include "ir/graph.h"
#include "onnx/structure.h"
#include "passes/pipeline.h"
#include "runtime/session.h"
#include "weights/optimized.h"

namespace ortlane {

/// A session on the model with its constants and no rewrite. A model without external data goes
/// through ONNX Runtime's own loader.
std::unique_ptr<Session> open_as_written(const ModelSource& source, const Provider& provider,
                                         const std::shared_ptr<MemoryBudget>& budget,
                                         const Options& options);

struct OpenedModel {
  /// For eager runs; on a GPU, usually a pool. It needs no file unless the weights are mapped.
  std::unique_ptr<Session> session;
  /// On the CPU: for the weights, whose memory is ONNX Runtime's own.
  std::unique_ptr<MemoryReservation> reservation{};
  /// On a GPU: for further sessions, which read no file. On a `Device` they share the weights.
  std::optional<SessionSpec> spec{};
  /// For the compiler: the graph of `spec` without kernels of ours, and all its weights.
  std::optional<compiler::Source> compiler_source{};
  std::string not_capturable_reason{};
  std::optional<SessionSpec> fallback{};
  std::set<std::string, std::less<>> used_names{};
  std::shared_ptr<const ir::Graph> graph{};  ///< As written, before any rewrite.
  Rewritten rewritten{};
  WeightsReport weights{.bytes = 0, .route = "ONNX Runtime", .cache = "unused"};
};

/// What a model's sessions on a `ProviderDevice`, each with a copy of the weights, may take in all.
std::size_t room_for_weights(const ProviderDevice& device, const MemoryBudget& budget);

/// Checks a model's weights, loads them to where the provider computes, and opens a session on
/// them. A model that cannot be taken apart goes to ONNX Runtime as it is, with a notice in
/// `report`.
OpenedModel open_model(const ModelSource& source, const Provider& provider,
                       const std::shared_ptr<MemoryBudget>& budget, const Options& options,
                       Report& report);

}  // namespace ortlane
