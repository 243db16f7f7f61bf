// What rewriting does to a model's structure, where answers cannot show it.

#include "passes/pipeline.h"

#include "core/text.h"
#include "onnx/graph_io.h"
#include "support/fixture.h"
#include "support/model_writer.h"
#include "weights/sources.h"

namespace ortlane::testing {
namespace {

/// Each message has a field that ONNX does not know.
std::string model_with_unknown_fields() {
  const auto unknown = [](const char* text) { return bytes_field(999, text); };
  return unknown("in the model") +
         model_proto(unknown("in the graph") +
                     node("MatMul", {"x", "w"}, "p", unknown("in a node")) +
                     node("Add", {"p", "b"}, "s") + node("Gelu", {"s"}, "y") +
                     initializer("w", DType::float32, {32, 32}, embedded(floats({32, 32}))) +
                     initializer("b", DType::float32, {32},
                                 embedded(floats({32})) + unknown("in a tensor")) +
                     shaped_input("x", DType::float32, {-1, 32}) + output("y"));
}

TEST(Rewrite, KeepsUnknownFields) {
  const std::string model = model_with_unknown_fields();
  Structure structure = parse_model(ModelSource::from_bytes(model)).structure;
  const Options options{.precision = Precision::fp16, .rewrites = {{"all", true}}};
  ASSERT_TRUE(rewrite_model(structure, options).in_half);
  for (const char* text : {"in the model", "in the graph", "in a node", "in a tensor"}) {
    EXPECT_NE(structure.skeleton.find(bytes_field(999, text)), std::string::npos) << text;
  }
}

TEST(Rewrite, FusionsReadNoWeight) {
  const std::string model = model_with_unknown_fields();
  Structure structure = parse_model(ModelSource::from_bytes(model)).structure;
  structure.weights.at(0).offset = model.size();
  EXPECT_TRUE(
      rewrite_model(structure, {.rewrites = {{"all", true}}}).counts.contains("layer_norm"));
  EXPECT_THROW(rewrite_model(structure, {.precision = Precision::fp16}), WeightError);
}

TEST(Rewrite, LeavesAModelAloneForTensorRtOrWhereNothingMatches) {
  const std::string model = model_with_unknown_fields();
  const Structure written = parse_model(ModelSource::from_bytes(model)).structure;
  for (const Options& options :
       {Options{.provider = "tensorrt", .precision = Precision::fp16, .rewrites = {{"all", true}}},
        Options{.rewrites = {{"all", true}}}}) {
    Structure structure = written;
    EXPECT_FALSE(rewrite_model(structure, options).changed);
    EXPECT_EQ(structure.skeleton, written.skeleton);
  }
}

/// The operators that become float16, in a graph that leads from one product `a` to another of `b`.
/// The CPU cannot show that, since it computes most of them in float32 anyway.
std::string converted_between_products(const std::string& nodes) {
  const std::string model = model_proto(
      node("MatMul", {"x", "w"}, "a") + nodes + node("MatMul", {"b", "w"}, "y") +
      initializer("w", DType::float32, {4, 4}, embedded(floats({4, 4}))) + input("x") +
      input("given") + input("count", DType::int64) + input("bytes", DType::uint8) + output("y"));
  Structure structure = parse_model(ModelSource::from_bytes(model)).structure;
  rewrite_model(structure, {.precision = Precision::fp16});
  std::vector<std::string> converted;
  const auto graph = onnx::try_import_graph(structure);
  for (const ir::Node& each : graph->main.nodes) {
    if (each.op != "Cast" && (*graph)[each.output()].name.starts_with("ortlane"))
      converted.push_back(each.op);
  }
  return join(converted, " ");
}

TEST(Rewrite, SensitiveOperatorsAndWhatTheyFeedStayInFloat32) {
  const auto to_float = integer_attribute("to", 1);
  const auto times_a = node("Mul", {"a", "t"}, "b");
  const std::pair<std::string, std::string_view> cases[] = {
      {node("Add", {"a", "given"}, "t") + node("Relu", {"t"}, "b"), "MatMul Add Relu MatMul"},
      {node("Add", {"a", "given"}, "t") + node("Softmax", {"t"}, "b"), "MatMul MatMul"},
      {node("Softmax", {"a"}, "b"), "MatMul Softmax MatMul"},
      {node("ReduceMean", {"a"}, "t") + times_a, "MatMul MatMul"},
      {node("Exp", {"a"}, "t") + times_a, "MatMul"},
      {node("Exp", {"a"}, "t") + node("Div", {"a", "t"}, "b"), "MatMul MatMul"},
      {node("Mul", {"a", "a"}, "b"), "MatMul"},
      {node("Pow", {"a", "w"}, "t") + node("Sqrt", {"t"}, "b"), "MatMul MatMul"},
      {node("Pow", {"a", "w"}, "p") + node("Tanh", {"p"}, "t") + times_a, "MatMul Mul MatMul"},
      {node("Cast", {"count"}, "t", to_float) + times_a, "MatMul"},
      {node("Cast", {"bytes"}, "t", to_float) + times_a, "MatMul Mul MatMul"},
      {node("DequantizeLinear", {"bytes", "given"}, "b") + output("a"), "MatMul"}};
  for (std::size_t index = 0; index < std::size(cases); ++index) {
    EXPECT_EQ(converted_between_products(cases[index].first), cases[index].second) << index;
  }
}

TEST(Rewrite, SurvivesAnyDamagedByte) {
  const std::string model = model_with_unknown_fields();
  const Structure whole = parse_model(ModelSource::from_bytes(model)).structure;
  int rewritten = 0;
  for (std::size_t at = 0; at < whole.skeleton.size(); ++at) {
    Structure damaged = whole;
    damaged.skeleton[at] = static_cast<char>(damaged.skeleton[at] ^ (1U << (at % 8)));
    try {
      const Options options{.precision = Precision::fp16, .rewrites = {{"all", true}}};
      rewritten += rewrite_model(damaged, options).changed ? 1 : 0;
    } catch (const Error& failure) {
      EXPECT_EQ(failure.code(), ErrorCode::invalid_model) << failure.what();
    }
  }
  EXPECT_GT(rewritten, 100);
}

}  // namespace
}  // namespace ortlane::testing
