#include "weights/withheld.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/text.h"
#include "onnx/graph_io.h"

namespace ortlane {
namespace {

// ONNX Runtime wants a regular file with a name. This one is always there, has a size of 0, and
// cannot be mapped.
constexpr const char* kEmptyFile = "proc/version";
// A withheld weight lies at this offset plus its index, which ONNX Runtime's error then quotes.
constexpr std::uint64_t kFirstOffset = 7'310'000'000'000'000;
constexpr std::string_view kOffsetPrefix = "7310000";

constexpr std::size_t kFirstGivenBytes = std::size_t{1} << 20U;
constexpr std::size_t kMinGuessedBytes = std::size_t{16} << 20U;
constexpr std::size_t kMaxGuessedBytes = std::size_t{256} << 20U;
constexpr std::size_t kMaxSavedBytes = INT32_MAX;  // Protobuf's limit.

const std::shared_ptr<const DataFile>& nowhere() {
  static const auto* const file = new std::shared_ptr(DataFile::placeholder());
  return *file;
}

std::optional<std::size_t> weight_named_in(std::string_view message, std::size_t count) {
  const auto start = message.find(kOffsetPrefix);
  if (start == std::string_view::npos) return std::nullopt;
  message.remove_prefix(start);
  const std::uint64_t offset = take_number<std::uint64_t>(message).value_or(0);
  return offset - kFirstOffset < count ? std::optional(offset - kFirstOffset) : std::nullopt;
}

/// Adds the smallest of the other weights, up to `bytes` of them.
void add_smallest(const std::vector<Weight>& weights, std::size_t bytes, WeightIndices& given) {
  std::vector<std::size_t> order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) { return weights[index].bytes; });
  for (const std::size_t index : order) {
    if (weights[index].bytes > bytes) break;
    if (given.insert(index).second) bytes -= weights[index].bytes;
  }
}

/// For each weight, text that is equal for those that the optimiser is likely to treat alike: the
/// operators that read it, and its shape, unless one of them has no other input and so is folded.
std::vector<std::string> roles_of(const Structure& structure) {
  std::map<std::string_view, std::set<std::string_view>> readers;
  std::set<std::string_view> folded;
  const ir::Graph graph = onnx::import_graph(structure);
  for (const ir::Node& node : graph.main.nodes) {
    for (const ir::ValueId input : node.inputs) readers[graph[input].name].insert(node.op);
    if (node.inputs.size() == 1) folded.insert(graph[node.input(0)].name);
  }
  std::vector<std::string> roles;
  for (const Weight& weight : structure.weights) {
    std::string& role =
        roles.emplace_back(folded.contains(weight.name) ? "" : describe(weight.shape));
    for (const auto op : readers[weight.name]) role += format(" {}", op);
  }
  return roles;
}

}  // namespace

void withhold(Weight& weight, std::size_t index) {
  weight.file = nowhere();
  weight.offset = kFirstOffset + index;
}

std::string data_unless_withheld(const Weight& weight) {
  return weight.file == nowhere() ? external_data(kEmptyFile, weight.offset, weight.bytes)
                                  : inline_data(weight);
}

ModelSource withholding_weights(const ModelSource& source, Structure structure) {
  for (std::size_t index = 0; index < structure.weights.size(); ++index) {
    withhold(structure.weights[index], index);
  }
  return source.rewritten(structure.assemble(data_unless_withheld), "/");
}

Structure read_withholding(platform::File file, std::uint64_t offset) {
  return read_structure(
      std::make_shared<DataFile>(std::move(file), "the optimised graph"), offset,
      [](const std::string& /*location*/) { return nowhere(); }, Subgraphs::keep_weights);
}

Structure with_withheld_from(Structure structure, const Structure& original) {
  for (Weight& weight : structure.weights) {
    if (weight.file != nowhere()) continue;
    const std::uint64_t index = weight.offset - kFirstOffset;
    if (index >= original.weights.size() || original.weights[index].bytes != weight.bytes) {
      fail(ErrorCode::unsupported, "the optimised graph has {} in no file of the model",
           quote(weight.name));
    }
    weight.file = original.weights[index].file;
    weight.offset = original.weights[index].offset;
  }
  return structure;
}

WeightIndices first_weights_to_give(const Structure& structure) {
  WeightIndices given;
  add_smallest(structure.weights, kFirstGivenBytes, given);
  return given;
}

bool give_more_weights(const Structure& structure, std::string_view message, WeightIndices& given) {
  const std::vector<Weight>& weights = structure.weights;
  const std::size_t before = given.size();
  const auto wanted = weight_named_in(message, weights.size());
  if (!wanted) {
    // Some of ONNX Runtime's checks drop the cause.
    if (structure.weight_bytes() < kMaxSavedBytes) add_smallest(weights, SIZE_MAX, given);
    return given.size() > before;
  }
  const std::vector<std::string> roles = roles_of(structure);
  std::size_t bytes = 0;
  for (std::size_t index = 0; index < weights.size(); ++index) {
    if (roles[index] == roles[*wanted]) given.insert(index);
    if (given.contains(index)) bytes += weights[index].bytes;
  }
  // Doubling keeps the attempts few where the roles are many, as in a convolutional model.
  if (bytes < kMaxGuessedBytes) {
    add_smallest(weights, std::min(std::max(bytes, kMinGuessedBytes), kMaxGuessedBytes - bytes),
                 given);
  }
  return given.size() > before;
}

}  // namespace ortlane
