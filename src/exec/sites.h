#pragma once

#include <map>
#include <memory>

#include "exec/circuit.h"
#include "exec/porter.h"
#include "exec/runner.h"

namespace ortlane {

/// The memory of one model or pipeline on each device that it uses, which all its runners share.
class Sites {
 public:
  /// `budget` is for the circuit's own device. Its other devices get one of the same limit.
  Sites(const Circuit& circuit, const std::shared_ptr<MemoryBudget>& budget);

  /// Of the circuit's own device.
  const std::shared_ptr<MemoryBudget>& budget() const { return sites_.at(main_).budget; }
  Porter porter() const { return porter(main_); }
  Porter porter(Device* device) const { return Porter(sites_.at(device).resources); }

  /// The runner of a circuit on these devices, with no batching.
  std::unique_ptr<Runner> runner_for(const Circuit& circuit, const Options& options) const;
  /// Adds the bytes that have crossed to and from the devices.
  void count(Stats& stats) const;

 private:
  struct Site {
    std::shared_ptr<MemoryBudget> budget;
    std::shared_ptr<Resources> resources;  ///< Null for the CPU.
  };

  std::unique_ptr<Runner> executor_for(std::shared_ptr<Stage> stage, const Options& options) const;

  Device* main_;
  std::map<Device*, Site> sites_;
};

}  // namespace ortlane
