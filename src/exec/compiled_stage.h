#pragma once

#include <future>

#include "compiler/compiler.h"
#include "core/compare.h"
#include "exec/size_range.h"
#include "exec/stage.h"
#include "threads/worker_pool.h"

namespace ortlane {

/// What the compiled plans of one model share.
struct ModelCompiler {
  compiler::Compiler compiler;
  Tolerance tolerance;
  /// Opens a session on the nodes that the compiler has left to ONNX Runtime.
  std::function<std::unique_ptr<Session>(const compiler::CompiledModel&, StreamHandle)>
      open_remainder;
};

/// An input or an output of a program for a range of sizes.
struct RangePort {
  std::size_t index = 0;  ///< Among the signature's feeds, or its outputs.
  compiler::TensorId tensor = -1;
  const compiler::Sizes* shape = nullptr;
  std::optional<std::size_t> appends_to{};  ///< The feed that an output starts with.
  std::size_t axis = 0;                     ///< On which it does.
};

/// A model's stage for the requests of one plan. Its life has three steps:
/// 1. `run` notes the request's shapes, and runs the model uncompiled.
/// 2. `compile` builds the kernels for those shapes.
/// 3. `open_on` gives compiled sessions. The first run of one is checked against the uncompiled
///    model, and throws `unsupported` if they differ.
class CompiledStage final : public Stage {
 public:
  /// `original` and `shared` must outlive this.
  CompiledStage(Stage& original, ModelCompiler& shared);

  const Signature& signature() const override { return original_.signature(); }
  Device* device() const override { return original_.device(); }
  const CaptureRules& capture_rules() const override { return rules_; }
  std::vector<Value> run(const Request& request) override;
  std::unique_ptr<Session> open_on(StreamHandle stream) override;

  /// Before `run`: compiles for all sizes of the range, and not only for the request's.
  void widen_to(SizeRanges::Range range);
  /// Does nothing for a part of a pipeline that the plan's requests do not run.
  void compile(const std::stop_token& stop);
  /// Null until then.
  const compiler::CompiledModel* compiled() const { return model_ ? &*model_ : nullptr; }
  /// After `compile`: the program's run-time sizes for a request. Empty if it is not right for
  /// them.
  std::optional<Shape> values_for(const Request& request) const;
  /// After `compile`, for a range: the feeds that the program reads, and an output that it writes.
  const std::vector<RangePort>& input_ports() const { return input_ports_; }
  const RangePort& output_port(std::size_t output) const { return output_ports_[output]; }
  /// As in `PlanReport`, once the check has passed.
  double tolerance() const { return tolerance_; }

 private:
  class CheckedSession;

  void find_range_ports();
  void check(Session& session, const Request& request, StreamHandle stream);
  std::vector<Shape> sizes_to_check() const;
  void compare_on_generated(Session& session, const Request& like, const std::vector<Tensor>& real,
                            std::vector<Tensor> generated);
  void compare(Session& session, const Request& like, const std::vector<Tensor>& feeds,
               std::string_view kind);

  double measure_noise(const std::function<std::vector<Value>()>& run,
                       const std::vector<Value>& usual, double rounding_error) const;

  Stage& original_;
  ModelCompiler& shared_;
  CaptureRules rules_;
  std::optional<compiler::Binding> binding_;
  std::optional<compiler::CompiledModel> model_;
  SizeRanges::Range range_;
  std::vector<RangePort> input_ports_;
  std::vector<RangePort> output_ports_;  ///< For each of the signature's.
  /// For the check: sets of generated inputs, each with a tensor for each feed of the binding.
  std::vector<std::vector<Tensor>> generated_;
  double tolerance_ = 0;
  bool is_checked_ = false;
};

/// A session that needs no ONNX Runtime, for a model that is compiled whole. With run-time sizes,
/// its `enqueue` takes a port table on the device as its only feed.
std::unique_ptr<Session> open_program(const CompiledStage& stage, StreamHandle stream);

/// Compiles the models of one plan on a thread of its own.
class Compilation : NonCopyable {
 public:
  /// Starts at once. `stage` has run a request of the plan, and `parts` are its models.
  Compilation(std::shared_ptr<Stage> stage, std::vector<std::shared_ptr<CompiledStage>> parts);
  /// Waits for the kernel that NVRTC is compiling, and for no more.
  ~Compilation();

  /// Whether it is done, and has failed or gives a program that is right for the request's sizes.
  bool can_be_finished_with(const Request& request) const;
  bool is_done() const { return is_done_; }
  std::shared_future<void> ended() const { return ended_; }
  /// Waits, and then frees what only compiling needed, which may wait on the whole device. Throws
  /// whatever has ended the compilation.
  const std::shared_ptr<Stage>& finish();
  /// Only after `finish`.
  void describe(PlanReport& report) const;
  double tolerance() const;

 private:
  class Worker;

  std::shared_ptr<Stage> stage_;
  std::vector<std::shared_ptr<CompiledStage>> parts_;
  std::atomic<bool> is_done_ = false;
  std::shared_ptr<Worker> worker_;
  std::shared_future<void> ended_;
  platform::Origin origin_;
};

}  // namespace ortlane
