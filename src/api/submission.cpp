#include "api/submission.h"

#include <algorithm>

namespace ortlane {

Outputs name_outputs(const Signature& signature, const Request& request,
                     std::vector<Value> values) {
  std::vector<Output> outputs;
  outputs.reserve(values.size());
  for (std::size_t index = 0; index < values.size(); ++index) {
    outputs.push_back(
        {signature.outputs[request.fetches[index].port].name, std::move(values[index])});
  }
  return Outputs(std::move(outputs));
}

void Submission::enter(AdmissionControl& admission, WhenFull when_full) {
  call_.wait_limit.counted = &counted_.emplace(admission.request_counts());
  ticket_ = admission.enter(options_.when_full.value_or(when_full), call_.wait_limit);
  // It belongs to the calling thread.
  call_.wait_limit.interrupted = nullptr;
  options_.interrupted = nullptr;
}

void Submission::keep_inputs(const TensorCopier& copier, Reading reading) {
  inputs_.reserve(call_.feeds.size());
  // The last feeds may be resized frames, which the submission owns already.
  for (const Input*& feed : std::span(call_.feeds).first(call_.feeds.size() - resized_.size())) {
    if (feed == nullptr) continue;
    // An operator may update it in place, and the caller must leave that buffer alone anyway.
    const auto written = std::ranges::find_if(call_.fetches, [&](const Fetch& fetch) {
      return fetch.into != nullptr && is_same_buffer(feed, *fetch.into);
    });
    if (written != call_.fetches.end()) {
      feed = &inputs_.emplace_back(feed->name(), *written->into);
      continue;
    }
    feed = &inputs_.emplace_back(
        reading == Reading::in_place ? *feed : copier.snapshot(*feed, call_.stream));
  }
}

void Submission::offer_to(Verifier& verifier) {
  verifier_ = &verifier;
  sample_ = verifier.pick(call_);
  if (sample_) call_.plans_used = &sample_->plans_used;
}

std::vector<Value> Submission::results_from(std::vector<Value> values) {
  return sample_ ? verifier_->settle(*sample_, std::move(values)) : std::move(values);
}

Outputs Submission::conclude(Result result) {
  try {
    if (const auto* failure = std::get_if<std::exception_ptr>(&result)) {
      std::rethrow_exception(*failure);
    }
    return name_outputs(signature_, call_, results_from(std::get<0>(std::move(result))));
  } catch (const std::exception&) {
    failures_.add();
    throw;
  }
}

}  // namespace ortlane
