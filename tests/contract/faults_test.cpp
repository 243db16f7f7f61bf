// What only the simulated device can do on demand.

#include "api/load.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

TEST_P(OnSimulated, AGraphThatWouldBeWrongIsRefused) {
  const std::vector<std::pair<Quirk, std::string>> cases{
      {Quirk::waits_for_stream, "waits for the GPU"},
      {Quirk::downloads, "hands data to the host"},
      {Quirk::uploads_from_stack, "host memory that would be gone"},
      {Quirk::freezes_inputs, "disagreed with an eager run on output \"y\""}};
  for (const auto& [quirk, reason] : cases) {
    const Subject subject = open("affine", {}, quirk);
    for (int call = 0; call < 60; ++call)
      EXPECT_TRUE(subject.matches({{"x", floats({1 + call % 6, 8})}}));
    EXPECT_TRUE(explains(subject.model, reason));
    EXPECT_EQ(subject.model.stats().graph_replays, 0U);
    EXPECT_EQ(subject.model.stats().captures_failed, 3U) << "It should stop trying.";

    const Model required = open("affine", {.graphs = Graphs::require}, quirk).model;
    EXPECT_TRUE(
        fails(ErrorCode::unsupported, {reason}, [&] { required.run({{"x", floats({1, 8})}}); }));
  }
}

TEST_P(OnSimulated, ASpoiledCaptureIsTriedAgainLater) {
  const Subject subject = open("affine");
  sim().spoil_captures(1);
  for (int call = 0; call < 5; ++call) EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
  EXPECT_TRUE(explains(subject.model, "the capture failed"));
  for (int call = 0; call < 10; ++call) EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
  EXPECT_EQ(subject.model.stats().captures_failed, 1U);
  EXPECT_GT(subject.model.stats().graph_replays, 0U);
  EXPECT_TRUE(subject.model.report().fallbacks.empty());

  sim().spoil_captures(2);
  subject.model.warm_up_shapes({{"x", {2, 8}}});
  EXPECT_EQ(subject.model.stats().plans, 2U);
}

TEST_P(OnSimulated, WhereACaptureWouldHarmOtherThreadsOnlyTheCallerAsksForOne) {
  sim().expose_captures();
  const Subject subject = open("affine");
  for (int call = 0; call < 10; ++call) EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
  EXPECT_EQ(subject.model.stats().graphs_captured, 0U);
  EXPECT_TRUE(explains(subject.model, "can fail other threads"));
  subject.model.warm_up_shapes({{"x", {1, 8}}});
  EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
  expect_replays(subject.model);
}

TEST_P(OnSimulated, EachFailureOfTheDeviceFailsAtMostOneRequest) {
  using Call = SimDevice::Call;
  const auto plain = open("affine").plain;
  for (const Call call : {Call::allocate, Call::copy, Call::capture, Call::launch}) {
    int successes = 0;
    for (bool happened = true; happened; ++successes) {
      const Model model = load(ModelSource::from_file(model_file("affine")));
      sim().fail_after(call, successes);
      int failures = 0;
      for (int request = 0; request < 5; ++request) {
        const Inputs inputs{{"x", floats({1, 20'000})}};
        std::optional<Outputs> results;
        try {
          results = model.run(inputs, {.keep_on_device = request % 3 == 1});
          for (const auto& output : *results) output.value.tensor().to_host();
        } catch (const Error&) {
          ++failures;
          continue;
        }
        if (request % 3 != 1) {
          EXPECT_TRUE(same(*results, plain(inputs)));
        }
      }
      happened = sim().disarm();
      EXPECT_LE(failures, call == Call::copy || call == Call::launch ? 1 : 0);
    }
    EXPECT_GT(successes, 1);
  }
}

TEST_P(OnSimulated, ALostDeviceFailsEveryCall) {
  const Model model = open("affine").model;
  model.warm_up_shapes({{"x", {1, 8}}});
  sim().lose();
  for (const int rows : {1, 2}) {
    const Inputs inputs{{"x", floats({rows, 8})}};
    EXPECT_TRUE(fails(ErrorCode::device_lost, {}, [&] { model.run(inputs); }));
    EXPECT_TRUE(fails(ErrorCode::device_lost, {}, [&] { model.submit(inputs).get(); }));
  }
}

TEST_P(OnSimulated, ModelsOnTwoDevicesTakeTurns) {
  SimDevice& other = SimDevice::create(1, 1);
  const Subject first = open("affine");
  const Subject second{
      load_model(ModelSource::from_file(model_file("affine")), {sim_provider(other, {})}, {}),
      first.plain};
  for (int call = 0; call < 6; ++call) {
    EXPECT_TRUE(first.matches({{"x", floats({1, 8})}}));
    EXPECT_TRUE(second.matches({{"x", floats({1, 8})}}));
  }
  const Tensor y = second.model.run({{"x", floats({1, 8})}}, {.keep_on_device = true})["y"];
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"cuda:1", "cuda:0"},
                    [&] { first.model.run({{"x", y}}); }));
}

}  // namespace
}  // namespace ortlane::testing
