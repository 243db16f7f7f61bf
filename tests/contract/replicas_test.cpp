// Two replicas: on two simulated devices, or both on the one GPU or CPU.

#include <algorithm>
#include <array>

#include "api/load.h"
#include "ortlane/pipeline.h"
#include "support/callers_stream.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

std::vector<std::uint64_t> requests_of_each(const Model& model) {
  std::vector<std::uint64_t> requests;
  for (const auto& replica : model.report().replicas) requests.push_back(replica.requests);
  return requests;
}

using Counts = std::vector<std::uint64_t>;

Tensor row_on(int axis, const Tensor& all, std::int64_t row) {
  Shape shape = all.shape();
  const std::int64_t rows = std::exchange(shape[axis], 1);
  Tensor one = Tensor::empty(DType::float32, shape);
  const std::size_t run = one.size() / (axis == 0 ? 1 : shape[0]);
  for (std::size_t at = 0; at < one.size(); ++at) {
    one.values<float>()[at] = all.values<float>()[(at / run * rows + row) * run + at % run];
  }
  return one;
}

class Replicated : public Contract {
 protected:
  void SetUp() override {
    Contract::SetUp();
    if (GetParam() == Target::simulated) second_ = &SimDevice::create(1, 1);
  }

  void TearDown() override {
    Contract::TearDown();
    if (second_ == nullptr) return;
    EXPECT_EQ(second_->allocated_bytes(), 0U) << "Memory leaked on the second device.";
    EXPECT_EQ(second_->live_streams(), 0U);
  }

  Subject twice(const std::string& name, Options options = {}) const {
    const RunFunction plain = open(name).plain;
    options.cache_limit = 0;
    if (second_ == nullptr) {
      options.device = on_gpu() ? "cuda:0,cuda:0" : "cpu, cpu";
      return {Model::load(model_file(name), options), plain};
    }
    std::vector<ProviderChoice> choices;
    for (SimDevice* each : {&sim(), second_}) choices.push_back({sim_provider(*each, options)});
    return {Model(load_impl(ModelSource::from_file(model_file(name)), std::move(choices), options)),
            plain};
  }

  SimDevice* second_ = nullptr;
};
INSTANTIATE_TEST_SUITE_P(, Replicated,
                         ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

class OnTwoDevices : public Replicated {};
INSTANTIATE_TEST_SUITE_P(, OnTwoDevices, ::testing::Values(Target::simulated), target_name);

TEST_P(Replicated, BothAnswerRightlyFromManyThreadsAndTheirCountsAddUp) {
  const Subject subject = twice("dense");
  on_threads(4, [&](int thread) {
    for (int call = 0; call < 10; ++call) {
      const Inputs inputs{{"x", floats({2, 8})}};
      const Model& model = subject.model;
      EXPECT_TRUE(same(thread % 2 == 0 ? model.run(inputs) : model.submit(inputs).get(),
                       subject.plain(inputs)));
    }
  });
  const Counts requests = requests_of_each(subject.model);
  ASSERT_EQ(requests.size(), 2U);
  EXPECT_GT(std::ranges::min(requests), 0U);
  EXPECT_EQ(requests[0] + requests[1], 40U);
  EXPECT_EQ(subject.model.stats().requests, 40U);
  EXPECT_EQ(subject.model.stats().batches, 40U);
  EXPECT_NE(subject.model.report().text().find("replica    1 on "), std::string::npos);
  EXPECT_TRUE(open("dense").model.report().replicas.empty());
}

TEST_P(Replicated, RequestsAvoidTheReplicaThatHasOneWaiting) {
  const Subject subject = twice("dense", {.max_batch = 4, .max_delay = std::chrono::hours(1)});
  const Future waiting = subject.model.submit({{"x", floats({1, 8})}});
  for (int call = 0; call < 5; ++call) EXPECT_TRUE(subject.matches({{"x", floats({4, 8})}}));
  EXPECT_EQ(requests_of_each(subject.model), (Counts{1, 5}));

  EXPECT_TRUE(waiting.cancel());
  EXPECT_TRUE(subject.matches({{"x", floats({4, 8})}}));
  EXPECT_EQ(requests_of_each(subject.model), (Counts{2, 5}));
}

TEST_P(Replicated, EachBatchesAndPadsForItself) {
  const Subject subject =
      twice("masked", {.max_batch = 2, .max_delay = std::chrono::hours(1), .pad = {{"T", {8}}}});
  const auto text = [](int rows, int tokens) {
    return Inputs{{"x", floats({rows, tokens, 4})}, {"mask", floats({rows, tokens})}};
  };
  for (const int tokens : {2, 7}) EXPECT_TRUE(subject.matches(text(2, tokens)));
  const Inputs early = text(1, 3);
  const Future merged = subject.model.submit(early);
  const Future alone = subject.model.submit(text(1, 5));
  EXPECT_TRUE(subject.matches(text(1, 6)));
  EXPECT_TRUE(same(merged.get(), subject.plain(early)));
  EXPECT_TRUE(alone.cancel());
  EXPECT_EQ(requests_of_each(subject.model), (Counts{3, 2}));
  EXPECT_EQ(subject.model.stats().batches, 3U);
  EXPECT_EQ(subject.model.report().batching.buckets.back().batches, 3U);
}

TEST_P(Replicated, WarmUpSlotsTrimAndCloseReachBoth) {
  const Subject subject = twice("dense", {.lanes = 1});
  const Model& model = subject.model;
  model.warm_up_shapes({{"x", {3, 8}}});
  const Slot slot = model.slot({{"x", {3, 8}}});
  for (int call = 0; call < 4; ++call) {
    const Tensor x = floats({3, 8});
    std::ranges::copy(x.values<float>(), slot.input("x").values<float>().begin());
    EXPECT_TRUE(same(call < 2 ? slot.run() : slot.submit().get(), subject.plain({{"x", x}})));
  }
  EXPECT_EQ(requests_of_each(model), (Counts{2, 2}));
  if (on_gpu()) {
    EXPECT_EQ(model.stats().graph_replays, 4U);
    EXPECT_EQ(model.report().plans.at(1).inputs, "replica 1: x [3,8]");
    model.trim({.plans = true});
    EXPECT_EQ(model.stats().plans_evicted, 2U);
  }
  model.close();
  model.close();
  EXPECT_TRUE(fails(ErrorCode::closed, {}, [&] { slot.run(); }));
  EXPECT_EQ(model.stats().batches, 4U);
  EXPECT_EQ(model.stats().device_bytes, 0U);
  EXPECT_EQ(requests_of_each(model), (Counts{2, 2}));
}

TEST_P(Replicated, ASequenceAndItsForkStayOnTheirReplica) {
  const Subject subject = twice("accumulate", {.state = {{"s", "s_out"}}});
  const Sequence idle = subject.model.sequence();
  Sequence busy = subject.model.sequence();
  EXPECT_EQ(subject.model.stats().sequences, 2U);
  Tensor state = zero_tensor(DType::float32, {1, 8});
  for (int step = 0; step < 6; ++step) {
    if (step == 3) busy = busy.fork();
    const Inputs inputs{{"x", floats({1, 8})}};
    const Outputs wanted = subject.plain({inputs[0], {"s", state}});
    EXPECT_TRUE(
        same(step % 2 == 0 ? busy.run(inputs) : busy.submit(inputs).get(), only(wanted, {"y"})));
    state = wanted["s_out"];
  }
  EXPECT_EQ(requests_of_each(subject.model), (Counts{0, 6}));
}

TEST_P(Replicated, OneCallStepsSequencesOfBoth) {
  for (const std::int64_t max_batch : {0, 4}) {
    const Subject subject = twice("second_axis", {.max_batch = max_batch, .state = {{"s", "t"}}});
    std::vector<Sequence> sequences;
    std::vector<Tensor> states(5, zero_tensor(DType::float32, {2, 1, 4}));
    while (sequences.size() < states.size()) sequences.push_back(subject.model.sequence());
    for (int step = 0; step < 4; ++step) {
      const Tensor x = floats({5, 4});
      std::optional<CallersStream> stream;
      if (on_gpu() && step % 2 == 1) stream.emplace(device());
      const Outputs got = subject.model.run_sequences(
          sequences, {{"x", stream ? stream->upload(x) : x}},
          {.outputs = {"y", "t"},
           .keep_on_device = stream.has_value(),
           .stream = stream ? std::optional(stream->handle()) : std::nullopt});
      for (int row = 0; row < 5; ++row) {
        const Outputs wanted = subject.plain({{"x", row_on(0, x, row)}, {"s", states[row]}});
        states[row] = wanted["t"];
        EXPECT_TRUE(same(row_on(0, got["y"].to_host(), row), wanted["y"]));
        EXPECT_TRUE(same(row_on(1, got["t"].to_host(), row), wanted["t"]));
      }
    }
    EXPECT_EQ(requests_of_each(subject.model), (Counts{4, 4}));
  }
}

TEST_P(OnTwoDevices, AStepThatFailsOnOneReplicaMovesNoSequenceOfTheOther) {
  const Subject subject = twice("looked_up", {.state = {{"s", "s_out"}}});
  const std::array sequences{subject.model.sequence(), subject.model.sequence()};
  subject.model.run_sequences(sequences, {{"ids", tensor_of<std::int64_t>({1, 2})}});
  const Tensor before = sequences[0].state().at(0).value().tensor();
  EXPECT_THROW(subject.model.run_sequences(sequences, {{"ids", tensor_of<std::int64_t>({3, 99})}}),
               Error);
  EXPECT_TRUE(same(sequences[0].state().at(0).value().tensor(), before));
}

TEST_P(Replicated, APipelinePairsTheReplicasOfItsModels) {
  const Subject first = twice("plus_one");
  const Subject lone = open("times_two");
  const Subject last = twice("minus_three");
  const Pipeline pipeline({first.model, lone.model, last.model});
  for (int call = 0; call < 8; ++call) {
    const Inputs inputs{{"x", floats({2, 8})}};
    const Outputs b = lone.plain({{"a", first.plain(inputs)["a"]}});
    EXPECT_TRUE(same(pipeline.run(inputs), last.plain({{"b", b["b"]}})));
  }
  EXPECT_EQ(requests_of_each(pipeline), (Counts{4, 4}));
  expect_replays(pipeline);

  const Model three = Model::load(model_file("times_two"), {.device = "cpu,cpu,cpu"});
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"2 replicas", "one of 3"},
                    [&] { const Pipeline unequal({first.model, three}); }));
}

TEST_P(OnTwoDevices, DeviceTensorsAndStreamsChooseTheReplica) {
  const Subject subject = twice("dense");
  CallersStream there(*second_);
  for (int call = 0; call < 5; ++call) {
    const Tensor x = floats({1, 8});
    const Inputs inputs{{"x", there.upload(x)}};
    const RunOptions options{.keep_on_device = true, .stream = there.handle()};
    const Outputs got = call % 2 == 0 ? subject.model.run(inputs, options)
                                      : subject.model.submit(inputs, options).get();
    EXPECT_EQ(got["y"].location(), Location::cuda(1));
    EXPECT_TRUE(same(got, subject.plain({{"x", x}})));
  }
  const Tensor x = floats({1, 8});
  subject.model.run({{"x", x}}, {.into = {{"y", there.buffer_like(x)}}});
  EXPECT_EQ(requests_of_each(subject.model), (Counts{0, 6}));

  const auto passed = subject.model.mark(there.handle());
  there.synchronize();
  EXPECT_TRUE(passed());

  const CallersStream here(device());
  for (int call = 0; call < 8; ++call) subject.model.run({{"x", x}}, {.stream = here.handle()});
  EXPECT_EQ(requests_of_each(subject.model), (Counts{8, 6}));
}

TEST_P(OnTwoDevices, ASequenceStartsWhereItsStateIs) {
  const Subject subject = twice("accumulate", {.state = {{"s", "s_out"}}});
  CallersStream there(*second_);
  const Tensor start = floats({1, 8});
  const Tensor x = floats({1, 8});
  const Inputs state{{"s", there.upload(start)}};
  const Inputs step{{"x", there.upload(x)}};
  there.synchronize();
  EXPECT_TRUE(same(subject.model.sequence(state).run(step),
                   only(subject.plain({{"x", x}, {"s", start}}), {"y"})));
  EXPECT_EQ(requests_of_each(subject.model), (Counts{0, 1}));
}

TEST_P(OnTwoDevices, TensorsOnTheWrongDevicesAreRefused) {
  const Model model = twice("add").model;
  const float never_read = 0;
  const auto on = [&](int index) { return TensorView(&never_read, {1, 1}, Location::cuda(index)); };
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"\"b\" is on cuda:1", "is on cuda:0"},
                    [&] { model.run({{"a", on(0)}, {"b", on(1)}}); }));
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"is on cuda:2", "cuda:0, cuda:1"},
                    [&] { model.submit({{"a", on(2)}, {"b", on(2)}}); }));
}

TEST_P(OnTwoDevices, ModelsOnEitherDeviceMayBeCalledInAnyOrder) {
  const Subject a = open("dense");
  const Subject b{
      load_model(ModelSource::from_file(model_file("dense")), {sim_provider(*second_, {})}, {}),
      a.plain};
  const Subject c = open("affine");
  for (int round = 0; round < 5; ++round) {
    for (const Subject* subject : {&a, &b, &c}) {
      EXPECT_TRUE(subject->matches({{"x", floats({1, 8})}}));
      EXPECT_FALSE(SimDevice::entered());
    }
  }
  const Tensor on_gpu = b.model.run({{"x", floats({1, 8})}}, {.keep_on_device = true})["y"];
  for (const char* device : {"cpu", "cpu,cpu"}) {
    const Model model = Model::load(model_file("dense"), {.device = device});
    EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"is on cuda:1", "on cpu"},
                      [&] { model.run({{"x", on_gpu}}); }));
  }
}

TEST(Replicas, AListNamesDevicesOfOneKind) {
  for (const char* list : {"cpu,cuda:0", "auto,auto", "cuda:0,", ","}) {
    EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"only GPUs", list},
                      [&] { Model::load(model_file("dense"), {.device = list}); }));
  }
}

}  // namespace
}  // namespace ortlane::testing
