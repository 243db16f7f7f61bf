#pragma once

// For tests of the replacement for Ort::Session, in a program that links ONNX Runtime itself.
// ORTLANE_TEST_MODELS is the folder of the test models.

#include <gtest/gtest.h>
#include <ortlane/inference_session.h>

#include <cstdlib>

namespace ortlane::adapter_test {

constexpr const char* kX = "x";
constexpr const char* kY = "y";

inline const Ort::Env& env() {
  static const auto* const one = new Ort::Env;
  return *one;
}

inline std::filesystem::path model(const std::string& name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  return std::filesystem::path(std::getenv("ORTLANE_TEST_MODELS")) / (name + ".onnx");
}

inline Ort::Value over(std::vector<float>& values, std::vector<std::int64_t> shape) {
  const auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor(host, values.data(), values.size(), shape.data(), shape.size());
}

template <class Action>
testing::AssertionResult fails_with(const Action& action, const std::string& words) {
  try {
    action();
  } catch (const Ort::Exception& error) {
    if (std::string(error.what()).find(words) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << error.what();
  }
  return testing::AssertionFailure() << "Nothing was thrown.";
}

}  // namespace ortlane::adapter_test
