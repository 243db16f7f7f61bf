#include "onnx/in_place.h"

#include <algorithm>
#include <map>

namespace ortlane::onnx {
namespace {

/// An operator whose `caches` inputs from `first_input` on pair with its outputs from
/// `first_output` on.
struct CacheOperator {
  std::string_view op;
  std::size_t first_input;
  std::size_t first_output;
  std::size_t caches;
  /// The input that gives the filled length, without which the output is longer than the input.
  std::optional<std::size_t> length_input{};
};

constexpr CacheOperator kCacheOperators[] = {
    {"TensorScatter", 0, 0, 1},
    {"com.microsoft.Attention", 4, 1, 1, 6},
    {"com.microsoft.DecoderMaskedMultiHeadAttention", 5, 1, 2, 7},
    {"com.microsoft.DecoderMaskedSelfAttention", 4, 1, 1, 6},
    {"com.microsoft.DynamicSparseAttention", 3, 1, 2},
    {"com.microsoft.GroupQueryAttention", 3, 1, 2},
    {"com.microsoft.MultiHeadAttention", 6, 1, 2, 8},
    {"com.microsoft.PagedAttention", 3, 1, 2},
    {"com.microsoft.SparseAttention", 3, 1, 2},
    {"com.microsoft.SparsePagedAttention", 3, 1, 2},
};

void count_element_reads(const Graph& graph, std::map<std::string, int>& reads) {
  for (const Node& node : graph.nodes) {
    if (node.op == "Shape" || node.op == "Size") continue;
    for (const std::string& input : node.inputs) ++reads[input];
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) count_element_reads(*attribute.graph, reads);
    }
  }
  for (const std::string& output : graph.outputs) ++reads[output];
}

std::string name_at(const std::vector<std::string>& names, std::size_t index) {
  return index < names.size() ? names[index] : std::string();
}

}  // namespace

std::vector<InPlacePorts> find_in_place_ports(const ModelGraph& model) {
  std::vector<InPlacePorts> found;
  std::map<std::string, int> reads;
  for (const Node& node : model.main.nodes) {
    const auto* row = std::ranges::find(kCacheOperators, node.op, &CacheOperator::op);
    if (row == std::end(kCacheOperators)) continue;
    if (row->length_input && name_at(node.inputs, *row->length_input).empty()) continue;
    if (reads.empty()) count_element_reads(model.main, reads);
    for (std::size_t cache = 0; cache < row->caches; ++cache) {
      InPlacePorts ports{name_at(node.inputs, row->first_input + cache),
                         name_at(node.outputs, row->first_output + cache)};
      if (ports.input.empty() || ports.output.empty() || reads[ports.input] > 1) continue;
      found.push_back(std::move(ports));
    }
  }
  return found;
}

bool writes_to_inputs(std::string_view op) { return op.ends_with("PagedAttention"); }

}  // namespace ortlane::onnx
