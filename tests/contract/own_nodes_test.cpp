// Kernels of ours inside a session give plain ONNX Runtime's answers.

#include <cmath>

#include "analysis/capture_rules.h"
#include "device/memory_scope.h"
#include "passes/custom_ops/kernels.h"
#include "runtime/loader.h"
#include "runtime/providers.h"
#include "runtime/session_pool.h"
#include "support/fixture.h"
#include "weights/open_model.h"
#include "weights/sources.h"

namespace ortlane::testing {
namespace {

class OwnNodes : public Contract {
 protected:
  /// The simulated device has the CPU's graph, in which float16 is only cast.
  static std::vector<DType> types() {
    if (GetParam() == Target::cuda) return {DType::float32, DType::float16};
    return {DType::float32};
  }

  static std::string name_of(const std::string& model, DType dtype) {
    return built_file(format("test-models/nodes/{}_{}.onnx", model, to_string(dtype))).string();
  }

  Subject open_typed(const std::string& model, DType dtype, Options options = {}) const {
    options.precision = Precision::fp32;
    options.compile = false;  // A compiled plan has none of these kernels.
    return open(name_of(model, dtype), options);
  }

  Inputs inputs_of(DType dtype, std::map<std::string, Shape> shapes) {
    shapes["spare"] = {1, 64};
    Inputs inputs;
    for (const auto& [name, shape] : shapes) {
      inputs.emplace_back(name, random_tensor(dtype, shape, ++seed_));
    }
    return inputs;
  }

  /// Runs the model's spare form by itself.
  RunFunction spare_of(const std::string& model, DType dtype) const {
    const Options options{.device = GetParam() == Target::cuda ? "cuda" : "cpu",
                          .precision = Precision::fp32,
                          .cache_limit = 0};
    const std::shared_ptr<Provider> provider =
        GetParam() == Target::cuda ? cuda_provider(options, 0) : sim_provider(sim(), options, {});
    const auto budget = std::make_shared<MemoryBudget>(&device(), 0);
    const DeviceGuard current(device());
    Report report;
    const OpenedModel opened = open_model(ModelSource::from_file(model_file(name_of(model, dtype))),
                                          *provider, budget, options, report);
    const std::shared_ptr<Session> session =
        open_session(*provider, opened.fallback.value(), budget);
    for (const PlacedNode& node : session->placement().nodes) {
      EXPECT_NE(node.op, "Conv") << describe(node);
    }
    return [this, session, budget](const Inputs& inputs) {
      const DeviceGuard running(device());
      const Scratch scratch{budget};
      const Request request = check_request(session->signature(), device().location(), inputs, {});
      auto values = MemoryScope(scratch).run([&] { return session->run(request); });
      std::vector<Output> outputs;
      for (const Port& port : session->signature().outputs) {
        outputs.push_back({port.name, values.at(outputs.size())});
      }
      return Outputs(std::move(outputs));
    };
  }

 private:
  std::uint64_t seed_ = 0;
};
INSTANTIATE_TEST_SUITE_P(, OwnNodes, ::testing::Values(Target::simulated, Target::cuda),
                         target_name);

TEST_P(OwnNodes, EveryActionOfAChainMatches) {
  for (const DType dtype : types()) {
    const Subject subject = open_typed("links", dtype);
    for (const std::int64_t rows : {0, 300, 3, 3, 3, 3}) {
      EXPECT_TRUE(subject.matches(inputs_of(dtype, {{"x", {rows, 8}}, {"y", {rows, 8}}})));
    }
    EXPECT_GE(subject.model.report().rewrites.at("elementwise"), 6);
    expect_replays(subject.model);
  }
}

TEST_P(OwnNodes, AChainPassesOnWhatIsNotANumber) {
  Inputs inputs = inputs_of(kFloat, {{"y", {1, 8}}});
  const Tensor x = floats({1, 8});
  x.values<float>()[2] = NAN;
  inputs.emplace_back("x", x);
  const Outputs got = open_typed("links", kFloat).model.run(inputs);
  for (const char* name : {"a", "b", "c", "d"}) {
    EXPECT_TRUE(std::isnan(got[name].values<float>()[2])) << name;
    EXPECT_FALSE(std::isnan(got[name].values<float>()[3])) << name;
  }
}

TEST_P(OwnNodes, AChainBroadcastsInEveryWay) {
  const std::vector<std::array<Shape, 3>> cases{
      {{{}, {}, {}}},
      {{{7}, {}, {7}}},
      {{{}, {3, 8}, {8}}},
      {{{2, 3, 4, 4}, {3, 1, 1}, {2, 3, 1, 1}}},
      {{{2, 3, 1, 1}, {2, 3, 7, 7}, {7}}},
      {{{5, 1}, {1, 12}, {3, 1, 1}}},
      {{{0, 4}, {1, 4}, {2, 1, 1}}},
      {{{2, 1, 3, 1, 2, 1, 4}, {3, 1, 2, 1, 5, 1}, {2, 3, 1, 1, 2, 5, 4}}},
      {{{2, 1, 2, 1, 2, 1, 2, 1}, {2, 1, 2, 1, 2, 1, 3}, {}}}};
  for (const DType dtype : types()) {
    const Subject subject = open_typed("broadcasts", dtype);
    EXPECT_EQ(subject.model.report().rewrites.at("elementwise"), 1);
    EXPECT_TRUE(fails(ErrorCode::runtime, {"[3]", "[2,4]", "cannot broadcast"}, [&] {
      subject.model.run(inputs_of(dtype, {{"x", {3}}, {"y", {2, 4}}, {"z", {}}}));
    }));
    for (const auto& [x, y, z] : cases) {
      EXPECT_TRUE(subject.matches(inputs_of(dtype, {{"x", x}, {"y", y}, {"z", z}})))
          << describe(x) << describe(y) << describe(z);
    }
  }
}

TEST_P(OwnNodes, AChainThatWidensALargeValueMatches) {
  for (const DType dtype : types()) {
    const Subject subject = open_typed("outer_product", dtype);
    EXPECT_EQ(subject.model.report().rewrites.at("elementwise"), 1);
    // One that is widened twice, once, and too small for a second launch.
    for (const auto& [n, m, k] :
         {std::array<std::int64_t, 3>{700, 751, 4}, {1024, 512, 1}, {3, 5, 2}}) {
      if (GetParam() != Target::cuda && k == 4) continue;
      const auto inputs = [&] {
        return inputs_of(dtype, {{"x", {n, 1}}, {"y", {1, m}}, {"z", {k, 1, 1}}});
      };
      for (int call = 0; call < (GetParam() == Target::cuda ? 5 : 1); ++call) {
        EXPECT_TRUE(subject.matches(inputs())) << n;
      }
    }
  }
}

TEST_P(OwnNodes, AChainTakesOneLaunchForEightAxes) {
  const KernelOp chain =
      custom_ops::fused_kernel({{custom_ops::OpKind::add}, {custom_ops::OpKind::relu}}, kFloat);
  const Tensor x = floats({2, 1, 2, 1, 2, 1, 2, 1});
  const Tensor y = floats({2, 1, 2, 1, 2, 1, 2});
  int launches = 0;
  chain.compute(std::array{x.view(), y.view()}, floats({256}).data(),
                [&](const void* /*arguments*/, Grid /*grid*/) { ++launches; });
  EXPECT_EQ(launches, 1);
}

// A caller's device tensor may start anywhere, and a misaligned load would cost the process its
// GPU.
TEST_P(OwnNodes, AChainTakesFeedsAtAnyElement) {
  const KernelOp chain = custom_ops::fused_kernel(
      {{custom_ops::OpKind::add}, {custom_ops::OpKind::relu}}, DType::float16);
  const Tensor values = random_tensor(DType::float16, {32}, 1);
  const Block memory(std::make_shared<MemoryBudget>(&device(), 0), MemoryKind::device, 128);
  const Stream stream(device());
  stream.copy(Copy::upload, memory.data(), values.data(), values.size_bytes());
  const auto at = [&](std::size_t element) { return memory.data() + 2 * element; };
  for (const auto& [x, y, result] : {std::array{0, 8, 32}, {1, 8, 32}, {0, 10, 32}, {0, 8, 35}}) {
    const std::array feeds{TensorView(at(x), DType::float16, {8}, device().location()),
                           TensorView(at(y), DType::float16, {8}, device().location())};
    chain.compute(feeds, at(result), [&](const void* arguments, Grid grid) {
      device().launch(device().load(chain.kernel), arguments, grid, stream.handle());
    });
    std::array<Float16, 8> got;
    stream.copy(Copy::download, got.data(), at(result), sizeof got);
    stream.synchronize();
    const auto all = values.values<Float16>();
    for (int index = 0; index < 8; ++index) {
      const float sum = static_cast<float>(all[x + index]) + static_cast<float>(all[y + index]);
      EXPECT_EQ(got.at(index).bits, Float16(std::max(sum, 0.0F)).bits);
    }
  }
}

TEST_P(OwnNodes, BiasesJoinTheirChains) {
  for (const DType dtype : types()) {
    for (const char* last : {"0", "1"}) {
      const Subject subject =
          open_typed("biases", dtype, {.provider_options = {{"prefer_nhwc", last}}});
      for (const Shape& shape : std::vector<Shape>{{2, 4, 3, 5}, {1, 4, 4, 4}}) {
        subject.model.warm_up(inputs_of(dtype, {{"x", shape}}));
        EXPECT_TRUE(subject.matches(inputs_of(dtype, {{"x", shape}})));
      }
      EXPECT_EQ(subject.model.report().rewrites.at("elementwise"), 3);
      expect_replays(subject.model);
    }
  }
}

TEST_P(OwnNodes, AnOldGemmKeepsTheBiasThatItRequires) {
  const Subject subject = open_typed("old_gemm", kFloat);
  EXPECT_TRUE(subject.matches(inputs_of(kFloat, {{"x", {2, 4}}})));
  EXPECT_EQ(subject.model.report().rewrites.at("elementwise"), 1) << subject.model.report().text();
}

TEST_P(OwnNodes, ShapeArithmeticInFloatsStaysOutOfChains) {
  const Subject subject = open_typed("halved_length", kFloat);
  for (int call = 0; call < 4; ++call) {
    EXPECT_TRUE(subject.matches(inputs_of(kFloat, {{"x", {2, 9}}})));
  }
  EXPECT_EQ(subject.model.report().rewrites.at("elementwise"), 1);
}

TEST_P(OwnNodes, EachCanBeSwitchedOff) {
  const auto counts = [&](const Options& options) {
    return open_typed("biases", kFloat, options).model.report().rewrites;
  };
  EXPECT_EQ(counts({}).at("cold_shapes"), 2);
  EXPECT_FALSE(counts({.rewrites = {{"elementwise", false}}}).contains("elementwise"));
  EXPECT_FALSE(counts({.rewrites = {{"cold_shapes", false}}}).contains("cold_shapes"));
  EXPECT_TRUE(counts({.rewrites = {{"all", false}}}).empty());
  EXPECT_TRUE(counts({.optimization = Optimization::basic}).empty());
}

TEST_P(OwnNodes, AnStftOnSeveralThreadsHasPlainsBits) {
  const Subject subject = open_typed("spectra", kFloat, {.threads = 3});
  EXPECT_EQ(subject.model.report().rewrites.at("stft"), 3) << subject.model.report().text();
  const auto signals = [&](std::int64_t rows, std::int64_t samples) {
    return inputs_of(kFloat, {{"x", {rows, samples, 1}}, {"pairs", {rows, samples, 2}}});
  };
  for (const Inputs& inputs : {signals(1, 20), signals(1, 20'003), signals(5, 4'099)}) {
    const Outputs got = subject.model.run(inputs);
    const Outputs wanted = subject.plain(inputs);
    for (const std::string name : {"a", "b", "c", "d"}) {
      if (name == "c" && runtime_is_before(31)) continue;  // Plain's complex STFT gives garbage.
      EXPECT_EQ(got[name].shape(), wanted[name].shape()) << name;
      EXPECT_TRUE(std::ranges::equal(got[name].values<float>(), wanted[name].values<float>()))
          << name << " of " << describe(inputs[0].tensor());
    }
  }
  EXPECT_TRUE(fails(ErrorCode::runtime, {"STFT"}, [&] { subject.model.run(signals(1, 15)); }));
}

TEST_P(OwnNodes, OurConvolutionTakesEveryWindow) {
  for (const DType dtype : types()) {
    const Subject subject = open_typed("windows", dtype);
    const RunFunction fallback = spare_of("windows", dtype);
    for (const Shape& shape : std::vector<Shape>{{1, 6, 3, 3}, {2, 6, 8, 11}, {3, 6, 7, 40}}) {
      const Inputs inputs = inputs_of(dtype, {{"x", shape}});
      EXPECT_TRUE(same(fallback(inputs), subject.plain(inputs))) << describe(shape);
    }
    EXPECT_TRUE(fails(ErrorCode::runtime, {"[1,5,8", "does not fit"},
                      [&] { fallback(inputs_of(dtype, {{"x", {1, 5, 8, 8}}})); }));
    EXPECT_TRUE(fails(ErrorCode::runtime, {"[1,6,2,8]", "too small"},
                      [&] { fallback(inputs_of(dtype, {{"x", {1, 6, 2, 8}}})); }));
  }
}

TEST_P(OwnNodes, AConvolutionWhosePaddingMayBeNegativeStaysOnnxRuntimes) {
  const Subject subject = open_typed("wide_stride", kFloat);
  EXPECT_EQ(subject.model.report().rewrites.at("cold_shapes"), 0);
  // CUDA refuses the last size, whose padding is negative.
  for (const std::int64_t size : {16, 17, 21, GetParam() == Target::cuda ? 22 : 20}) {
    EXPECT_TRUE(subject.matches(inputs_of(kFloat, {{"x", {1, 4, size, size}}}))) << size;
  }
}

TEST_P(OwnNodes, ANormalisedSumMayLieFarFromZero) {
  const Subject subject = open_typed("residual_norm", kFloat);
  const Model exact = Model::load(name_of("residual_norm", kFloat),
                                  {.device = "cpu", .optimization = Optimization::none});
  EXPECT_EQ(subject.model.report().rewrites.at("layer_norm"), 1);
  for (const float mean : {0.0F, 30.0F, 300.0F, 1000.0F, 1000.0F}) {
    const Tensor x = floats({2, 5, 64});
    for (float& value : x.values<float>()) value += mean;
    const Inputs inputs{{"x", x}, {"spare", floats({1, 64})}};
    EXPECT_TRUE(same(subject.model.run(inputs), exact.run(inputs))) << mean;
  }
}

TEST_P(OwnNodes, NewShapesFromManyThreadsMatch) {
  for (const Graphs graphs : {Graphs::automatic, Graphs::warmed}) {
    const Subject subject = open_typed("biases", kFloat, {.graphs = graphs});
    std::vector<Inputs> calls;
    for (int width = 1; width <= 16; ++width) {
      calls.push_back(inputs_of(kFloat, {{"x", {1, 4, 3, width}}}));
    }
    on_threads(4, [&](int thread) {
      for (std::size_t call = thread; call < calls.size(); call += 4) {
        EXPECT_TRUE(subject.matches(calls[call]));
      }
    });
  }
}

}  // namespace
}  // namespace ortlane::testing
