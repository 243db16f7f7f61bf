// The IR against ONNX Runtime, and each pass by its printed graph. `ORTLANE_ZOO` names a folder of
// further models to check.

#include <algorithm>
#include <cmath>
#include <iostream>

#include "core/compare.h"
#include "core/errors.h"
#include "core/samples.h"
#include "core/text.h"
#include "onnx/graph_io.h"
#include "passes/passes.h"
#include "passes/pipeline.h"
#include "runtime/baselines.h"
#include "support/model_writer.h"
#include "support/published.h"
#include "weights/sources.h"

namespace ortlane::testing {
namespace {

std::vector<std::filesystem::path> onnx_files(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == ".onnx") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

/// Holds inferred types against the tensors of one run. The first sight of a symbol gives its size.
class TypeChecker {
 public:
  /// Empty if they agree.
  std::string compare(const ir::ValueInfo& info, const Tensor& real) {
    if (info.dtype != DType::undefined && info.dtype != real.dtype()) return "the type";
    if (!info.shape) return {};
    ++shapes;
    if (info.rank() != real.shape().size()) return "the rank";
    for (std::size_t axis = 0; axis < info.rank(); ++axis) {
      if (!can_be((*info.shape)[axis], real.shape()[axis])) return format("axis {}", axis);
    }
    for (std::size_t at = 0; info.elements && real.dtype() == DType::int64 && at < real.size();
         ++at) {
      const auto& exact = info.elements->at(at).exact;
      if (exact && !can_be(*exact, real.values<std::int64_t>()[at])) return "an element";
    }
    const bool has_float = info.number && real.dtype() == kFloat && !std::isnan(*info.number);
    return has_float && *info.number != real.values<float>()[0] ? "the number" : "";
  }

  int shapes = 0;

 private:
  bool can_be(const ir::SymDim& size, std::int64_t real) {
    std::int64_t known = size.factor();
    std::vector<std::pair<std::uint64_t, std::int64_t>> open;  // With what is added to each.
    for (const ir::SymDim::Symbol& symbol : size.symbols()) {
      std::int64_t sum = symbol.offset;
      const std::size_t before = open.size();
      for (const std::uint64_t each : symbol.unknowns) {
        if (sizes_.contains(each)) sum += sizes_[each];
        if (!sizes_.contains(each)) open.emplace_back(each, 0);
      }
      if (open.size() == before) known *= sum;
      if (open.size() > before) open.back().second = sum;
    }
    if (open.empty() || known == 0) return known == real;
    if (real % known != 0) return false;
    return open.size() > 1 || (sizes_[open[0].first] = real / known - open[0].second) >= 0;
  }

  std::map<std::uint64_t, std::int64_t> sizes_{{0, 0}};
};

/// Open first axes have `rows`. Other open axes have `size`, and twice that for a sum of lengths.
Inputs made_up_inputs(const Signature& signature, std::int64_t rows, std::int64_t size) {
  Inputs inputs;
  for (const Port& port : signature.inputs) {
    if (port.optional || port.kind != Value::Kind::tensor) continue;
    Shape shape;
    for (const auto& [fixed, name] : port.shape.value_or(std::vector<Dimension>())) {
      const bool is_sum = name.find('+') != std::string::npos || name.starts_with("total");
      const bool has_rows = shape.empty() || name.starts_with("batch");
      shape.push_back(fixed >= 0 ? fixed : has_rows ? rows : is_sum ? 2 * size : size);
    }
    inputs.emplace_back(port.name,
                        generate_input({}, port.dtype, shape, inputs.size(), {.min_integer = 1}));
  }
  return inputs;
}

struct IrCoverage {
  int models = 0;  ///< That ran.
  int values = 0;
  int shapes = 0;  ///< Of values whose rank was inferred.
};

RunFunction open_unoptimized(const Structure& structure) {
  const std::string bytes = structure.assemble(inline_data);
  return plain_baseline(ModelSource::from_bytes(bytes),
                        {.threads = 1, .optimization = Optimization::none}, nullptr);
}

void check_against_runtime(const std::filesystem::path& file, IrCoverage& coverage) {
  SCOPED_TRACE(file.string());
  const ModelSource source = ModelSource::from_file(file);
  Structure structure;
  Inputs inputs;
  std::optional<Outputs> wanted;
  try {
    structure = parse_model(source).structure;
    Signature signature;
    const auto plain = plain_baseline(source, {.threads = 1, .optimization = Optimization::none},
                                      nullptr, &signature);
    for (const auto& [rows, size] : {std::pair{2, 6}, {1, 6}, {1, 1}, {2, 64}, {1, 48}, {1, 512}}) {
      inputs = made_up_inputs(signature, rows, size);
      ignore_errors([&] { wanted = plain(inputs); });
      if (wanted) break;
    }
  } catch (const Error&) {
    return;  // ONNX Runtime does not take the model as it is.
  }
  if (!wanted) return;
  ++coverage.models;

  ir::Graph graph = onnx::import_graph(structure);
  verify(graph);
  bool draws = false;
  for_each_node(graph, [&](const ir::Node& node) { draws |= draws_random_numbers(node); });
  const Outputs again = open_unoptimized(onnx::export_graph(graph, structure))(inputs);
  ASSERT_EQ(again.size(), wanted->size());
  // The loader moves the weights of subgraphs, for which ONNX Runtime may then choose other
  // kernels.
  const Outputs loaded = open_unoptimized(structure)(inputs);
  for (const auto& [name, value] : again) {
    EXPECT_TRUE(draws || agree(value, wanted->value(name))) << name;
    EXPECT_TRUE(draws || relative_error(value, loaded.value(name)) == 0) << name;
  }

  ir::ShapeInference types(graph);
  types.set_declared_inputs();
  types.run();
  std::vector<ir::ValueId> inferred;
  for (const ir::Node& node : graph.main.nodes) {
    for (const ir::ValueId id : node.outputs) {
      coverage.values += id ? 1 : 0;
      if (!types[id].shape && types[id].dtype == DType::undefined) continue;
      inferred.push_back(id);
      if (!graph[id].is_output) graph.main.outputs.push_back({id});
    }
  }
  const Outputs all = open_unoptimized(onnx::export_graph(graph, structure))(inputs);
  TypeChecker checker;
  for (const Input& input : inputs)
    checker.compare(types[graph.find(input.name())], input.value().tensor());
  checker.shapes = 0;
  for (const ir::ValueId id : inferred) {
    const Value& real = all.value(graph[id].name);
    if (real.kind() != Value::Kind::tensor) continue;
    ASSERT_EQ(checker.compare(types[id], real.tensor()), "")
        << describe(graph, *graph[id].producer) << " gives " << describe(real.tensor().view());
  }
  coverage.shapes += checker.shapes;
}

IrCoverage check_folder(const std::filesystem::path& folder) {
  IrCoverage coverage;
  for (const auto& file : onnx_files(folder))
    EXPECT_NO_THROW(check_against_runtime(file, coverage)) << file;
  std::cout << format("{} models ran, and {} of their {} values have an inferred shape.\n",
                      coverage.models, coverage.shapes, coverage.values);
  return coverage;
}

TEST(Ir, InferenceAndRoundTripAgreeWithTheRuntime) {
  for (const std::string group : {"random", "accepted", "refused"}) {
    const IrCoverage coverage = check_folder(built_file("test-models/rows/" + group));
    EXPECT_GT(coverage.models, 50) << group;
    EXPECT_GT(coverage.shapes, coverage.values * 9 / 10) << group;
  }
}

TEST(Ir, InferenceAndRoundTripAgreeWithTheRuntimeOnTheZoo) {
  const auto folder = platform::environment("ORTLANE_ZOO");
  if (!folder) GTEST_SKIP() << "It needs ORTLANE_ZOO, a folder of exported models.";
  EXPECT_GT(check_folder(*folder).shapes, 0);
}

Structure structure_of(const std::string& graph) { return {model_proto(graph)}; }

TEST(Ir, SumsOfSizesAreFollowedAndEqualNamesAreNotEqualSizes) {
  const auto axis = integer_attribute("axis", 0);
  const Structure structure = structure_of(
      shaped_input("past", kFloat, {-1, 4}) + shaped_input("new", kFloat, {-1, 4}) +
      shaped_input("empty", kFloat, {-1, -1}) + node("Concat", {"past", "new"}, "a", axis) +
      node("Concat", {"new", "past"}, "b", axis) + node("Add", {"a", "b"}, "y") +
      node("Concat", {"empty", "y"}, "z", axis) + output("z"));
  EXPECT_EQ(passes::ModelEditor(structure).print(), R"(past: float32[s0,4]
new: float32[s1,4]
empty: float32[s2,s3]
a: float32[(s0+s1),4] = Concat<axis=0>(past, new)
b: float32[(s0+s1),4] = Concat<axis=0>(new, past)
y: float32[(s0+s1),4] = Add(a, b)
z: float32[s4,s5] = Concat<axis=0>(empty, y)
return z
)");
}

TEST(Ir, TheVerifierNamesWhatIsWrong) {
  const auto verified = [](const std::string& nodes) {
    return [=] { verify(onnx::import_graph(structure_of(input("x") + nodes + output("y")))); };
  };
  const ErrorCode code = ErrorCode::invalid_model;
  EXPECT_NO_THROW(verified(node("Neg", {"t"}, "y") + node("Neg", {"x"}, "t"))());
  EXPECT_TRUE(fails(code, {R"("t" is read)"}, verified(node("Neg", {"t"}, "y"))));
  EXPECT_TRUE(fails(code, {R"("y" is defined twice)"},
                    verified(node("Neg", {"x"}, "y") + node("Abs", {"x"}, "y"))));
  EXPECT_TRUE(fails(code, {"cycle"}, verified(node("Neg", {"t"}, "y") + node("Neg", {"y"}, "t"))));
}

/// Each file of tests/graph/passes is named for a pass, and has a graph and what the pass makes of
/// it.
TEST(Passes, GiveTheExpectedGraphs) {
  const auto files = onnx_files(built_file("test-models/rows/passes"));
  EXPECT_GE(files.size(), 6U);
  for (const auto& file : files) {
    const std::string pass = file.stem().string();
    Structure structure = parse_model(ModelSource::from_file(file)).structure;
    Options options{.rewrites = {{"all", false}}};
    if (pass == "fp16") options.precision = Precision::fp16;
    options.rewrites[pass] = true;
    rewrite_model(structure, options);
    for (const PassPhase phase : {PassPhase::main, PassPhase::fallback}) {
      PassResults results = run_passes(phase, structure, options);
      if (!results.changed_by.contains(pass)) continue;
      structure = std::move(*results.structure);
      break;
    }
    const std::string printed = passes::ModelEditor(structure).print();
    EXPECT_TRUE(printed == read_custom_metadata(DataFile(file)).at("expect")) << pass << " gives\n"
                                                                              << printed;
  }
}

}  // namespace
}  // namespace ortlane::testing
