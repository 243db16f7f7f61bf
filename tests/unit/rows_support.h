#pragma once

#include <string>
#include <vector>

#include "batching/proof/find_layout.h"
#include "exec/executor.h"
#include "exec/stages.h"
#include "runtime/providers.h"
#include "support/fixture.h"
#include "support/published.h"

namespace ortlane::testing {

/// A model of tests/rows/cases.py.
inline std::filesystem::path row_model(const std::string& name) {
  return built_file("test-models/rows/" + name + ".onnx");
}

/// One model on the CPU, as the parts that a load puts together.
struct Opened {
  explicit Opened(const std::filesystem::path& file, Options wanted = {})
      : options(std::move(wanted)) {
    options.threads = 1;
    const auto budget = std::make_shared<MemoryBudget>(nullptr, 0);
    Report report;
    auto stage =
        load_stage(cpu_provider(options), ModelSource::from_file(file), budget, options, report);
    stage_graph = StageGraph::of({std::shared_ptr<Stage>(), stage.get()});  // The runner owns it.
    runner = host_executor(std::move(stage), budget, options);
  }

  RowLayout layout() { return find_row_layout(stage_graph, *runner, options, notices); }
  std::vector<PaddedDimension> padding(const RowLayout* rows = nullptr) {
    return find_padded_dimensions(stage_graph, options, rows, notices);
  }

  Options options;
  StageGraph stage_graph;
  std::unique_ptr<Runner> runner;
  std::vector<std::string> notices;
};

/// Such as "0 - 1 -> 0 ! x4": the feeds' axes, the outputs', and a fixed size. A dash is no rows,
/// and "!" is an output that cannot be split.
inline std::string spell(const RowLayout& layout) {
  std::string text;
  for (const auto& axis : layout.feeds) text += (axis ? std::to_string(*axis) : "-") + " ";
  text += "->";
  for (std::size_t index = 0; index < layout.outputs.size(); ++index) {
    const auto& axis = layout.outputs[index];
    text += " " + (layout.unsplittable[index] ? "!" : axis ? std::to_string(*axis) : "-");
  }
  return layout.fixed_rows > 0 ? text + " x" + std::to_string(layout.fixed_rows) : text;
}

}  // namespace ortlane::testing
