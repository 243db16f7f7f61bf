// Element-wise nodes that feed only each other become one kernel. So does the bias before them,
// which CUDA's Conv and Gemm add in a kernel of its own.

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <set>

#include "nodes/chain_kernel.h"
#include "nodes/own_graph.h"
#include "rewrite/patterns.h"

namespace ortlane::nodes {
namespace {

using rewrite::Graph;
using rewrite::Names;
using rewrite::Node;

constexpr std::string_view kConvolutions = "Conv com.ms.internal.nhwc.Conv";

struct Series {
  /// The first feed, then the links' operands.
  Names feeds;
  std::vector<Link> links{};
  DType dtype = DType::undefined;
  /// The first feed is then this node's result before its bias.
  const Node* biased = nullptr;
};

std::optional<Link> clip_link(const Graph& graph, const Node& clip) {
  const auto bound = [&](std::string_view name, std::size_t input, float none) {
    return clip.input(input).empty() ? clip.real(name, none) : graph[clip.input(input)].number;
  };
  const auto low = bound("min", 1, -std::numeric_limits<float>::infinity());
  const auto high = bound("max", 2, std::numeric_limits<float>::infinity());
  // Providers disagree on an infinite value where a bound is left out, and on crossed bounds.
  if (!low || !high || !std::isfinite(*high - *low) || *low > *high) return {};
  return Link{Action::clip, static_cast<float>(*low), static_cast<float>(*high)};
}

/// What the node does to its input at `side`.
std::optional<Link> link_of(const Graph& graph, const Node& node, std::size_t side) {
  if (node.is("Add")) return Link{Action::add};
  if (node.is("Mul")) return Link{Action::multiply};
  if (node.is("Sub")) return Link{side == 0 ? Action::subtract : Action::subtract_from};
  if (node.is("Div")) return Link{side == 0 ? Action::divide : Action::divide_into};
  if (side != 0) return {};
  if (node.is("Relu")) return Link{Action::relu};
  if (node.is("LeakyRelu")) return Link{Action::leaky_relu, node.real("alpha", 0.01F)};
  if (node.is("Clip")) return clip_link(graph, node);
  if (node.is("Sigmoid")) return Link{Action::sigmoid};
  if (node.is("HardSigmoid")) {
    return Link{Action::hard_sigmoid, node.real("alpha", 0.2F), node.real("beta", 0.5F)};
  }
  if (node.is("HardSwish")) return Link{Action::hard_swish};
  if (node.is("Tanh")) return Link{Action::tanh};
  if (node.is("Gelu com.microsoft.Gelu") && node.text("approximate") != "tanh") {
    return Link{Action::gelu};
  }
  if (node.is("com.microsoft.QuickGelu")) return Link{Action::swish, node.real("alpha", 1.702F)};
  return {};
}

class ChainFinder {
 public:
  explicit ChainFinder(const Graph& graph) : graph_(graph) {
    for (const Node& node : graph.nodes()) {
      if (!note_if_on_host(node)) visit(node);
    }
  }

  /// The chain that ends in `value`, if one kernel for it is quicker.
  const Series* ending_in(const std::string& value) const {
    const auto found = chains_.find(value);
    if (found == chains_.end()) return nullptr;
    const Series& chain = found->second;
    // cuDNN takes twice as long as we do to add a bias.
    const bool quicker =
        chain.links.size() > 1 || (chain.biased && chain.biased->is(kConvolutions));
    return quicker && rewrite::is_fusable(chain.dtype) ? &chain : nullptr;
  }

 private:
  /// ONNX Runtime computes on the CPU what follows only from shapes, constants and the model's
  /// inputs, and a kernel among that would cost a round trip.
  bool note_if_on_host(const Node& node) {
    const auto on_host = [&](const std::string& value) { return on_host_.contains(value); };
    const auto on_device = [&](const std::string& value) { return on_device_.contains(value); };
    // These read their further inputs on the host, wherever they compute.
    const bool takes_sizes = node.is("Expand Pad Reshape Resize Slice Tile");
    const bool follows =
        takes_sizes ? on_host(node.input(0)) : std::ranges::any_of(node.inputs, on_host);
    const bool stays =
        node.is("Shape Size MemcpyToHost") ||
        (follows && !node.is("MemcpyFromHost") && std::ranges::none_of(node.inputs, on_device));
    for (const std::string& output : node.outputs) {
      if (!output.empty()) (stays ? on_host_ : on_device_).insert(output);
    }
    return stays || std::ranges::any_of(node.inputs, on_host);
  }

  void visit(const Node& node) {
    constexpr std::int64_t kOptionalBiasOpset = 11;
    const bool adds_bias =
        node.is(kConvolutions) ||
        (node.is("Gemm") && node.real("beta", 1) == 1 && graph_.opset() >= kOptionalBiasOpset);
    if (adds_bias && !node.input(2).empty()) {
      chains_[node.output()] = {.feeds = {{}, node.input(2)},
                                .links = {{.action = Action::add, .per_channel = node.is("Conv")}},
                                .dtype = graph_[node.input(2)].dtype,
                                .biased = &node};
      return;
    }
    const bool second = open_length(node.input(1)) > open_length(node.input(0));
    const std::size_t side = second ? 1 : 0;
    const auto link = link_of(graph_, node, side);
    if (!link) return;
    const std::string& value = node.input(side);
    Series chain = open_length(value) > 0 ? std::move(chains_.extract(value).mapped())
                                          : Series{.feeds = {value}};
    chain.links.push_back(*link);
    if (has_operand(link->action)) chain.feeds.push_back(node.input(1 - side));
    for (const std::string& input : node.inputs) {
      if (chain.dtype == DType::undefined) chain.dtype = graph_[input].dtype;
    }
    chains_[node.output()] = std::move(chain);
  }

  /// Of the chain that ends in `value`, if its reader can go on with it. Else 0.
  std::size_t open_length(const std::string& value) const {
    const auto found = chains_.find(value);
    if (found == chains_.end() || !graph_.is_private(value)) return 0;
    return found->second.links.size() < kMaxLinks ? found->second.links.size() : 0;
  }

  const Graph& graph_;
  std::map<std::string, Series> chains_;  ///< By their last value.
  std::set<std::string> on_host_;
  std::set<std::string> on_device_;
};

}  // namespace

int fuse_chains(OwnGraph& own) {
  const ChainFinder finder(own.graph);
  return own.graph.sweep([&](const Node& last) {
    const Series* chain = finder.ending_in(last.output());
    if (chain == nullptr) return false;
    Names feeds = chain->feeds;
    if (chain->biased != nullptr) {
      Node bare = *chain->biased;
      bare.inputs.resize(2);
      bare.outputs = {feeds[0] = own.graph.new_name()};
      own.graph.add(std::move(bare));
    }
    own.replace(last, std::move(feeds), chain->dtype, chain_of(chain->links, chain->dtype));
    return true;
  });
}

}  // namespace ortlane::nodes
