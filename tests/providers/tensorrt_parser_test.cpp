// Gives our options to the real TensorRT provider, which has stubs for NVIDIA's libraries.
// ORTLANE_RUNTIME must name the library of onnxruntime-gpu.

#include <gtest/gtest.h>

#include "platform/file.h"
#include "platform/library.h"
#include "platform/output_files.h"
#include "platform/process.h"
#include "runtime/cuda_libraries.h"
#include "runtime/session_options.h"
#include "support/model_writer.h"
#include "tensorrt/profiles.h"
#include "tensorrt/stage.h"

namespace ortlane::testing {
namespace {

std::string logged;

/// The first environment's logger is everybody's.
void listen_to_runtime() {
  const auto library = platform::Library::open(platform::environment("ORTLANE_RUNTIME").value());
  const OrtApi& api =
      *library.value().function<const OrtApiBase*()>("OrtGetApiBase")()->GetApi(ORT_API_VERSION);
  const auto note = [](void*, OrtLoggingLevel, const char*, const char*, const char*,
                       const char* message) { logged += std::string(message) + '\n'; };
  OrtEnv* environment = nullptr;
  ASSERT_EQ(
      api.CreateEnvWithCustomLogger(note, nullptr, ORT_LOGGING_LEVEL_VERBOSE, "", &environment),
      nullptr);
}

class RealProvider : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { listen_to_runtime(); }

  /// Opens a session as far as the stubs allow, and returns the error that ends it.
  std::string open(const ort::Settings& settings, std::optional<StreamHandle> stream = {}) try {
    logged.clear();
    const auto options = ort::session_options({});
    ort::append_tensorrt(options.get(), tensorrt::with_folder(settings, folder_.path()), stream);
    ort::create_session(source_, options.get());
    return {};
  } catch (const Error& failure) {
    return failure.what();
  }

  static ::testing::AssertionResult has(const std::string& text, const std::string& words) {
    return ::testing::AssertionResult(text.find(words) != std::string::npos) << words;
  }

  std::string bytes_ = model_proto(shaped_input("x", DType::float32, {-1, -1}) +
                                   shaped_input("b:0,", DType::float32, {-1, 1}) +
                                   node("Sub", {"x", "b:0,"}, "y") + output("y"));
  ModelSource source_ = ModelSource::from_bytes(bytes_);
  platform::TemporaryFolder folder_;
};

// No other test may reach the builder. Its stub throws while the provider holds a process-wide
// lock, which then stays held.
TEST_F(RealProvider, ReadsOurOptionsAsWeMeanThem) {
  const auto profiles = tensorrt::preview_profiles(source_, {.precision = Precision::fp16,
                                                             .builder_level = 5,
                                                             .ranges = {{"d1", {2, 7, 9}}},
                                                             .max_batch = 8});
  ort::Settings settings = profiles.at(1).provider_options;
  settings["device_id"] = "0";
  settings.merge(tensorrt::common_settings({}, std::size_t{3} << 30U));  // As for 3 GiB of weights.
  int stream = 0;
  EXPECT_TRUE(has(open(settings, &stream), "reached the builder"));
  EXPECT_EQ(stream, 1);
  for (const char* words :
       {"trt_fp16_enable: 1", "trt_layer_norm_fp32_fallback: 1", "trt_cuda_graph_enable: 0",
        "trt_builder_optimization_level: 5", "trt_context_memory_sharing_enable: 1",
        "trt_load_user_initializer: 1", "trt_engine_cache_enable: 1", "trt_cache_prefix: ortlane",
        "] ortlane_input_1\n", "] 5, 2, \n", "] 8, 7, \n", "] 8, 9, \n"}) {
    EXPECT_TRUE(has(logged, words));
  }
  EXPECT_TRUE(has(logged, "trt_cache_path: " + folder_.path().string()));
  EXPECT_FALSE(has(logged, "implicitly create optimization profiles"));
  EXPECT_FALSE(HasFailure()) << logged;
}

TEST_F(RealProvider, RefusesWhatItDoesNotKnow) {
  EXPECT_TRUE(has(open({{"trt_speed", "1"}}), "trt_speed"));
  EXPECT_TRUE(has(open({{"trt_sparsity_enable", "perhaps"}}), "trt_sparsity_enable"));
}

TEST_F(RealProvider, HasTheWordsThatWeLookForInItsErrors) {
  const auto folder =
      std::filesystem::path(*platform::environment("ORTLANE_RUNTIME")).parent_path();
  const std::string library = platform::read_file(folder / "libonnxruntime_providers_tensorrt.so");
  for (const auto words : {tensorrt::kEngineRejected, tensorrt::kTimingsRejected,
                           tensorrt::kRangesWanted, tensorrt::kAxesWanted}) {
    EXPECT_NE(library.find(words), std::string::npos) << words;
  }
}

TEST_F(RealProvider, HasItsLibrariesFoundAndTheirVersionRead) {
  EXPECT_EQ(load_tensorrt(), "10.16.1.0");
}

}  // namespace
}  // namespace ortlane::testing
