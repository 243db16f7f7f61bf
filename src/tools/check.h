#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "device/device.h"
#include "ortlane/model.h"
#include "tools/examples.h"

namespace ortlane {

struct CheckedOutput {
  std::string name;
  double tolerance = 0;
  /// The baseline itself answers the same inputs in two ways, so there is nothing to compare.
  bool random = false;
  /// With fp16: the largest `relative_error` against plain ONNX Runtime in float32.
  std::optional<double> precision_cost{};
};

struct CheckedPath {
  std::string name;
  bool ran = false;
  std::string detail{};   ///< What the path did, or why it did not run.
  std::string failure{};  ///< The error that ended the path.
  std::string tier{};     ///< The highest that served a call: "eager", "captured" or "compiled".
  std::uint64_t calls = 0;
  std::uint64_t replays = 0;
  std::uint64_t eager_runs = 0;
  /// For each output, its largest `relative_error`, if it was compared.
  std::vector<std::optional<double>> errors{};

  bool compared_anything() const;
};

struct CheckResult {
  std::vector<Shapes> shapes;
  std::vector<CheckedOutput> outputs;
  std::vector<CheckedPath> paths;
  std::vector<std::string> notes;
  Report report;

  /// Whether the path failed, or gave a wrong answer.
  bool is_wrong(const CheckedPath& path) const;
  /// Whether answers were compared, and no path is wrong.
  bool agrees() const;
};

/// Whether the model computes in float16 where its file has float32.
inline bool is_converted(const Report& report) { return report.precision == "fp16"; }

struct CheckSubject {
  std::filesystem::path file;
  Options options;
  Model model;  ///< `file`, loaded with `options`.
                /// Loads the file again with other options.
  std::function<Model(const Options&)> load;
  /// For tests: a device that ONNX Runtime cannot use. Plain runs are then on the CPU.
  Device* simulated_device = nullptr;
};

/// Compares each path that the options switch on with plain ONNX Runtime. `starting` receives the
/// name of each path before it runs.
CheckResult check_paths(const CheckSubject& subject, InputSpec spec,
                        const std::function<void(std::string_view)>& starting = {});

}  // namespace ortlane
