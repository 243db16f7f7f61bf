#include <algorithm>
#include <bit>
#include <unordered_map>
#include <unordered_set>

#include "core/dtypes.h"
#include "core/text.h"
#include "onnx/graph_io.h"
#include "onnx/proto.h"

namespace ortlane::onnx {
namespace {

using ir::Attribute;
/// The occurrences of one message, which protobuf merges.
using Pieces = std::vector<std::string_view>;

// docs/limits.md states the first two figures.
constexpr std::size_t kMaxInlinedNodes = 10'000'000;
constexpr int kMaxCallDepth = 256;
constexpr int kMaxBlockDepth = 100;
// A longer text may be a compiled model, which the graph should not keep in memory.
constexpr std::size_t kMaxTextBytes = 4096;
// From this version of the format, a call may override an initializer that is also an input.
constexpr std::uint64_t kOverridingVersion = 4;

void add_element(std::uint64_t bits, ir::Constant& to) {
  const auto half = static_cast<std::uint16_t>(bits);
  const auto word = static_cast<std::uint32_t>(bits);
  switch (to.dtype) {
    case DType::float16: return to.floats.push_back(widen(std::bit_cast<Float16>(half)));
    case DType::bfloat16: return to.floats.push_back(widen(std::bit_cast<BFloat16>(half)));
    case DType::float32: return to.floats.push_back(std::bit_cast<float>(word));
    case DType::float64: return to.floats.push_back(std::bit_cast<double>(bits));
    case DType::int32: return to.integers.push_back(static_cast<std::int32_t>(word));
    default: return to.integers.push_back(static_cast<std::int64_t>(bits));
  }
}

/// Adds the numbers of a field. Packed ones have a fixed width if `is_raw`, and are else varints.
void add_elements(const wire::Field& field, bool is_raw, ir::Constant& to) {
  if (field.type != wire::Type::bytes) return add_element(field.integer, to);
  for (wire::Reader packed(field.bytes); !packed.at_end();) {
    add_element(is_raw ? packed.fixed(bit_width(to.dtype) / 8) : packed.varint(), to);
  }
}

Shape read_dims(const Pieces& message, proto::Field number) {
  ir::Constant dims{.dtype = DType::int64};
  for (const std::string_view piece : message) {
    for (wire::Reader reader(piece); const auto field = reader.next();) {
      if (field->number == number) add_elements(*field, false, dims);
    }
  }
  return dims.integers;
}

bool is_short(const Shape& shape) {
  double count = 1;
  for (const std::int64_t size : shape) count *= static_cast<double>(size);
  return count <= ir::kMaxListedElements;
}

/// The types that shapes, scales and conditions have.
bool is_parsed_type(DType dtype) {
  return holds_floats(dtype) || dtype == DType::int32 || dtype == DType::int64 ||
         dtype == DType::boolean;
}

class Importer {
 public:
  explicit Importer(const Structure& structure) : structure_(structure) {}

  ir::Graph read() {
    Pieces main;
    parse({structure_.skeleton}, graph_.source, [&](const wire::Field& field) {
      if (field.is_bytes(proto::kModelGraph)) main.push_back(field.bytes);
      if (field.is_bytes(proto::kModelFunction)) read_function(field.bytes);
      if (field.is_bytes(proto::kModelOpset) &&
          ir::is_standard_domain(wire::bytes_of(field.bytes, proto::kOpsetDomain))) {
        graph_.opset = std::int64_t(wire::integer_of(field.bytes, proto::kOpsetVersion));
      }
      if (field.number == proto::kModelVersion) {
        graph_.has_overridable_initializers = field.integer >= kOverridingVersion;
      }
      return field.is_bytes(proto::kModelGraph) || field.is_bytes(proto::kModelFunction);
    });
    Scope scope;
    for (std::size_t index = 0; index < structure_.weights.size(); ++index) {
      const Weight& weight = structure_.weights[index];
      add_initializer(weight.name, {.dtype = weight.dtype, .shape = weight.shape, .weight = index},
                      graph_.main, scope);
    }
    read_block(main, graph_.main, scope);
    int count = 0;
    do {
      graph_.name_prefix = format("{}{}/", ir::kGeneratedNameStem, count++);
    } while (structure_.skeleton.find(graph_.name_prefix) != std::string::npos);
    ir::sort_and_link(graph_);
    return std::move(graph_);
  }

 private:
  struct Scope {
    Scope* outer = nullptr;
    ir::Node* owner = nullptr;  ///< The node that has this block as an attribute.
    int depth = 0;
    std::unordered_map<std::string_view, ir::ValueId> values{};
  };

  /// Adds to `unparsed` each field for which `take` returns false.
  template <class Take>
  void parse(const Pieces& message, ir::SourceFields& unparsed, const Take& take) const {
    for (const std::string_view piece : message) {
      wire::for_each_field(piece, [&](const wire::Field& field, std::string_view encoded) {
        if (take(field)) return;
        const std::size_t offset = encoded.data() - structure_.skeleton.data();
        const bool goes_on =
            !unparsed.empty() && unparsed.back().first + unparsed.back().second == offset;
        if (!goes_on) unparsed.emplace_back(offset, 0);
        unparsed.back().second += encoded.size();
      });
    }
  }

  ir::ValueId declare(std::string_view name, Scope& scope) {
    if (name.empty()) return {};
    const auto [entry, is_new] = scope.values.try_emplace(name);
    if (is_new) entry->second = graph_.add_value(std::string(name));
    return entry->second;
  }

  /// A name that no block defines gets a value without a definition in the outermost block.
  ir::ValueId resolve(std::string_view name, Scope& scope) {
    if (scope.outer == nullptr || name.empty() || scope.values.contains(name)) {
      return declare(name, scope);
    }
    const ir::ValueId id = resolve(name, *scope.outer);
    scope.owner->implicit_inputs.push_back(id);
    return id;
  }

  ir::Constant read_tensor(const Pieces& message) const {
    ir::Constant tensor{.shape = read_dims(message, proto::kTensorDims)};
    std::vector<wire::Field> data;
    std::optional<wire::Field> raw;
    parse(message, tensor.source, [&](const wire::Field& field) {
      const bool are_floats = field.number == proto::kTensorFloats;
      if (field.number == proto::kTensorType) tensor.dtype = static_cast<DType>(field.integer);
      if (field.is_bytes(proto::kTensorRaw)) raw = field;
      if (are_floats) tensor.abs_max = std::max(tensor.abs_max, abs_max(field));
      const bool is_typed = are_floats || field.number == proto::kTensorDoubles ||
                            field.number == proto::kTensorInt32s ||
                            field.number == proto::kTensorInt64s;
      if (is_typed && data.size() <= ir::kMaxListedElements) data.push_back(field);
      return field.is_bytes(proto::kTensorName);
    });
    if (raw) data = {*raw};
    if (raw && tensor.dtype == DType::float32) tensor.abs_max = abs_max(*raw);
    if (!is_parsed_type(tensor.dtype) || !is_short(tensor.shape)) return tensor;
    const bool is_fixed = raw || tensor.dtype == DType::float32 || tensor.dtype == DType::float64;
    for (const wire::Field& field : data) add_elements(field, is_fixed, tensor);
    return tensor;
  }

  static float abs_max(const wire::Field& floats) {
    if (floats.type == wire::Type::bytes) return abs_max_of(floats.bytes);
    return abs_max_of(wire::little_endian(floats.integer, sizeof(float)));
  }

  Attribute read_attribute(std::string_view message, ir::Node& owner, Scope& scope) {
    using enum Attribute::Kind;
    Attribute attribute{
        .name = std::string(wire::bytes_of(message, proto::kAttributeName)),
        .kind = static_cast<Attribute::Kind>(wire::integer_of(message, proto::kAttributeType)),
        .refers_to = std::string(wire::bytes_of(message, proto::kAttributeReference))};
    const Attribute::Kind kind = attribute.refers_to.empty() ? attribute.kind : none;
    const bool is_number = kind == float32 || kind == integer;
    const bool is_list = kind == floats || kind == integers;
    ir::Constant numbers{kind == float32 || kind == floats ? DType::float32 : DType::int64};
    const proto::Field data_number = proto::attribute_field(static_cast<int>(kind));
    const auto unpacked =
        numbers.dtype == DType::float32 ? wire::Type::fixed32 : wire::Type::varint;
    const auto is_data = [&](const wire::Field& field) {
      if (field.number != data_number) return false;
      return field.type == wire::Type::bytes ? !is_number
                                             : (is_number || is_list) && field.type == unpacked;
    };
    Pieces pieces;
    for (wire::Reader reader(message); const auto field = reader.next();) {
      if (!is_data(*field)) continue;
      if (is_number) numbers = {numbers.dtype};  // The last occurrence counts.
      if (is_number || is_list) add_elements(*field, numbers.dtype == DType::float32, numbers);
      if (!is_number && !is_list) pieces.push_back(field->bytes);
    }
    const std::size_t count = numbers.integers.size() + numbers.floats.size();
    if (is_number && count == 0) add_element(0, numbers);  // Some writers leave out a zero.
    if (is_list) numbers.shape = {static_cast<std::int64_t>(count)};
    if (count > ir::kMaxListedElements) numbers = {numbers.dtype, numbers.shape};
    if (is_number || is_list) attribute.value = std::move(numbers);
    if (kind == tensor) attribute.value = read_tensor(pieces);
    if (kind == text && !pieces.empty() && pieces.back().size() <= kMaxTextBytes)
      attribute.text = pieces.back();
    const bool is_parsed = kind == text ? !attribute.text.empty() : count <= ir::kMaxListedElements;
    parse({message}, attribute.source, [&](const wire::Field& field) {
      return field.number == proto::kAttributeName || field.number == proto::kAttributeType ||
             field.number == proto::kAttributeReference || (is_parsed && is_data(field));
    });
    const auto add_block = [&](const Pieces& content) {
      Scope inner{&scope, &owner, scope.depth + 1};
      read_block(content, attribute.blocks.emplace_back(), inner);
      ir::sort_nodes(attribute.blocks.back());
    };
    if (kind == block) add_block(pieces);
    for (std::size_t at = 0; kind == blocks && at < pieces.size(); ++at) add_block({pieces[at]});
    return attribute;
  }

  /// A file need not list its nodes in order, so all outputs are declared before any is resolved.
  void read_nodes(const Pieces& messages, ir::Block& block, Scope& scope) {
    std::unordered_set<std::string_view> outputs;
    for (const std::string_view message : messages) {
      ir::Node& node = block.nodes.emplace_back();
      for (wire::Reader reader(message); const auto field = reader.next();) {
        if (!field->is_bytes(proto::kNodeOutput)) continue;
        node.outputs.push_back(declare(field->bytes, scope));
        if (field->bytes.empty() || outputs.insert(field->bytes).second) continue;
        fail(ErrorCode::invalid_model, "{} is defined twice", quote(field->bytes));
      }
    }
    auto message = messages.begin();
    for (ir::Node& node : block.nodes) {
      parse({*message++}, node.source, [&](const wire::Field& field) {
        switch (field.type == wire::Type::bytes ? field.number : 0) {
          case proto::kNodeInput: node.inputs.push_back(resolve(field.bytes, scope)); break;
          case proto::kNodeOutput: break;
          case proto::kNodeName: node.name = field.bytes; break;
          case proto::kNodeOperator: node.op = field.bytes; break;
          case proto::kNodeDomain: node.domain = field.bytes; break;
          case proto::kNodeOverload: node.overload = field.bytes; break;
          case proto::kNodeAttribute:
            node.attributes.push_back(read_attribute(field.bytes, node, scope));
            break;
          default: return false;
        }
        return true;
      });
      node.op = ir::qualified_op(node.domain, node.op);
    }
  }

  void add_initializer(std::string_view name, ir::Constant constant, ir::Block& block,
                       Scope& scope) {
    const ir::ValueId id = declare(name, scope);
    if (!id) fail(ErrorCode::invalid_model, "an initializer has no name");
    std::optional<ir::Constant>& initializer = graph_[id].initializer;
    if (!initializer) block.initializers.push_back(id);
    // Of two with one name the last counts, and the weights follow the skeleton.
    if (!initializer || !initializer->weight) initializer = std::move(constant);
  }

  void add_sparse_initializer(std::string_view message, ir::Block& block, Scope& scope) {
    ir::Constant sparse{.shape = read_dims({message}, proto::kSparseDims), .is_sparse = true};
    parse({message}, sparse.source, [](const wire::Field&) { return false; });
    const std::string_view values = wire::bytes_of(message, proto::kSparseValues);
    add_initializer(wire::bytes_of(values, proto::kTensorName), std::move(sparse), block, scope);
  }

  ir::Declaration read_declaration(ir::ValueId id, std::string_view message) const {
    ir::Declaration port{id};
    parse({message}, port.source, [](const auto& each) { return each.is_bytes(proto::kPortName); });
    const auto type = wire::bytes_of(wire::bytes_of(message, proto::kPortType), proto::kTypeTensor);
    port.dtype = static_cast<DType>(wire::integer_of(type, proto::kTypeElement));
    const auto shape = wire::find_field(type, proto::kTypeShape, wire::Type::bytes);
    if (!shape) return port;
    port.shape.emplace();
    for (wire::Reader reader(shape->bytes); const auto axis = reader.next();) {
      if (!axis->is_bytes(proto::kShapeDimension)) continue;
      const auto size = wire::find_field(axis->bytes, proto::kDimensionSize, wire::Type::varint);
      port.shape->push_back({size ? static_cast<std::int64_t>(size->integer) : -1,
                             std::string(wire::bytes_of(axis->bytes, proto::kDimensionName))});
    }
    return port;
  }

  void read_block(const Pieces& message, ir::Block& block, Scope& scope) {
    if (scope.depth > kMaxBlockDepth) fail(ErrorCode::invalid_model, "its subgraphs nest too deep");
    Pieces nodes;
    Pieces outputs;
    parse(message, block.source, [&](const wire::Field& field) {
      const std::string_view bytes = field.bytes;
      switch (field.type == wire::Type::bytes ? field.number : 0) {
        case proto::kGraphNode: nodes.push_back(bytes); break;
        case proto::kGraphOutput: outputs.push_back(bytes); break;
        case proto::kGraphSparseInitializer: add_sparse_initializer(bytes, block, scope); break;
        case proto::kGraphInitializer:
          add_initializer(wire::bytes_of(bytes, proto::kTensorName), read_tensor({bytes}), block,
                          scope);
          break;
        case proto::kGraphInput:
          block.inputs.push_back(
              read_declaration(declare(wire::bytes_of(bytes, proto::kPortName), scope), bytes));
          break;
        default: return false;
      }
      return true;
    });
    read_nodes(nodes, block, scope);
    for (const std::string_view bytes : outputs) {
      block.outputs.push_back(
          read_declaration(resolve(wire::bytes_of(bytes, proto::kPortName), scope), bytes));
    }
  }

  void read_function(std::string_view message) {
    ir::Function function{std::string(wire::bytes_of(message, proto::kFunctionDomain))};
    ir::Block& body = function.body;
    Scope scope;
    ir::Node caller;
    Pieces nodes;
    Pieces defaults;
    parse({message}, body.source, [&](const wire::Field& field) {
      switch (field.type == wire::Type::bytes ? field.number : 0) {
        case proto::kFunctionInput: body.inputs.push_back({declare(field.bytes, scope)}); break;
        case proto::kFunctionOutput: body.outputs.push_back({declare(field.bytes, scope)}); break;
        case proto::kFunctionNode: nodes.push_back(field.bytes); break;
        case proto::kFunctionDefault: defaults.push_back(field.bytes); break;
        case proto::kFunctionName: break;
        default: return false;
      }
      return true;
    });
    read_nodes(nodes, body, scope);
    ir::sort_nodes(body);
    for (const auto each : defaults)
      function.defaults.push_back(read_attribute(each, caller, scope));
    const auto op =
        ir::qualified_op(function.domain, wire::bytes_of(message, proto::kFunctionName));
    const std::string overload(wire::bytes_of(message, proto::kFunctionOverload));
    graph_.functions[{op, overload}] = std::move(function);
  }

  const Structure& structure_;
  ir::Graph graph_;
};

/// Counts the nodes that inlining every function would give.
class InlinedNodeCounter {
 public:
  explicit InlinedNodeCounter(const ir::Graph& graph) : graph_(graph) {}

  std::size_t count(const ir::Block& block, int depth) {
    if (depth > kMaxCallDepth) {
      throw WeightError(format(
          "Its functions call themselves, or are nested more than {} deep. Export it without them.",
          kMaxCallDepth));
    }
    std::size_t nodes = 0;
    for (const ir::Node& node : block.nodes) {
      nodes += 1 + count(node.attributes, depth + 1) + count_call(node, depth + 1);
      if (nodes <= kMaxInlinedNodes) continue;
      throw WeightError(format(
          "With its functions written out it has more than the limit of {} nodes. Export it with "
          "a Loop for what repeats.",
          kMaxInlinedNodes));
    }
    return nodes;
  }

 private:
  std::size_t count_call(const ir::Node& node, int depth) {
    const auto called = graph_.functions.find({node.op, node.overload});
    if (called == graph_.functions.end()) return 0;
    const ir::Function& function = called->second;
    if (!counted_.contains(&function)) {
      counted_.emplace(&function, count(function.body, depth) + count(function.defaults, depth));
    }
    return counted_[&function];
  }

  std::size_t count(const ir::Attributes& attributes, int depth) {
    std::size_t nodes = 0;
    for (const Attribute& attribute : attributes) {
      for (const ir::Block& block : attribute.blocks) nodes += count(block, depth);
    }
    return nodes;
  }

  const ir::Graph& graph_;
  std::map<const ir::Function*, std::size_t> counted_;
};

}  // namespace

ir::Graph import_graph(const Structure& structure) {
  ir::Graph graph = Importer(structure).read();
  if (!graph.functions.empty()) InlinedNodeCounter(graph).count(graph.main, 0);
  return graph;
}

std::shared_ptr<const ir::Graph> try_import_graph(const Structure& structure) try {
  return std::make_shared<const ir::Graph>(import_graph(structure));
} catch (const WeightError&) {
  throw;
} catch (const Error&) {
  return nullptr;
}

}  // namespace ortlane::onnx
