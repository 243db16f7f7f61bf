#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "onnx/stored_tensor.h"

namespace ortlane {

/// A model taken apart into its graph and its weights, which have been checked and not read.
struct Structure {
  /// A `ModelProto` that refers to no file, and lacks the weights' initializers.
  std::string skeleton;
  /// All belong to the main graph now, and each is used.
  std::vector<Weight> weights{};
  std::set<std::string, std::less<>> used_names{};  ///< Read by a node, or given as an output.
  std::set<std::string, std::less<>> input_names{};

  std::size_t weight_bytes() const;
  /// The whole model, with the fields that `data_of` gives for each weight's elements.
  std::string assemble(const std::function<std::string(const Weight&)>& data_of) const;
};

enum class Subgraphs {
  lift_weights,  ///< To the main graph. An Identity stays behind, which the optimiser removes.
  keep_weights,
  /// No weight is taken out of any graph, and external ones are read into the skeleton.
  embed_weights,
};

/// Reads the `ModelProto` that fills `file` from `offset` on. Throws `WeightError` for a weight
/// that is not all there, and another `Error` for what it cannot make sense of.
Structure read_structure(const std::shared_ptr<const DataFile>& file, std::uint64_t offset,
                         const FindFile& find_file, Subgraphs subgraphs);

/// Every location of external data in the model, also of tensors that nothing uses. Damage throws
/// `invalid_model`.
std::set<std::string> external_locations(const DataFile& model);

/// The `metadata_props` of the `ModelProto` in a file. Damage throws `invalid_model`.
std::map<std::string, std::string> read_custom_metadata(const DataFile& model);

/// A whole model around a graph of our own, whose operators are those of opset 17.
std::string model_around(std::string_view graph);

}  // namespace ortlane
