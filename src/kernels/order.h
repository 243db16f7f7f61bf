#pragma once

// What a file in preprocessors/ builds on. The file NAME.cpp defines
// `KernelStageSpec preprocessors::NAME(const PreprocessSpec&)`, and the build finds it.

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.h"
#include "device/portable.h"
#include "kernels/kernel_stage.h"
#include "ortlane/preprocess.h"

namespace ortlane::preprocessors {

/// An input of the model, and the preprocessor that is asked to make it.
struct PreprocessSpec {
  const Preprocessor& preprocessor;
  const Port& target;

  /// Throws `invalid_argument`, naming both.
  [[noreturn]] void refuse(const std::string& reason) const;
  /// Refuses any other setting.
  void allow_settings(std::initializer_list<std::string_view> names) const;
  std::vector<double> setting(const std::string& name, std::vector<double> otherwise) const;

  /// The target's, or `rank` open ones if it declares none.
  std::vector<Dimension> dimensions(std::size_t rank) const;

  /// Returns `make.operator()<T>(type_name)` for the target's type, which must be a float.
  template <class Make>
  KernelStageSpec for_target_type(const Make& make) const {
    switch (target.kind == Value::Kind::tensor ? target.dtype : DType::undefined) {
      case DType::float32: return make.template operator()<float>("float");
      case DType::float16: return make.template operator()<Float16>("Float16");
      case DType::bfloat16: return make.template operator()<BFloat16>("BFloat16");
      default: refuse("it gives only tensors of float32, float16 or bfloat16");
    }
  }
};

}  // namespace ortlane::preprocessors
