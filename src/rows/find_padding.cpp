#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/dtypes.h"
#include "core/text.h"
#include "rows/find_layout.h"
#include "rows/hints.h"
#include "rows/padding/proof.h"

namespace ortlane {
namespace {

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
    if (!rows::can_be_cut(port)) {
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
                          const PaddedDimension& dimension, const rows::padding::Proof& proof) {
  for (const auto& [input, output] : options.state) {
    const auto port = std::ranges::find(signature.outputs, output, &Port::name);
    if (port == signature.outputs.end()) continue;
    const auto index = port - signature.outputs.begin();
    const bool is_followed = !proof.outputs[index].flaw || proof.outputs[index].shape;
    const auto may_grow = [&](const Dimension& each) {
      return each.size < 0 && each.name != dimension.name && !rows::is_named_as_batch(each);
    };
    if (is_followed || (port->shape && std::ranges::none_of(*port->shape, may_grow))) continue;
    fail(ErrorCode::invalid_argument,
         "pad cannot have {}: the state {} may grow with it, and would keep the padding. Leave it "
         "out.",
         quote(dimension.name), quote(input));
  }
}

/// Without a proof, an output is trimmed where either the graph or its declaration has the length.
void assume_exact(const Signature& signature, const rows::padding::Proof& proof,
                  PaddedDimension& dimension) {
  for (std::size_t index = 0; index < proof.outputs.size(); ++index) {
    auto traced = rows::padding::axes_to_trim(proof.outputs[index]);
    if (!traced.empty() || !proof.outputs[index].flaw) dimension.outputs[index] = std::move(traced);
    if (!rows::can_be_cut(signature.outputs[index])) dimension.outputs[index].clear();
  }
}

void follow_proof(const Signature& signature, rows::padding::Proof proof,
                  PaddedDimension& dimension, std::vector<std::string>& notices) {
  if (!proof.objection.empty()) {
    fail(ErrorCode::unsupported,
         "pad could change this model's answers along {}: {}. If the model ignores another fill, "
         "state it in pad_values. If you know the padding to be exact, assume_exact_padding "
         "overrules this.",
         quote(dimension.name), proof.objection);
  }
  std::ranges::transform(proof.outputs, dimension.outputs.begin(), rows::padding::axes_to_trim);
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
    rows::padding::Proof proof = rows::padding::prove(stage_graph, options, dimension);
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
