#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "core/request.h"
#include "ortlane/report.h"

namespace ortlane {

/// Takes a checked request and completes it. Any thread may call any method.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  virtual const Signature& signature() const = 0;
  /// How many requests at once it can make use of.
  virtual std::size_t concurrency() const = 0;

  /// One value for each fetch.
  virtual std::vector<Value> run(const Request& request) = 0;
  /// Prepares for requests like this one. It counts in no statistic of requests.
  virtual void warm_up(const Request& request) = 0;

  /// Host memory, not initialised, that a run reads without a further copy on the host.
  virtual Tensor allocate_input(DType dtype, Shape shape) = 0;
  /// A private copy of a tensor input, for a request that runs later.
  virtual Tensor snapshot(const Input& input, std::optional<StreamHandle> stream) = 0;

  /// Adds its counts to `stats`.
  virtual void count(Stats& stats) const = 0;
  /// Adds its lanes, plans and fallbacks to `report`.
  virtual void describe(Report& report) const = 0;
  virtual void trim(TrimOptions options) = 0;
};

}  // namespace ortlane
