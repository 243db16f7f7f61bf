// Histograms, traces and the log.

#include <algorithm>
#include <latch>
#include <mutex>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "core/text.h"
#include "observe/telemetry.h"
#include "platform/file.h"
#include "runtime/model_source.h"
#include "support/callers_stream.h"
#include "support/fixture.h"
#include "support/model_writer.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;

constexpr std::string_view kOddName = "a\"b\\c\nd\x1b[2J\xff";
constexpr std::string_view kOddNameEscaped = R"(a"b\c\x0ad\x1b[2J\xff)";
// Enough floats for the upload and download streams.
constexpr std::int64_t kLargeSize = std::int64_t{1} << 20U;

Histogram histogram(const Model& model, std::string_view name) {
  const auto all = model.stats().histograms;
  return all.at(std::ranges::find(all, name, &Histogram::name) - all.begin());
}

std::uint64_t total(const Model& model, std::string_view name) {
  const auto counts = histogram(model, name).counts;
  return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
}

std::uint64_t bucket(const Histogram& histogram, double bound) {
  return histogram.counts.at(std::ranges::find(histogram.bounds, bound) - histogram.bounds.begin());
}

struct Slice {
  std::string name;
  std::string track;  ///< Empty for a thread of the host.
  double begin;
  double end;
  std::string inputs;
};

/// The slices of a trace, in the order of their start.
std::vector<Slice> read_trace(const std::filesystem::path& file) {
  const Json trace = Json::parse(platform::read_file(file));
  EXPECT_EQ(trace.at("version"), 1);
  std::map<int, std::string> tracks;
  std::vector<Slice> slices;
  for (const Json& event : trace.at("traceEvents")) {
    if (event.at("name") == "thread_name") tracks[event.at("tid")] = event.at("args").at("name");
    if (event.at("ph") != "X") continue;
    const double begin = event.at("ts");
    slices.push_back({event.at("name"), tracks[event.at("tid")], begin,
                      begin + event.at("dur").get<double>(), event.at("args").at("inputs")});
  }
  std::ranges::stable_sort(slices, {}, &Slice::begin);
  return slices;
}

std::vector<Slice> named(std::vector<Slice> slices, std::string_view name) {
  std::erase_if(slices, [&](const Slice& slice) { return slice.name != name; });
  return slices;
}

/// Keeps the log for a scope.
class Diary {
 public:
  explicit Diary(LogLevel least = LogLevel::info) {
    set_log_callback(
        [this](const LogRecord& record) {
          const std::lock_guard lock(mutex_);
          lines_.push_back(
              format("{} {}: {}", record.source, to_string(record.level), record.message));
        },
        least);
  }
  Diary(const Diary&) = delete;
  Diary& operator=(const Diary&) = delete;
  ~Diary() { set_log_callback(nullptr); }

  std::ptrdiff_t count(std::string_view words) {
    const std::lock_guard lock(mutex_);
    return std::ranges::count_if(
        lines_, [&](const std::string& line) { return line.find(words) != std::string::npos; });
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> lines_;
};

class Observing : public Contract {
 protected:
  Model negation(const std::string& name, const Options& options) const {
    const std::string bytes = model_proto(input(name) + node("Neg", {name}, "y") + output("y"));
    return load(ModelSource::from_bytes(bytes), options);
  }

  TemporaryFolder folder_;
  std::filesystem::path file_ = folder_ / "trace.json";
};
INSTANTIATE_TEST_SUITE_P(, Observing,
                         ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

class ObservingGpu : public Observing {};
INSTANTIATE_TEST_SUITE_P(, ObservingGpu, ::testing::Values(Target::simulated, Target::cuda),
                         target_name);

class ObservingSimulated : public Observing {};
INSTANTIATE_TEST_SUITE_P(, ObservingSimulated, ::testing::Values(Target::simulated), target_name);

TEST(Histograms, ABucketTakesValuesUpToItsBound) {
  Histograms meters;
  for (const double rows : {0.0, 4.0, 5.0, 8.0, 1e9}) meters.add(Quantity::batch_size, rows);
  Stats stats;
  meters.count(stats);
  meters.count(stats);
  const Histogram& sizes = stats.histograms.at(static_cast<std::size_t>(Quantity::batch_size));
  EXPECT_EQ(sizes.name, "batch_size_rows");
  EXPECT_EQ(bucket(sizes, 0), 2U);
  EXPECT_EQ(bucket(sizes, 4), 2U);
  EXPECT_EQ(bucket(sizes, 8), 4U);
  EXPECT_EQ(sizes.counts.at(sizes.bounds.size()), 2U);
  EXPECT_EQ(sizes.sum, 2 * (1e9 + 17));
}

TEST_P(Observing, EveryRequestsWaitIsCountedAndAGpusTimesAreSampled) {
  constexpr std::uint64_t kCalls = 2 * Telemetry::kSampleEvery;
  const Subject subject = open("affine");
  subject.model.warm_up({{"x", floats({1, 8})}});
  EXPECT_EQ(total(subject.model, "queue_seconds") + total(subject.model, "compute_seconds"), 0U);
  for (std::uint64_t call = 1; call < kCalls; ++call) {
    ASSERT_TRUE(subject.matches({{"x", floats({1, 8})}}));
  }
  subject.model.submit({{"x", floats({1, 8})}}).get();
  expect_replays(subject.model);
  const auto held = static_cast<double>(subject.model.stats().device_bytes);
  subject.model.close();

  EXPECT_EQ(total(subject.model, "queue_seconds"), kCalls);
  EXPECT_EQ(total(subject.model, "compute_seconds"), on_gpu() ? 2U : kCalls);
  EXPECT_GT(histogram(subject.model, "compute_seconds").sum, 0);
  EXPECT_EQ(total(subject.model, "upload_seconds"), on_gpu() ? 2U : 0U);
  EXPECT_EQ(total(subject.model, "download_seconds"), on_gpu() ? 2U : 0U);
  EXPECT_EQ(total(subject.model, "memory_bytes"), 2U);
  EXPECT_EQ(histogram(subject.model, "memory_bytes").sum, 2 * held);
  EXPECT_EQ(
      Json::parse(subject.model.report().json())["stats"]["histograms"]["queue_seconds"]["counts"],
      Json(histogram(subject.model, "queue_seconds").counts));
}

TEST_P(Observing, BatchesCountTheirRowsAndPaddingAndEachMembersWaitOnce) {
  const Model model = open("dense", {.max_batch = 8, .max_delay = 1h, .buckets = {4, 8}}).model;
  const Future first = model.submit({{"x", floats({3, 8})}});
  model.run({{"x", floats({5, 8})}});
  first.get();
  EXPECT_EQ(bucket(histogram(model, "batch_size_rows"), 8), 1U);
  EXPECT_EQ(bucket(histogram(model, "batch_padding_rows"), 0), 1U);
  EXPECT_EQ(total(model, "queue_seconds"), 2U);

  const Model lone = open("dense", {.max_batch = 8, .buckets = {4, 8}}).model;
  for (const int rows : {3, 4, 10}) lone.run({{"x", floats({rows, 8})}});
  EXPECT_EQ(total(lone, "batch_size_rows"), 4U);
  EXPECT_EQ(histogram(lone, "batch_size_rows").sum, 17);
  EXPECT_EQ(histogram(lone, "batch_padding_rows").sum, 3);
  EXPECT_EQ(total(lone, "queue_seconds"), 3U);
}

TEST_P(Observing, ATraceIsWholeAtAnyTimeAndCompleteAfterClose) {
  const Model model = negation("x", {.graphs = Graphs::off, .trace = file_});
  EXPECT_TRUE(read_trace(file_).empty());
  for (int call = 0; call < 400; ++call) model.run({{"x", floats({2})}});
  EXPECT_FALSE(read_trace(file_).empty()) << "It is kept in memory without bound.";
  model.close();
  const auto slices = read_trace(file_);
  EXPECT_EQ(named(slices, on_gpu() ? "eager run" : "run").size(), 400U);
  EXPECT_EQ(slices.back().inputs, "x [2]");
}

TEST_P(Observing, ModelsShareATraceThatTheLastOfThemEnds) {
  std::set<std::string> inputs;
  {
    const Model lasting = negation("a", {.trace = file_});
    negation("b", {.trace = file_.parent_path() / "." / file_.filename()})
        .run({{"b", floats({1})}});
    Pipeline({negation("c", {})}, {.trace = file_}).run({{"c", floats({1})}});
    lasting.run({{"a", floats({1})}});
  }
  for (const Slice& slice : read_trace(file_)) inputs.insert(slice.inputs);
  EXPECT_EQ(inputs, (std::set<std::string>{"a [1]", "b [1]", "c [1]"}));
}

TEST_P(Observing, ATraceThatCannotBeWrittenFailsTheLoad) {
  EXPECT_TRUE(fails(kInvalid, {"absent/trace.json", "folder does not exist"},
                    [&] { negation("x", {.trace = folder_ / "absent/trace.json"}); }));
  EXPECT_TRUE(fails(kInvalid, {"trace", "directory"},
                    [&] { Pipeline({negation("x", {})}, {.trace = folder_ / ""}); }));
  std::filesystem::copy_file(model_file("affine"), file_);
  EXPECT_TRUE(fails(kInvalid, {"is not a trace"},
                    [&] { load(ModelSource::from_file(file_), {.trace = file_}); }));
  EXPECT_EQ(platform::read_file(file_), platform::read_file(model_file("affine")));
}

TEST_P(Observing, NamesStayPlainTextInTheTraceAndTheLog) {
  Diary diary;
  const std::string name(kOddName);
  const Model model = negation(name, {.trace = file_});
  for (int call = 0; call < 3; ++call) model.run({{name, floats({2})}});
  model.close();
  for (const Slice& slice : read_trace(file_)) {
    EXPECT_EQ(slice.inputs, format("{} [2]", kOddNameEscaped));
  }
  EXPECT_EQ(diary.count(format("Made a plan for {} [2]", kOddNameEscaped)), on_gpu() ? 1 : 0);
}

TEST_P(Observing, TheLogHasTheDeviceAndKeepsToItsLevel) {
  const auto count_loads = [&](LogLevel least) {
    Diary diary(least);
    const Model model = negation("x", {});
    return diary.count(format("on {} (", to_string(model.device())));
  };
  EXPECT_EQ(count_loads(LogLevel::info), 1);
  EXPECT_EQ(count_loads(LogLevel::warning), 0);
}

TEST_P(Observing, OnnxRuntimesMessagesAreLoggedAndAFailingCallbackHarmsNothing) {
  const std::string bytes =
      model_proto(input("x") + node("Neg", {"x"}, "y") + output("y") +
                  initializer("spare\n", DType::float32, {1}, embedded(floats({1}))));
  {
    Diary diary;
    load(ModelSource::from_bytes(bytes));
    EXPECT_GT(diary.count(R"(onnxruntime warning: Removing initializer 'spare\x0a')"), 0);
  }
  set_log_callback([](const LogRecord&) { throw 1; });
  EXPECT_NO_THROW(load(ModelSource::from_bytes(bytes)));
  set_log_callback(nullptr);
}

TEST_P(ObservingGpu, TheLogHasPlansEvictionsAndEachFallbackOnce) {
  Diary diary;
  const Model model = negation("x", {});
  model.warm_up({{"x", floats({2})}});
  model.trim({.plans = true});
  EXPECT_EQ(diary.count("info: Made a plan for x [2]"), 1);
  EXPECT_EQ(diary.count("info: Evicted all 1 plan"), 1);

  negation("x", {.graphs = Graphs::off}).run({{"x", floats({2})}});
  EXPECT_EQ(diary.count("Running eagerly"), 0) << "That was asked for.";
  const Model eager = open("nonzero").model;
  for (int call = 0; call < 3; ++call) eager.run({{"x", floats({16})}});
  EXPECT_EQ(diary.count("Running eagerly: model: "), 1);
}

TEST_P(ObservingSimulated, TheLogWarnsOfAFailedCapture) {
  Diary diary(LogLevel::warning);
  const Model model = negation("x", {});
  sim().spoil_captures(1);
  model.warm_up({{"x", floats({2})}});
  EXPECT_EQ(diary.count("ortlane warning: No graph was made for x [2]: the capture failed"), 1);
}

TEST_P(ObservingSimulated, TheLogNamesThePlanThatMadeRoom) {
  Diary diary;
  const Model model = negation("x", {.lanes = 1});
  for (int size = 1; size < 1000 && model.stats().plans_evicted == 0; ++size) {
    model.warm_up({{"x", floats({size})}});
  }
  EXPECT_EQ(diary.count("Evicted the plan for x [1], "), 1);
}

TEST_P(ObservingSimulated, AFailedReplayLeavesTheTraceUsable) {
  const Model model = negation("x", {.trace = file_});
  model.warm_up({{"x", floats({2})}});
  sim().fail_after(SimDevice::Call::launch, 0);
  EXPECT_TRUE(fails(ErrorCode::runtime, {"launch"}, [&] { model.run({{"x", floats({2})}}); }));
  model.run({{"x", floats({2})}});
  model.close();
  EXPECT_EQ(named(read_trace(file_), "compute").size(), 1U);
}

TEST_P(ObservingGpu, EachStreamHasATrackOnWhichAReplaysStepsFollowEachOther) {
  const Subject subject = open("affine", {.lanes = 1, .trace = file_});
  subject.model.warm_up({{"x", floats({1, kLargeSize})}});
  EXPECT_TRUE(subject.matches({{"x", floats({1, kLargeSize})}}));
  subject.model.close();

  const auto slices = read_trace(file_);
  const Slice replay = named(slices, "replay").at(0);
  std::vector<std::string> steps;
  double before = replay.begin;
  for (const Slice& slice : slices) {
    if (slice.track.empty()) continue;
    steps.push_back(format("{}: {}", slice.track, slice.name));
    EXPECT_GE(slice.begin, before - 0.01) << steps.back();
    before = slice.end;
  }
  EXPECT_LE(before, replay.end);
  EXPECT_EQ(join(steps),
            "upload 0: upload, upload 0: upload, upload 0: upload, upload 0: upload, "
            "lane 0: copy in, lane 0: compute, lane 0: copy out, download 0: download");
}

TEST_P(ObservingGpu, TracingSpoilsNoCaptureAndLosesNoReplayAmongThreads) {
  const Subject subject = open("affine", {.lanes = 3, .trace = file_});
  std::latch finished(4);
  on_threads(4, [&](int thread) {
    for (int call = 0; call < 30; ++call) {
      EXPECT_TRUE(subject.matches({{"x", floats({1 + (thread + call / 10) % 3, 64})}}));
    }
    // ONNX Runtime's clean-up after a thread has ended can spoil another's capture.
    finished.arrive_and_wait();
  });
  expect_replays(subject.model);
  subject.model.close();
  const auto replays = subject.model.stats().graph_replays;
  EXPECT_EQ(named(read_trace(file_), "compute").size(), replays);
  EXPECT_EQ(total(subject.model, "upload_seconds"), replays);
}

TEST_P(ObservingGpu, AReplayThatNobodyWaitsForIsTimedLater) {
  CallersStream stream(device());
  const Model model = negation("x", {.trace = file_});
  const Tensor x = stream.upload(floats({8}));
  model.warm_up({{"x", floats({8})}});
  stream.dawdle();
  for (int call = 0; call < 5; ++call) {
    model.run({{"x", x}}, {.keep_on_device = true, .stream = stream.handle()});
  }
  model.close();
  const auto slices = read_trace(file_);
  EXPECT_EQ(named(slices, "compute").size(), 5U);
  EXPECT_EQ(named(slices, "copy in").size(), 5U);
  EXPECT_TRUE(named(slices, "upload").empty());
}

// A trace places each replay from another, which may have begun later.
TEST_P(ObservingGpu, TheTimeBetweenEventsIsNegativeBackwards) {
  const CallersStream stream(device());
  const std::array events{device().create_timed_event(), device().create_timed_event()};
  for (EventHandle event : events) {
    stream.dawdle();
    device().record(event, stream.handle());
  }
  stream.synchronize();
  EXPECT_GT(device().time_between(events[0], events[1]), 0ns);
  EXPECT_LT(device().time_between(events[1], events[0]), 0ns);
  for (EventHandle event : events) device().destroy_event(event);
}

}  // namespace
}  // namespace ortlane::testing
