#pragma once

// For the drop-ins, which choose between ortlane and ONNX Runtime before they load a model. It is
// not part of the API.

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "ortlane/export.h"

namespace ortlane::detail {

/// What a model's file says, without its weights.
struct Outline {
  /// Every tensor that is read, and so every name that an initializer could be supplied for.
  std::set<std::string> tensors;
  std::set<std::string> locations;        ///< Of external data, as the model spells them.
  std::set<std::string> files;            ///< The paths of the model and of its external data.
  std::set<std::string> dimension_names;  ///< Of the inputs' axes.
  std::set<std::string> denotations;      ///< Of the inputs' axes.
  /// A node that draws random numbers, such as `the Bernoulli node "coin"`. Empty if none does.
  std::string random_node;
  /// A node that can update a KV cache in place, which no plan does. Empty if there is none.
  std::string cache_node;
};

/// Reads the file at `path`, or `bytes` if the path is empty. There is no outline of an `.ort` file
/// or of one that only ONNX Runtime can judge. Throws for external data that is missing, or lies
/// outside the model's folder.
ORTLANE_API std::optional<Outline> read_outline(const std::filesystem::path& path,
                                                std::string_view bytes,
                                                const std::filesystem::path& base_dir);

}  // namespace ortlane::detail
