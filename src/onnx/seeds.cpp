#include "onnx/seeds.h"

#include <set>

#include "core/text.h"
#include "ir/op_info.h"
#include "onnx/graph_io.h"

namespace ortlane::onnx {
namespace {

// Most operators take their seed as a float, which holds 24 bits.
constexpr std::uint32_t kNodeSeeds = 1U << 24U;
// Dropout on the CPU adds one to its seed at each run, so the seeds are spread over 31 bits.
constexpr std::uint32_t kNodeSeedSpacing = 1U << 7U;

/// SplitMix64's finaliser. Unlike `std::hash`, it is the same in every build.
std::uint64_t mix_bits(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31U);
}

class Seeder {
 public:
  Seeder(ir::Graph& graph, std::string_view model, std::uint64_t seed)
      : graph_(graph), state_(mix_bits(seed)) {
    // So that the models of a pipeline draw different numbers from one seed.
    for (const char byte : model) state_ = mix_bits(state_ + static_cast<unsigned char>(byte));
  }

  /// Returns whether the model draws random numbers.
  bool seed_graph() {
    seed_block(graph_.main, {});
    return random_nodes_ > 0;
  }

 private:
  using Names = std::set<std::string>;

  /// An attribute that refers to one which is not among its function's `arguments` is left out.
  static Names stated(const ir::Attributes& attributes, const Names& arguments) {
    Names names;
    for (const ir::Attribute& each : attributes) {
      if (each.refers_to.empty() || arguments.contains(each.refers_to)) names.insert(each.name);
    }
    return names;
  }

  void seed_block(ir::Block& block, const Names& arguments) {
    for (ir::Node& node : block.nodes) {
      for (ir::Attribute& attribute : node.attributes) {
        for (ir::Block& inner : attribute.blocks) seed_block(inner, arguments);
      }
      if (const auto called = graph_.functions.find({node.op, node.overload});
          called != graph_.functions.end()) {
        seed_call(node, called->second, arguments);
      } else if (draws_random_numbers(node) && node.op != "com.microsoft.Sampling") {
        seed_node(node, arguments);  // The seed of Sampling is an input.
      }
    }
  }

  /// Two calls of one function must not share seeds, so each call gets a copy of the function.
  void seed_call(ir::Node& call, const ir::Function& function, const Names& outer) {
    if (without_draws_.contains(&function)) return;
    Names arguments = stated(call.attributes, outer);
    arguments.merge(stated(function.defaults, {}));
    ir::Function copy = function;
    const std::size_t before = random_nodes_;
    seed_block(copy.body, arguments);
    if (random_nodes_ == before) {
      without_draws_.insert(&function);
      return;
    }
    call.op += format("_seeded_{}", copies_++);
    graph_.functions[{call.op, call.overload}] = std::move(copy);
  }

  void seed_node(ir::Node& node, const Names& arguments) {
    if (++random_nodes_ > kNodeSeeds / 2) {
      fail(ErrorCode::unsupported, "The model has too many random nodes to give each a seed.");
    }
    if (stated(node.attributes, arguments).contains("seed")) return;
    std::uint32_t drawn = 0;
    while (taken_.contains(drawn)) drawn = mix_bits(++state_) % kNodeSeeds;
    taken_.insert(drawn);
    const std::uint32_t seed = drawn * kNodeSeedSpacing;
    std::erase_if(node.attributes, [](const ir::Attribute& each) { return each.name == "seed"; });
    node.attributes.push_back(node.op.ends_with("Dropout") ? ir::integer_attribute("seed", seed)
                                                           : ir::float_attribute("seed", seed));
  }

  ir::Graph& graph_;
  std::uint64_t state_;
  std::set<const ir::Function*> without_draws_;
  std::size_t copies_ = 0;
  std::size_t random_nodes_ = 0;
  std::set<std::uint32_t> taken_{0};
};

}  // namespace

bool seed_random_nodes(Structure& structure, std::optional<std::uint64_t> seed) {
  if (!seed) return false;
  ir::Graph graph = import_graph(structure);
  const bool draws = Seeder(graph, structure.skeleton, *seed).seed_graph();
  if (draws) structure = export_graph(graph, structure);
  return draws;
}

std::optional<std::uint64_t> seed_for_session(std::optional<std::uint64_t> seed,
                                              std::uint64_t session) {
  return seed ? std::optional(*seed ^ mix_bits(session)) : std::nullopt;
}

}  // namespace ortlane::onnx
