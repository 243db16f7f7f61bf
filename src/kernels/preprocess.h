#pragma once

#include <memory>
#include <string>
#include <vector>

#include "exec/stage.h"
#include "ortlane/preprocess.h"

namespace ortlane {

std::vector<std::string> preprocessor_names();

/// The stage whose one output feeds `target`, on `device` or else the CPU. All its ports have their
/// rows on axis 0. Throws `invalid_argument` if the preprocessor cannot make such an input.
std::shared_ptr<Stage> preprocess_stage(const Preprocessor& preprocessor, const Port& target,
                                        Device* device);

}  // namespace ortlane
