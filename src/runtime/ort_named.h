#pragma once

#include <string>

#include "ortlane/options.h"
#include "runtime/session_options.h"

namespace ortlane::ort {

/// The provider that the options name, and the hardware that it is to use.
class NamedTarget {
 public:
  /// Registers `provider_library`, for good. Throws `unavailable`, listing what there is.
  explicit NamedTarget(const Options& options);

  /// In full, such as "OpenVINOExecutionProvider".
  const std::string& name() const { return name_; }
  /// Such as "Intel npu:0". Empty for a built-in provider, which is told in its own options.
  const std::string& hardware() const { return hardware_; }

  /// `more` go before the options' own `provider_options`.
  void append(OrtSessionOptions* to, Settings more = {}) const;

 private:
  OrtStatus* try_append(OrtSessionOptions* to, const Settings& settings) const;

  Settings settings_;
  std::string name_;
  std::string hardware_;
  const OrtEpDevice* device_ = nullptr;
};

}  // namespace ortlane::ort
