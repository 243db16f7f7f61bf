#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands.h"
#include "input_files.h"
#include "summary.h"
#include "tools/stream.h"

namespace ortlane {

/// If `given` has more rows than one batch, and they can go through batch after batch, takes all
/// its tensors to make that stream. Adds to `notes` why not, and what it does with the inputs.
std::optional<RowStream> plan_stream(const Model& model, const RunArguments& arguments,
                                     GivenTensors& given, std::vector<std::string>& notes);

/// Runs the stream with a progress bar, and saves the results if `arguments` says so.
Summary run_stream(const Model& model, const RunArguments& arguments, const RowStream& stream);

}  // namespace ortlane
