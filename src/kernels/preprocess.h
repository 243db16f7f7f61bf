#pragma once

// What a file in preprocessors/ builds on. The file NAME.cpp defines
// `KernelStageSpec preprocessors::NAME(const ProcessorSpec&)`, and the build finds it.

#include <memory>
#include <string>
#include <vector>

#include "core/request.h"
#include "core/text.h"
#include "device/portable.h"
#include "exec/stage.h"
#include "kernels/kernel_stage.h"
#include "kernels/processor_spec.h"
#include "ortlane/options.h"
#include "ortlane/preprocess.h"

namespace ortlane {

std::vector<std::string> preprocessor_names();

/// The stage whose one output feeds `target`, on `device` or else the CPU. All its ports have their
/// rows on axis 0. Throws `invalid_argument` if the preprocessor cannot make such an input. For an
/// `Image` with a size, it takes what the `ResizeStage` gives.
std::shared_ptr<Stage> preprocess_stage(const Preprocessor& preprocessor, const Port& target,
                                        Device* device);

/// What stock ONNX Runtime is fed where ortlane is fed `ours`: each preprocessor's result, made on
/// the host, and the constants. `published` is the file's own signature.
Inputs baseline_inputs(const Signature& published, const Options& options, const Inputs& ours);

}  // namespace ortlane
