#pragma once

#include <memory>
#include <mutex>

#include "core/counters.h"
#include "device/budget.h"
#include "exec/runner.h"
#include "platform/process.h"
#include "schedule/dispatcher.h"
#include "schedule/gate.h"

namespace ortlane {

/// What a `Model` is a handle on: it checks each call, admits it, and gives it to the runner.
class Engine {
 public:
  /// `facts` is the part of the report that never changes.
  static std::shared_ptr<Engine> create(std::unique_ptr<Runner> runner,
                                        std::shared_ptr<Budget> budget, Location location,
                                        Report facts, const Options& options);

  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  const Signature& signature() const { return signature_; }
  Location location() const { return location_; }

  enum class Reading { before_return, in_place };

  Outputs run(const Inputs& inputs, const RunOptions& options);
  Future submit(const Inputs& inputs, const RunOptions& options, Reading reading);
  void warm_up(const Inputs& inputs, const RunOptions& options);
  Tensor allocate_input(DType dtype, Shape shape);
  std::function<bool()> mark(StreamHandle stream) const;

  Stats stats() const;
  Report report() const;
  void trim(TrimOptions options);
  void close();

 private:
  class SubmittedJob;

  Engine(std::unique_ptr<Runner> runner, std::shared_ptr<Budget> budget, Location location,
         Report facts, const Options& options);
  void check_process() const;
  Outputs execute(const Request& request);
  Input snapshot(const Input& input, std::optional<StreamHandle> stream);
  Stats stats_locked() const;

  platform::Origin origin_;
  Signature signature_;
  Location location_;
  WhenFull when_full_;
  std::shared_ptr<Budget> budget_;
  Counter requests_;
  Counter failures_;
  Gate gate_;
  /// Guards the next two against `close`. A pass from the gate also keeps the runner alive.
  mutable std::mutex mutex_;
  std::unique_ptr<Runner> runner_;
  Report facts_;  ///< After `close`, it has the runner's last counts too.
  Dispatcher dispatcher_;
};

}  // namespace ortlane
