// The replacements for Ort::Session and Ort::IoBinding, made with Ort::SessionOptions. With
// ORTLANE_REQUIRE_GPU they run on CUDA. Without, they ask for a Model, so the CPU takes that path.

#include <array>
#include <fstream>
#include <future>
#include <unordered_map>

#include "adapter_support.h"

namespace ortlane::adapter_test {
namespace {

using CudaOptions = std::unordered_map<std::string, std::string>;

bool on_gpu() {
  const char* required = std::getenv("ORTLANE_REQUIRE_GPU");  // NOLINT(concurrency-mt-unsafe)
  return required != nullptr && *required != '\0';
}

Ort::SessionOptions device_options(const CudaOptions& given = {}) {
  env();
  Ort::SessionOptions options;
  if (on_gpu()) {
    Ort::CUDAProviderOptions cuda;
    if (!given.empty()) cuda.Update(given);
    options.AppendExecutionProvider_CUDA_V2(*cuda);
  }
  return options;
}

InferenceSession open(const std::string& name,
                      const Ort::SessionOptions& options = device_options()) {
  if (on_gpu()) return {env(), model(name), options};
  return {env(), model(name), options, Options{}};
}

/// The answer of "affine", which is 2x + 1 with its own weights.
float answer(const InferenceSession& session, float value, const Ort::RunOptions& options = {}) {
  std::vector x{value, value};
  const Ort::Value input = over(x, {1, 2});
  return session.Run(options, &kX, &input, 1, &kY, 1)[0].At<float>({0, 1});
}

void expect_own_answers(const InferenceSession& session, float gain = 2) {
  std::vector<float> x(2);
  const Ort::Value input = over(x, {1, 2});
  const Ort::RunOptions options;
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F}) {
    x[1] = value;
    EXPECT_EQ(session.Run(options, &kX, &input, 1, &kY, 1)[0].At<float>({0, 1}), gain * value + 1);
  }
}

void expect_served_by_model(const InferenceSession& session) {
  ASSERT_EQ(session.fallback_reason(), "");
  expect_own_answers(session);
  EXPECT_EQ(session.model().stats().requests, 6U);
  EXPECT_EQ(session.model().stats().graph_replays > 0, on_gpu());
}

void expect_reason(const InferenceSession& session, const std::string& words) {
  EXPECT_TRUE(fails_with([&] { session.model(); }, words));
}

TEST(AdapterOptions, OrdinaryOptionsGetAModel) { expect_served_by_model(open("affine")); }

TEST(AdapterOptions, NullOrEmptyOptionsMeanOrtsOwnSessionOnTheCpu) {
  for (const auto& session :
       {InferenceSession(env(), model("affine"), Ort::SessionOptions{nullptr}),
        InferenceSession(env(), model("affine"), {})}) {
    expect_reason(session, "on the CPU");
    expect_own_answers(session);
  }
}

TEST(AdapterOptions, BytesMayGoOnceTheyAreLoaded) {
  InferenceSession session(nullptr);
  EXPECT_FALSE(session);
  {
    std::ifstream file(model("affine"), std::ios::binary);
    const std::vector<char> bytes{std::istreambuf_iterator<char>(file), {}};
    session = InferenceSession(env(), bytes.data(), bytes.size(), device_options(), {.lanes = 2});
  }
  expect_served_by_model(session);
  EXPECT_EQ(session.model().report().lanes, 2);
}

TEST(AdapterOptions, OrtsGraphOptionGivesNoStaleAnswer) {
  if (!on_gpu()) GTEST_SKIP() << "It needs a GPU.";
  expect_served_by_model(open("affine", device_options({{"enable_cuda_graph", "1"}})));
}

TEST(AdapterOptions, ASuppliedInitializerChangesTheAnswerAlsoUnderOrtsGraphOption) {
  // ONNX Runtime uses a supplied value only on the device where it lies. This one is 2 * 3 + 1.
  const auto maker = open("affine");
  IoBinding made(maker);
  std::vector<float> three{3};
  made.BindInput(kX, over(three, {1, 1}));
  const auto place = detail::memory_info(on_gpu() ? Location::cuda() : Location::cpu());
  made.BindOutput(kY, place);
  maker.Run({}, made);
  auto seven = made.GetOutputValues();
  const auto weight =
      Ort::Value::CreateTensor(place, seven[0].GetTensorMutableData<float>(), 1, nullptr, 0);
  for (const char* graphs : {"0", "1"}) {
    auto options = device_options({{"enable_cuda_graph", graphs}});
    options.AddInitializer("two", weight);
    const auto session = open("affine", options);
    expect_reason(session, "supply \"two\"");
    expect_own_answers(session, 7);
  }
}

TEST(AdapterOptions, AnInitializerOfAnotherModelChangesNothing) {
  std::vector<float> seven{7};
  const Ort::Value weight = over(seven, {});
  auto options = device_options();
  options.AddInitializer("elsewhere", weight);
  expect_served_by_model(open("affine", options));
  EXPECT_NO_THROW(options.AddInitializer("two", weight));
  EXPECT_FALSE(options.HasConfigEntry(detail::kRecordProviders));
}

TEST(AdapterOptions, SuppliedExternalDataIsFound) {
  const auto folder = std::filesystem::path(testing::TempDir()) / "adapter_external";
  std::filesystem::create_directories(folder);
  Ort::SessionOptions saving;
  saving.SetOptimizedModelFilePath((folder / "affine.onnx").c_str());
  saving.SetGraphOptimizationLevel(ORT_DISABLE_ALL);
  saving.AddConfigEntry("session.optimized_model_external_initializers_file_name", "weights");
  saving.AddConfigEntry("session.optimized_model_external_initializers_min_size_in_bytes", "0");
  const Ort::Session saver(env(), model("affine").c_str(), saving);
  const auto load = [&](const Ort::SessionOptions& options) {
    return InferenceSession(env(), folder / "affine.onnx", options, Options{});
  };
  expect_served_by_model(load(device_options()));

  std::vector<float> sevens(std::filesystem::file_size(folder / "weights") / sizeof(float), 7);
  auto files = device_options();
  files.AddExternalInitializersFromFilesInMemory(
      {"weights"}, {reinterpret_cast<char*>(sevens.data())}, {sevens.size() * sizeof(float)});
  EXPECT_EQ(answer(load(files), 2), 21);

  std::vector<float> seven{7};
  std::vector<Ort::Value> values;
  values.push_back(over(seven, {}));
  auto tensors = device_options();
  tensors.AddExternalInitializers({"two"}, values);
  expect_own_answers(load(tensors), 7);
  std::filesystem::remove_all(folder);
}

TEST(AdapterOptions, ReadableSettingsReachTheModel) {
  auto options = device_options({{"use_tf32", "0"}});
  options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC).SetIntraOpNumThreads(3);
  options.AddConfigEntry("some.later.key", "yes").AddFreeDimensionOverrideByName("L", 2);
  options.AddConfigEntry(detail::kRecordProviders, "1");
  const auto session = open("affine", options);
  expect_served_by_model(session);
  EXPECT_EQ(session.model().inputs()[0].shape->at(1).size, 2);

  detail::OptionsProbe probe(env(), options);
  const Options found = detail::Choice(session, probe, {model("affine")}, Options{}).options();
  EXPECT_EQ(found.optimization, Optimization::basic);
  EXPECT_EQ(found.threads, 3);
  EXPECT_EQ(found.session_config, (std::map<std::string, std::string>{{"some.later.key", "yes"}}));
  EXPECT_EQ(found.precision, on_gpu() ? Precision::fp32 : Precision::automatic);
}

TEST(AdapterOptions, TheProbesTellTheDefaultsOfCudaFromTheCpu) {
  detail::OptionsProbe probe(env(), device_options());
  EXPECT_EQ(probe.multiplies_in_full_float32(), !on_gpu());
  EXPECT_EQ(probe.may_use_callers_stream(), !on_gpu());  // Where it cannot tell, it says yes.
  EXPECT_FALSE(probe.logged_graph_option());
}

TEST(AdapterOptions, OrtsGraphOptionShowsInAProbeWithoutNodes) {
  if (!on_gpu()) GTEST_SKIP() << "It needs a GPU.";
  detail::OptionsProbe probe(env(), device_options({{"enable_cuda_graph", "1"}}));
  probe.open_without_nodes({});  // TensorRT gets no other probe.
  EXPECT_TRUE(probe.logged_graph_option());
}

TEST(AdapterOptions, TheCallersStreamIsFound) {
  if (!on_gpu()) GTEST_SKIP() << "It needs a GPU.";
  auto* const per_thread_stream = reinterpret_cast<void*>(2);  // cudaStreamPerThread.
  Ort::CUDAProviderOptions cuda;
  cuda.UpdateWithValue("user_compute_stream", per_thread_stream);
  Ort::SessionOptions options;
  options.AppendExecutionProvider_CUDA_V2(*cuda);
  EXPECT_TRUE(detail::OptionsProbe(env(), options).may_use_callers_stream());
}

TEST(AdapterOptions, WhatOnlyOrtCanDoIsLeftToIt) {
  const auto folder = std::filesystem::path(testing::TempDir());
  auto profiling = device_options();
  profiling.EnableProfiling((folder / "adapter_profile").c_str());
  const auto session = open("affine", profiling);
  expect_reason(session, "profiles");
  expect_own_answers(session);
  EXPECT_TRUE(std::filesystem::remove(
      session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get()));

  auto deterministic = device_options();
  expect_reason(open("affine", deterministic.SetDeterministicCompute(true).Clone()),
                "deterministic");
  expect_reason(open("sequences"), "not a tensor");
}

TEST(AdapterOptions, TheSavedModelIsNotAProbe) {
  const auto saved = std::filesystem::path(testing::TempDir()) / "adapter_saved.onnx";
  auto options = device_options();
  options.SetGraphOptimizationLevel(ORT_ENABLE_BASIC).SetOptimizedModelFilePath(saved.c_str());
  expect_served_by_model(open("affine", options));
  expect_own_answers(InferenceSession(env(), saved, {}));
  std::filesystem::remove(saved);
}

TEST(AdapterOptions, RandomNumbersAreLeftToOrtAndAGrowingCacheIsNot) {
  if (!on_gpu()) GTEST_SKIP() << "It needs a GPU.";
  EXPECT_EQ(open("append").fallback_reason(), "");
  expect_reason(open("random"), "random numbers");
}

TEST(AdapterOptions, ACallThatAModelRefusesGetsOrtsAnswerOrError) {
  const auto session = open("affine");
  std::vector<float> x{1, 2};
  const Ort::Value input = over(x, {1, 2});
  const auto twice = session.Run({}, &kX, &input, 1, std::array{kY, kY}.data(), 2);
  EXPECT_EQ(twice[1].GetTensorData<float>()[1], 5);
  const Ort::Value flat = over(x, {2});
  EXPECT_TRUE(
      fails_with([&] { session.Run({}, &kX, &flat, 1, &kY, 1); }, "Invalid rank for input"));
}

TEST(AdapterOptions, AnAdapterChangesTheAnswerOfItsCalls) {
  const auto adapter = Ort::LoraAdapter::CreateLoraAdapter(
      model("gain_of_seven").replace_extension("onnx_adapter").native(), nullptr);
  Ort::RunOptions options;
  options.AddActiveLoraAdapter(adapter);
  std::vector<float> x{2};
  const Ort::Value input = over(x, {1});
  const auto session = open("overridable");
  EXPECT_EQ(session.Run(options, &kX, &input, 1, &kY, 1)[0].At<float>({0}), 14);
  EXPECT_EQ(session.Run({}, &kX, &input, 1, &kY, 1)[0].At<float>({0}), 6);
  EXPECT_EQ(session.model().stats().requests, 1U);
  const InferenceSession alone(env(), model("overridable"));
  EXPECT_TRUE(fails_with([&] { alone.Run(options, &kX, &input, 1, &kY, 1); }, "takes an adapter"));
}

TEST(AdapterOptions, TerminateStopsARunThatHasBegunAndFailsLaterOnes) {
  for (const auto& session : {open("loop"), InferenceSession(env(), model("loop"))}) {
    std::vector<float> x(8);
    std::int64_t trips = std::int64_t{1} << 40U;
    const std::array inputs{over(x, {1, 8}),
                            Ort::Value::CreateTensor(detail::host_memory(), &trips, 1, nullptr, 0)};
    Ort::RunOptions options;
    const auto run = [&] {
      session.Run(options, std::array{kX, "trips"}.data(), inputs.data(), 2, &kY, 1);
    };
    auto running = std::async(std::launch::async, run);
    while (session.model().stats().requests == 0) std::this_thread::yield();
    options.SetTerminate();
    EXPECT_TRUE(fails_with([&] { running.get(); }, "terminate flag"));
    EXPECT_TRUE(fails_with(run, "terminate flag"));
    options.UnsetTerminate();
    trips = 3;
    EXPECT_NO_THROW(run());
  }
}

TEST(AdapterBinding, ReadsTemporariesAndWritesIntoWhatItHandedOut) {
  for (const char* graphs : {"0", "1"}) {
    const auto session = open("affine", device_options({{"enable_cuda_graph", graphs}}));
    IoBinding binding(session);
    binding.BindOutput(kY, detail::host_memory());
    std::vector<float> x(2);
    std::vector<Ort::Value> held;
    for (const float value : {1.0F, 2.0F, 3.0F, 4.0F, 5.0F}) {
      x[1] = value;
      binding.BindInput(kX, over(x, {1, 2}));
      session.Run({}, binding);
      if (held.empty()) held = binding.GetOutputValues();
      EXPECT_EQ(held.at(0).At<float>({0, 1}), 2 * value + 1);
    }
    EXPECT_EQ(binding.GetOutputNames(), std::vector<std::string>{kY});
    EXPECT_EQ(session.model().stats().requests, 5U);
    EXPECT_EQ(session.model().stats().graph_replays > 0, on_gpu());
  }
}

/// Feeds each result back, from the device if there is one, and then into a buffer on the host.
template <class Binding>
float feed_back(const InferenceSession& session, const Ort::RunOptions& options = {}) {
  const auto place = detail::memory_info(on_gpu() ? Location::cuda() : Location::cpu());
  std::vector<float> x{0, 1};
  Binding binding(session);
  binding.BindInput(kX, over(x, {1, 2}));
  x[1] = 0;  // An input for a GPU has been read by now.
  for (int step = 0; step < 4; ++step) {
    binding.ClearBoundOutputs();
    binding.BindOutput(kY, place);
    binding.SynchronizeInputs();
    session.Run(options, binding);
    const auto results = binding.GetOutputValues();
    EXPECT_EQ(detail::is_device_memory(results[0].GetTensorMemoryInfo()), on_gpu());
    binding.ClearBoundInputs();
    binding.BindInput(kX, results[0]);
  }
  std::vector<float> y(2);
  binding.BindOutput(kY, over(y, {1, 2}));
  session.Run(options, binding);
  binding.SynchronizeOutputs();
  return y[1];
}

TEST(AdapterBinding, DoesWhatOrtsDoesOnEitherPath) {
  const auto session = open("affine");
  const float wanted = feed_back<Ort::IoBinding>(session);
  EXPECT_EQ(wanted, on_gpu() ? 63 : 31);
  EXPECT_EQ(feed_back<IoBinding>(session), wanted);
  EXPECT_EQ(session.model().stats().requests, 5U);

  Ort::RunOptions shrinking;
  shrinking.AddConfigEntry("memory.enable_memory_arena_shrinkage", "cpu:0");
  EXPECT_EQ(feed_back<IoBinding>(session, shrinking), wanted);
  EXPECT_EQ(session.model().stats().requests, 5U);
}

TEST(AdapterBinding, RunsOnlyOnItsOwnSession) {
  const IoBinding binding(open("affine"));
  EXPECT_TRUE(fails_with([&] { open("affine").Run({}, binding); }, "made for"));
}

}  // namespace
}  // namespace ortlane::adapter_test
