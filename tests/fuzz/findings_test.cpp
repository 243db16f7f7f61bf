// One test for each fault that fuzzing has found.

#include "cache/cache.h"
#include "io/formats.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

using namespace std::string_literals;

TEST(Findings, AStringThatNumPyWouldShortenIsNotSaved) {
  for (const std::string& text : {"a\0"s, "\xff\0"s}) {
    const std::vector<std::string> texts{"a\0b"s, text};
    EXPECT_TRUE(fails(kInvalid, {"[1]", "zero byte"},
                      [&] { io::encode_npy(Tensor::copy_of(TensorView(texts, {2}))); }));
  }
}

TEST(Findings, ACachedFileThatWouldOpenUnderAnotherNameIsAMiss) {
  const TemporaryFolder folder;
  const Cache cache({.cache_dir = folder / "cache"});
  ASSERT_TRUE(store_files(cache, "whole", {{"a.engine", "content"}}));
  ASSERT_TRUE(store_files(cache, "cut", {{"a\0.engine"s, "content"}}));
  EXPECT_EQ(find_files(cache, "whole").size(), 1U);
  EXPECT_TRUE(find_files(cache, "cut").empty());
}

}  // namespace
}  // namespace ortlane::testing
