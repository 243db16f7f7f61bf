// Models in a chain. The oracle is plain ONNX Runtime, one model after another.

#include <algorithm>

#include "api/load.h"
#include "support/callers_stream.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

using namespace std::chrono_literals;

std::vector<std::string> names_of(const std::vector<Port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::name);
  return names;
}

class Pipelines : public Contract {
 protected:
  /// A pipeline beside an oracle that is wired by name alone.
  Subject chain(const std::vector<std::string>& names, const Options& options = {}) const {
    std::vector<Subject> subjects;
    subjects.reserve(names.size());
    for (const auto& name : names) subjects.push_back(open(name));
    return chain_of(subjects, options);
  }

  static Subject chain_of(const std::vector<Subject>& subjects, const Options& options = {}) {
    std::vector<Model> models;
    models.reserve(subjects.size());
    for (const Subject& subject : subjects) models.push_back(subject.model);
    const Pipeline pipeline(models, options);
    return {pipeline, [everything = every_value_of(subjects), names = names_of(pipeline.outputs())](
                          const Inputs& inputs) { return only(everything(inputs), names); }};
  }

  static RunFunction every_value_of(const std::vector<Subject>& subjects) {
    return [subjects](const Inputs& inputs) {
      std::map<std::string, Value> known;
      for (const Input& input : inputs) known[input.name()] = input.value();
      for (const Subject& subject : subjects) {
        Inputs own;
        for (const Port& port : subject.model.inputs())
          own.emplace_back(port.name, known.at(port.name));
        for (const auto& [name, value] : subject.plain(own)) known[name] = value;
      }
      std::vector<Output> all;
      all.reserve(known.size());
      for (const auto& [name, value] : known) all.push_back({name, value});
      return Outputs(std::move(all));
    };
  }

  static Inputs x(std::int64_t rows = 2) { return {{"x", floats({rows, 8})}}; }
};
INSTANTIATE_TEST_SUITE_P(, Pipelines,
                         ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(Pipelines, StagesReplayAsOneLaunch) {
  const Subject subject = chain({"plus_one", "times_two", "minus_three"});
  EXPECT_EQ(names_of(subject.model.inputs()), std::vector<std::string>{"x"});
  EXPECT_EQ(names_of(subject.model.outputs()), std::vector<std::string>{"y"});
  EXPECT_EQ(names_of(subject.model.intermediates()), (std::vector<std::string>{"a", "b"}));
  subject.model.warm_up(x());
  on_threads(4, [&](int) {
    for (int call = 0; call < 25; ++call) EXPECT_TRUE(subject.matches(x()));
  });
  EXPECT_EQ(subject.model.run(x()).size(), 1U);
  EXPECT_EQ(subject.model.stats().batches, 101U);
  expect_replays(subject.model);
}

TEST_P(Pipelines, FanOutAndFanInWorkAndAnyIntermediateCanBeAskedFor) {
  const std::vector stages{open("plus_one"), open("times_two"), open("join")};
  const Subject subject = chain_of(stages);
  EXPECT_EQ(subject.model.inputs().size(), 1U);
  for (int call = 0; call < 5; ++call) {
    for (const std::vector<std::string>& wanted :
         {std::vector<std::string>{"y", "a"}, {"b"}, {"y"}}) {
      const Inputs inputs = x();
      const Outputs got = subject.model.run(inputs, {.outputs = wanted});
      EXPECT_TRUE(same(got, only(every_value_of(stages)(inputs), wanted)));
    }
  }
  expect_replays(subject.model);
}

TEST_P(Pipelines, TheLatestOutputOfANameFeedsAnInputAndWiresSayTheRest) {
  const Subject twice = chain({"dense", "y_to_x", "dense", "y_to_x"});
  EXPECT_EQ(names_of(twice.model.intermediates()), (std::vector<std::string>{"0.y", "1.x", "y"}));
  for (int call = 0; call < 5; ++call) EXPECT_TRUE(twice.matches(x()));
  expect_replays(twice.model);

  const Subject dense = open("dense");
  for (const auto& [to, from] : {std::pair{"1.x", "0.y"}, {"x", "y"}}) {
    const Pipeline wired({dense.model, dense.model}, {.wires = {{to, from}}});
    const Inputs inputs = x();
    EXPECT_TRUE(same(wired.run(inputs), dense.plain({{"x", dense.plain(inputs)["y"]}})));
  }
}

TEST_P(Pipelines, WiringMistakesNameBothEnds) {
  const Model dense = open("dense").model;
  const Model lookup = open("lookup").model;
  const auto refused = [](const std::vector<Model>& models, const Options& options,
                          std::initializer_list<std::string_view> words) {
    return fails(ErrorCode::invalid_argument, words, [&] { Pipeline(models, options); });
  };
  EXPECT_TRUE(refused({dense, lookup}, {.wires = {{"ids", "y"}}},
                      {"\"y\" of model 0", "float32", "\"ids\" of model 1", "int64"}));
  EXPECT_TRUE(refused({dense, lookup}, {.wires = {{"idz", "y"}}}, {"idz", "\"y\"", "1.ids"}));
  EXPECT_TRUE(refused({dense, lookup}, {.wires = {{"ids", "z"}}}, {"ids", "\"z\"", "0.y"}));
  EXPECT_TRUE(refused({dense, lookup}, {.wires = {{"0.x", "1.y"}}}, {"0.x", "1.y", "before"}));
  EXPECT_TRUE(refused({dense, open("fixed_4").model}, {}, {"of model 0", "of model 1"}));
  EXPECT_TRUE(refused({dense}, {.device = "cpu"}, {"device", "models"}));
  EXPECT_TRUE(refused({}, {}, {"a model"}));
  lookup.close();
  EXPECT_TRUE(fails(ErrorCode::closed, {}, [&] { Pipeline({lookup}); }));
}

TEST_P(Pipelines, AStageThatCannotBeCapturedRunsEagerlyBetweenTheOthers) {
  const Subject subject = chain({"dense", "y_to_x", "if", "y_to_x", "plus_one"});
  for (int call = 0; call < 8; ++call) {
    const Inputs inputs{{"x", floats({2, 8})}, {"flag", scalar(call % 2 == 0)}};
    const Tensor buffer = Tensor::copy_of(inputs[0].tensor());
    subject.model.run({{"x", buffer}, inputs[1]}, {.into = {{"a", buffer}}});
    EXPECT_TRUE(same(buffer, subject.plain(inputs)["a"]));
  }
  if (!on_gpu()) return;
  EXPECT_TRUE(explains(subject.model, "chooser"));
  EXPECT_EQ(subject.model.report().fallbacks.at(0).subject, "model 2");
  EXPECT_EQ(subject.model.stats().bytes_downloaded, 8U * 2 * 8 * sizeof(float));
  expect_replays(subject.model);
}

TEST_P(Pipelines, AValueThatTheNextStageReadsOnTheHostIsNeverFrozen) {
  const Subject subject = chain({"size_of", "reshape"});
  for (int call = 0; call < 12; ++call) {
    const float rows = call % 2 == 0 ? 3 : 2;
    EXPECT_TRUE(
        subject.matches({{"sizes", tensor_of<float>({rows, 12 / rows})}, {"x", floats({12})}}));
  }
}

TEST_P(Pipelines, AnInputThatAStageHandsBackReachesTheNext) {
  const Subject subject = chain({"passthrough", "reverse"});
  for (int call = 0; call < 5; ++call) {
    const Inputs inputs{{"x", floats({6})}, {"unused", floats({6})}};
    const Tensor buffer = floats({6});
    const Outputs got = subject.model.run(inputs, {.outputs = {"x", "y"}, .into = {{"x", buffer}}});
    // Plain ONNX Runtime on a GPU may hand such an input back before it has been uploaded.
    const Tensor wanted = Tensor::copy_of(inputs[0].tensor());
    EXPECT_TRUE(same(buffer, wanted));
    std::ranges::reverse(wanted.values<float>());
    EXPECT_TRUE(same(got["y"], wanted));
  }
}

TEST_P(Pipelines, OnlyTheLastOutputIsDownloaded) {
  const Subject subject = chain({"spread", "shrink"});
  for (int call = 0; call < 4; ++call) {
    const Tensor value = floats({1});
    EXPECT_EQ(subject.model.run({{"x", value}})["y"].values<float>()[0], value.values<float>()[0]);
  }
  EXPECT_EQ(subject.model.stats().bytes_downloaded, on_gpu() ? 4U * 4 : 0U);
  expect_replays(subject.model);
}

TEST_P(Pipelines, ItIsBatchedAsAWholeAndOutlivesItsModels) {
  const std::vector subjects{open("plus_one"), open("times_two"), open("join")};
  const Subject subject = chain_of(subjects, {.max_batch = 4, .max_delay = 1h});
  for (const Subject& part : subjects) part.model.close();
  for (int round = 0; round < 4; ++round) {
    const Inputs first = x(3);
    const Future future = subject.model.submit(first);
    EXPECT_TRUE(subject.matches(x(1)));
    EXPECT_TRUE(same(future.get(), subject.plain(first)));
  }
  EXPECT_EQ(subject.model.stats().batches, 4U);
  expect_replays(subject.model);
}

TEST_P(Pipelines, AModelThatCannotBeBatchedRunsForEachCallBetweenTheOthers) {
  const Subject subject =
      chain({"plus_one", "times_two", "join", "y_to_x", "softmax_over_rows", "y_to_x", "dense"},
            {.max_batch = 4, .max_delay = 1h});
  subject.model.warm_up(x(3));
  for (int round = 0; round < 4; ++round) {
    const Inputs first = x(3);
    const Future future = subject.model.submit(first);
    EXPECT_TRUE(subject.matches(x(1)));
    EXPECT_TRUE(same(future.get(), subject.plain(first)));
  }
  const Report report = subject.model.report();
  EXPECT_EQ(report.stats.batches, 4U * (1 + 2 + 1));
  EXPECT_EQ(report.batching.buckets.back().batches, 4U * 2);
  EXPECT_TRUE(report.batching.axes.empty());
  ASSERT_EQ(report.notices.size(), 1U);
  EXPECT_TRUE(report.notices[0].starts_with("In model 4: Each call runs alone."));
  expect_replays(subject.model);

  const Inputs full = x(4);
  EXPECT_TRUE(same(subject.model.run(full, {.outputs = {"a"}}), open("plus_one").plain(full)));
}

TEST_P(Pipelines, WithNoModelThatCanBeBatchedItFollowsWhenUnbatchable) {
  const std::vector subjects{open("softmax_over_rows"), open("softmax_over_rows")};
  Options options{.max_batch = 4, .wires = {{"1.x", "0.y"}}};
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"mixer"}, [&] { chain_of(subjects, options); }));
  options.when_unbatchable = WhenUnbatchable::run_alone;
  const Inputs inputs = x(5);
  EXPECT_TRUE(same(chain_of(subjects, options).model.run(inputs),
                   subjects[1].plain({{"x", subjects[0].plain(inputs)["y"]}})));
}

TEST_P(Pipelines, APartlyBatchedPipelineMayCrossDevicesAndHaveState) {
  const Subject inner = chain({"dense", "y_to_x", "softmax_over_rows", "y_to_x"});
  const Subject accumulate = open("accumulate");
  const Pipeline outer({open("dense").model, Model::load(model_file("y_to_x"), {.device = "cpu"}),
                        open("softmax_over_rows").model, open("y_to_x").model, accumulate.model},
                       {.max_batch = 4, .state = {{"s", "s_out"}}});
  const Sequence sequence = outer.sequence();
  Tensor state = zero_tensor(DType::float32, {3, 8});
  for (int step = 0; step < 5; ++step) {
    const Inputs inputs = x(3);
    const Outputs wanted = accumulate.plain({{"x", inner.plain(inputs)["x"]}, {"s", state}});
    EXPECT_TRUE(same(sequence.run(inputs), only(wanted, {"y"})));
    state = wanted["s_out"];
  }
  const std::uint64_t groups = on_gpu() ? 3 : 2;
  EXPECT_EQ(outer.stats().batched_rows, groups * 5 * 3);
}

TEST_P(Pipelines, APipelineMayBeAStageAndHaveState) {
  const Subject inner = chain({"dense", "y_to_x"});
  const Subject accumulate = open("accumulate");
  for (const std::int64_t max_batch : {0, 4}) {
    const Pipeline outer({inner.model, accumulate.model},
                         {.max_batch = max_batch, .state = {{"s", "s_out"}}});
    const Sequence sequence = outer.sequence();
    Tensor state = zero_tensor(DType::float32, {1, 8});
    for (int step = 0; step < 6; ++step) {
      const Inputs inputs = x(1);
      const Outputs wanted = accumulate.plain({{"x", inner.plain(inputs)["x"]}, {"s", state}});
      EXPECT_TRUE(same(sequence.run(inputs), only(wanted, {"y"})));
      state = wanted["s_out"];
    }
    expect_replays(outer);
  }
}

TEST_P(Pipelines, StagesMaySitOnDifferentDevices) {
  if (!on_gpu()) GTEST_SKIP() << "It has one device.";
  const auto on_cpu = [&](const std::string& name) {
    return Subject{Model::load(model_file(name), {.device = "cpu"}), open(name).plain};
  };
  const Subject subject = chain_of({on_cpu("plus_one"), open("times_two"), on_cpu("join")});
  EXPECT_FALSE(subject.model.device().on_host());
  CallersStream stream(device());
  for (int call = 0; call < 5; ++call) {
    const Inputs inputs = x();
    EXPECT_TRUE(subject.matches(inputs));
    stream.dawdle();
    const Outputs kept = subject.model.run({{"x", stream.upload(inputs[0].value().tensor())}},
                                           {.keep_on_device = true, .stream = stream.handle()});
    EXPECT_FALSE(kept["y"].location().on_host());
    EXPECT_TRUE(same(kept, subject.plain(inputs)));
  }
  expect_replays(subject.model);
}

TEST_P(Pipelines, ItRefusesToRunInsideTheCallersCapture) {
  if (!on_gpu()) GTEST_SKIP() << "It has no streams.";
  const Subject subject = chain({"plus_one", "times_two"}, {.max_batch = 4});
  const Stream stream(device());
  device().begin_capture(stream.handle());
  for (const std::int64_t rows : {1, 3}) {
    EXPECT_TRUE(fails(ErrorCode::unsupported, {"captured"},
                      [&] { subject.model.run(x(rows), {.stream = stream.handle()}); }));
  }
  device().end_capture(stream.handle());
  EXPECT_TRUE(subject.matches(x()));
}

TEST_P(OnSimulated, APipelineCrossesFromOneGpuToAnother) {
  SimDevice& second = SimDevice::create(1, 1);
  {
    const Options options{.device = "cpu"};
    const Subject first = open("plus_one");
    const Subject last = open("join");
    const Model middle = load_model(ModelSource::from_file(model_file("times_two")),
                                    {sim_provider(second, options, Quirk::none)}, options);
    const Pipeline pipeline({first.model, middle, last.model});
    for (int call = 0; call < 5; ++call) {
      const Tensor x = floats({2, 8});
      const Tensor a = first.plain({{"x", x}})["a"];
      const Tensor b = middle.run({{"a", a}})["b"];
      const Outputs got = pipeline.run({{"x", x}}, {.outputs = {"y", "b"}, .keep_on_device = true});
      EXPECT_TRUE(same(got["y"], last.plain({{"a", a}, {"b", b}, {"x", x}})["y"]));
      EXPECT_EQ(got["b"].location(), pipeline.device());
      EXPECT_TRUE(same(got["b"], b));
    }
  }
  EXPECT_EQ(second.allocated_bytes(), 0U);
}

}  // namespace
}  // namespace ortlane::testing
