#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "analysis/padding/padding_checker.h"
#include "batching/proof/find_layout.h"
#include "batching/proof/proof.h"
#include "core/dtypes.h"
#include "core/text.h"

namespace ortlane {
namespace {

using analysis::padding::Bounds;
using analysis::padding::kActivationLimit;
using analysis::padding::kWeightLimit;
using analysis::padding::padded_axes;
using analysis::padding::PaddingChecker;
using analysis::padding::Place;
using analysis::padding::Region;
using ir::SymDim;
using ir::SymShape;
using ir::ValueInfo;
using proof::BatchTrace;
using proof::can_be_cut;
using proof::is_named_as_batch;
using proof::trace_stage_graph;

/// What the graphs show of padding one dimension.
struct PaddingProof {
  std::vector<ValueInfo>
      outputs;  ///< For each of the signature's. The batch size is the padded length.
  PaddingConditions conditions;
  /// A clause that says why a listed output is not shown to be exact. Empty if all are.
  std::string refusal;
};

/// The axes on which an output is as long as the padded length.
std::vector<int> axes_to_trim(const ValueInfo& output) {
  if (!output.shape) return {};
  std::vector<int> axes = padded_axes(*output.shape);
  std::erase_if(axes, [&](int axis) { return (*output.shape)[axis] != SymDim::batch(); });
  return axes;
}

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
bool is_named_as_mask(const std::string& name) {
  return lower_case(name).find("mask") != std::string::npos;
}

std::string padding_refusal(const Port& port, const ValueInfo& info) {
  const std::string name = quote(port.name);
  if (info.batch.diagnostic)
    return format("{}, and output {} depends on that", info.batch.diagnostic->text(), name);
  if (info.counts_rows()) return format("output {} depends on the padded length", name);
  if (!info.shape || !info.row_axis()) return {};
  if (axes_to_trim(info) != padded_axes(*info.shape)) {
    return format("output {} merges the padded axis with another, so it cannot be trimmed", name);
  }
  return can_be_cut(port) ? "" : format("output {} is of a type that cannot be trimmed", name);
}

/// Looks for the weakest conditions on a call under which padding a dimension changes no listed
/// output.
class PaddingProver {
 public:
  PaddingProver(const StageGraph& stage_graph, const Options& options,
                const PaddedDimension& dimension)
      : stage_graph_(stage_graph),
        signature_(stage_graph.signature()),
        options_(options),
        dimension_(dimension) {
    std::map<std::string, SymDim> symbols{{dimension.name, SymDim::batch()}};
    std::map<std::string, std::vector<FeedAxis>> named_axes;
    for (std::size_t feed = 0; feed < signature_.feed_count(); ++feed) {
      const Port& port = signature_.feed(feed);
      ValueInfo& info = feeds_.emplace_back(ValueInfo{port.dtype});
      if (port.kind != Value::Kind::tensor || !port.shape) continue;
      if (port.shape->empty()) shapes_.scalars.push_back(feed);
      if (!dimension.feeds[feed].empty()) shapes_.given_feeds.push_back(feed);
      SymShape& shape = info.shape.emplace();
      for (const auto& [size, name] : *port.shape) {
        if (size >= 0 || name.empty()) {
          shape.push_back(size >= 0 ? SymDim(size) : SymDim::unknown());
          continue;
        }
        named_axes[name].push_back({feed, static_cast<int>(shape.size())});
        shape.push_back(symbols.try_emplace(name, SymDim::unknown()).first->second);
      }
    }
    for (auto& [name, axes] : named_axes) {
      if (axes.size() > 1) shapes_.equal_axes.push_back(std::move(axes));
    }
  }

  PaddingProof run() const {
    std::vector<Condition> conditions(feeds_.size(), Condition::none);
    PaddingProof proof = attempt(conditions);
    if (proof.refusal.empty()) return proof;
    for (std::size_t feed = 0; feed < feeds_.size(); ++feed) {
      conditions[feed] = conditions_for(feed).back();
    }
    proof = attempt(conditions);
    for (std::size_t feed = 0; feed < feeds_.size() && proof.refusal.empty(); ++feed) {
      for (const Condition weaker : conditions_for(feed)) {
        if (weaker == conditions[feed]) break;
        auto changed = conditions;
        changed[feed] = weaker;
        PaddingProof next = attempt(changed);
        if (!next.refusal.empty()) continue;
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
  ValueCondition value_condition(std::size_t feed, Condition condition) const {
    const double fill = fill_of(feed);
    const double visible = fill == 0 ? 1 : 0;
    ValueCondition stated{.feed = feed, .may_be_left_out = signature_.feed(feed).optional};
    if (condition == Condition::mask) {
      const Bounds stored = rounded(Bounds::of(fill), signature_.feed(feed).dtype);
      stated.all = {std::min(stored.low, visible), std::max(stored.low, visible)};
      if (!dimension_.feeds[feed].empty()) stated.first = {visible, visible};
    } else if (condition == Condition::visible) {
      stated.all = {visible, visible};
    } else if (condition == Condition::tokens) {
      stated.first = fill > 0 ? ValueRange{0, fill - 1} : ValueRange{fill + 1, kLargestToken};
    }
    if (stated.first) stated.axis = dimension_.feeds[feed].back();
    return stated;
  }

  ValueInfo describe_feed(std::size_t feed, Condition condition, PaddingChecker& checker) const {
    const Port& port = signature_.feed(feed);
    const ValueCondition stated = value_condition(feed, condition);
    Bounds fill = Bounds::of(fill_of(feed));
    if (holds_floats(port.dtype) && std::abs(fill.low) > 1 && std::abs(fill.low) < kWeightLimit) {
      // A large fill is an input, and must not pass for a weight.
      fill = either(fill, Bounds::of(std::copysign(kWeightLimit, fill.low)));
    }
    Bounds all = Bounds::anything();
    if (stated.all) all = Bounds::between(stated.all->low, stated.all->high);
    if (condition == Condition::bounded) {
      all = {.spread = port.optional ? kActivationLimit : 1, .degree = 1, .at_least_low = false};
    }
    // Dimensions are shown to be exact one after another, so this one meets the others' padding.
    const bool has_other_padding = std::ranges::any_of(
        port.shape.value_or(std::vector<Dimension>()), [&](const Dimension& each) {
          return each.name != dimension_.name && options_.pad.contains(each.name);
        });
    ValueInfo info = feeds_[feed];
    checker.describe(info, [&](const Place& place) {
      if (port.dtype == DType::string) return Bounds::anything();
      if (std::ranges::count(place, Region::padded) > 0) return fill;
      const bool is_first = stated.first && place[stated.axis] == Region::first;
      const Bounds real = is_first ? Bounds::between(stated.first->low, stated.first->high) : all;
      return has_other_padding ? either(real, fill) : real;
    });
    return info;
  }

  PaddingProof attempt(const std::vector<Condition>& conditions) const {
    PaddingChecker checker(dimension_.sizes.back());
    std::vector<ValueInfo> feeds;
    for (std::size_t feed = 0; feed < feeds_.size(); ++feed) {
      feeds.push_back(describe_feed(feed, conditions[feed], checker));
    }
    BatchTrace trace = trace_stage_graph(stage_graph_, std::move(feeds), checker);
    PaddingProof proof{std::move(trace.outputs), shapes_, {}};
    if (trace.fixed_rows != 0) {
      proof.refusal = format("a model takes only the length {}", trace.fixed_rows);
    }
    for (std::size_t output = 0; output < proof.outputs.size(); ++output) {
      std::string refusal = padding_refusal(signature_.outputs[output], proof.outputs[output]);
      if (refusal.empty()) continue;
      proof.conditions.inexact_outputs.push_back(output);
      if (signature_.is_listed(output) && proof.refusal.empty()) {
        proof.refusal = std::move(refusal);
      }
    }
    for (std::size_t feed = 0; feed < feeds_.size(); ++feed) {
      if (conditions[feed] == Condition::none) continue;
      ValueCondition& added =
          proof.conditions.values.emplace_back(value_condition(feed, conditions[feed]));
      if (conditions[feed] != Condition::bounded) continue;
      added.all = {-checker.input_limit(), checker.input_limit()};
    }
    return proof;
  }

  const StageGraph& stage_graph_;
  const Signature& signature_;
  const Options& options_;
  const PaddedDimension& dimension_;
  std::vector<ValueInfo> feeds_;  ///< Their shapes alone.
  PaddingConditions shapes_;      ///< Under which the feeds have those shapes.
};

/// Inputs are seldom this large, so a higher limit on them gets no notice.
constexpr double kNoticedInputLimit = 1e6;

std::vector<int> axes_named(const Port& port, const std::string& name) {
  std::vector<int> axes;
  if (port.kind != Value::Kind::tensor || !port.shape || name.empty()) return axes;
  for (int axis = 0; axis < std::ssize(*port.shape); ++axis) {
    const Dimension& dimension = (*port.shape)[axis];
    if (dimension.size < 0 && dimension.name == name) axes.push_back(axis);
  }
  return axes;
}

std::string list_open_names(const Signature& signature) {
  std::set<std::string> names;
  for (const Port& port : signature.inputs) {
    for (const Dimension& dimension : port.shape.value_or(std::vector<Dimension>())) {
      if (dimension.size < 0 && !dimension.name.empty()) names.insert(quote(dimension.name));
    }
  }
  return names.empty() ? "none" : join({names.begin(), names.end()});
}

/// The dimension as the ports declare it.
PaddedDimension declared(const Signature& signature, const std::string& name, Shape sizes,
                         const RowLayout* layout) {
  std::ranges::sort(sizes);
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  if (sizes.empty() || sizes.front() <= 0) {
    fail(kInvalid, "pad needs sizes of 1 or more for {}, not {}.", quote(name), describe(sizes));
  }
  PaddedDimension dimension{name, std::move(sizes), {}, {}};
  bool found = false;
  for (std::size_t index = 0; index < signature.feed_count(); ++index) {
    const Port& port = signature.feed(index);
    const auto& axes = dimension.feeds.emplace_back(axes_named(port, name));
    if (axes.empty()) continue;
    found = true;
    if (layout != nullptr && std::ranges::count(axes, layout->feeds[index].value_or(-1)) > 0) {
      fail(kInvalid, "pad names {}, which is the batch axis of input {}. Use buckets for that.",
           quote(name), quote(port.name));
    }
    if (!can_be_cut(port)) {
      fail(ErrorCode::unsupported, "Input {} is {}, whose elements are too narrow for pad.",
           quote(port.name), describe(port));
    }
  }
  if (!found) {
    fail(kInvalid, "pad names {}, which is no open dimension of an input. The inputs have {}.",
         quote(name), list_open_names(signature));
  }
  for (const Port& port : signature.outputs) dimension.outputs.push_back(axes_named(port, name));
  return dimension;
}

bool can_hold(DType dtype, double value) {
  bool fits = value == 0 || holds_floats(dtype);
  visit_integer(dtype, [&]<class T>(std::type_identity<T>) {
    using Limits = std::numeric_limits<T>;
    fits = value == std::trunc(value) && value >= static_cast<double>(Limits::min()) &&
           value < std::ldexp(1.0, Limits::digits);
  });
  return fits;
}

void check_pad_values(const Signature& signature, const Options& options,
                      const std::vector<PaddedDimension>& dimensions) {
  for (const auto& [name, value] : options.pad_values) {
    const std::size_t index = find_feed(signature, name);
    const auto pads_it = [&](const PaddedDimension& each) { return !each.feeds[index].empty(); };
    if (std::ranges::none_of(dimensions, pads_it)) {
      fail(kInvalid, "pad_values names input {}, which has no dimension that is in pad.",
           quote(name));
    }
    const DType dtype = signature.feed(index).dtype;
    if (!can_hold(dtype, value)) {
      fail(kInvalid, "pad_values gives input {} the value {}, which {} cannot hold.", quote(name),
           value, to_string(dtype));
    }
  }
}

/// A state that is not trimmed would carry the padding into the next step.
void refuse_growing_state(const Signature& signature, const Options& options,
                          const PaddedDimension& dimension, const PaddingProof& proof) {
  for (const auto& [input, output] : options.state) {
    const auto port = std::ranges::find(signature.outputs, output, &Port::name);
    if (port == signature.outputs.end()) continue;
    const auto index = port - signature.outputs.begin();
    const bool is_followed = !proof.outputs[index].batch.diagnostic || proof.outputs[index].shape;
    const auto may_grow = [&](const Dimension& each) {
      return each.size < 0 && each.name != dimension.name && !is_named_as_batch(each);
    };
    if (is_followed || (port->shape && std::ranges::none_of(*port->shape, may_grow))) continue;
    fail(ErrorCode::invalid_argument,
         "pad cannot have {}: the state {} may grow with it, and would keep the padding. Leave it "
         "out.",
         quote(dimension.name), quote(input));
  }
}

/// Without a proof, an output is trimmed where either the graph or its declaration has the length.
void assume_exact(const Signature& signature, const PaddingProof& proof,
                  PaddedDimension& dimension) {
  for (std::size_t index = 0; index < proof.outputs.size(); ++index) {
    auto traced = axes_to_trim(proof.outputs[index]);
    if (!traced.empty() || !proof.outputs[index].batch.diagnostic)
      dimension.outputs[index] = std::move(traced);
    if (!can_be_cut(signature.outputs[index])) dimension.outputs[index].clear();
  }
}

void follow_proof(const Signature& signature, PaddingProof proof, PaddedDimension& dimension,
                  std::vector<std::string>& notices) {
  if (!proof.refusal.empty()) {
    fail(ErrorCode::unsupported,
         "pad could change this model's answers along {}: {}. If the model ignores another fill, "
         "state it in pad_values. If you know the padding to be exact, assume_exact_padding "
         "overrules this.",
         quote(dimension.name), proof.refusal);
  }
  std::ranges::transform(proof.outputs, dimension.outputs.begin(), axes_to_trim);
  dimension.conditions = std::move(proof.conditions);
  for (const ValueCondition& condition : dimension.conditions.values) {
    const auto& all = condition.all;
    if (!all || all->low != -all->high || all->high >= kNoticedInputLimit) continue;
    notices.push_back(format(
        "Padding {} is shown to be exact only while input {} stays within {:.3g} of zero, so other "
        "calls run unpadded.",
        quote(dimension.name), quote(signature.feed(condition.feed).name), all->high));
  }
}

}  // namespace

std::vector<PaddedDimension> find_padded_dimensions(const StageGraph& stage_graph,
                                                    const Options& options, const RowLayout* rows,
                                                    std::vector<std::string>& notices) {
  const Signature& signature = stage_graph.signature();
  std::vector<PaddedDimension> dimensions;
  for (const auto& [name, sizes] : options.pad) {
    dimensions.push_back(declared(signature, name, sizes, rows));
  }
  check_pad_values(signature, options, dimensions);
  for (PaddedDimension& dimension : dimensions) {
    PaddingProof proof = PaddingProver(stage_graph, options, dimension).run();
    refuse_growing_state(signature, options, dimension, proof);
    if (options.assume_exact_padding) {
      assume_exact(signature, proof, dimension);
    } else {
      follow_proof(signature, std::move(proof), dimension, notices);
    }
  }
  return dimensions;
}

}  // namespace ortlane
