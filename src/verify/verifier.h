#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "batching/runner_stack.h"
#include "core/compare.h"
#include "core/counters.h"
#include "core/request.h"

namespace ortlane {

/// One output of a request, on the host.
struct PortValue {
  std::size_t port = 0;
  Value value;
};

/// Tells a wrong answer from rounding. Any thread may call.
class OutputComparator {
 public:
  /// `signature` must outlive it.
  OutputComparator(const Signature& signature, Tolerance tolerance)
      : signature_(signature), tolerance_(tolerance) {}

  /// The first difference, in words. Both lists have the same ports. No float is held to less than
  /// `least_tolerance`.
  std::optional<std::string> difference(const std::vector<PortValue>& got,
                                        const std::vector<PortValue>& wanted,
                                        double least_tolerance = 0) const;
  /// Notes how large right answers are. One that happens to be near zero, such as a lone score, is
  /// then held to the usual size, since it has been rounded as much as the others.
  void learn(const std::vector<PortValue>& right);

 private:
  /// For a geometric mean, which a few huge answers do not move far.
  struct Sizes {
    double sum_of_logs = 0;
    double count = 0;
  };

  double error_of(const PortValue& got, const PortValue& wanted) const;

  const Signature& signature_;
  Tolerance tolerance_;
  mutable std::mutex mutex_;
  std::map<std::size_t, Sizes> sizes_;  ///< By port.
};

/// What the option `verify` compares a model with.
struct Reference {
  StageGraph stage_graph;  ///< With the same ports, and plain ONNX Runtime for each model.
  double share = 0;
  Tolerance tolerance{};
};

/// What is kept of a request that is to be verified.
struct VerifySample {
  Request watched;  ///< The one to run: the caller's, made to record the plans that it uses.
  Request again;    ///< The same on copies of the inputs, with its results on the host.
  Inputs copies;
  PlansUsed plans_used;
};

/// Runs requests on the model's runner, and compares a sample of the answers with the reference's.
/// Any thread may call.
class Verifier final : public Runner {
 public:
  /// `live` must outlive it.
  Verifier(const Reference& reference, const RunnerStack& live, const DeviceContexts& contexts,
           const BatchLayout& batch_layout, const Options& options);

  /// Null for most requests. Call it before the request runs, which may overwrite its inputs.
  std::unique_ptr<VerifySample> pick(const Request& request);
  /// Takes the results of `sample.watched`, and returns them, or else the right ones.
  std::vector<Value> settle(const VerifySample& sample, std::vector<Value> values);

  /// For steps, whose answers include the state. A `ReferenceFn` repeats the sampled step through
  /// `run`.
  using Run = std::function<std::vector<Value>(const Request&)>;
  using ReferenceFn = std::function<std::vector<PortValue>(const Run& run)>;
  /// The right answers, if `got` differs from them. Either may be on the device.
  std::optional<std::vector<PortValue>> correct(const VerifySample& sample,
                                                const std::vector<PortValue>& got,
                                                const ReferenceFn& reference_fn);
  /// Puts the first of `right` where the sampled request's caller wants its results.
  std::vector<Value> deliver(const VerifySample& sample, const std::vector<PortValue>& right) const;

  const Signature& signature() const override { return live_.signature(); }
  std::size_t concurrency() const override { return live_.runner().concurrency(); }
  std::vector<Value> run(const Request& request) override;
  void warm_up(const Request& request) override { live_.runner().warm_up(request); }
  void count(Stats& stats) const override;
  void describe(Report& report) const override;
  void trim(TrimOptions options) override;

 private:
  std::vector<PortValue> ask(const ReferenceFn& reference_fn,
                             const RunnerStack& runner_stack) const;
  std::vector<PortValue> on_host(std::vector<PortValue> answers,
                                 std::optional<StreamHandle> stream) const;
  std::string_view blame(const VerifySample& sample, const std::vector<PortValue>& got,
                         const ReferenceFn& reference_fn);
  void note(const std::string& notice);

  const RunnerStack& live_;
  TensorCopier copier_;
  RunnerStack plain_;
  OutputComparator comparator_;
  double share_;
  std::atomic<std::uint64_t> seen_ = 0;
  Counter verified_;
  Counter differing_;
  mutable std::mutex mutex_;
  std::vector<std::string> notices_;
};

/// The results of a request, each with its port.
std::vector<PortValue> port_values(const Request& request, const std::vector<Value>& values);

}  // namespace ortlane
