// Every kind of ONNX value goes in and comes out.

#include <algorithm>
#include <array>

#include "support/fixture.h"

namespace ortlane::testing {
namespace {

TEST_P(Contract, PortsAndMetadataAreThoseOfTheFile) {
  const Model model = open("scalars").model;
  ASSERT_EQ(model.inputs().size(), 2U);
  EXPECT_EQ(model.inputs()[0].name, "x");
  EXPECT_EQ(model.inputs()[0].type, "tensor(float)");
  EXPECT_EQ(describe(model.inputs()[0]), "float32 [N]");
  EXPECT_EQ(describe(model.outputs().at(1)), "float32 []");
  EXPECT_EQ(model.metadata().producer, "ortlane tests");
  EXPECT_EQ(model.metadata().custom.at("colour"), "green");
  EXPECT_EQ(model.device().on_host(), !on_gpu());
  EXPECT_EQ(open("zipmap").model.outputs().at(1).type, "seq(map(string,tensor(float)))");
  EXPECT_EQ(open("optional").model.inputs().at(0).type, "optional(tensor(float))");
}

TEST_P(Contract, EveryNumericTypeKeepsItsBits) {
  const Model model = open("every_type").model;
  for (int call = 0; call < 5; ++call) {
    Inputs inputs;
    for (const Port& port : model.inputs()) {
      inputs.emplace_back(port.name, random_tensor(port.dtype, {7}, call, 100));
    }
    const Outputs results = model.run(inputs);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const TensorView& x = inputs[index].tensor();
      const Tensor& y = results.at(index).value.tensor();
      const std::string once(static_cast<const char*>(x.data()), x.size_bytes());
      EXPECT_EQ(y.dtype(), x.dtype());
      EXPECT_EQ(std::string(static_cast<char*>(y.data()), y.size_bytes()), once + once);
    }
  }
  expect_replays(model);
}

TEST_P(Contract, TypesBelowSixteenBitsArePacked) {
  const Model model = open("narrow_types").model;
  for (std::uint8_t call = 0; call < 5; ++call) {
    const std::array<std::uint8_t, 3> eight{0x38, 0xc0, 0x00};  // 1, -2, 0
    const std::array<std::uint8_t, 2> four{0xf3, call};         // 3, -1, call
    const Outputs results =
        model.run({{"eight", TensorView(eight.data(), DType::float8_e4m3fn, {3})},
                   {"four", TensorView(four.data(), DType::int4, {3})}});
    EXPECT_TRUE(same(results["a"], tensor_of<float>({1, -2, 0})));
    EXPECT_TRUE(same(results["b"], tensor_of<float>({3, -1, static_cast<float>(call)})));
    EXPECT_TRUE(same(results["again"], Tensor::copy_of({four.data(), DType::int4, {3}})));
  }
}

TEST_P(Contract, ScalarsStayScalars) {
  const Subject subject = open("scalars");
  on_threads(2, [&](int thread) {
    for (int call = 0; call < 20; ++call) {
      const Inputs inputs{{"x", floats({5})}, {"k", scalar(2.0F + static_cast<float>(thread))}};
      const Outputs results = subject.model.run(inputs);
      EXPECT_EQ(results["total"].shape(), Shape{});
      EXPECT_TRUE(same(results, subject.plain(inputs)));
    }
  });
  expect_replays(subject.model);
}

TEST_P(Contract, EmptyTensorsWorkInAndOut) {
  const Subject subject = open("append");
  const auto nothing = [](Shape shape) {
    return TensorView(nullptr, DType::float32, std::move(shape));
  };
  for (int round = 0; round < 4; ++round) {
    const Outputs none =
        subject.model.run({{"past", nothing({0, 2, 3, 4})}, {"new", nothing({0, 2, 1, 4})}});
    EXPECT_EQ(none["present"].shape(), (Shape{0, 2, 4, 4}));

    Inputs inputs{{"past", nothing({1, 2, 0, 4})}, {"new", floats({1, 2, 1, 4})}};
    for (int step = 1; step <= 8; ++step) {
      const Outputs results = subject.model.run(inputs);
      ASSERT_EQ(results["present"].shape(), (Shape{1, 2, step, 4}));
      EXPECT_TRUE(same(results, subject.plain(inputs)));
      inputs = {{"past", results["present"]}, {"new", floats({1, 2, 1, 4})}};
    }
  }
  expect_replays(subject.model);
}

TEST_P(Contract, AShapeThatDependsOnTheDataIsTheTrueOne) {
  const Subject subject = open("nonzero");
  for (const int count : {5, 0, 16, 3, 5, 5, 5, 1}) {
    const Tensor x = zero_tensor(DType::float32, {16});
    std::fill_n(x.values<float>().begin(), count, 1.0F);
    const Outputs results = subject.model.run({{"x", x}}, {.keep_on_device = count % 2 == 0});
    EXPECT_EQ(results["y"].shape(), (Shape{1, count}));
    EXPECT_TRUE(same(results, subject.plain({{"x", x}})));
  }
}

TEST_P(Contract, DeclaredShapesAndNamesAreOnlyHints) {
  const Subject wrong = open("wrong_output_shape");
  const Subject loose = open("loose_names");
  for (int call = 0; call < 6; ++call) {
    EXPECT_TRUE(wrong.matches({{"x", floats({3})}}));
    EXPECT_TRUE(loose.matches({{"x", floats({2, 3, 48, 192})}}));
  }
  expect_replays(loose.model);
}

TEST_P(Contract, StringsStayWhole) {
  const Model model = open("strings").model;
  for (int call = 0; call < 5; ++call) {
    const Tensor text = tensor_of<std::string>(
        {"", "größer 大 🙂", std::string("a\0b", 3), std::string(100 + call, 'x')});
    const Inputs inputs{{"text", text}, {"x", floats({4})}};
    EXPECT_TRUE(same(model.run(inputs, {.keep_on_device = true})["same"], text));
    const Tensor buffer = Tensor::empty(DType::string, {4});
    model.submit(inputs, {.into = {{"same", buffer}}}).get();
    EXPECT_TRUE(same(buffer, text));
  }
  if (on_gpu()) {
    EXPECT_TRUE(explains(model, "\"text\""));
  }
}

TEST_P(Contract, SequencesPassEvenWhenEmpty) {
  const Model model = open("sequences").model;
  Value items = Value::sequence({});
  std::vector<Tensor> added;
  for (std::int64_t count = 1; count <= 4; ++count) {
    const Tensor& x = added.emplace_back(floats({count}));
    const Outputs results = model.submit({{"items", items}, {"x", x}}).get();
    EXPECT_TRUE(same(results["count"], scalar(count)));
    items = results.value("more");
  }
  ASSERT_EQ(items.items().size(), added.size());
  for (std::size_t at = 0; at < added.size(); ++at) {
    EXPECT_TRUE(same(items.items()[at].tensor(), added[at]));
  }
}

TEST_P(Contract, MapsPassInAndOut) {
  const Model classifier = open("zipmap").model;
  for (int call = 0; call < 4; ++call) {
    const Outputs results = classifier.run({{"x", floats({3, 2})}});
    const Value& last = results.value("labelled").items().at(2);
    EXPECT_TRUE(same(last.map_keys(), tensor_of<std::string>({"cat", "dog"})));
    EXPECT_EQ(last.map_values().values<float>()[1], results["y"].values<float>()[5]);
  }
  const Value counts = Value::map(tensor_of<std::string>({"c", "a"}), tensor_of<float>({7, 5}));
  const Tensor y = open("map_input").model.run({{"counts", counts}})["y"];
  EXPECT_TRUE(std::ranges::equal(y.values<float>(), std::array{5.0F, 0.0F, 7.0F}));
}

TEST_P(Contract, AnOptionalMayBeGivenOrNot) {
  const Model model = open("optional").model;
  for (int call = 0; call < 4; ++call) {
    const Tensor x = floats({3});
    const Outputs given = model.run({{"maybe", x}});
    EXPECT_TRUE(same(given["present"], scalar(true)));
    EXPECT_TRUE(same(given["same"], x));
    const Outputs absent = model.run({{"maybe", Value()}});
    EXPECT_TRUE(same(absent["present"], scalar(false)));
    EXPECT_EQ(absent.value("same").kind(), Value::Kind::none);
  }
}

TEST_P(Contract, AnInitializerIsOverriddenForOneCallOnly) {
  const Subject subject = open("overridable");
  ASSERT_EQ(subject.model.overridable_initializers().size(), 1U);
  for (int call = 0; call < 6; ++call) {
    EXPECT_TRUE(subject.matches({{"x", floats({4})}, {"gain", floats({1})}}));
    EXPECT_TRUE(same(subject.model.run({{"x", tensor_of<float>({1, 2, 3, 4})}})["y"],
                     tensor_of<float>({3, 6, 9, 12})));
  }
  expect_replays(subject.model);
}

TEST_P(Contract, CustomOperatorsRun) {
  const Model model = open("custom", {.custom_ops = {fixture_library("triple_op")}}).model;
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    EXPECT_TRUE(
        same(model.run({{"x", tensor_of<float>({value})}})["y"], tensor_of<float>({-3 * value})));
  }
  if (on_gpu()) {
    EXPECT_TRUE(explains(model, "custom operator"));
  }
}

TEST_P(Contract, OrtFilesRun) {
  const Subject subject = open("affine.ort");
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(subject.matches({{"x", floats({2, 8})}}));
  if (on_gpu()) {
    EXPECT_TRUE(explains(subject.model, ".ort"));
  }
}

}  // namespace
}  // namespace ortlane::testing
