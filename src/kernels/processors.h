#pragma once

#include <map>
#include <memory>
#include <string>

#include "exec/stage_graph.h"
#include "ortlane/postprocess.h"
#include "ortlane/preprocess.h"

namespace ortlane {

/// The model between the stages of its processors. A preprocessor's ports take the place of the
/// input that it makes, and a postprocessor's that of the output that it reads. That output, and
/// each frame's scale and offset, are unlisted outputs.
StageGraph with_processors(std::shared_ptr<Stage> model,
                           const std::map<std::string, Preprocessor>& preprocessors,
                           const std::map<std::string, Postprocessor>& postprocessors);

}  // namespace ortlane
