#pragma once

#include <memory>

#include "exec/stage.h"
#include "kernels/processor_spec.h"

namespace ortlane {

/// The postprocessor `Boxes`, on `device` or else the CPU. It takes the detector's output and, if
/// it `maps_to_frames`, each frame's size, scale and offset as kernels/resize.h describes them.
/// Throws `invalid_argument` for settings or an output that it cannot take.
std::shared_ptr<Stage> boxes_stage(const ProcessorSpec& spec, bool maps_to_frames, Device* device);

}  // namespace ortlane
