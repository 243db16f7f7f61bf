#pragma once

#include <map>
#include <string>

#include "core/samples.h"
#include "ortlane/model.h"
#include "runtime/baselines.h"

namespace ortlane {

Signature signature_of(const Model& model);

/// Lets the inputs of preprocessors, such as pixels and bit masks, have any value. `ours` is a
/// loaded model's signature, and `published` its file's.
InputPolicy input_policy(const Signature& ours, const Signature& published,
                         std::int64_t max_integer);

/// Runs a model's file as published, on the inputs of a model that was loaded from it with options.
class Baseline {
 public:
  /// `run` takes the file's own inputs, which `published` lists. `ours` was loaded with `options`.
  Baseline(RunFunction run, Signature published, const Model& ours, Options options);

  const Signature& published() const { return published_; }
  /// If the file fixes the batch size and `max_batch` has opened it, this runs batch after batch.
  Outputs answer(const Inputs& ours) const;

 private:
  Outputs in_one_run(const Inputs& ours) const;
  Outputs in_fixed_batches(const Inputs& ours, std::int64_t rows) const;

  RunFunction run_;
  Signature published_;
  Options options_;
  std::map<std::string, int> axes_;
  std::int64_t fixed_rows_ = 0;
};

}  // namespace ortlane
