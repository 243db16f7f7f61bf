// A call gets its own answer, and keeps it.

#include <algorithm>
#include <latch>
#include <thread>

#include "support/fixture.h"

namespace ortlane::testing {
namespace {

TEST_P(Contract, EveryCallGetsItsOwnAnswerAndKeepsIt) {
  const Model model = open("affine").model;
  std::vector<std::pair<Tensor, Outputs>> calls;
  for (int call = 0; call < 20; ++call) {
    const Tensor x = floats({1, 8});
    calls.emplace_back(x, model.run({{"x", x}}));
  }
  for (const auto& [x, results] : calls) {
    ASSERT_EQ(results["y"].shape(), (Shape{1, 8}));
    for (std::size_t at = 0; at < 8; ++at) {
      EXPECT_FLOAT_EQ(results["y"].values<float>()[at], 2 * x.values<float>()[at] + 1);
    }
  }
  expect_replays(model);
}

TEST_P(Contract, AnotherShapeGetsItsOwnAnswer) {
  const Subject subject = open("affine");
  for (int round = 0; round < 5; ++round) {
    for (const int rows : {1, 4, 1, 7, 4}) EXPECT_TRUE(subject.matches({{"x", floats({rows, 8})}}));
    EXPECT_TRUE(subject.matches({{"x", floats({8, 4})}}));  // As many bytes as [4,8].
  }
  expect_replays(subject.model);
}

TEST_P(Contract, AReusedInputBufferIsReadAgain) {
  const Subject subject = open("affine");
  std::vector<float> buffer(8);
  for (int call = 0; call < 10; ++call) {
    std::ranges::copy(floats({8}).values<float>(), buffer.begin());
    EXPECT_TRUE(subject.matches({{"x", TensorView(buffer, {1, 8})}}));
  }
  expect_replays(subject.model);
}

TEST_P(Contract, TensorsOfEverySizeArriveWhole) {
  const Subject subject = open("affine");
  // Around each size at which the way of copying changes.
  for (const int length : {1, 16'383, 16'384, 524'287, 524'288, 1'048'576, 1'400'001}) {
    subject.model.warm_up_shapes({{"x", {1, length}}});
    const Inputs first{{"x", floats({1, length})}};
    const Outputs held = subject.model.run(first);
    EXPECT_TRUE(subject.matches({{"x", floats({1, length})}})) << length;
    EXPECT_TRUE(same(held, subject.plain(first))) << length;
  }
  expect_replays(subject.model);
}

TEST_P(Contract, ResultsOutliveTheirModel) {
  std::vector<std::pair<Outputs, Outputs>> held;
  {
    const Subject subject = open("affine");
    for (int call = 0; call < 10; ++call) {
      const Inputs inputs{{"x", floats({1, call % 2 == 0 ? 8 : 100'000})}};
      held.emplace_back(subject.model.run(inputs, {.keep_on_device = call % 3 == 0}),
                        subject.plain(inputs));
    }
    subject.model.close();
  }
  for (const auto& [ours, plain] : held) EXPECT_TRUE(same(ours, plain));
}

TEST_P(Contract, AResultIsNeverTheCallersInputOrTheModelsWeight) {
  const Model model = open("passthrough").model;
  for (int call = 0; call < 5; ++call) {
    const Tensor x = floats({4});
    const Tensor before = Tensor::copy_of(x.view());
    const Outputs results = model.run({{"x", x}, {"unused", floats({4})}});
    std::ranges::fill(x.values<float>(), 0.0F);
    EXPECT_TRUE(same(results["x"], before));
    EXPECT_TRUE(same(results["y"], before));
    EXPECT_TRUE(same(results["fixed"], tensor_of<float>({3, 4})));
    results["fixed"].values<float>()[0] = -1;
  }
}

TEST_P(Contract, AnInputHandedBackIsThatOfTheSameCall) {
  const Model model = open("passthrough").model;
  on_threads(4, [&](int) {
    for (int call = 0; call < 200; ++call) {
      const Tensor x = floats({4000});
      ASSERT_TRUE(same(model.run({{"x", x}, {"unused", floats({4000})}})["x"], x));
    }
  });
}

TEST_P(Contract, AnUnusedInputDoesNotStopGraphs) {
  const Subject subject = open("passthrough");
  for (int call = 0; call < 6; ++call) {
    const Inputs inputs{{"x", floats({4})}, {"unused", floats({1000})}};
    EXPECT_TRUE(
        same(subject.model.run(inputs, {.outputs = {"y"}}), only(subject.plain(inputs), {"y"})));
  }
  expect_replays(subject.model);
}

TEST_P(Contract, OutputsComeAsAskedFor) {
  const Subject subject = open("two_outputs");
  const std::vector<std::vector<std::string>> choices{
      {"doubled"}, {"negated"}, {"doubled", "negated"}, {"negated", "doubled"}};
  for (int call = 0; call < 20; ++call) {
    const auto& names = choices[call % choices.size()];
    const Inputs inputs{{"x", floats({2, 8})}};
    const Outputs results = subject.model.run(inputs, {.outputs = names});
    EXPECT_TRUE(std::ranges::equal(results, names, {}, &Output::name));
    EXPECT_TRUE(same(results, only(subject.plain(inputs), names)));
  }
  expect_replays(subject.model);
}

TEST_P(Contract, IntoFillsTheCallersBuffer) {
  const Subject subject = open("affine");
  for (const int length : {8, 20'000, 1'100'000}) {
    std::vector<float> buffer(length);
    const Tensor y = Tensor::wrap(std::span(buffer), {1, length});
    for (int call = 0; call < 4; ++call) {
      const Inputs inputs{{"x", floats({1, length})}};
      EXPECT_EQ(subject.model.run(inputs, {.into = {{"y", y}}})["y"].data(), buffer.data());
      EXPECT_TRUE(same(y, subject.plain(inputs)["y"]));
    }
  }
  expect_replays(subject.model);
}

TEST_P(Contract, IntoMayBeTheInputItself) {
  const Subject subject = open("reverse");
  for (int call = 0; call < 5; ++call) {
    const Tensor x = floats({1000});
    const Outputs wanted = subject.plain({{"x", x}});
    subject.model.run({{"x", x}}, {.into = {{"y", x}}});
    EXPECT_TRUE(same(x, wanted["y"]));
  }
}

TEST_P(Contract, IntoOfTheWrongShapeIsRefusedAndLeftAlone) {
  const Subject subject = open("affine");
  const Tensor y = floats({8, 2});
  const Tensor before = Tensor::copy_of(y.view());
  for (int call = 0; call < 5; ++call) {
    EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"\"y\"", "[2,8]", "[8,2]"},
                      [&] { subject.model.run({{"x", floats({2, 8})}}, {.into = {{"y", y}}}); }));
    EXPECT_TRUE(subject.matches({{"x", floats({2, 8})}}));
  }
  EXPECT_TRUE(same(y, before));
}

TEST_P(Contract, ThreadsWithTheirOwnShapesDoNotMix) {
  const Subject subject = open("add");
  std::latch working(16);
  const auto call = [&](const Shape& shape) {
    EXPECT_TRUE(subject.matches({{"a", floats(shape)}, {"b", floats(shape)}}));
  };
  on_threads(16, [&](int thread) {
    for (int round = 0; round < 40; ++round) EXPECT_NO_THROW(call({1, 3 + thread}));
    working.arrive_and_wait();  // No thread ends early: that is the next test.
  });
  expect_replays(subject.model);
}

// A session frees an ended thread's library handles in its next run. That waits on the whole GPU,
// and so spoils any capture that is open.
TEST_P(Contract, ThreadsThatEndOnlyDelayAPlan) {
  const Subject subject = open("add");
  const auto call = [&](int thread) {
    const Shape shape{1, 3 + thread};
    EXPECT_TRUE(subject.matches({{"a", floats(shape)}, {"b", floats(shape)}}));
  };
  on_threads(4, [&](int thread) {
    for (int round = 0; round < 6; ++round) on_threads(1, [&](int) { call(thread); });
  });
  for (int round = 0; round < 200; ++round) call(round % 4);
  EXPECT_EQ(subject.model.stats().plans, on_gpu() ? 4U : 0U) << subject.model.report().text();
}

TEST_P(Contract, AnyThreadMayCallWithoutCapturingAgain) {
  std::optional<Subject> subject;
  std::thread([&] {
    subject = open("affine");
    subject->model.warm_up_shapes({{"x", {1, 8}}});
  }).join();
  const auto captured = subject->model.stats().graphs_captured;
  on_threads(8, [&](int) {
    for (int call = 0; call < 300; ++call) EXPECT_TRUE(subject->matches({{"x", floats({1, 8})}}));
  });
  for (int call = 0; call < 50; ++call) {
    on_threads(1, [&](int) { EXPECT_TRUE(subject->matches({{"x", floats({1, 8})}})); });
  }
  EXPECT_EQ(subject->model.stats().graphs_captured, captured);
  EXPECT_EQ(subject->model.stats().graph_replays, on_gpu() ? 2450U : 0U);
}

TEST_P(Contract, LargeTransfersOfManyCallersDoNotMix) {
  const Subject subject = open("affine", {.lanes = 1});  // Fewer in flight than there are callers.
  const Shape shape{1, GetParam() == Target::cuda ? 8'000'000 : 1'300'000};
  subject.model.warm_up_shapes({{"x", shape}});
  on_threads(5, [&](int) {
    for (int call = 0; call < 3; ++call) EXPECT_TRUE(subject.matches({{"x", floats(shape)}}));
  });
  expect_replays(subject.model);
}

}  // namespace
}  // namespace ortlane::testing
