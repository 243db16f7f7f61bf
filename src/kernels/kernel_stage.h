#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/object_pool.h"
#include "device/kernel.h"
#include "device/memory_budget.h"
#include "exec/stage.h"

namespace ortlane {

/// The memory of one call of a stage's kernels, which lies where they compute.
struct KernelCall {
  Feeds feeds;
  std::vector<void*> outputs{};  ///< For each of the stage's.
  /// Launches one of the stage's kernels, whose struct `arguments` must be.
  std::function<void(std::size_t kernel, const void* arguments, Grid grid)> launch{};
  /// Memory that is not initialised, and lasts for this call's launches.
  std::function<void*(std::size_t bytes)> scratch{};
};

/// A computation with ports. Its feeds have their declared types and sizes.
struct KernelStageSpec {
  std::vector<Kernel> kernels;
  /// Checks the feeds against each other, and gives each output's shape.
  std::function<std::vector<Shape>(Feeds feeds)> check{};
  std::function<void(const KernelCall& call)> compute{};
  std::vector<Port> inputs{};
  std::vector<Port> outputs{};
  std::vector<FeedRole> roles{};  ///< Empty if the kernels read them all.
};

Port tensor_port(std::string name, DType dtype, std::optional<std::vector<Dimension>> shape);

/// Runs kernels of ours on a device, where they are loaded at construction, or else on the CPU.
class KernelStage : public Stage, public std::enable_shared_from_this<KernelStage> {
 public:
  KernelStage(KernelStageSpec operation, Device* device);

  const Signature& signature() const override { return signature_; }
  Device* device() const override { return device_; }
  const CaptureRules& capture_rules() const override { return rules_; }
  std::vector<Value> run(const Request& request) override;
  std::unique_ptr<Session> open_on(StreamHandle stream) override;

 protected:
  /// On the CPU the kernel has finished when this returns, and `stream` is not used.
  void launch(std::size_t kernel, const void* arguments, Grid grid, StreamHandle stream) const;

 private:
  class KernelSession;
  struct Call;

  Call check(const Request& request) const;
  std::vector<Value> run_on(StreamHandle stream, const Request& request) const;
  void enqueue_on(StreamHandle stream, const Request& request) const;
  Tensor allocate(Call& call, DType dtype, const Shape& shape) const;
  void upload_feeds(Call& call, StreamHandle stream) const;
  std::vector<Value> compute(Call& call, const Request& request, StreamHandle stream) const;

  KernelStageSpec operation_;
  Device* device_;
  std::vector<KernelHandle> kernels_;
  std::shared_ptr<MemoryBudget> unscoped_;
  CaptureRules rules_;
  Signature signature_;
  ObjectPool<Stream> streams_;
};

// Moves the state of many sequences into a batch and out of it. Each sequence's state is a dense
// tensor of its own, where the device computes, with size 1 on `axis`.

/// Takes "addresses", uint64 [rows], and "shape", int64 [rank], which is one sequence's and is read
/// on the host. Gives the batch, of `port`'s type. An address of 0 gives zeros.
std::shared_ptr<Stage> gather_stage(const Port& port, int axis, Device* device);

/// Takes "values", then "addresses" and "shape" as above, and has no output. An address of 0 is
/// skipped. Values of any other shape fail with `invalid_argument` before anything is written.
std::shared_ptr<Stage> scatter_stage(const Port& port, int axis, Device* device);

}  // namespace ortlane
