#pragma once

// The compiler, as the rest of ortlane uses it. docs/compiler.md describes its parts.

#include <algorithm>

#include "compiler/executable.h"
#include "compiler/lowering/lower.h"
#include "device/kernel.h"

namespace ortlane {

/// A lower level of optimisation asks for the graph's nodes as they are.
inline bool wants_compiling(const Options& options) {
  return options.compile && options.optimization >= Optimization::extended;
}

/// Why a model that has no compiler under these options has none.
inline const char* reason_not_to_compile(const Options& options) {
  if (!options.compile) return "compile is off";
  return wants_compiling(options) ? "only models on the provider \"cuda\" are compiled"
                                  : "optimization is below \"extended\"";
}

}  // namespace ortlane

namespace ortlane::compiler {

/// A model for one set of feeds and fetches.
struct CompiledModel {
  std::shared_ptr<Executable> executable;
  std::map<TensorId, PortValue> ports{};
  std::vector<ir::Diagnostic> runtime_nodes{};
  /// If any nodes are left to ONNX Runtime: a model of them, and of a custom operator for each of
  /// `subprograms`. Otherwise the executable has one region, which needs no session.
  std::optional<Structure> remainder{};
  std::vector<Subprogram> subprograms{};

  /// Null for a feed that is a constant here, or of a type that is not compiled.
  const std::pair<const TensorId, PortValue>* find_port(std::string_view name) const {
    const auto found = std::ranges::find(
        ports, name, [](const auto& port) -> const std::string& { return port.second.name; });
    return found != ports.end() ? &*found : nullptr;
  }
};

/// What a compilation would give.
struct Preview {
  int kernels = 0;
  std::vector<ir::Diagnostic> runtime_nodes{};
};

/// Generates no code, and reads no weight that lies on a device. Throws `unsupported` with the
/// reason.
Preview preview(const Source& source, const Binding& binding, const Target& target);

class Compiler : NonCopyable {
 public:
  Compiler(Source source, std::shared_ptr<const Backend> backend,
           std::shared_ptr<MemoryBudget> budget, const Options& options)
      : source_(std::move(source)),
        backend_(std::move(backend)),
        budget_(std::move(budget)),
        cache_(options) {}

  /// Throws `unsupported` with the reason, `cancelled`, or an error of the device. It waits for no
  /// stream but its own. For one thread at a time.
  CompiledModel compile(const Binding& binding, const std::stop_token& stop = {});

 private:
  Source source_;
  std::shared_ptr<const Backend> backend_;
  std::shared_ptr<MemoryBudget> budget_;
  Cache cache_;
  ConstantStore constants_;
};

}  // namespace ortlane::compiler
