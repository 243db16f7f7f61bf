#pragma once

// What the tuning process and a trial's process say to each other.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "ortlane/error.h"
#include "tune/fields.h"
#include "tune/settings.h"

namespace ortlane::tune {

struct Sample {
  std::vector<Output> inputs;
  std::vector<Output> answers{};  ///< Plain ONNX Runtime's.
};

struct Trial {
  std::filesystem::path model;
  Options options;
  std::vector<Sample> samples;  ///< The first is timed.
  std::vector<int> callers{};
  Settings incumbent{};
  /// Absent in the first trial, which finds the samples' answers and times only the defaults.
  std::optional<Settings> challenger{};
};

struct Failure {
  ErrorCode code = ErrorCode::runtime;
  std::string message;
  int ort_status = 0;
};

struct Outcome {
  std::optional<Failure> failure{};
  /// Of the first trial: those that the model takes, with their answers.
  std::vector<Sample> samples{};
  /// Seconds for a call, in each of the rounds in which the two took turns.
  std::vector<double> incumbent{};
  std::vector<double> challenger{};
};

template <>
struct Fields<Sample> {
  static auto of(auto& self) { return std::tie(self.inputs, self.answers); }
};

template <>
struct Fields<Trial> {
  static auto of(auto& self) {
    return std::tie(self.model, self.options, self.samples, self.callers, self.incumbent,
                    self.challenger);
  }
};

template <>
struct Fields<Failure> {
  static auto of(auto& self) { return std::tie(self.code, self.message, self.ort_status); }
};

template <>
struct Fields<Outcome> {
  static auto of(auto& self) {
    return std::tie(self.failure, self.samples, self.incumbent, self.challenger);
  }
};

}  // namespace ortlane::tune
