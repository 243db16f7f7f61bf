// An input that is fixed at load gives the answers of feeding it, and what it decides folds away.

#include "support/fixture.h"
#include "support/model_writer.h"

namespace ortlane::testing {
namespace {

/// As a voice detector that has a network for each sampling rate: y = x @ w, with one of two w.
std::string two_rates() {
  const auto branch = [](const std::string& name) {
    return graph_attribute(name,
                           node("MatMul", {"x", "w"}, name) + output(name) +
                               initializer("w", kFloat, {32, 32}, embedded(floats({32, 32}))));
  };
  return model_proto(node("Equal", {"sr", "wide"}, "is_wide") +
                     node("If", {"is_wide"}, "y", branch("then_branch") + branch("else_branch")) +
                     initializer("wide", DType::int64, {}, embedded(scalar<std::int64_t>(16000))) +
                     shaped_input("x", kFloat, {-1, 32}) + shaped_input("sr", DType::int64, {}) +
                     output("y"));
}

/// y = x + float(k).
std::string adds(DType dtype, const Shape& shape, const std::string& more = {}) {
  return model_proto(node("Cast", {"k"}, "f", integer_attribute("to", 1)) +
                     node("Add", {"x", "f"}, "y") + input("x") + shaped_input("k", dtype, shape) +
                     output("y") + more);
}

class Constants : public Contract {
 protected:
  Model fix(const std::string& bytes, const std::string& name, const Tensor& value) const {
    return load(ModelSource::from_bytes(bytes), {.constants = {{name, value}}});
  }

  /// Whether `fixed` answers as plain ONNX Runtime does when it is also fed `fed`.
  AssertionResult as_if_fed(const Model& fixed, const std::string& bytes, const Input& fed,
                            const Shape& shape) const {
    const auto plain = plain_baseline(ModelSource::from_bytes(bytes), {.threads = 1},
                                      GetParam() == Target::cuda ? &device() : nullptr);
    for (int call = 0; call < 5; ++call) {
      const Tensor x = floats(shape);
      auto result = same(fixed.run({{"x", x}}), plain({{"x", x}, fed}));
      if (!result) return result;
    }
    return ::testing::AssertionSuccess();
  }

  TemporaryFolder folder;
};
INSTANTIATE_TEST_SUITE_P(, Constants,
                         ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(Constants, FoldABranchSoThatTheModelIsCaptured) {
  const std::string bytes = two_rates();
  write_file(folder / "model.onnx", bytes);
  for (const auto& source :
       {ModelSource::from_file(folder / "model.onnx"), ModelSource::from_bytes(bytes)}) {
    for (const std::int64_t rate : {16000, 8000}) {
      const Model model = load(source, {.constants = {{"sr", scalar(rate)}}});
      ASSERT_EQ(model.inputs().size(), 1U);
      EXPECT_TRUE(as_if_fed(model, bytes, {"sr", scalar(rate)}, {3, 32}));
      expect_replays(model);
      EXPECT_TRUE(model.report().notices.empty()) << model.report().text();
      if (!on_gpu()) continue;
      EXPECT_EQ(model.report().weights.bytes, 32U * 32 * 4) << "Only one branch's are loaded.";
      EXPECT_TRUE(fails(kInvalid, {"sr"},
                        [&] { model.run({{"x", floats({3, 32})}, {"sr", scalar(rate)}}); }));
    }
  }
}

TEST_P(Constants, CountInTheCachesKey) {
  const std::string bytes = two_rates();
  write_file(folder / "model.onnx", bytes);
  const auto load_for = [&](std::int64_t rate) {
    const Model model =
        load(ModelSource::from_file(folder / "model.onnx"), {.constants = {{"sr", scalar(rate)}}});
    EXPECT_TRUE(as_if_fed(model, bytes, {"sr", scalar(rate)}, {1, 32}));
    return model.report().weights.cache;
  };
  EXPECT_EQ(load_for(16000), on_gpu() ? "stored" : "unused");
  EXPECT_EQ(load_for(8000), on_gpu() ? "stored" : "unused");
  EXPECT_EQ(load_for(16000), on_gpu() ? "hit" : "unused");
}

TEST_P(Constants, ReplaceAnOverridableInitializer) {
  for (const std::int64_t size : {2, 1000}) {  // In the graph, and a weight.
    const std::string bytes =
        adds(kFloat, {size}, initializer("k", kFloat, {size}, embedded(floats({size}))));
    const Tensor k = floats({size});
    const Model model = fix(bytes, "k", k);
    EXPECT_TRUE(as_if_fed(model, bytes, {"k", k}, {size}));
    EXPECT_TRUE(fails(kInvalid, {"k"}, [&] { model.run({{"x", floats({size})}, {"k", k}}); }));
  }
}

TEST_P(Constants, AreConvertedToTheInputsType) {
  const auto expect = [&](const Tensor& given, const Tensor& wanted) {
    const std::string bytes = adds(wanted.dtype(), wanted.shape());
    EXPECT_TRUE(as_if_fed(fix(bytes, "k", given), bytes, {"k", wanted}, {2}));
  };
  expect(scalar<std::int64_t>(7), tensor_of<std::int32_t>({7}));
  expect(tensor_of<double>({-3}), scalar<std::int64_t>(-3));
  expect(tensor_of<double>({0.1, 2}), tensor_of<float>({0.1F, 2}));
  expect(scalar(0.3), scalar(Float16(0.3F)));
  expect(scalar<std::int64_t>(1), scalar(true));
  expect(tensor_of<std::string>({"1.5", "4"}), tensor_of<std::string>({"1.5", "4"}));
}

TEST_P(Constants, AreRefusedWhereTheyDoNotFit) {
  const std::string bytes = adds(DType::uint8, {2});
  const auto refused = [&](const std::string& name, const Tensor& value, std::string_view words) {
    return fails(kInvalid, {"\"" + name + "\"", words}, [&] { fix(bytes, name, value); });
  };
  EXPECT_TRUE(refused("K", tensor_of<int>({1, 2}), R"(Its inputs: "x", "k")"));
  EXPECT_TRUE(refused("f", tensor_of<int>({1, 2}), "no input"));
  EXPECT_TRUE(refused("k", tensor_of<int>({1, 2, 3}), "uint8 [2]"));
  EXPECT_TRUE(refused("k", scalar(1), "uint8 [2]"));
  EXPECT_TRUE(refused("k", tensor_of<int>({1, 256}), "256"));
  EXPECT_TRUE(refused("k", tensor_of<double>({1, 0.5}), "not a whole number"));
  EXPECT_TRUE(refused("k", tensor_of<std::string>({"1", "2"}), "strings"));
  EXPECT_TRUE(refused("k", Tensor(), "no value"));
  std::uint16_t cell = 0;
  EXPECT_TRUE(refused("k", Tensor::wrap(&cell, DType::uint8, {2}, Location::cuda()), "cuda:0"));

  EXPECT_TRUE(fails(ErrorCode::unsupported, {".ort", "constants"}, [&] {
    load(ModelSource::from_file(model_file("affine.ort")), {.constants = {{"x", scalar(1)}}});
  }));
  EXPECT_TRUE(fails(ErrorCode::invalid_model, {"damaged"},
                    [&] { fix(bytes.substr(0, bytes.size() / 2), "k", tensor_of<int>({1, 2})); }));
}

TEST_P(Constants, HoldWhenOnnxRuntimeLoadsTheModelItself) {
  // Two weights of one name are more than ortlane takes apart.
  const std::string twice = initializer("w", kFloat, {1000}, embedded(floats({1000})));
  const std::string bytes =
      model_proto(node("Mul", {"x", "w"}, "t") + node("Add", {"t", "k"}, "y") + twice + twice +
                  input("x") + shaped_input("k", kFloat, {}) + output("y"));
  write_file(folder / "model.onnx", bytes);
  for (const auto& source :
       {ModelSource::from_file(folder / "model.onnx"), ModelSource::from_bytes(bytes)}) {
    const Model model = load(source, {.constants = {{"k", scalar(2.5)}}});
    ASSERT_EQ(model.report().notices.size(), 1U);
    EXPECT_TRUE(as_if_fed(model, bytes, {"k", scalar(2.5F)}, {1000}));
  }
}

TEST_P(Constants, WorkInModelsFromBeforeOverridableInitializers) {
  const std::string graph = node("Add", {"x", "k"}, "y") + shaped_input("x", kFloat, {2}) +
                            shaped_input("k", kFloat, {2}) + output("y") + bytes_field(2, "g");
  const std::string bytes =
      integer_field(1, 3) + bytes_field(7, graph) + bytes_field(8, integer_field(2, 8));
  const Tensor k = floats({2});
  EXPECT_TRUE(as_if_fed(fix(bytes, "k", k), bytes, {"k", k}, {2}));
}

}  // namespace
}  // namespace ortlane::testing
