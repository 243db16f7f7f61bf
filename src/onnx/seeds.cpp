#include "onnx/seeds.h"

#include <map>
#include <set>
#include <utility>

#include "core/text.h"
#include "onnx/capture_rules.h"
#include "onnx/messages.h"
#include "onnx/proto.h"

namespace ortlane::onnx {
namespace {

// Most operators take their seed as a float, which holds 24 bits.
constexpr std::uint32_t kNodeSeeds = 1U << 24U;
// Dropout on the CPU adds one to its seed at each run, so the seeds are spread over 31 bits.
constexpr std::uint32_t kNodeSeedSpacing = 1U << 7U;
constexpr int kMaxSeededDepth = 256;

/// SplitMix64's finaliser. Unlike `std::hash`, it is the same in every build.
std::uint64_t mix_bits(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31U);
}

/// Sampling is left alone: its seed is an input.
bool takes_seed_attribute(std::string_view node) {
  const std::string_view op = bytes_of(node, proto::kNodeOperator);
  const std::string_view domain = bytes_of(node, proto::kNodeDomain);
  if (!is_random(op) || op == "Sampling") return false;
  if (!is_standard(domain) && domain != "com.microsoft") return false;
  // Without its third input, which says that it trains, a Dropout does nothing.
  int inputs = 0;
  bool trains = false;
  for_each_field(node, [&](const wire::Field& field, std::string_view /*encoded*/) {
    if (field.number == proto::kNodeInput && ++inputs == 3) trains = !field.bytes.empty();
  });
  return op != "Dropout" || trains;
}

class Seeder {
 public:
  Seeder(std::string_view model, std::uint64_t seed) : model_(model), state_(mix_bits(seed)) {
    // So that the models of a pipeline draw different numbers from one seed.
    for (const char byte : model) state_ = mix_bits(state_ + static_cast<unsigned char>(byte));
    for_each_field(model, [&](const wire::Field& field, std::string_view /*encoded*/) {
      if (field.number != proto::kModelFunction) return;
      functions_[{qualified(bytes_of(field.bytes, proto::kFunctionDomain),
                            bytes_of(field.bytes, proto::kFunctionName)),
                  bytes_of(field.bytes, proto::kFunctionOverload)}] = field.bytes;
    });
  }

  /// Empty if the model does not draw.
  std::optional<std::string> seeded_model() {
    const std::string model = with_each(model_, proto::kModelGraph, [&](std::string_view graph) {
      return with_nodes_seeded(graph, proto::kGraphNode, {});
    });
    return random_nodes_ > 0 ? std::optional(model + function_copies_) : std::nullopt;
  }

 private:
  /// Where a node is.
  struct Scope {
    int depth = 0;
    std::set<std::string_view> arguments{};  ///< The attributes that its function was given.

    /// An attribute that refers to one which the function was not given counts as left out.
    bool has_value(std::string_view attribute) const {
      const std::string_view reference = bytes_of(attribute, proto::kAttributeReference);
      return reference.empty() || arguments.contains(reference);
    }
  };

  /// `message`, with `edit(content)` in each field of that number.
  template <class Edit>
  static std::string with_each(std::string_view message, proto::Field number, const Edit& edit) {
    return wire::replace_fields(message, [&](const auto& field) -> std::optional<std::string> {
      if (field.number != number || field.type != wire::Type::bytes) return std::nullopt;
      return wire::bytes_field(number, edit(field.bytes));
    });
  }

  std::string with_nodes_seeded(std::string_view body, proto::Field nodes, Scope scope) {
    if (++scope.depth > kMaxSeededDepth) {
      fail(ErrorCode::invalid_model, "The model's functions and subgraphs are nested over {} deep.",
           kMaxSeededDepth);
    }
    return with_each(body, nodes, [&](std::string_view node) { return seeded_node(node, scope); });
  }

  std::string seeded_node(std::string_view node, const Scope& scope) {
    std::string seeded = with_each(node, proto::kNodeAttribute, [&](std::string_view attribute) {
      return with_each(attribute, proto::kAttributeGraph, [&](std::string_view graph) {
        return with_nodes_seeded(graph, proto::kGraphNode, scope);
      });
    });
    const std::string_view op = bytes_of(node, proto::kNodeOperator);
    const auto called = functions_.find(
        {qualified(bytes_of(node, proto::kNodeDomain), op), bytes_of(node, proto::kNodeOverload)});
    if (called != functions_.end()) {
      const auto copy = copy_for_call(called->second, node, scope);
      if (!copy) {
        functions_.erase(called);
        return seeded;
      }
      return with_each(seeded, proto::kNodeOperator, [&](auto /*old*/) { return *copy; });
    }
    if (!takes_seed_attribute(node)) return seeded;
    if (++random_nodes_ > kNodeSeeds / 2) {
      fail(ErrorCode::unsupported, "The model has too many random nodes to give each a seed.");
    }
    if (attributes_of(node, scope).contains("seed")) return seeded;
    const auto drop_unbound = [](const wire::Field& field) -> std::optional<std::string> {
      const bool is_seed = field.number == proto::kNodeAttribute &&
                           bytes_of(field.bytes, proto::kAttributeName) == "seed";
      return is_seed ? std::optional("") : std::nullopt;
    };
    return wire::replace_fields(seeded, drop_unbound) + next_seed_attribute(op);
  }

  static std::set<std::string_view> attributes_of(std::string_view message, const Scope& scope,
                                                  proto::Field number = proto::kNodeAttribute) {
    std::set<std::string_view> names;
    for_each_field(message, [&](const wire::Field& field, std::string_view /*encoded*/) {
      if (field.number != number || !scope.has_value(field.bytes)) return;
      names.insert(bytes_of(field.bytes, proto::kAttributeName));
    });
    return names;
  }

  /// Two calls of one function must not share seeds, so each call gets a copy of the function.
  /// Returns the copy's name, or nothing if the function does not draw.
  std::optional<std::string> copy_for_call(std::string_view function, std::string_view call,
                                           const Scope& outer) {
    Scope scope{outer.depth, attributes_of(call, outer)};
    scope.arguments.merge(attributes_of(function, {}, proto::kFunctionDefault));
    const std::size_t before = random_nodes_;
    const std::string seeded = with_nodes_seeded(function, proto::kFunctionNode, std::move(scope));
    if (random_nodes_ == before) return std::nullopt;
    std::string name = format("{}_seeded_{}", bytes_of(function, proto::kFunctionName), copies_++);
    function_copies_ += wire::bytes_field(
        proto::kModelFunction,
        with_each(seeded, proto::kFunctionName, [&](auto /*old*/) { return name; }));
    return name;
  }

  std::string next_seed_attribute(std::string_view op) {
    std::uint32_t drawn = 0;
    while (taken_.contains(drawn)) drawn = mix_bits(++state_) % kNodeSeeds;
    taken_.insert(drawn);
    const std::uint32_t seed = drawn * kNodeSeedSpacing;
    const bool is_integer = op.ends_with("Dropout");
    return wire::bytes_field(
        proto::kNodeAttribute,
        wire::bytes_field(proto::kAttributeName, "seed") +
            (is_integer ? wire::integer_field(proto::kAttributeInteger, seed)
                        : float_field(proto::kAttributeReal, static_cast<float>(seed))) +
            wire::integer_field(proto::kAttributeType,
                                is_integer ? proto::kIntegerType : proto::kRealType));
  }

  std::string_view model_;
  std::uint64_t state_;
  /// By qualified name and overload. One that proves not to draw is removed, and not read again.
  std::map<std::pair<std::string, std::string_view>, std::string_view> functions_;
  std::string function_copies_;
  std::size_t copies_ = 0;
  std::size_t random_nodes_ = 0;
  std::set<std::uint32_t> taken_{0};
};

}  // namespace

bool seed_random_nodes(std::string& model, std::optional<std::uint64_t> seed) {
  auto seeded = seed ? Seeder(model, *seed).seeded_model() : std::nullopt;
  if (seeded) model = std::move(*seeded);
  return seeded.has_value();
}

std::optional<std::uint64_t> seed_for_session(std::optional<std::uint64_t> seed,
                                              std::uint64_t session) {
  return seed ? std::optional(*seed ^ mix_bits(session)) : std::nullopt;
}

}  // namespace ortlane::onnx
