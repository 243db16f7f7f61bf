// The targets of `make fuzz`, briefly, and with the same inputs on every run.

#include <set>

#include "core/text.h"
#include "fuzz/mutator.h"
#include "fuzz/targets.h"
#include "platform/file.h"
#include "support/fixture.h"

namespace ortlane::fuzz {
namespace {

std::vector<std::string> seeds_of(const Target& target) {
  const std::filesystem::directory_iterator folder(testing::built_file("fuzz-seeds") / target.name);
  std::vector<std::string> seeds;
  for (const auto& file : std::set<std::filesystem::path>(begin(folder), end(folder))) {
    seeds.push_back(platform::read_file(file));
  }
  return seeds;
}

class Fuzz : public ::testing::TestWithParam<Target> {};

TEST_P(Fuzz, ChangedFilesAreReadOrRefused) {
  const Target& target = GetParam();
  const auto seeds = seeds_of(target);
  ASSERT_FALSE(seeds.empty());
  Mutator mutator(1);
  constexpr int kTrials = 1000;
  int accepted = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::string input = seeds[trial % seeds.size()];
    // A seed that is refused would keep every change to it from the code behind the refusal.
    if (trial < std::ssize(seeds)) {
      ASSERT_TRUE(target.run(input)) << quote(input);
    }
    for (auto left = 1 + mutator.below(3); left > 0; --left) {
      const std::string& donor = seeds[mutator.below(seeds.size())];
      input = target.takes_protobuf && trial % 4 != 0 ? mutator.change_field(input, donor)
                                                      : mutator.change_bytes(input, donor);
    }
    ASSERT_NO_THROW(accepted += target.run(input) ? 1 : 0) << quote(input);
  }
  EXPECT_GT(accepted, kTrials / 50);
  EXPECT_LT(accepted, kTrials);
}

INSTANTIATE_TEST_SUITE_P(, Fuzz, ::testing::ValuesIn(kTargets),
                         [](const auto& each) { return std::string(each.param.name); });

}  // namespace
}  // namespace ortlane::fuzz
