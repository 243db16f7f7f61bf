#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ortlane/model.h"
#include "tools/race.h"

namespace ortlane {

/// One model, loaded by ortlane and by stock ONNX Runtime on the same device.
class Bench {
 public:
  /// `model` is `file`, loaded with `options`.
  Bench(Model model, std::filesystem::path file, Options options);

  const Model& model() const { return model_; }
  /// Null for the CPU.
  Device* device() const { return device_; }
  /// Why a rival is missing, or was set up differently.
  const std::vector<std::string>& notes() const { return notes_; }

  /// `count` sets of generated values for each entry of `shapes`, the shapes in rotation, with the
  /// plain rival's answers. A `count` of 0 chooses.
  std::vector<Sample> samples(const std::vector<Shapes>& shapes, std::int64_t max_integer = 1,
                              std::size_t count = 0) const;
  /// The same samples for `plain` and `expert`, which need other inputs than ours only where the
  /// model has `preprocess` or `constants`.
  std::vector<Sample> for_rivals(std::span<const Sample> samples) const;

  CallCase ours(std::span<const Sample> samples) const;
  CallCase plain(std::span<const Sample> samples) const;
  /// For samples of one shape, on a GPU, if ONNX Runtime can capture the model. Where it needs
  /// fixed dimensions for that, our model is loaded again with the same, unless it batches or pads.
  /// So call this first.
  std::optional<CallCase> expert(std::span<const Sample> samples);

 private:
  Outputs plain_answer(const Inputs& ours) const;

  std::filesystem::path file_;
  Options options_;
  Model model_;
  Device* device_ = nullptr;
  Signature published_;  ///< The file's own.
  RunFunction plain_;
  std::vector<std::string> notes_;
};

}  // namespace ortlane
