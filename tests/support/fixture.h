#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>

#include "core/samples.h"
#include "core/text.h"
#include "ortlane/ortlane.hpp"
#include "platform/system.h"
#include "runtime/baselines.h"
#include "support/sim_provider.h"

/// `needs` is what Windows lacks.
#define SKIP_ON_WINDOWS(needs) \
  if (::ortlane::platform::kIsWindows) GTEST_SKIP() << "It needs " needs "."

namespace ortlane::testing {

using ::testing::AssertionResult;

inline constexpr DType kFloat = DType::float32;

enum class Target { host, simulated, cuda };

std::string target_name(const ::testing::TestParamInfo<Target>& info);

/// A file that the build puts beside the tests, such as "test-models/affine.onnx".
std::filesystem::path built_file(const std::string& relative);
/// One of the libraries in tests/fixtures.
std::filesystem::path fixture_library(std::string_view name);
std::filesystem::path model_file(const std::string& name);

/// Other values at every call, so that a stale answer cannot pass.
Tensor floats(Shape shape);
Tensor integers(Shape shape, std::int64_t max);

template <class T>
Tensor tensor_of(const std::vector<T>& values) {
  return Tensor::copy_of(TensorView(values, {static_cast<std::int64_t>(values.size())}));
}

template <class T>
Tensor scalar(T value) {
  return Tensor::copy_of(TensorView(&value, {}));
}

/// Whether both have the same outputs by name, and they agree.
AssertionResult same(const Outputs& got, const Outputs& wanted);
AssertionResult same(const Tensor& got, const Tensor& wanted);

/// For a call that asks for some outputs, or a step, whose state is not among its outputs.
Outputs only(const Outputs& outputs, const std::vector<std::string>& names);

/// Whether `action` throws an `Error` with this code and all these words.
AssertionResult fails(ErrorCode code, std::initializer_list<std::string_view> words,
                      const std::function<void()>& action);

/// Whether the report gives a reason for eager runs that has these words.
AssertionResult explains(const Model& model, std::string_view words);

void on_threads(int count, const std::function<void(int)>& work);

/// For a test of ONNX Runtime's captured graphs, or of counts that a compilation would move.
inline Options uncompiled(Options options = {}) {
  options.compile = false;
  return options;
}

/// A model beside its oracle: plain ONNX Runtime on the same provider.
struct Subject {
  Model model;
  RunFunction plain;

  AssertionResult matches(const Inputs& inputs) const {
    return same(model.run(inputs), plain(inputs));
  }
};

/// A folder of the test's own.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Tests of what every device promises.
class Contract : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  void TearDown() override;

  bool on_gpu() const { return device_ != nullptr; }
  Device& device() const { return *device_; }
  SimDevice& sim() const { return dynamic_cast<SimDevice&>(*device_); }

  Model load(const ModelSource& source, Options options = {}, Quirk quirk = Quirk::none) const;
  Subject open(const std::string& name, const Options& options = {},
               Quirk quirk = Quirk::none) const;
  /// What one plain session takes for library handles, which `memory_limit` leaves out.
  std::size_t plain_handle_bytes() const;
  /// On a GPU, fails unless graphs were replayed: a silent fallback must not pass.
  void expect_replays(const Model& model) const;

 private:
  Device* device_ = nullptr;
  TemporaryFolder cache_;
};

/// Tests for the simulated device and CUDA.
class OnGpu : public Contract {};
class OnSimulated : public Contract {};
class OnCuda : public Contract {};

}  // namespace ortlane::testing
