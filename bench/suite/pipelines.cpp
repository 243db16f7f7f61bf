#include <cmath>

#include "call_set.h"
#include "core/samples.h"
#include "core/text.h"
#include "ortlane/pipeline.h"
#include "parts.h"

namespace ortlane {
namespace {

Model chain(const Setup& setup, const std::vector<std::string>& models) {
  std::vector<Model> loaded;
  for (const std::string& model : models) loaded.push_back(setup.load(model));
  Options shared = setup.options();
  shared.device = Options().device;  // That is the models' to say.
  return Pipeline(loaded, shared);
}

void large_intermediate(const Setup& setup, Table& table) {
  constexpr std::int64_t kWidth = 4096;
  const Tensor x = random_tensor(DType::float32, {setup.scaled(7, 2), kWidth, 1}, 1);
  // Each row has a level of its own, which its sum shows.
  for (std::size_t at = 0; at < x.size(); ++at) {
    x.values<float>()[at] += 1 + std::floor(static_cast<float>(at) / kWidth);
  }
  const Inputs pool{{"x", x}};
  const RunFunction two_runs = [spread = setup.plain("spread"),
                                total = setup.plain("total")](const Inputs& inputs) {
    return total({{"table", spread(inputs)["table"]}});
  };
  const ExpectedOutputs expected_rows = expected_outputs(setup, two_runs, pool);
  const CallSet call_set = make_call_set(pool, expected_rows);

  const Model both = chain(setup, {"spread", "total"});
  both.warm_up(call_set.calls[0]);
  const auto results = benchmark_throughput(
      {calling("two plain runs", two_runs, call_set), calling("ortlane", both, call_set)},
      setup.time());
  table.row("A 64 MiB intermediate reduced to 4 bytes", results[0], results[1], 5);
  if (setup.device == nullptr) return;
  Table::fact(
      format("Bytes downloaded for each such call: {}. Target 4", results[1].bytes_downloaded),
      results[1].bytes_downloaded == 4);
}

void small_stages(const Setup& setup, Table& table) {
  constexpr std::size_t kRows = 16;
  const Inputs pool{{"x0", random_tensor(DType::float16, {4 * kRows, 256}, 1)}};
  const ExpectedOutputs expected_rows =
      expected_outputs(setup, setup.plain("stages_merged"), pool, kRows);
  const CallSet call_set = make_call_set(pool, expected_rows, kRows);

  const Model merged = setup.load("stages_merged");
  const Model chained = chain(setup, {"stage0", "stage1", "stage2"});
  merged.warm_up(call_set.calls[0]);
  chained.warm_up(call_set.calls[0]);
  const auto results = benchmark_throughput(
      {calling("ortlane, merged", merged, call_set), calling("ortlane", chained, call_set)},
      setup.time());
  table.row("Three small stages, batch 16", results[0], results[1], 1 / 1.1);
}

}  // namespace

void bench_pipelines(const Setup& setup, Table& table) {
  large_intermediate(setup, table);
  small_stages(setup, table);
}

}  // namespace ortlane
