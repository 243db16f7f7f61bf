#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "core/benchmark.h"
#include "core/compare.h"
#include "ortlane/model.h"
#include "runtime/baselines.h"

namespace ortlane {

/// What the command line asks of every part of the suite.
struct Setup {
  std::filesystem::path folder;
  std::string device_name;
  Device* device = nullptr;  ///< Null for the CPU.
  /// For trying a setting on all of ortlane's models.
  std::vector<std::pair<std::string, std::string>> extra_options{};
  bool quick = false;
  int stride = 1;  ///< Between the batch sizes of a sweep.

  /// Quick runs show that a part works and that its answers are right. Their times mean nothing.
  template <class T>
  T scaled(const T& full, const T& when_quick) const {
    return quick ? when_quick : full;
  }
  /// For each case.
  Seconds time() const { return Seconds(scaled(1.0, 0.05)); }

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
};

/// Prints a line at once.
void print_line(const std::string& text);

/// A model with its small and its large case.
struct Workload {
  std::string model;
  Shapes small;
  Shapes large;
  double lone_target = 0;  ///< Against plain, for one caller of the small case.
};

/// The inputs of minilm and bert, and of ocr.
Shapes tokens(std::int64_t batch, std::int64_t length);
Shapes line(std::int64_t batch, std::int64_t width);

/// The four models that have targets.
std::vector<Workload> core_workloads();
/// Also the models of `models.py large`.
std::vector<Workload> all_workloads();

}  // namespace ortlane
