// Tuning finds what is faster, survives what is broken, and never changes an answer.

#ifndef _WIN32
#include <sys/wait.h>
#endif

#include <atomic>
#include <thread>

#include "api/load.h"
#include "api/model_impl.h"
#include "core/text.h"
#include "core/tuning_report.h"
#include "platform/file.h"
#include "support/fixture.h"
#include "support/mapped_writer.h"
#include "support/model_writer.h"
#include "tune/cache_entry.h"

namespace ortlane::testing {
namespace {

namespace fs = std::filesystem;

const TunedSettings kRewritten{{"rewrites", "all=true"}};

/// Of y = 3x + b, whose only candidate is to rewrite a Transpose. See fixtures/triple_op.cpp.
class Tuning : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    options = {.device = "cpu",
               .lanes = 1,
               .threads = 1,
               .cache_dir = folder / "cache",
               .custom_ops = {fixture_library("triple_op")}};
    write_model("fast");
  }

  void write_model(const std::string& when_rewritten) const {
    const std::string triple =
        bytes_field(7, "test") +
        bytes_field(5, bytes_field(1, "when_rewritten") + bytes_field(4, when_rewritten) +
                           integer_field(20, 3));
    const std::string order =
        bytes_field(5, bytes_field(1, "perm") + integer_field(8, 0) + integer_field(8, 2) +
                           integer_field(8, 1) + integer_field(20, 7));
    const std::string graph =
        initializer("axes", DType::int64, {2}, embedded(tensor_of(Shape{1, 2}))) +
        node("Unsqueeze", {"x", "axes"}, "column") +
        node("Transpose", {"column"}, "turned", order) +
        node("Triple", {"turned", "column"}, "t", triple) + node("Add", {"t", "b"}, "y") +
        initializer("b", DType::float32, {1000, 1}, external({{"location", "data"}})) +
        shaped_input("x", DType::float32, {-1}) + output("y");
    write_file(file,
               model_proto(graph) + bytes_field(8, bytes_field(1, "test") + integer_field(2, 1)));
    write_file(folder / "data", bytes_of(floats({1000, 1})));
  }

  Model model() const { return Model::load(file, options); }

  AssertionResult answers_rightly(const Model& model, std::int64_t size) const {
    const Inputs inputs{{"x", floats({size})}};
    return same(model.run(inputs),
                plain_baseline(ModelSource::from_file(file), options, nullptr)(inputs));
  }

  /// Leaves an entry in the cache, as a search would.
  void record(const TunedSettings& settings) const {
    const auto source = ModelSource::from_file(file);
    ASSERT_TRUE(tune::TuningCacheEntry(source, *choose_provider(options).provider, options)
                    .write({.inputs = "x [16]", .settings = settings, .trials = {}}));
  }

  /// Why the candidate does not count. The model must be none the worse for it.
  std::string failure_when(const std::string& when_rewritten, const TuneOptions& how = {}) const {
    write_model(when_rewritten);
    const Model tuned = model();
    const TuningReport report = tuned.tune({{"x", tensor_of(std::vector(16, 1.0F))}}, how);
    EXPECT_EQ(report.settings, TunedSettings());
    EXPECT_EQ(report.trials.at(1).seconds, 0);
    EXPECT_TRUE(answers_rightly(tuned, 16));
#ifndef _WIN32
    EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "A process was left behind.";
#endif
    return report.trials.at(1).failure;
  }

  TemporaryFolder folder;
  fs::path file = folder / "model.onnx";
  Options options;
};
INSTANTIATE_TEST_SUITE_P(, Tuning, ::testing::Values(Target::host), target_name);

TEST_P(Tuning, TheWinnerServesThisModelAndLaterLoads) {
  const Model tuned = model();
  const Slot slot = tuned.slot({{"x", {16}}});
  EXPECT_TRUE(answers_rightly(tuned, 16));
  const TuningReport report = tuned.tune_shapes({{"x", {16}}});
  EXPECT_EQ(report.inputs, "x [16]");
  EXPECT_EQ(report.settings, kRewritten);
  EXPECT_GT(report.speedup, 1);
  EXPECT_EQ(tuned.stats().batches, 1U);
  EXPECT_EQ(slot.run()["y"].shape(), (Shape{1000, 16}));
  for (const Model& each : {tuned, model()}) {
    EXPECT_EQ(each.report().tuning.settings, kRewritten);
    EXPECT_NE(each.report().text().find("rewrites=all=true"), std::string::npos);
    EXPECT_EQ(describe(each.inputs().at(0)), "float32 [d0]");
    for (const std::int64_t size : {16, 5, 16}) EXPECT_TRUE(answers_rightly(each, size));
  }
}

TEST_P(Tuning, ACrashIsRecorded) {
  const char* cause = platform::kIsWindows ? "status 3" : "signal 6";
  EXPECT_NE(failure_when("crash").find(cause), std::string::npos);
}

TEST_P(Tuning, AHangIsKilled) {
  const std::string failure = failure_when("hang", {.budget = std::chrono::seconds(20)});
  // On a busy machine, a trial may take all of the budget.
  EXPECT_TRUE(failure.starts_with("It hung") || failure == "The budget ran out.") << failure;
}

TEST_P(Tuning, AWrongAnswerOnOtherValuesThanTheExamplesDoesNotCount) {
  EXPECT_TRUE(failure_when("wrong").starts_with("Output \"y\" differs"));
}

TEST_P(Tuning, ASearchThatIsStoppedWithoutAWinnerLeavesNothing) {
  const auto stop_in_the_hang = [asked = 0](const TuneProgress& progress) mutable {
    return progress.done == 0 || ++asked < 2;
  };
  EXPECT_EQ(failure_when("hang", {.progress = stop_in_the_hang}), "The search was stopped.");
  EXPECT_EQ(model().report().tuning.inputs, "");
}

TEST_P(Tuning, ASearchThatRunsOutOfTimeKeepsAnEarlierWinner) {
  record(kRewritten);
  constexpr std::chrono::seconds kBudget(4);
  // Slow defaults make the next trial's delay no hang.
  const auto dawdle = [start = Clock::now(), kBudget](const TuneProgress& progress) {
    std::this_thread::sleep_until(start + kBudget / 4 + (progress.done > 0 ? 1 : 0) * kBudget);
    return true;
  };
  EXPECT_TRUE(fails(ErrorCode::timeout, {"more time"}, [&] {
    model().tune({{"x", tensor_of(std::vector(16, 1.0F))}}, {kBudget, dawdle});
  }));
  EXPECT_EQ(model().report().tuning.settings, kRewritten);
}

TEST_P(Tuning, AnEntryIsForOneModelAndItsOptions) {
  record(kRewritten);
  const auto is_tuned = [&](const std::function<void(Options&)>& change) {
    Options changed = options;
    change(changed);
    return Model::load(file, changed).report().tuning.settings == kRewritten;
  };
  EXPECT_TRUE(is_tuned([](Options& own) { own.max_queue = 7; }));
  EXPECT_FALSE(is_tuned([](Options& own) { own.use_tuning = false; }));
  EXPECT_FALSE(is_tuned([](Options& own) { own.threads = 2; }));
  EXPECT_FALSE(is_tuned([](Options& own) { own.precision = Precision::fp32; }));

  write_file(folder / "copy" / "data", platform::read_file(folder / "data"));
  options.base_dir = folder / "copy";
  const std::string bytes = platform::read_file(file);
  const auto from_bytes = [&] {
    return Model::load_bytes(std::as_bytes(std::span(bytes)), options);
  };
  EXPECT_EQ(from_bytes().report().tuning.settings, kRewritten);
  write_file(folder / "copy" / "data", bytes_of(floats({1000, 1})));
  EXPECT_EQ(from_bytes().report().tuning.inputs, "");
}

TEST_P(Tuning, KernelsThatWereChosenForOtherWeightsAreNotUsed) {
  const MappedWriter writer(folder / "data");
  record(kRewritten);
  EXPECT_EQ(model().report().tuning.settings, kRewritten);
  writer.write(0, bytes_of(floats({10})));
  EXPECT_EQ(model().report().tuning.inputs, "");
}

TEST_P(Tuning, ItNeverSwitchesAModelToOtherExternalData) {
  const Model loaded = model();
  write_file(folder / "data", bytes_of(floats({1000, 1})));
  EXPECT_TRUE(fails(ErrorCode::invalid_model, {"has changed since it was loaded"},
                    [&] { loaded.tune({{"x", floats({16})}}); }));
}

TEST_P(Tuning, AnEntryThatIsDamagedOrFailsIsIgnored) {
  record(kRewritten);
  const fs::path entry = *fs::directory_iterator(folder / "cache");
  std::string content = platform::read_file(entry);
  write_file(entry, content.replace(content.find("x [16]"), 6, "x [17]"));
  EXPECT_EQ(model().report().tuning.inputs, "");

  record({{"lanes", "1000"}});
  const Model untuned = model();
  EXPECT_EQ(untuned.report().tuning.inputs, "");
  EXPECT_NE(untuned.report().text().find("tuned settings are not used"), std::string::npos);
  EXPECT_TRUE(answers_rightly(untuned, 16));
}

TEST_P(Tuning, BatchesAreTimedWithManyCallers) {
  const Options batched{.device = options.device,
                        .threads = 1,
                        .max_batch = 4,
                        .buckets = {2, 4},
                        .cache_dir = options.cache_dir,
                        .rewrites = {{"all", false}}};
  const auto one_candidate = [](const TuneProgress& progress) { return progress.done < 2; };
  const TuningReport report = Model::load(model_file("affine"), batched)
                                  .tune_shapes({{"x", {1, 4}}}, {.progress = one_candidate});
  EXPECT_TRUE(report.trials.at(1).settings.starts_with("lanes="));
  EXPECT_GT(report.trials.at(1).seconds, 0) << report.trials.at(1).failure;
}

TEST_P(Tuning, WhatCannotBeTunedSaysWhy) {
  const Shapes shapes{{"x", {16}}};
  const Model loaded = model();
  EXPECT_TRUE(fails(kInvalid, {"\"x\"", "shape"}, [&] { loaded.tune_shapes(); }));
  EXPECT_TRUE(fails(kInvalid, {"budget"}, [&] { loaded.tune_shapes(shapes, {.budget = {}}); }));
  EXPECT_TRUE(
      fails(ErrorCode::unsupported, {"pipeline"}, [&] { Pipeline({loaded}).tune_shapes(shapes); }));
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"differs", "random"},
                    [&] { Model::load(model_file("random"), options).tune_shapes(shapes); }));
  const std::string bytes = platform::read_file(model_file("custom"));
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"bytes", "from a file"}, [&] {
    Model::load_bytes(std::as_bytes(std::span(bytes)), options).tune_shapes(shapes);
  }));
  write_model("another");
  EXPECT_TRUE(fails(ErrorCode::invalid_model, {"changed"}, [&] { loaded.tune_shapes(shapes); }));
  loaded.close();
  EXPECT_TRUE(fails(ErrorCode::closed, {}, [&] { loaded.tune_shapes(shapes); }));
}

class Tuned : public Contract {
 protected:
  std::shared_ptr<ModelImpl> impl(const std::string& name, const TunedSettings& settings,
                                  Options options = {}) const {
    options.device = GetParam() == Target::cuda ? "cuda" : "cpu";
    options.cache_limit = 0;
    return load_tuned(ModelSource::from_file(model_file(name)), options,
                      {.inputs = "x", .settings = settings, .trials = {}}, [&](const Options& own) {
                        auto choices = choose_providers(own);
                        if (GetParam() == Target::simulated) {
                          choices.front().provider = sim_provider(sim(), own);
                        }
                        return choices;
                      });
  }
};
INSTANTIATE_TEST_SUITE_P(, Tuned, ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(OnCuda, TuningTimesTheLanesOfACompiledModel) {
  const TemporaryFolder cache;
  const auto one_candidate = [](const TuneProgress& progress) { return progress.done < 2; };
  const TuningReport report =
      Model::load(model_file("picture"), {.device = "cuda", .cache_dir = cache / "cache"})
          .tune_shapes({{"x", {1, 3, 8, 8}}}, {.progress = one_candidate});
  EXPECT_TRUE(report.trials.at(1).settings.starts_with("lanes="));
  EXPECT_GT(report.trials.at(1).seconds, 0) << report.trials.at(1).failure;
}

TEST_P(Tuned, AModelTakesOverOnlyBetweenRequests) {
  const auto running = impl("affine", {}, {.lanes = 1});
  const Subject subject{Model(running), open("affine").plain};
  std::atomic<bool> taken = false;
  on_threads(2, [&](int thread) {
    while (thread == 0 && !taken) taken = running->swap_replicas(*impl("affine", {{"lanes", "2"}}));
    while (thread == 1 && !taken) {
      EXPECT_TRUE(subject.matches({{"x", floats({2, 4})}}));
      std::this_thread::yield();
    }
  });
  const Inputs inputs{{"x", floats({2, 4})}};
  EXPECT_TRUE(same(subject.model.submit(inputs).get(), subject.plain(inputs)));
  EXPECT_EQ(subject.model.report().lanes, 2);
  EXPECT_EQ(subject.model.stats().batches, subject.model.stats().requests);
}

TEST_P(Tuned, AModelWithAnOpenSequenceKeepsItsSessions) {
  const Options options{.state = {{"s", "s_out"}}};
  const auto running = impl("accumulate", {}, options);
  const Sequence sequence = Model(running).sequence();
  EXPECT_FALSE(running->swap_replicas(*impl("accumulate", {}, options)));
  sequence.close();
  EXPECT_TRUE(running->swap_replicas(*impl("accumulate", {}, options)));
  const Tensor x = floats({1, 8});
  const Outputs wanted = open("accumulate").plain({{"x", x}, {"s", x}});
  const Sequence later = Model(running).sequence();
  later.run({{"x", x}});
  EXPECT_TRUE(same(later.run({{"x", x}})["y"], wanted["y"]));
}

}  // namespace
}  // namespace ortlane::testing
