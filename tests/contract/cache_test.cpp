// The cache of optimised graphs saves time, and never changes an answer.

#include <algorithm>

#include "platform/file.h"
#include "support/fixture.h"
#include "support/mapped_writer.h"
#include "support/model_writer.h"

namespace ortlane::testing {
namespace {

namespace fs = std::filesystem;

/// y = x - a + b, where the optimiser folds -a into a new tensor and leaves b alone.
class Caching : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    const auto at = [](const char* offset) {
      return external({{"location", "data"}, {"offset", offset}});
    };
    write_file(
        folder / "model.onnx",
        model_proto(node("Neg", {"a"}, "n") + node("Add", {"x", "n"}, "t") +
                    node("Add", {"t", "b"}, "y") + initializer("a", kFloat, {1, 1000}, at("0")) +
                    initializer("b", kFloat, {100, 1000}, at("4000")) + input("x") + output("y")));
    retrain();
  }

  void retrain() const { write_file(folder / "data", bytes_of(floats({101, 1000}))); }

  /// Loads the model, checks its answer, and returns what the cache did.
  std::string load_and_check(Options options = {}) const {
    if (options.cache_dir.empty()) options.cache_dir = folder / "cache";
    const Subject subject = open((folder / "model.onnx").string(), options);
    EXPECT_TRUE(subject.matches({{"x", floats({100, 1000})}}));
    return subject.model.report().weights.cache;
  }

  std::vector<fs::path> entries() const {
    std::vector<fs::path> found(fs::directory_iterator(folder / "cache"), {});
    std::ranges::sort(found);
    return found;
  }

  TemporaryFolder folder;
};
INSTANTIATE_TEST_SUITE_P(, Caching, ::testing::Values(Target::simulated, Target::cuda),
                         target_name);

TEST_P(Caching, HoldsOnlyWhatTheOptimiserChanged) {
  EXPECT_EQ(load_and_check(), "stored");
  EXPECT_EQ(load_and_check(), "hit");
  ASSERT_EQ(entries().size(), 1U);
  EXPECT_GT(fs::file_size(entries()[0]), 4'000U);
  EXPECT_LT(fs::file_size(entries()[0]), 8'000U);
  EXPECT_TRUE(platform::read_file(entries()[0]).starts_with("ortlane-cache 1 "));
}

TEST_P(Caching, MissesWhenTheWeightsOrTheOptionsChange) {
  EXPECT_EQ(load_and_check(), "stored");
  const auto modified = fs::last_write_time(folder / "data");
  retrain();
  fs::last_write_time(folder / "data", modified);  // As `cp -p` leaves it: the same size and time.
  EXPECT_EQ(load_and_check(), "stored");
  EXPECT_EQ(load_and_check({.optimization = Optimization::none}), "stored");
  EXPECT_EQ(load_and_check({.session_config = {{"session.disable_quant_qdq", "1"}}}), "stored");
  EXPECT_EQ(load_and_check({.precision = Precision::fp32}),
            GetParam() == Target::cuda ? "stored" : "hit");
  EXPECT_EQ(load_and_check({.lanes = 3}), "hit");
}

TEST_P(Caching, JudgesByContentAndNotByTimes) {
  SKIP_ON_WINDOWS("ONNX Runtime to read a file that is open for writing");
  const MappedWriter writer(folder / "data");
  for (int training = 0; training < 3; ++training) {
    writer.write(0, bytes_of(floats({1000})));
    EXPECT_EQ(load_and_check(), "stored");
    EXPECT_EQ(load_and_check(), "hit");
  }
  fs::last_write_time(folder / "data", fs::file_time_type::clock::now());
  EXPECT_EQ(load_and_check(), "hit");
  EXPECT_EQ(entries().size(), 1U);
}

TEST_P(Caching, DependsOnALargeWeightOnlyIfTheOptimiserReadIt) {
  constexpr std::int64_t kRows = 4'300;  // More than the optimiser is given at first.
  constexpr std::size_t kBytes = 4 * kRows * 1000;
  const auto at = [](std::size_t offset) {
    return external({{"location", "data"}, {"offset", std::to_string(offset)}});
  };
  // The table is both folded and kept, as tied embeddings are.
  write_file(folder / "model.onnx",
             model_proto(node("Transpose", {"table"}, "t") + node("MatMul", {"x", "t"}, "u") +
                         node("MatMul", {"u", "table"}, "y") + node("MatMul", {"x", "w"}, "z") +
                         initializer("table", kFloat, {kRows, 1000}, at(0)) +
                         initializer("w", kFloat, {1000, 2 * kRows}, at(kBytes)) + input("x") +
                         output("y") + output("z")));
  write_file(folder / "data", std::string(3 * kBytes, '\0'));
  const auto after_edit_at = [&](std::size_t offset) {
    std::fstream(folder / "data", std::ios::in | std::ios::out | std::ios::binary)
            .seekp(static_cast<std::streamoff>(offset))
        << bytes_of(floats({1000}));
    const Subject subject = open((folder / "model.onnx").string(), {.cache_dir = folder / "cache"});
    EXPECT_TRUE(subject.matches({{"x", floats({1, 1000})}}));
    return subject.model.report().weights.cache;
  };
  EXPECT_EQ(after_edit_at(0), "stored");
  EXPECT_EQ(after_edit_at(2 * kBytes), "hit");
  EXPECT_EQ(after_edit_at(kBytes - 4000), "stored");
  EXPECT_LT(fs::file_size(entries().at(0)), kBytes + 10'000);
}

TEST_P(Caching, ADamagedEntryIsMadeAgain) {
  load_and_check();
  const fs::path entry = entries().at(0);
  const std::string whole = platform::read_file(entry);
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 0x40;
  std::string newer = whole;
  newer[14] = '2';
  for (const std::string& damaged :
       {flipped, newer, whole.substr(0, 2000), whole + "x", std::string()}) {
    write_file(entry, damaged);
    EXPECT_EQ(load_and_check(), "stored");
    EXPECT_EQ(load_and_check(), "hit");
  }
}

TEST_P(Caching, OneThatCannotBeWrittenCostsOnlyTime) {
  EXPECT_EQ(load_and_check({.cache_dir = folder / "data/not a folder"}), "not stored");
  EXPECT_EQ(load_and_check({.cache_limit = 0}), "not stored");
  EXPECT_EQ(load_and_check({.cache_limit = 100}), "not stored");
  EXPECT_FALSE(fs::exists(folder / "cache"));
}

TEST_P(Caching, KeepsToItsLimitAndDeletesOnlyItsOwnFiles) {
  write_file(folder / "cache/notes.txt", std::string(50'000, 'x'));
  const auto variant = [&](const char* value) {
    return load_and_check({.cache_limit = 12'000, .session_config = {{"variant", value}}});
  };
  EXPECT_EQ(variant("first"), "stored");
  EXPECT_EQ(variant("second"), "stored");
  for (const auto& entry : entries()) {
    fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::minutes(1));
  }
  EXPECT_EQ(variant("first"), "hit");
  EXPECT_EQ(variant("third"), "stored");
  EXPECT_EQ(entries().size(), 3U);
  EXPECT_TRUE(fs::exists(folder / "cache/notes.txt"));
  EXPECT_EQ(variant("first"), "hit") << "It was used after the second.";
}

TEST_P(Caching, LoadsThatRaceAllSucceed) {
  on_threads(4, [&](int) { load_and_check(); });
  EXPECT_EQ(entries().size(), 1U);
  EXPECT_EQ(load_and_check(), "hit");
}

}  // namespace
}  // namespace ortlane::testing
