#pragma once

#include <map>
#include <memory>
#include <string>

#include "exec/stage_graph.h"
#include "ortlane/preprocess.h"

namespace ortlane {

/// The model behind its preprocessors, whose ports take the place of the inputs that they make.
StageGraph with_preprocessors(std::shared_ptr<Stage> model,
                              const std::map<std::string, Preprocessor>& preprocessors);

}  // namespace ortlane
