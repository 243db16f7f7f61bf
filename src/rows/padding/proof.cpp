#include "rows/padding/proof.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>

#include "core/dtypes.h"
#include "core/text.h"
#include "rows/hints.h"
#include "rows/padding/padded_step.h"
#include "rows/trace_circuit.h"

namespace ortlane::rows::padding {
namespace {

constexpr double kLargestToken = 0x1p31 - 1;

/// What a proof may ask of the values of a feed, from the weakest on.
enum class Condition {
  none,
  bounded,  ///< They are finite, and within the proof's input limit.
  tokens,   ///< The first position does not hold the fill.
  mask,     ///< They lie between the fill and the visible value, which the first position holds.
  visible,  ///< All are the visible value.
};

/// Any feed could be asked to hold a mask. One of floats that holds data would never do so, and its
/// calls would never be padded, so a refusal serves the user better.
bool is_named_as_mask(std::string name) {
  for (char& letter : name) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return name.find("mask") != std::string::npos;
}

std::string object_to(const Port& port, const Fact& fact) {
  const std::string name = quote(port.name);
  if (fact.flaw) return format("{}, and output {} depends on that", fact.flaw->text, name);
  if (fact.counts_rows()) return format("output {} depends on the padded length", name);
  if (!fact.shape || !fact.row_axis()) return {};
  if (axes_to_trim(fact) != padded_axes(*fact.shape)) {
    return format("output {} merges the padded axis with another, so it cannot be trimmed", name);
  }
  return can_be_cut(port) ? "" : format("output {} is of a type that cannot be trimmed", name);
}

class Prover {
 public:
  Prover(const StageGraph& stage_graph, const Options& options, const PaddedDimension& dimension)
      : stage_graph_(stage_graph),
        signature_(stage_graph.signature()),
        options_(options),
        dimension_(dimension) {
    std::map<std::string, Size> symbols{{dimension.name, Size::batch()}};
    std::map<std::string, std::vector<FeedAxis>> named_axes;
    for (std::size_t feed = 0; feed < signature_.feed_count(); ++feed) {
      const Port& port = signature_.feed(feed);
      Fact& fact = feeds_.emplace_back();
      if (port.kind != Value::Kind::tensor || !port.shape) continue;
      if (port.shape->empty()) shapes_.scalars.push_back(feed);
      if (!dimension.feeds[feed].empty()) shapes_.given_feeds.push_back(feed);
      Sizes& shape = fact.shape.emplace();
      for (const auto& [size, name] : *port.shape) {
        if (size >= 0 || name.empty()) {
          shape.push_back(size >= 0 ? Size(size) : Size::unknown());
          continue;
        }
        named_axes[name].push_back({feed, static_cast<int>(shape.size())});
        shape.push_back(symbols.try_emplace(name, Size::unknown()).first->second);
      }
    }
    for (auto& [name, axes] : named_axes) {
      if (axes.size() > 1) shapes_.equal_axes.push_back(std::move(axes));
    }
  }

  Proof run() const {
    std::vector<Condition> conditions(feeds_.size(), Condition::none);
    Proof proof = attempt(conditions);
    if (proof.objection.empty()) return proof;
    for (std::size_t feed = 0; feed < feeds_.size(); ++feed) {
      conditions[feed] = conditions_for(feed).back();
    }
    proof = attempt(conditions);
    for (std::size_t feed = 0; feed < feeds_.size() && proof.objection.empty(); ++feed) {
      for (const Condition weaker : conditions_for(feed)) {
        if (weaker == conditions[feed]) break;
        auto changed = conditions;
        changed[feed] = weaker;
        Proof next = attempt(changed);
        if (!next.objection.empty()) continue;
        proof = std::move(next);
        conditions = std::move(changed);
        break;
      }
    }
    return proof;
  }

 private:
  /// From the weakest on.
  std::vector<Condition> conditions_for(std::size_t feed) const {
    const Port& port = signature_.feed(feed);
    const bool is_integer = visit_integer(port.dtype, [](auto) {});
    std::vector conditions{Condition::none};
    if (!feeds_[feed].shape || !(is_integer || holds_floats(port.dtype))) return conditions;
    // No call's values tell what an initializer holds when the call leaves it out.
    if (!port.optional && (port.dtype == DType::boolean || is_named_as_mask(port.name))) {
      return {Condition::none, Condition::mask, Condition::visible};
    }
    conditions.push_back(Condition::bounded);
    if (is_integer && !port.optional && !dimension_.feeds[feed].empty()) {
      conditions.insert(conditions.end(), {Condition::tokens, Condition::mask});
    }
    return conditions;
  }

  double fill_of(std::size_t feed) const {
    const auto found = options_.pad_values.find(signature_.feed(feed).name);
    return found != options_.pad_values.end() ? found->second : 0;
  }

  /// The input limit is not known yet, so `bounded` has none.
  ValueCondition spell_out(std::size_t feed, Condition condition) const {
    const double fill = fill_of(feed);
    const double visible = fill == 0 ? 1 : 0;
    ValueCondition spelled{.feed = feed, .may_be_left_out = signature_.feed(feed).optional};
    if (condition == Condition::mask) {
      const Bounds stored = rounded(Bounds::of(fill), signature_.feed(feed).dtype);
      spelled.all = {std::min(stored.low, visible), std::max(stored.low, visible)};
      if (!dimension_.feeds[feed].empty()) spelled.first = {visible, visible};
    } else if (condition == Condition::visible) {
      spelled.all = {visible, visible};
    } else if (condition == Condition::tokens) {
      spelled.first = fill > 0 ? ValueRange{0, fill - 1} : ValueRange{fill + 1, kLargestToken};
    }
    if (spelled.first) spelled.axis = dimension_.feeds[feed].back();
    return spelled;
  }

  Fact describe_feed(std::size_t feed, Condition condition, PaddingPass& pass) const {
    const Port& port = signature_.feed(feed);
    const ValueCondition spelled = spell_out(feed, condition);
    Bounds fill = Bounds::of(fill_of(feed));
    if (holds_floats(port.dtype) && std::abs(fill.low) > 1 && std::abs(fill.low) < kWeightLimit) {
      // A large fill is an input, and must not pass for a weight.
      fill = either(fill, Bounds::of(std::copysign(kWeightLimit, fill.low)));
    }
    Bounds all = Bounds::anything();
    if (spelled.all) all = Bounds::between(spelled.all->low, spelled.all->high);
    if (condition == Condition::bounded) {
      all = {.spread = port.optional ? kActivationLimit : 1, .degree = 1, .at_least_low = false};
    }
    // Dimensions are shown to be exact one after another, so this one meets the others' padding.
    const bool has_other_padding = std::ranges::any_of(
        port.shape.value_or(std::vector<Dimension>()), [&](const Dimension& each) {
          return each.name != dimension_.name && options_.pad.contains(each.name);
        });
    Fact fact = feeds_[feed];
    pass.describe(fact, port.dtype, [&](const Place& place) {
      if (port.dtype == DType::string) return Bounds::anything();
      if (std::ranges::count(place, Region::padded) > 0) return fill;
      const bool is_first = spelled.first && place[spelled.axis] == Region::first;
      const Bounds real = is_first ? Bounds::between(spelled.first->low, spelled.first->high) : all;
      return has_other_padding ? either(real, fill) : real;
    });
    return fact;
  }

  Proof attempt(const std::vector<Condition>& conditions) const {
    PaddingPass pass(dimension_.sizes.back());
    std::vector<Fact> feeds;
    for (std::size_t feed = 0; feed < feeds_.size(); ++feed) {
      feeds.push_back(describe_feed(feed, conditions[feed], pass));
    }
    Trace trace = trace_stage_graph(stage_graph_, std::move(feeds), &pass);
    Proof proof{std::move(trace.outputs), shapes_, {}};
    if (trace.fixed_rows != 0) {
      proof.objection = format("a model takes only the length {}", trace.fixed_rows);
    }
    for (std::size_t output = 0; output < proof.outputs.size(); ++output) {
      std::string objection = object_to(signature_.outputs[output], proof.outputs[output]);
      if (objection.empty()) continue;
      proof.conditions.inexact_outputs.push_back(output);
      if (signature_.is_listed(output) && proof.objection.empty()) {
        proof.objection = std::move(objection);
      }
    }
    for (std::size_t feed = 0; feed < feeds_.size(); ++feed) {
      if (conditions[feed] == Condition::none) continue;
      ValueCondition& added =
          proof.conditions.values.emplace_back(spell_out(feed, conditions[feed]));
      if (conditions[feed] != Condition::bounded) continue;
      added.all = {-pass.input_limit(), pass.input_limit()};
    }
    return proof;
  }

  const StageGraph& stage_graph_;
  const Signature& signature_;
  const Options& options_;
  const PaddedDimension& dimension_;
  std::vector<Fact> feeds_;   ///< Their shapes alone.
  PaddingConditions shapes_;  ///< Under which the feeds have those shapes.
};

}  // namespace

Proof prove(const StageGraph& stage_graph, const Options& options,
            const PaddedDimension& dimension) {
  return Prover(stage_graph, options, dimension).run();
}

std::vector<int> axes_to_trim(const Fact& output) {
  if (!output.shape) return {};
  std::vector<int> axes = padded_axes(*output.shape);
  std::erase_if(axes, [&](int axis) { return (*output.shape)[axis] != Size::batch(); });
  return axes;
}

}  // namespace ortlane::rows::padding
