#include "support/fixture.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <random>

#include "api/load.h"
#include "core/compare.h"
#include "core/text.h"
#include "platform/library_names.h"
#include "platform/process.h"
#include "runtime/cuda_libraries.h"

namespace ortlane::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionSuccess;
using ::testing::Values;

std::atomic<std::uint64_t> next_seed = 1;

Value on_host(const Value& value) {
  return value.kind() == Value::Kind::tensor ? value.tensor().to_host() : value;
}

AssertionResult same_value(const Value& got, const Value& wanted) {
  if (agree(on_host(got), wanted)) return AssertionSuccess();
  return AssertionFailure() << "the relative error is " << relative_error(on_host(got), wanted);
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(, Contract, Values(Target::host, Target::simulated, Target::cuda),
                         target_name);
INSTANTIATE_TEST_SUITE_P(, OnGpu, Values(Target::simulated, Target::cuda), target_name);
INSTANTIATE_TEST_SUITE_P(, OnSimulated, Values(Target::simulated), target_name);
INSTANTIATE_TEST_SUITE_P(, OnCuda, Values(Target::cuda), target_name);

std::string target_name(const ::testing::TestParamInfo<Target>& info) {
  if (info.param == Target::host) return "host";
  return info.param == Target::simulated ? "simulated" : "cuda";
}

std::filesystem::path built_file(const std::string& relative) {
  return platform::executable_path().parent_path().parent_path() / relative;
}

std::filesystem::path fixture_library(std::string_view name) {
  return built_file("lib/" + platform::library_file(name));
}

std::filesystem::path model_file(const std::string& name) {
  if (std::filesystem::path(name).has_parent_path()) return name;
  return built_file("test-models/" + name + (name.find('.') == std::string::npos ? ".onnx" : ""));
}

Tensor floats(Shape shape) { return random_tensor(DType::float32, std::move(shape), next_seed++); }

Tensor integers(Shape shape, std::int64_t max) {
  return random_tensor(DType::int64, std::move(shape), next_seed++, max);
}

AssertionResult same(const Tensor& got, const Tensor& wanted) { return same_value(got, wanted); }

AssertionResult same(const Outputs& got, const Outputs& wanted) {
  if (got.size() == 0) return AssertionFailure() << "there are no outputs";
  if (got.size() != wanted.size()) {
    return AssertionFailure() << "there are " << got.size() << " outputs of " << wanted.size();
  }
  for (const auto& [name, value] : got) {
    auto result = same_value(value, wanted.value(name));
    if (!result) return result << " in " << name;
  }
  return AssertionSuccess();
}

Outputs only(const Outputs& outputs, const std::vector<std::string>& names) {
  std::vector<Output> chosen;
  chosen.reserve(names.size());
  for (const auto& name : names) chosen.push_back({name, outputs.value(name)});
  return Outputs(std::move(chosen));
}

AssertionResult fails(ErrorCode code, std::initializer_list<std::string_view> words,
                      const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const auto said = [&](std::string_view word) {
      return message.find(word) != std::string::npos;
    };
    if (error.code() == code && std::ranges::all_of(words, said)) return AssertionSuccess();
    return AssertionFailure() << "it threw " << to_string(error.code()) << ": " << message;
  }
  return AssertionFailure() << "it did not throw";
}

AssertionResult explains(const Model& model, std::string_view words) {
  const Report report = model.report();
  for (const auto& fallback : report.fallbacks) {
    if (fallback.reason.find(words) != std::string::npos) return AssertionSuccess();
  }
  return AssertionFailure() << "the report is\n" << report.text();
}

void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.push_back(std::async(std::launch::async, work, index));
  }
  for (auto& thread : threads) thread.get();
}

void Contract::SetUp() {
  if (GetParam() == Target::simulated) {
    // --gtest_shuffle with --gtest_random_seed=N gives other orders of work.
    const bool shuffled = GTEST_FLAG_GET(shuffle);
    device_ = &SimDevice::create(shuffled ? ::testing::UnitTest::GetInstance()->random_seed() : 0);
  }
  if (GetParam() != Target::cuda) return;
  try {
    device_ = choose_provider({.device = "cuda"}).provider->device();
  } catch (const Error& missing) {
    if (platform::environment("ORTLANE_REQUIRE_GPU")) FAIL() << missing.what();
    GTEST_SKIP() << "It needs a GPU.";
  }
}

void Contract::TearDown() {
  if (GetParam() != Target::simulated) return;
  EXPECT_EQ(sim().allocated_bytes(), 0U) << "Device or pinned memory leaked.";
  EXPECT_EQ(sim().live_streams(), 0U);
  EXPECT_FALSE(SimDevice::entered());
}

Model Contract::load(const ModelSource& source, Options options, Quirk quirk) const {
  options.device = GetParam() == Target::cuda ? "cuda" : "cpu";
  if (options.cache_dir.empty()) options.cache_dir = cache_ / "cache";
  ProviderChoice choice = choose_provider(options);
  if (GetParam() == Target::simulated) choice.provider = sim_provider(sim(), options, quirk);
  return load_model(source, std::move(choice), options);
}

Subject Contract::open(const std::string& name, const Options& options, Quirk quirk) const {
  const auto source = ModelSource::from_file(model_file(name));
  Options stock = options;
  stock.threads = 1;
  // The default search takes seconds for each shape.
  stock.provider_options.try_emplace("cudnn_conv_algo_search", "HEURISTIC");
  // One call at a time: each concurrent one would get cuBLAS handles of its own, and under
  // compute-sanitizer it takes minutes to destroy many.
  const auto plain =
      [run = plain_baseline(source, stock, GetParam() == Target::cuda ? device_ : nullptr),
       mutex = std::make_shared<std::mutex>()](const Inputs& inputs) {
        const std::lock_guard lock(*mutex);
        return run(inputs);
      };
  return {load(source, options, quirk), plain};
}

std::size_t Contract::plain_handle_bytes() const {
  if (GetParam() == Target::cuda) return 2 * library_handle_bytes(device());
  return on_gpu() ? 2 * sim().handle_bytes : 0;
}

void Contract::expect_replays(const Model& model) const {
  if (!on_gpu()) return;
  EXPECT_GT(model.stats().graph_replays, 0U) << model.report().text();
  EXPECT_EQ(model.stats().captures_failed, 0U) << model.report().text();
}

TemporaryFolder::TemporaryFolder()
    : path_(std::filesystem::temp_directory_path() /
            format("ortlane test {} 模型🙂", std::random_device{}())) {
  std::filesystem::create_directory(path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ortlane::testing
