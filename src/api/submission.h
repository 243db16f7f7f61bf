#pragma once

#include <memory>
#include <optional>

#include "api/replicas.h"
#include "core/counters.h"
#include "exec/tensor_copier.h"
#include "schedule/admission.h"
#include "schedule/job.h"

namespace ortlane {

/// Names the values of a request's fetches.
Outputs name_outputs(const Signature& signature, const Request& request, std::vector<Value> values);

/// A submitted call, with its own copy of the caller's options.
class Submission : public Job {
 public:
  /// `check(options)` gives the request. `signature` and `failures` must outlive the submission.
  template <class Check>
  Submission(const Signature& signature, Counter& failures, const RunOptions& options,
             const Check& check)
      : Job(options.owner),
        signature_(signature),
        failures_(failures),
        options_(options),
        call_(check(options_)) {}

  /// Waits for a place in the queue, and keeps it.
  void enter(AdmissionControl& admission, WhenFull when_full);

  void carry(Replicas::InFlightGuard in_flight) { in_flight_ = std::move(in_flight); }

  void resize_frames(const FrameInputs& frames, const TensorCopier& copier, Runner& runner) {
    frames.resize(call_, resized_, copier, runner);
  }

  enum class Reading { before_return, in_place };
  /// Makes the request independent of the caller's `Inputs`.
  void keep_inputs(const TensorCopier& copier, Reading reading);

  /// Has the results verified, if the verifier picks this request.
  void offer_to(Verifier& verifier);

  const Request& request() const override { return call_; }
  Outputs conclude(Result result) final;

 protected:
  const Request& call() const { return call_; }
  /// The caller's values, from those of `request`.
  virtual std::vector<Value> results_from(std::vector<Value> values);

 private:
  /// First, so that it is destroyed last: without it the model may be freed.
  AdmissionControl::Ticket ticket_;
  std::optional<CountedRequest> counted_;
  Replicas::InFlightGuard in_flight_;
  const Signature& signature_;
  Counter& failures_;
  RunOptions options_;
  Inputs inputs_;
  Inputs resized_;
  Request call_;
  Verifier* verifier_ = nullptr;
  std::unique_ptr<VerifySample> sample_;
};

}  // namespace ortlane
