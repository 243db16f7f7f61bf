#include <numeric>

#include "onnx/structure.h"
#include "platform/file.h"
#include "support/fixture.h"
#include "support/model_writer.h"
#include "weights/chunks.h"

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

TEST(Structure, NestingIsRefusedWhereProtobufWouldStop) {
  std::string graph;
  const auto nest = [&] { graph = node("If", {}, "y", graph_attribute("then_branch", graph)); };
  for (int depth = 0; depth < 32; ++depth) nest();
  EXPECT_NO_THROW(parse(model_proto(graph), {}));
  nest();
  EXPECT_TRUE(fails(ErrorCode::invalid_model, {"nested more than 32"},
                    [&] { parse(model_proto(graph), {}); }));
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
