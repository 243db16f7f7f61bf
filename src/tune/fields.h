#pragma once

// The public structs that tuning packs.

#include "core/option_fields.h"
#include "ortlane/options.h"
#include "ortlane/report.h"
#include "tune/archive.h"

namespace ortlane::tune {

template <>
struct Fields<Preprocessor> {
  static auto of(auto& self) { return std::tie(self.name, self.settings); }
};

template <>
struct Fields<Options> {
  static auto of(auto& self) {
    return std::apply([&](const auto&... field) { return std::tie(self.*field.member...); },
                      kOptionFields);
  }
};

template <>
struct Fields<Output> {
  static auto of(auto& self) { return std::tie(self.name, self.value); }
};

template <>
struct Fields<TuningTrial> {
  static auto of(auto& self) { return std::tie(self.settings, self.seconds, self.failure); }
};

template <>
struct Fields<TuningReport> {
  static auto of(auto& self) {
    return std::tie(self.inputs, self.settings, self.speedup, self.trials);
  }
};

}  // namespace ortlane::tune
