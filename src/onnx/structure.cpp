#include "onnx/structure.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "onnx/proto.h"

namespace ortlane {
namespace {

using wire::bytes_field;
using wire::integer_field;

enum class Message { model, function, graph, node, attribute, sparse, tensor, input, output };

constexpr proto::Field kOwnName = 1;  // Of a node's input, an attribute, and a graph's port.

/// A field of `parent` that holds a `child`.
struct Nesting {
  Message parent;
  std::uint32_t field;
  Message child;
};

constexpr std::array kNestings{
    Nesting{Message::model, proto::kModelGraph, Message::graph},
    Nesting{Message::model, proto::kModelFunction, Message::function},
    Nesting{Message::function, proto::kFunctionNode, Message::node},
    Nesting{Message::function, proto::kFunctionDefault, Message::attribute},
    Nesting{Message::graph, proto::kGraphNode, Message::node},
    Nesting{Message::graph, proto::kGraphInitializer, Message::tensor},
    Nesting{Message::graph, proto::kGraphInput, Message::input},
    Nesting{Message::graph, proto::kGraphOutput, Message::output},
    Nesting{Message::graph, proto::kGraphSparseInitializer, Message::sparse},
    Nesting{Message::node, proto::kNodeAttribute, Message::attribute},
    Nesting{Message::attribute, proto::kAttributeTensor, Message::tensor},
    Nesting{Message::attribute, proto::kAttributeGraph, Message::graph},
    Nesting{Message::attribute, proto::kAttributeTensors, Message::tensor},
    Nesting{Message::attribute, proto::kAttributeGraphs, Message::graph},
    Nesting{Message::attribute, proto::kAttributeSparse, Message::sparse},
    Nesting{Message::attribute, proto::kAttributeSparses, Message::sparse},
    Nesting{Message::sparse, proto::kSparseValues, Message::tensor},
    Nesting{Message::sparse, proto::kSparseIndices, Message::tensor},
};

const Nesting* find_nesting(Message parent, const FileField& field) {
  const auto* found = std::ranges::find_if(kNestings, [&](const Nesting& candidate) {
    return candidate.parent == parent && field.is_bytes(candidate.field);
  });
  return found != kNestings.end() ? found : nullptr;
}

constexpr int kMainGraphDepth = 1;
constexpr int kDepthOfSubgraph = 3;  // A node, its attribute and the graph.
// Protobuf stops at 100 messages, and ONNX Runtime then cannot tell that from damage.
constexpr int kMaxNestedSubgraphs = 32;
constexpr std::uint64_t kMaxMessageBytes = INT32_MAX;  // Protobuf's.

class StructureReader {
 public:
  StructureReader(const std::shared_ptr<const DataFile>& file, const FindFile& find_file,
                  Subgraphs subgraphs)
      : file_(file), fields_(*file), find_file_(find_file), subgraphs_(subgraphs) {}

  Structure read(std::uint64_t offset) {
    structure_.skeleton = rewrite(Message::model, {offset, file_->size()}, 0, true);
    std::set<std::string_view> taken;
    std::string small;
    for (const StoredTensor& tensor : lifted_) {
      // ONNX Runtime drops an unused initializer without looking for its data.
      if (!structure_.used_names.contains(tensor.name()) &&
          !structure_.input_names.contains(tensor.name())) {
        continue;
      }
      if (!taken.insert(tensor.name()).second) {
        fail(ErrorCode::unsupported, "two weights are called {}", quote(tensor.name()));
      }
      if (tensor.is_weight()) {
        structure_.weights.push_back(tensor.locate(file_, find_file_));
      } else {
        small += bytes_field(proto::kGraphInitializer, inlined(tensor));
      }
    }
    if (!small.empty()) structure_.skeleton += bytes_field(proto::kModelGraph, small);
    return std::move(structure_);
  }

 private:
  /// `sees_main_graph` is false inside functions, which cannot use its initializers.
  std::string rewrite(Message kind, Extent message, int depth, bool sees_main_graph) {
    if (kind == Message::graph && depth / kDepthOfSubgraph > kMaxNestedSubgraphs) {
      throw WeightError(
          format("Its subgraphs are nested more than {} deep. Export it with fewer branches inside "
                 "branches.",
                 kMaxNestedSubgraphs));
    }
    if (kind == Message::tensor) return self_contained(message);
    sees_main_graph &= kind != Message::function;
    const bool lifts = kind == Message::graph && sees_main_graph &&
                       subgraphs_ != Subgraphs::embed_weights &&
                       (depth == kMainGraphDepth || subgraphs_ == Subgraphs::lift_weights);
    std::string first_nodes;
    std::string rest;
    while (const auto field = fields_.next(message)) {
      if (field->is_bytes(kOwnName)) note_name(kind, field->content, depth);
      if (auto weight = lifts ? weight_in(*field, depth) : std::nullopt) {
        first_nodes += lift(std::move(*weight), depth);
        continue;
      }
      const Nesting* nesting = find_nesting(kind, *field);
      rest += nesting == nullptr
                  ? copy(field->whole)
                  : bytes_field(field->number, rewrite(nesting->child, field->content, depth + 1,
                                                       sees_main_graph));
    }
    return first_nodes.empty() ? rest : first_nodes + rest;
  }

  void note_name(Message kind, Extent name, int depth) {
    if (kind == Message::node || kind == Message::output) {
      structure_.used_names.insert(fields_.text(name));
    } else if (kind == Message::input && depth == kMainGraphDepth + 1) {
      structure_.input_names.insert(fields_.text(name));
    }
  }

  /// Called before anything is copied, so that a file cannot claim more memory than it could use.
  void spend(std::uint64_t bytes) {
    copied_ += bytes;
    if (copied_ > kMaxMessageBytes)
      fail(ErrorCode::unsupported, "it is over 2 GB without its weights");
  }

  std::string copy(Extent extent) {
    spend(extent.size());
    return fields_.text(extent);
  }

  std::string self_contained(Extent message) {
    const StoredTensor tensor(fields_, message);
    if (tensor.is_external()) return inlined(tensor);
    // Protobuf may read a location into fields that we did not, and so reach an unchecked file.
    std::string fields;
    while (const auto field = fields_.next(message)) {
      if (!StoredTensor::is_location_field(field->number)) fields += copy(field->whole);
    }
    return fields;
  }

  std::string inlined(const StoredTensor& tensor) {
    const Weight located = tensor.locate(file_, find_file_);
    spend(located.bytes);
    return encode_tensor(located, inline_data(located));
  }

  /// A graph's initializer or Constant node, if it is a weight, or might be external and unused.
  std::optional<StoredTensor> weight_in(const FileField& field, int depth) {
    std::optional<StoredTensor> tensor;
    if (field.is_bytes(proto::kGraphInitializer)) tensor.emplace(fields_, field.content);
    if (field.is_bytes(proto::kGraphNode)) tensor = constant_in(field.content);
    const bool lifted =
        tensor && (tensor->is_weight() || (tensor->is_external() && depth == kMainGraphDepth));
    return lifted ? tensor : std::nullopt;
  }

  std::optional<StoredTensor> constant_in(Extent node) {
    bool constant = false;
    bool standard = true;
    Extent output;
    Extent attribute;
    while (const auto field = fields_.next(node)) {
      if (field->is_bytes(proto::kNodeOperator))
        constant = fields_.text(field->content) == "Constant";
      if (field->is_bytes(proto::kNodeDomain)) standard = field->content.size() == 0;
      if (field->is_bytes(proto::kNodeOutput)) output = field->content;
      if (field->is_bytes(proto::kNodeAttribute)) attribute = field->content;
    }
    if (!constant || !standard) return std::nullopt;
    while (const auto field = fields_.next(attribute)) {
      if (!field->is_bytes(proto::kAttributeTensor)) continue;
      StoredTensor tensor(fields_, field->content);
      tensor.rename(fields_.text(output));
      return tensor;
    }
    return std::nullopt;
  }

  /// Returns the node that takes the weight's place, if it needs one.
  std::string lift(StoredTensor tensor, int depth) {
    std::string node;
    if (depth != kMainGraphDepth) {
      // Subgraphs may use one name for different weights.
      const std::string unique = format("{} (subgraph weight {})", tensor.name(), lifted_.size());
      node = bytes_field(proto::kGraphNode, bytes_field(kOwnName, unique) +
                                                bytes_field(proto::kNodeOutput, tensor.name()) +
                                                bytes_field(proto::kNodeOperator, "Identity"));
      structure_.used_names.insert(unique);
      tensor.rename(unique);
    }
    lifted_.push_back(std::move(tensor));
    return node;
  }

  const std::shared_ptr<const DataFile>& file_;
  FileFields fields_;
  const FindFile& find_file_;
  Subgraphs subgraphs_;
  Structure structure_;
  std::vector<StoredTensor> lifted_;
  std::uint64_t copied_ = 0;
};

}  // namespace

std::size_t Structure::weight_bytes() const {
  std::size_t bytes = 0;
  for (const Weight& weight : weights) bytes += weight.bytes;
  return bytes;
}

std::string Structure::assemble(const std::function<std::string(const Weight&)>& data_of) const {
  std::string graph;
  for (const Weight& weight : weights) {
    graph += bytes_field(proto::kGraphInitializer, encode_tensor(weight, data_of(weight)));
  }
  return graph.empty() ? skeleton : skeleton + bytes_field(proto::kModelGraph, graph);
}

std::set<std::string> external_locations(const DataFile& model) {
  FileFields fields(model);
  std::set<std::string> locations;
  std::vector<std::pair<Message, Extent>> unread{{Message::model, {0, model.size()}}};
  while (!unread.empty()) {
    auto [kind, message] = unread.back();
    unread.pop_back();
    if (kind == Message::tensor) {
      const StoredTensor tensor(fields, message);
      if (tensor.is_external()) locations.insert(tensor.location());
      continue;
    }
    while (const auto field = fields.next(message)) {
      if (const Nesting* nesting = find_nesting(kind, *field)) {
        unread.emplace_back(nesting->child, field->content);
      }
    }
  }
  return locations;
}

Structure read_structure(const std::shared_ptr<const DataFile>& file, std::uint64_t offset,
                         const FindFile& find_file, Subgraphs subgraphs) {
  return StructureReader(file, find_file, subgraphs).read(offset);
}

std::map<std::string, std::string> read_custom_metadata(const DataFile& model) {
  std::map<std::string, std::string> entries;
  FileFields fields(model);
  Extent message{0, model.size()};
  while (const auto field = fields.next(message)) {
    if (!field->is_bytes(proto::kModelMetadata)) continue;
    const std::string entry = fields.text(field->content);
    entries[std::string(wire::bytes_of(entry, proto::kEntryKey))] =
        wire::bytes_of(entry, proto::kEntryValue);
  }
  return entries;
}

std::string model_around(std::string_view graph) {
  return integer_field(proto::kModelVersion, 8) + bytes_field(proto::kModelGraph, graph) +
         bytes_field(proto::kModelOpset, integer_field(proto::kOpsetVersion, 17));
}

}  // namespace ortlane
