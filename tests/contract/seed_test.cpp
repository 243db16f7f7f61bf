// The option `seed` on every device. tests/python/test_seed.py covers each operator that draws.

#include "support/fixture.h"

namespace ortlane::testing {
namespace {

TEST_P(Contract, ASeedRepeatsALoadsNoiseThroughTheCache) {
  const auto source = ModelSource::from_file(model_file("noisy_conv"));
  std::vector<Inputs> calls;
  for (const std::int64_t size : {8, 9, 10, 11, 8, 8, 8, 8}) {
    calls.push_back({{"x", zero_tensor(kFloat, {1, 16, size, size})}});
  }
  const auto answers = [&](std::uint64_t seed) {
    const Model model = load(source, {.seed = seed});
    std::vector<Outputs> all;
    all.reserve(calls.size());
    for (const Inputs& inputs : calls) all.push_back(model.run(inputs));
    // Timing would choose between the fallback session's generators and the usual one's.
    EXPECT_FALSE(model.report().rewrites.contains("cold_shapes"));
    return all;
  };
  const auto first = answers(1);
  const auto other = answers(2);
  const auto again = answers(1);
  for (std::size_t call = 0; call < calls.size(); ++call) {
    EXPECT_TRUE(same(again[call], first[call]));
    EXPECT_FALSE(same(other[call], first[call]));
  }
  EXPECT_FALSE(same(first[6], first[7]));
  EXPECT_EQ(load(source).report().rewrites.contains("cold_shapes"), on_gpu());
}

TEST(Seed, CannotReachTheNodesOfAnOrtFile) {
  EXPECT_TRUE(fails(ErrorCode::unsupported, {".ort file", "seed"}, [] {
    Model::load(built_file("test-models/affine.ort"), {.device = "cpu", .seed = 1});
  }));
}

}  // namespace
}  // namespace ortlane::testing
