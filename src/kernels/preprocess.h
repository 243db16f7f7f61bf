#pragma once

// What a file in preprocessors/ builds on. The file NAME.cpp defines
// `KernelStageSpec preprocessors::NAME(const PreprocessSpec&)`, and the build finds it.

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/request.h"
#include "core/text.h"
#include "device/portable.h"
#include "exec/stage.h"
#include "kernels/kernel_stage.h"
#include "ortlane/options.h"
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

namespace ortlane {

std::vector<std::string> preprocessor_names();

/// The stage whose one output feeds `target`, on `device` or else the CPU. All its ports have their
/// rows on axis 0. Throws `invalid_argument` if the preprocessor cannot make such an input.
std::shared_ptr<Stage> preprocess_stage(const Preprocessor& preprocessor, const Port& target,
                                        Device* device);

/// What stock ONNX Runtime is fed where ortlane is fed `ours`: each preprocessor's result, made on
/// the host, and the constants. `published` is the file's own signature.
Inputs baseline_inputs(const Signature& published, const Options& options, const Inputs& ours);

}  // namespace ortlane
