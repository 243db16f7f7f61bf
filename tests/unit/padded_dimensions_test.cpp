#include "unit/rows_support.h"

namespace ortlane::testing {
namespace {

using AxisLists = std::vector<std::vector<int>>;

AssertionResult says_only(const Opened& model, std::initializer_list<std::string_view> notices) {
  const auto begins = [](const std::string& got, std::string_view start) {
    return got.starts_with(start);
  };
  if (std::ranges::equal(model.notices, notices, begins)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << ::testing::PrintToString(model.notices);
}

TEST(PaddedDimensions, AMaskedModelIsExact) {
  Opened model(published("minilm"), {.pad = {{"sequence_length", {16, 8, 16}}}});
  const PaddedDimension dimension = model.padding().at(0);
  EXPECT_EQ(dimension.sizes, (Shape{8, 16}));
  EXPECT_EQ(dimension.feeds, (AxisLists{{1}, {1}, {1}}));
  EXPECT_EQ(dimension.outputs, (AxisLists{{1}}));
  EXPECT_TRUE(says_only(model, {}));
  // Only the mask is read at each call.
  ASSERT_EQ(dimension.conditions.values.size(), 1U);
  EXPECT_EQ(dimension.conditions.values[0].feed, 1U);
}

TEST(PaddedDimensions, OutputAxesComeFromTheGraphAndNotFromNames) {
  Opened model(row_model("other/lengths"), {.pad = {{"T", {8}}}});
  EXPECT_EQ(model.padding().at(0).outputs, (AxisLists{{0}, {1, 2}, {}}));
  EXPECT_TRUE(says_only(model, {}));
}

TEST(PaddedDimensions, AFillThatTheModelDoesNotIgnoreIsRefused) {
  Opened zeros(row_model("other/softmax_along"), {.pad = {{"T", {4, 8}}}});
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"Softmax", "\"y\"", "assume_exact_padding"},
                    [&] { zeros.padding(); }));
  Opened ignored(row_model("other/softmax_along"),
                 {.pad = {{"T", {4, 8}}}, .pad_values = {{"x", -1e4}}});
  EXPECT_EQ(ignored.padding().at(0).conditions.values.at(0).all.value().high, 9900);
  EXPECT_TRUE(says_only(ignored, {R"(Padding "T" is shown to be exact only while input "x")"}));
}

TEST(PaddedDimensions, NamesServeWhereTheGraphCannotBeFollowed) {
  Opened model(row_model("other/unfollowed"), {.pad = {{"T", {8}}}, .assume_exact_padding = true});
  EXPECT_EQ(model.padding().at(0).outputs, (AxisLists{{1}}));
}

TEST(PaddedDimensions, MistakesAreNamed) {
  const auto refuses = [](const Options& options, std::initializer_list<std::string_view> words) {
    Opened model(row_model("accepted/mean_pooling"), options);
    const RowLayout rows = model.layout();
    return fails(ErrorCode::invalid_argument, words, [&] { model.padding(&rows); });
  };
  EXPECT_TRUE(refuses({.pad = {{"length", {8}}}}, {R"("length")", R"("N", "T")"}));
  EXPECT_TRUE(refuses({.pad = {{"T", {8, 0}}}}, {"1 or more"}));
  EXPECT_TRUE(refuses({.pad = {{"T", {}}}}, {"1 or more"}));
  EXPECT_TRUE(refuses({.pad = {{"N", {8}}}}, {"batch axis", "buckets"}));
  EXPECT_TRUE(refuses({.pad = {{"T", {8}}}, .pad_values = {{"z", 1}}}, {R"(no input "z")"}));
  EXPECT_TRUE(refuses({.pad_values = {{"x", 1}}}, {R"("x")", "no dimension"}));
  EXPECT_TRUE(refuses({.pad = {{"T", {8}}}, .pad_values = {{"mask", 0.5}}}, {"int64 cannot hold"}));
}

}  // namespace
}  // namespace ortlane::testing
