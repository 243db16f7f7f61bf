#pragma once

// ONNX Runtime's optimiser is kept from the user's files. It is given copies of some weights, and
// fails if it reads any other. So a result is known to depend on those copies alone.

#include <cstddef>
#include <set>
#include <string_view>

#include "onnx/structure.h"
#include "platform/file.h"
#include "runtime/model_source.h"

namespace ortlane {

/// Positions in a structure's weights.
using WeightIndices = std::set<std::size_t>;

/// Makes `weight` unreadable, and a stand-in for the weight at `index` of the original structure.
void withhold(Weight& weight, std::size_t index);
/// A tensor's fields for the elements of a weight: themselves, unless it is withheld.
std::string data_unless_withheld(const Weight& weight);
/// The model with all its weights withheld.
ModelSource withholding_weights(const ModelSource& source, Structure structure);
/// Reads a model whose external weights are all withheld.
Structure read_withholding(platform::File file, std::uint64_t offset);
/// Puts the weights of `original` in place of their stand-ins.
Structure with_withheld_from(Structure structure, const Structure& original);

/// The weights to give at first: the smallest, which cost less to copy than another attempt.
WeightIndices first_weights_to_give(const Structure& structure);
/// Adds the weight that the optimiser failed to read, by its `message`, and those that it is likely
/// to want next. Returns false if no further weight can help.
bool give_more_weights(const Structure& structure, std::string_view message, WeightIndices& given);

}  // namespace ortlane
