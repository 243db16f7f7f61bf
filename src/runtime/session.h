#pragma once

#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "analysis/capture_rules.h"
#include "core/non_copyable.h"
#include "core/request.h"
#include "device/kernel.h"
#include "device/provider_device.h"
#include "ortlane/report.h"
#include "runtime/model_source.h"

namespace ortlane {

namespace compiler {
class Backend;
}

/// Where a session runs its nodes and wants its feeds.
struct Placement {
  std::vector<PlacedNode> nodes;
  std::vector<bool> host_feeds;  ///< One for each of the signature's feeds.
};

/// One session of ONNX Runtime. Its memory comes from the calling thread's `MemoryScope`.
class Session : NonCopyable {
 public:
  virtual ~Session() = default;

  virtual const Signature& signature() const = 0;
  virtual Placement placement() const = 0;

  /// Runs and waits. Device feeds must be ready. A fetch goes to its `into`, whose shape must be
  /// right; else to the scope's device memory if it is `on_device`; else to the host.
  virtual std::vector<Value> run(const Request& request) = 0;

  /// Only queues the work, on the session's own stream. Every fetch has an `into` on the device.
  virtual void enqueue(const Request& /*request*/) {
    throw std::logic_error("A session without a stream cannot be captured.");
  }

  /// Gives back what only serves further callers, and is idle.
  virtual void trim() {}
};

struct NamedWeight {
  std::string name;
  Tensor tensor;
};

/// What a session is made from. Its weights stand in for the source's initializers of those names.
struct SessionSpec {
  ModelSource source;
  /// Used in place, by any number of sessions, which keep them alive. The optimiser does not see
  /// their values.
  std::vector<NamedWeight> shared{};
  /// Host weights that the session copies while it opens, and that the optimiser sees.
  std::vector<NamedWeight> given{};
  /// What the source's nodes of ours compute. One with no `compute` only checks its input.
  std::vector<KernelOp> custom_kernels{};
  /// In place of `custom_kernels`, for the nodes that a compiled plan leaves to ONNX Runtime.
  std::vector<Subprogram> subprograms{};
  bool already_optimized = false;
  std::filesystem::path save_optimized_to{};
  /// Optimisers of ONNX Runtime that CUDA leaves out, beyond those that `session_config` names.
  std::vector<std::string> disabled_optimizers{};
  /// The options of TensorRT, which then goes ahead of CUDA. Only its provider takes any.
  std::map<std::string, std::string> tensorrt{};
  /// On a `ProviderDevice`: the session captures the provider's own graph, with these named
  /// dimensions fixed.
  std::optional<std::map<std::string, std::int64_t>> graph_dimensions{};
};

/// One way of running models: an execution provider of ONNX Runtime, with its device and options.
class Provider : NonCopyable {
 public:
  virtual ~Provider() = default;

  /// Null for all but CUDA and TensorRT.
  virtual Device* device() const = 0;
  /// Null for all but DirectML and WebGPU. A provider with neither device takes host tensors.
  virtual ProviderDevice* provider_device() const { return nullptr; }
  /// Fills in the provider, the precision, and notices about options.
  virtual void describe(Report& report) const = 0;

  /// The device memory of one set of cuBLAS and cuDNN handles. A session has one set. Without a
  /// stream it makes more: one for each thread that runs it, and one for each further run at once.
  virtual std::size_t handle_bytes() const { return 0; }

  /// Null if kernels of ours cannot take the place of the provider's.
  virtual std::shared_ptr<const compiler::Backend> compiler_backend() const { return nullptr; }

  /// Everything that the optimised graph depends on, apart from the model.
  virtual std::string fingerprint() const = 0;
  /// The GPU and the versions of the libraries that build engines for it. Empty if none does.
  virtual std::string toolchain() const { return {}; }
  /// Throws if a model's first session has passed this provider over, and notes where it partly
  /// has.
  virtual void review(const Session& /*session*/, Report& /*report*/) const {}

  /// With a stream, the session queues all its work there and serves one call at a time. Without,
  /// any number of threads may run it, and each run gets a stream of ONNX Runtime's.
  virtual std::unique_ptr<Session> open(const SessionSpec& spec,
                                        std::optional<StreamHandle> stream) const = 0;
};

}  // namespace ortlane
