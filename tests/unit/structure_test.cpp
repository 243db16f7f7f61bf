#include "onnx/structure.h"

#include <numeric>
#include <random>

#include "platform/files.h"
#include "support/fixture.h"
#include "support/model_writer.h"
#include "weights/byte_order.h"

namespace ortlane::testing {
namespace {

Structure parse(const std::string& model, const std::string& data) {
  const auto file = std::make_shared<const DataFile>(std::string_view(data));
  return read_structure(
      std::make_shared<const DataFile>(std::string_view(model)), 0,
      [&](const std::string&) { return std::shared_ptr(file); }, Subgraphs::lift_weights);
}

TEST(Structure, LeavesTheWeightsWhereTheyAre) {
  const std::string model = platform::read_file(model_file("convolutions"));
  const Structure structure = parse(model, {});
  EXPECT_EQ(structure.weights.size(), 6U);
  EXPECT_EQ(structure.weight_bytes(), 6U * 16 * 16 * 9 * 4);
  EXPECT_LT(structure.skeleton.size(), 2000U);
}

TEST(Structure, DamageGivesAnErrorOrRangesThatExist) {
  const std::string data(20'000, '\0');
  const auto branch =
      initializer("w", DType::float32, {300}, embedded(floats({300}))) + node("Neg", {"w"}, "a");
  std::vector<std::string> seeds{
      model_proto(node("If", {"f"}, "y", graph_attribute("then_branch", branch)))};
  for (const char* name : {"external", "if_in_function", "loop", "ragged"}) {
    seeds.push_back(platform::read_file(model_file(name)));
  }
  std::mt19937 random(1);
  int accepted = 0;
  constexpr int kTrials = 20'000;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string model = seeds[trial % seeds.size()];
    for (auto edits = 1 + random() % 3; edits > 0 && !model.empty(); --edits) {
      const std::size_t at = random() % std::min<std::size_t>(model.size(), 1 + random() % 600);
      switch (random() % 4) {
        case 0: model.erase(at, random() % 8); break;
        case 1: model.insert(at, std::string(1 + random() % 10, '\xff')); break;
        default: model[at] = static_cast<char>(random());
      }
    }
    try {
      const Structure structure = parse(model, data);
      for (const Weight& weight : structure.weights) {
        ASSERT_LE(weight.offset + weight.bytes, weight.file->size());
      }
      ASSERT_LE(structure.skeleton.size(), 2 * model.size() + data.size());
      ++accepted;
    } catch (const Error& error) {
      ASSERT_NE(error.code(), ErrorCode::runtime) << error.what();
    }
  }
  EXPECT_GT(accepted, kTrials / 20);
  EXPECT_LT(accepted, kTrials);
}

TEST(Structure, DeepNestingIsRefused) {
  std::string graph;
  for (int depth = 0; depth < 300; ++depth)
    graph = node("If", {}, "y", graph_attribute("then_branch", graph));
  EXPECT_TRUE(fails(ErrorCode::invalid_model, {"nested"}, [&] { parse(model_proto(graph), {}); }));
}

TEST(ByteOrder, ABigEndianHostReversesEachElement) {
  const std::vector<std::pair<DType, int>> widths{
      {DType::int4, 1},    {DType::uint8, 1}, {DType::float16, 2},   {DType::bfloat16, 2},
      {DType::float32, 4}, {DType::int64, 8}, {DType::complex64, 4}, {DType::complex128, 8}};
  for (const auto& [dtype, width] : widths) {
    std::vector<unsigned char> bytes(32);
    std::iota(bytes.begin(), bytes.end(), 0);
    to_host_order(std::as_writable_bytes(std::span(bytes)), dtype, std::endian::little);
    to_host_order(std::as_writable_bytes(std::span(bytes)), dtype, std::endian::big);
    for (int at = 0; at < 32; ++at) ASSERT_EQ(bytes[at], at ^ (width - 1)) << to_string(dtype);
  }
}

}  // namespace
}  // namespace ortlane::testing
