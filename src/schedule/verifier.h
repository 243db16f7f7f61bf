#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/counters.h"
#include "exec/witness.h"
#include "schedule/route.h"
#include "schedule/yardstick.h"

namespace ortlane {

/// What the option `verify` compares a circuit with.
struct Reference {
  StageGraph stage_graph;  ///< With the same ports, and plain ONNX Runtime for each model.
  double share = 0;
  DType coarsest = DType::float64;  ///< The type that the option `precision` has us compute in.
};

/// What is kept of a request that is to be verified.
struct Specimen {
  Request watched;  ///< The one to run: the caller's, with the witness.
  Request again;    ///< The same on copies of the inputs, with its results on the host.
  Inputs copies;
  PlansUsed plans_used;
};

/// Compares a share of a route's answers with the reference's. Any thread may call.
class Verifier {
 public:
  /// `live` must outlive it.
  Verifier(const Reference& reference, const Route& live, const DeviceContexts& contexts,
           const Arrangement& arrangement, const Options& options);

  /// Null for most requests. Call it before the request runs, which may overwrite its inputs.
  std::unique_ptr<Specimen> pick(const Request& request);
  /// Takes the results of `specimen.watched`, and returns them, or else the right ones.
  std::vector<Value> settle(const Specimen& specimen, std::vector<Value> values);
  /// Runs the request on the live route, and does both.
  std::vector<Value> run(const Request& request);

  /// For steps, whose answers include the state. An oracle repeats the specimen through `run`.
  using Run = std::function<std::vector<Value>(const Request&)>;
  using Oracle = std::function<std::vector<Answer>(const Run& run)>;
  /// The right answers, if `got` differs from them. Either may be on the device.
  std::optional<std::vector<Answer>> correct(const Specimen& specimen,
                                             const std::vector<Answer>& got, const Oracle& oracle);
  /// Puts the first of `right` where the specimen's caller wants its results.
  std::vector<Value> deliver(const Specimen& specimen, const std::vector<Answer>& right) const;

  void count(Stats& stats) const;
  void describe(Report& report) const;
  void trim() { plain_.runner().trim({}); }

 private:
  std::vector<Answer> ask(const Oracle& oracle, const Route& route) const;
  std::vector<Answer> on_host(std::vector<Answer> answers,
                              std::optional<StreamHandle> stream) const;
  std::string_view blame(const Specimen& specimen, const std::vector<Answer>& got,
                         const Oracle& oracle);
  void note(const std::string& notice);

  const Route& live_;
  TensorCopier copier_;
  Route plain_;
  Yardstick yardstick_;
  double share_;
  std::atomic<std::uint64_t> seen_ = 0;
  Counter verified_;
  Counter differing_;
  mutable std::mutex mutex_;
  std::vector<std::string> notices_;
};

/// The results of a request, each with its port.
std::vector<Answer> answers_to(const Request& request, const std::vector<Value>& values);

}  // namespace ortlane
