// The log and the histograms, through the C API.

#include "core/log.h"
#include "support/c_handles.h"

namespace ortlane::testing {
namespace {

std::vector<std::string> take_all() {
  std::vector<std::string> messages;
  while (ortlane_log_record* record = ortlane_log_take()) {
    messages.emplace_back(record->message);
    ortlane_log_record_free(record);
  }
  return messages;
}

TEST(CLog, ACallbackHearsItsLevelsUntilItIsReplacedAndReleased) {
  using Heard = std::vector<std::string>;
  Heard heard;
  const auto hear = [](void* context, const ortlane_log_record* record) {
    static_cast<Heard*>(context)->push_back(
        format("{} {} {}", record->level, record->source, record->message));
  };
  const auto release = [](void* context) {
    static_cast<Heard*>(context)->emplace_back("released");
  };
  check(ortlane_log_to_callback(ORTLANE_LOG_WARNING, hear, release, &heard));
  write_log(LogLevel::info, "too little");
  write_log(LogLevel::error, "two\nlines");
  ortlane_log_to_nowhere();
  write_log(LogLevel::error, "too late");
  EXPECT_EQ(heard, (Heard{R"(3 ortlane two\x0alines)", "released"}));

  heard.clear();
  EXPECT_TRUE(
      refused(kInvalid, {"log level 9"}, ortlane_log_to_callback(9, hear, release, &heard)));
  EXPECT_EQ(heard, Heard{"released"});
}

TEST(CLog, AFullQueueKeepsTheOldestAndSaysSo) {
  check(ortlane_log_to_queue(ORTLANE_LOG_INFO));
  for (int index = 0; index < 5000; ++index) write_log(LogLevel::info, "{}", index);
  const auto messages = take_all();
  write_log(LogLevel::info, "room again");
  set_log_callback(nullptr);
  ASSERT_EQ(messages.size(), 4096U);
  EXPECT_EQ(messages[4094], "4094");
  EXPECT_NE(messages.back().find("missing"), std::string::npos);
  EXPECT_EQ(take_all(), std::vector<std::string>{"room again"});
}

TEST(CHistograms, AreTheModelsAndOutliveIt) {
  ortlane_histograms* all = nullptr;
  std::vector<Histogram> wanted;
  {
    const Model model = Model::load(model_file("affine"), {.device = "cpu"});
    model.run({{"x", floats({1, 8})}});
    check(ortlane_model_histograms(handle_on(model).get(), &all));
    wanted = model.stats().histograms;
  }
  ASSERT_EQ(all->count, wanted.size());
  EXPECT_GT(all->items[0].sum, 0);
  for (std::size_t index = 0; index < all->count; ++index) {
    const auto& [name, bounds, counts, size, sum] = all->items[index];
    EXPECT_EQ(name, wanted[index].name);
    EXPECT_EQ(std::vector(bounds, bounds + size), wanted[index].bounds);
    EXPECT_EQ(std::vector(counts, counts + size + 1), wanted[index].counts);
    EXPECT_EQ(sum, wanted[index].sum);
  }
  ortlane_histograms_free(all);
}

}  // namespace
}  // namespace ortlane::testing
