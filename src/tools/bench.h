#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "core/benchmark.h"
#include "core/compare.h"
#include "core/samples.h"
#include "ortlane/model.h"
#include "runtime/baselines.h"
#include "tools/baseline.h"

namespace ortlane {

/// A way to run a model, and the calls to time it on.
struct CallCase {
  std::string name;
  RunFunction run;
  std::span<const Sample> samples;  ///< Used in rotation, so that consecutive calls differ.
  Tolerance tolerance{};
};

struct CallSettings {
  int callers = 1;
  Seconds time{1};  ///< For each case.
  /// Instead of running for `time`, runs each sample exactly once, with no warm-up.
  bool each_once = false;
};

/// Times the cases with `benchmark_interleaved`. It checks some elements of every answer, and all
/// elements of each caller's last answer in a round.
std::vector<BenchResult> benchmark_calls(const std::vector<CallCase>& cases,
                                         const CallSettings& settings);

/// How many samples to make for each entry of `shapes`. It is odd, so that callers do not repeat
/// one sample.
inline std::size_t samples_for_each(const std::vector<Shapes>& shapes) {
  return shapes.size() > 1 ? 3 : 7;
}

/// A model or a pipeline, loaded by ortlane and by stock ONNX Runtime on the same device.
class Bench {
 public:
  /// `model` is `file`, loaded with `options`.
  Bench(Model model, const std::filesystem::path& file, Options options)
      : Bench(std::vector{file}, std::move(model), std::move(options)) {}
  /// The same for one file or more, of which `model` is then the pipeline.
  Bench(std::vector<std::filesystem::path> files, Model model, Options options);

  const Model& model() const { return model_; }
  /// Null for the CPU.
  Device* device() const { return device_; }
  /// Why a baseline is missing, or was set up differently.
  const std::vector<std::string>& notes() const { return notes_; }

  /// Plain ONNX Runtime's answers to our calls.
  Baseline baseline() const { return {plain_, published_, model_, options_}; }
  /// `count` generated samples for each entry of `shapes`, with the shapes in rotation and plain
  /// ONNX Runtime's outputs. A `count` of 0 picks a default.
  std::vector<Sample> samples(const std::vector<Shapes>& shapes, std::int64_t max_integer = 1,
                              std::size_t count = 0) const;
  /// The same samples for `plain` and `expert`, which need other inputs than ours only where the
  /// model has `preprocess` or `constants`.
  std::vector<Sample> for_baselines(std::span<const Sample> samples) const;

  CallCase ours(std::span<const Sample> samples) const;
  CallCase plain(std::span<const Sample> samples) const;
  /// The baseline that uses ONNX Runtime's own CUDA graph: only on a GPU, for one model, and for
  /// samples of one shape. If it needs fixed dimensions, ortlane's model is loaded again with the
  /// same ones, unless that model batches or pads. So call this before `ours`.
  std::optional<CallCase> expert(std::span<const Sample> samples);

 private:
  Inputs inputs_for_baselines(const Inputs& ours) const;

  std::vector<std::filesystem::path> files_;
  Options options_;
  Model model_;
  Device* device_ = nullptr;
  Signature published_;  ///< The signature of the files, without options.
  RunFunction plain_;
  std::vector<std::string> notes_;
};

}  // namespace ortlane
