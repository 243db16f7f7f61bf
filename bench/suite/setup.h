#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/benchmark.h"
#include "core/compare.h"
#include "ortlane/model.h"
#include "runtime/baselines.h"
#include "tools/bench.h"

namespace ortlane {

/// A model with its small and its large case, and their targets.
struct Workload {
  std::string model;
  Shapes small;
  Shapes large;
  double expert_target = 0;  ///< To the expert, for one caller of the small case.
  double large_target = 0;   ///< To plain, for eight callers of the large case.
};

/// What the command line asks of every part of the suite.
struct Setup {
  std::filesystem::path folder;
  std::string device_name;
  Device* device = nullptr;  ///< Null for the CPU.
  /// For trying a setting on all of ortlane's models.
  std::vector<std::pair<std::string, std::string>> extra_options{};
  bool quick = false;
  int stride = 1;  ///< Between the batch sizes of a sweep.
  double seconds = 1;
  std::set<std::string> only{};  ///< The models of `workloads`. Empty for all.

  /// Quick runs show that a part works and that its answers are right. Their times mean nothing.
  template <class T>
  T scaled(const T& full, const T& when_quick) const {
    return quick ? when_quick : full;
  }
  /// For each case.
  Seconds time() const { return Seconds(scaled(seconds, 0.05)); }

  /// Plain ONNX Runtime uses TF32 on a GPU, whatever the extra options ask of ortlane.
  Tolerance tolerance() const {
    if (options().precision == Precision::fp16) return Tolerance::for_precision("fp16");
    return Tolerance::for_precision(device != nullptr ? "tf32" : "fp32");
  }

  std::filesystem::path file(const std::string& model) const { return folder / (model + ".onnx"); }
  /// A case's options, with the device and the extra ones. Where it has no batching, they add none.
  Options options(Options wanted = {}) const;
  Model load(const std::string& model, const Options& wanted = {}) const;
  RunFunction plain(const std::string& model) const;
  /// Throws if `only` names a model that has no workload.
  std::vector<Workload> workloads() const;
};

/// Prints a line at once.
void print_line(const std::string& text);

/// The inputs of minilm and bert, and of ocr.
Shapes tokens(std::int64_t batch, std::int64_t length);
Shapes line(std::int64_t batch, std::int64_t width);

/// ortlane's case, once the best tier serves every shape of `samples`.
CallCase warmed_up(const Bench& bench, std::span<const Sample> samples);

}  // namespace ortlane
