#include "support/fixture.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;

Options with(std::string_view name, std::string_view text) {
  Options options;
  options.set(name, text);
  return options;
}

template <class T>
void expect_constant(const std::string& text, const Shape& shape, const std::vector<T>& values) {
  const Tensor tensor = with("constants", "k=" + text).constants.at("k");
  EXPECT_EQ(tensor.shape(), shape) << text;
  EXPECT_TRUE(std::ranges::equal(tensor.values<T>(), values)) << text;
}

TEST(Options, AreSetFromTextAndRefuseWithTheChoices) {
  Options options;
  options.set("memory_limit", "1.5GiB");
  options.set("graphs", "warmed");
  options.set("dimensions", "batch=4");
  options.set("session_config", "key=a=b");
  EXPECT_EQ(options.memory_limit, std::size_t{3} << 29U);
  EXPECT_EQ(options.graphs, Graphs::warmed);
  EXPECT_EQ(options.dimensions.at("batch"), 4);
  EXPECT_EQ(options.session_config.at("key"), "a=b");
  EXPECT_TRUE(fails(kInvalid, {"\"warmed\""}, [&] { options.set("graphs", "on"); }));
  EXPECT_TRUE(fails(kInvalid, {"lanes", "\"-1\""}, [&] { options.set("lanes", "-1"); }));
  EXPECT_TRUE(fails(kInvalid, {"memory_limit"}, [&] { options.set("memory_limit", "nan"); }));
  for (const OptionInfo& option : option_list()) {
    EXPECT_TRUE(fails(kInvalid, {option.name}, [&] { options.set("no_such_option", ""); }));
  }
}

TEST(Options, BatchingIsSetFromText) {
  EXPECT_EQ(with("max_batch", "64").max_batch, 64);
  EXPECT_EQ(with("max_delay", "2ms").max_delay, 2ms);
  EXPECT_EQ(with("max_delay", "500us").max_delay, 500us);
  EXPECT_EQ(with("max_delay", "1.5s").max_delay, 1500ms);
  EXPECT_EQ(with("max_delay", "3e-05").max_delay, 30us);
  EXPECT_EQ(with("batch_axis", "h=1").batch_axis.at("h"), 1);
  EXPECT_EQ(with("batch_axis", "sr=none").batch_axis.at("sr"), std::nullopt);
  EXPECT_TRUE(with("assume_independent_rows", "true").assume_independent_rows);
  EXPECT_TRUE(with("assume_exact_padding", "true").assume_exact_padding);
  EXPECT_EQ(with("pad", "length=32,64").pad.at("length"), Shape({32, 64}));
  EXPECT_EQ(with("pad_values", "ids=-1.5").pad_values.at("ids"), -1.5);
  Options options = with("buckets", "1,4");
  options.set("buckets", "16");
  EXPECT_EQ(options.buckets, Shape({1, 4, 16}));
}

TEST(Options, InputsAreSetFromText) {
  EXPECT_EQ(with("state", "h=hn").state.at("h"), "hn");
  EXPECT_EQ(with("wires", "1.x=0.y").wires.at("1.x"), "0.y");
  EXPECT_EQ(with("preprocess", "planes=bit_planes").preprocess.at("planes").name, "bit_planes");
  const Preprocessor wanted = Image{.mean = {0.4, 0.5, 0.6}, .std = {2}, .bgr = true};
  const auto parsed = with("preprocess", "x=image:mean=0.4,0.5,0.6:std=2:bgr").preprocess.at("x");
  EXPECT_EQ(parsed.name, wanted.name);
  EXPECT_EQ(parsed.settings, wanted.settings);

  expect_constant<std::int64_t>("-9007199254740993", {}, {-9007199254740993});
  expect_constant<double>("0.5", {}, {0.5});
  expect_constant<bool>("[true,false]", {2}, {true, false});
  expect_constant<double>("[[1, 2.5], [3, 4], [5, 6]]", {3, 2}, {1, 2.5, 3, 4, 5, 6});
  expect_constant<std::int64_t>("[]", {0}, {});
}

TEST(Options, AKeyGivenApartMayHoldAnyCharacter) {
  Options options;
  options.set("state", "a=b", "c=d");
  EXPECT_EQ(options.state.at("a=b"), "c=d");
  EXPECT_TRUE(fails(kInvalid, {"lanes", "not a map"}, [&] { options.set("lanes", "a", "1"); }));
  EXPECT_TRUE(fails(kInvalid, {"pad", "\"n\""}, [&] { options.set("pad", "n", "wide"); }));
  EXPECT_TRUE(options.pad.empty());
}

TEST(Options, WrongTextNamesItsOption) {
  const std::map<std::string_view, std::vector<std::string_view>> wrong{
      {"max_batch", {"-1", "many", ""}},
      {"max_delay", {"-1ms", "2h", "nan", "1e30", "ms"}},
      {"buckets", {"", "0", "1,,4", "1,4,", "1.5"}},
      {"batch_axis", {"x", "=1", "x=-1", "x="}},
      {"pad_values", {"x=zero"}},
      {"preprocess", {"x=", "x=image:", "x=image:mean=", "x=image:std=1:std=2"}},
      {"constants",
       {"k=", "k=[1,2", "k=[[1],[2,3]]", "k=[1,[2]]", "k=[1][2]", "k=[1,true]", "k=text",
        "k=9223372036854775809"}}};
  for (const auto& [name, texts] : wrong) {
    for (const std::string_view text : texts) {
      EXPECT_TRUE(fails(kInvalid, {name}, [&] { with(name, text); })) << text;
    }
  }
}

}  // namespace
}  // namespace ortlane::testing
