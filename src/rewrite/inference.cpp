// A rule uses `at` and `value` freely. If what it needs is unknown, or the node is malformed, they
// throw, and the outputs keep what the rule had found until then.

#include "rewrite/inference.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "onnx/graph.h"
#include "rewrite/literal.h"

namespace ortlane::rewrite {
namespace {

constexpr Dim kOne{1};

struct Step {
  const Node& node;
  Facts& facts;
  std::vector<Fact>& outputs;
  Fact& out;  ///< The first of them. It starts with the type of the first input.

  const Fact& in(std::size_t index) const { return facts[node.input(index)]; }
  const Dims& shape(std::size_t index) const { return in(index).shape.value(); }

  Dims unknown(std::size_t rank) const {
    Dims dims(rank);
    for (Dim& dim : dims) dim = facts.new_symbol();
    return dims;
  }

  Dims broadcast(Dims a, Dims b) const {
    if (a.size() < b.size()) std::swap(a, b);
    b.insert(b.begin(), a.size() - b.size(), kOne);
    for (std::size_t axis = 0; axis < a.size(); ++axis) {
      if (a[axis] == b[axis] || b[axis] == kOne) continue;
      if (a[axis].is_known() && a[axis] != kOne) continue;
      a[axis] = a[axis] == kOne || b[axis].is_known() ? b[axis] : facts.new_symbol();
    }
    return a;
  }

  /// The elements of a list, of which at least the length must be known.
  Elements elements(std::size_t index) const {
    if (in(index).elements) return *in(index).elements;
    const Dim length = shape(index).at(0);
    if (!length.is_known() || static_cast<std::size_t>(length.value) > onnx::kMaxListedElements) {
      throw std::out_of_range("length");
    }
    return Elements(length.value);
  }

  /// The shape that such a list stands for.
  Dims sizes(std::size_t index) const {
    Dims dims;
    for (const auto& element : elements(index)) {
      dims.push_back(element ? *element : facts.new_symbol());
    }
    return dims;
  }
};

std::size_t from_front(std::int64_t index, std::size_t count) {
  const auto place = static_cast<std::size_t>(index) + (index < 0 ? count : 0);
  if (place >= count) throw std::out_of_range("index");
  return place;
}

std::int64_t clamped(std::int64_t bound, std::int64_t size) {
  if (size < 0) throw std::out_of_range("size");
  return std::clamp<std::int64_t>(bound < 0 ? bound + size : bound, 0, size);
}

/// `dims` without these axes, or with ones in their place.
Dims reduced(const Dims& dims, const Integers& axes, bool keep) {
  std::vector<bool> named(dims.size());
  for (const std::int64_t axis : axes) named[from_front(axis, dims.size())] = true;
  Dims left;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (keep || !named[axis]) left.push_back(named[axis] ? kOne : dims[axis]);
  }
  return left;
}

void same_shape(const Step& step) {
  step.out.shape = step.in(0).shape;
  if (step.node.is("Sqrt")) step.out.number = std::sqrt(step.in(0).number.value());
}

void same_type(const Step& /*step*/) {}

void same_rank(const Step& step) { step.out.shape = step.unknown(step.shape(0).size()); }

void cast(const Step& step) {
  step.out = step.in(0);
  step.out.dtype = static_cast<DType>(step.node.integer("to", 0));
  if (step.out.dtype != DType::int64) step.out.elements.reset();
  if (step.out.dtype != DType::int64 && step.out.dtype != DType::float32) step.out.number.reset();
}

void elementwise(const Step& step) {
  const Node& node = step.node;
  if (node.is("Where") || (step.out.dtype == DType::undefined && !node.is("Pow"))) {
    step.out.dtype = step.in(1).dtype;
  }
  if (node.is("And Equal Greater GreaterOrEqual Less LessOrEqual Or")) {
    step.out.dtype = DType::boolean;
  }
  Dims dims;
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    dims = step.broadcast(dims, step.shape(index));
  }
  step.out.shape = dims;
  const auto a = step.in(0).number;
  const auto b = step.in(1).number;
  if (a && b && node.is("Mul")) step.out.number = *a * *b;
  if (a && b && node.is("Div") && *b != 0) step.out.number = *a / *b;
}

void matrix_product(const Step& step) {
  if (step.out.dtype == DType::undefined) step.out.dtype = step.in(1).dtype;
  const Dims& a = step.shape(0);
  const Dims& b = step.shape(1);
  if (a.size() < 2 || b.size() < 2) return;
  Dims dims = step.broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  dims.push_back(a[a.size() - (step.node.integer("transA", 0) == 0 ? 2 : 1)]);
  dims.push_back(b[b.size() - (step.node.integer("transB", 0) == 0 ? 1 : 2)]);
  step.out.shape = dims;
}

void convolution(const Step& step) {
  if (step.out.dtype == DType::undefined) step.out.dtype = step.in(1).dtype;
  Dims dims = step.unknown(step.shape(1).size());
  if (step.in(0).shape) dims.at(0) = step.shape(0).at(0);
  if (step.node.is("Conv")) dims.at(1) = step.shape(1).at(0);
  step.out.shape = dims;
}

void pool(const Step& step) {
  Dims dims = step.shape(0);
  for (std::size_t axis = 2; axis < dims.size(); ++axis) {
    dims[axis] = step.node.op.starts_with("Global") ? kOne : step.facts.new_symbol();
  }
  step.out.shape = dims;
}

void reduction(const Step& step) {
  const Integers axes = step.facts.list(step.node, "axes", 1).value();
  if (axes.empty()) return;
  step.out.shape = reduced(step.shape(0), axes, step.node.integer("keepdims", 1) != 0);
}

void shape_of(const Step& step) {
  step.out.dtype = DType::int64;
  const Dims& dims = step.shape(0);
  const std::int64_t start = clamped(step.node.integer("start", 0), std::ssize(dims));
  const auto end = std::max(start, clamped(step.node.integer("end", INT32_MAX), std::ssize(dims)));
  step.out.shape = Dims{{end - start}};
  step.out.elements = Elements(dims.begin() + start, dims.begin() + end);
}

void gather(const Step& step) {
  Dims dims = step.shape(0);
  const Dims& indices = step.shape(1);
  const auto axis =
      dims.begin() + std::ptrdiff_t(from_front(step.node.integer("axis", 0), dims.size()));
  dims.insert(dims.erase(axis), indices.begin(), indices.end());
  step.out.shape = dims;
  const Elements& all = step.in(0).elements.value();
  const Integers wanted = step.facts.list(step.node, {}, 1).value();
  Elements picked;
  for (const std::int64_t index : wanted) picked.push_back(all[from_front(index, all.size())]);
  step.out.elements = picked;
}

void slice(const Step& step) {
  const Node& node = step.node;
  same_rank(step);
  const auto starts = step.facts.list(node, "starts", 1);
  const auto ends = step.facts.list(node, "ends", 2);
  auto axes = step.facts.list(node, "axes", 3);
  if (!axes && node.input(3).empty()) {
    axes.emplace(starts.value().size());
    std::iota(axes->begin(), axes->end(), 0);
  }
  const bool dense = node.input(4).empty() || step.in(4).number == 1;
  Dims dims = step.shape(0);
  for (std::size_t index = 0; index < axes.value().size(); ++index) {
    Dim& dim = dims[from_front((*axes)[index], dims.size())];
    if (!starts || !ends || !dense || !dim.is_known()) {
      dim = step.facts.new_symbol();
      continue;
    }
    const std::int64_t start = clamped(starts->at(index), dim.value);
    const std::int64_t end = std::max(start, clamped(ends->at(index), dim.value));
    dim.value = end - start;
    if (const auto& all = step.in(0).elements; all && end <= std::ssize(*all)) {
      step.out.elements = Elements(all->begin() + start, all->begin() + end);
    }
  }
  step.out.shape = dims;
}

void split(const Step& step) {
  for (Fact& part : step.outputs) part.dtype = step.out.dtype;
  for (Fact& part : step.outputs) {
    Dims dims = step.shape(0);
    dims[from_front(step.node.integer("axis", 0), dims.size())] = step.facts.new_symbol();
    part.shape = dims;
  }
}

/// ONNX Runtime ignores an empty input, whose other axes need not match the rest.
void concat(const Step& step) {
  const auto is_filled = [](Dim dim) { return dim.is_known() && dim.value > 0; };
  std::vector<Dims> parts;
  for (std::size_t index = 0; index < step.node.inputs.size(); ++index) {
    parts.push_back(step.shape(index));
    if (parts.back().size() != parts.front().size()) return;
  }
  const auto filled = std::ranges::find_if(
      parts, [&](const Dims& part) { return std::ranges::all_of(part, is_filled); });
  Dims dims = filled != parts.end() ? *filled : parts.at(0);
  const std::size_t axis = from_front(step.node.integer("axis", 0), dims.size());
  bool all_count = true;
  for (std::size_t other = 0; other < dims.size(); ++other) {
    const auto matches = [&](const Dims& part) { return part[other] == dims[other]; };
    if (other == axis || std::ranges::all_of(parts, matches)) continue;
    all_count = false;
    if (filled == parts.end()) dims[other] = step.facts.new_symbol();
  }
  std::int64_t total = 0;
  for (const Dims& part : parts) {
    all_count &= part[axis].is_known() && part[axis].value == std::int32_t(part[axis].value);
    if (all_count) total += part[axis].value;
  }
  dims[axis] = all_count ? Dim{total} : step.facts.new_symbol();
  step.out.shape = dims;
  if (dims.size() != 1) return;
  Elements all;
  for (std::size_t index = 0; index < step.node.inputs.size(); ++index) {
    std::ranges::copy(step.elements(index), std::back_inserter(all));
  }
  if (all.size() <= onnx::kMaxListedElements) step.out.elements = all;
}

void squeeze(const Step& step) {
  const Integers axes = step.facts.list(step.node, "axes", 1).value();
  if (axes.empty()) return;
  step.out.shape = reduced(step.shape(0), axes, false);
  step.out.elements = step.in(0).elements;
}

void unsqueeze(const Step& step) {
  Integers axes = step.facts.list(step.node, "axes", 1).value();
  Dims dims = step.shape(0);
  for (auto& axis : axes) axis = std::int64_t(from_front(axis, dims.size() + axes.size()));
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end()) return;
  for (const std::int64_t axis : axes) dims.insert(dims.begin() + axis, kOne);
  step.out.shape = dims;
  step.out.elements = step.in(0).elements;
}

void transpose(const Step& step) {
  const Integers order = step.node.integers("perm").value();
  Dims dims;
  step.out.shape = step.unknown(order.size());
  for (const std::int64_t axis : order) dims.push_back(step.shape(0).at(axis));
  step.out.shape = dims;
}

/// What -1 stands for, if `others` are the rest of a shape that has as many elements as `whole`.
std::optional<Dim> quotient(Dims whole, const Dims& others) {
  double ratio = 1;
  for (const Dim& dim : others) {
    if (const auto same = std::ranges::find(whole, dim); same != whole.end()) {
      whole.erase(same);
    } else if (dim.is_known() && dim.value > 0) {
      ratio /= static_cast<double>(dim.value);
    } else {
      return std::nullopt;
    }
  }
  Dims symbols;
  for (const Dim& dim : whole) {
    if (dim.is_known()) ratio *= static_cast<double>(dim.value);
    if (!dim.is_known()) symbols.push_back(dim);
  }
  if (!(ratio < INT32_MAX) || std::abs(ratio - std::round(ratio)) > 1e-12) return std::nullopt;
  const Dim number{std::llround(ratio)};
  if (symbols.empty()) return number;
  return symbols.size() == 1 && number == kOne ? std::optional(symbols[0]) : std::nullopt;
}

void reshape(const Step& step) {
  Dims dims = step.sizes(1);
  const Dims from = step.in(0).shape.value_or(step.unknown(dims.size()));
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == Dim{0} && step.node.integer("allowzero", 0) == 0) dims[axis] = from.at(axis);
  }
  if (const auto open = std::ranges::find(dims, Dim{-1}); open != dims.end()) {
    Dims others = dims;
    others.erase(others.begin() + (open - dims.begin()));
    const auto size = step.in(0).shape ? quotient(from, others) : std::nullopt;
    *open = size.value_or(step.facts.new_symbol());
  }
  step.out.shape = dims;
  step.out.elements = step.in(0).elements;
}

void flatten(const Step& step) {
  step.out.shape = step.unknown(2);
  if (step.node.integer("axis", 1) == 1) step.out.shape->front() = step.shape(0).at(0);
}

void expand(const Step& step) { step.out.shape = step.broadcast(step.shape(0), step.sizes(1)); }

void constant_of_shape(const Step& step) {
  const auto value = step.node.tensor("value");
  step.out.dtype = value.empty() ? DType::float32 : read_literal(value).fact.dtype;
  step.out.shape = step.sizes(0);
}

void range(const Step& step) { step.out.shape = step.unknown(1); }

void gather_elements(const Step& step) { step.out.shape = step.shape(1); }

void skip_normalization(const Step& step) {
  step.out.shape = step.in(0).shape;
  step.outputs.at(3) = step.out;
}

void fused_attention(const Step& step) {
  const Dims& x = step.shape(0);
  const Dim width = step.shape(1).at(1);
  const bool even = width.is_known() && step.node.attribute("qkv_hidden_sizes").empty();
  step.out.shape = Dims{x.at(0), x.at(1), even ? Dim{width.value / 3} : step.facts.new_symbol()};
}

struct Rule {
  std::string_view ops;
  void (*apply)(const Step&);
};

constexpr Rule kRules[] = {
    {"Abs BatchNormalization Ceil Clip Cos CumSum Elu Erf Exp Floor Gelu HardSigmoid HardSwish "
     "Identity InstanceNormalization LayerNormalization LeakyRelu Log LogSoftmax Mish Neg Not "
     "PRelu Reciprocal Relu ScatterElements ScatterND Sigmoid Sin Softmax Softplus Sqrt Tanh Trilu "
     "com.microsoft.BiasGelu com.microsoft.FastGelu com.microsoft.Gelu com.microsoft.QuickGelu",
     same_shape},
    // What only ONNX Runtime's optimiser makes.
    {"MemcpyFromHost com.microsoft.BiasSoftmax com.microsoft.FusedMatMul "
     "com.ms.internal.nhwc.AveragePool com.ms.internal.nhwc.BatchNormalization "
     "com.ms.internal.nhwc.Conv com.ms.internal.nhwc.ConvTranspose "
     "com.ms.internal.nhwc.GlobalAveragePool com.ms.internal.nhwc.MaxPool",
     same_type},
    {"DepthToSpace Pad Resize SpaceToDepth Tile", same_rank},
    {"Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Or Pow Sub Sum "
     "Where",
     elementwise},
    {"AveragePool GlobalAveragePool GlobalMaxPool MaxPool", pool},
    {"ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum", reduction},
    {"Gemm MatMul", matrix_product},
    {"Conv ConvTranspose", convolution},
    {"Cast", cast},
    {"Concat", concat},
    {"ConstantOfShape", constant_of_shape},
    {"Expand", expand},
    {"Flatten", flatten},
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"Range", range},
    {"Reshape", reshape},
    {"Shape", shape_of},
    {"Slice", slice},
    {"Split", split},
    {"Squeeze", squeeze},
    {"Transpose", transpose},
    {"Unsqueeze", unsqueeze},
    {"com.microsoft.Attention", fused_attention},
    {"com.microsoft.SkipLayerNormalization", skip_normalization},
};

}  // namespace

std::vector<Fact> infer_outputs(const Node& node, Facts& facts) {
  std::vector<Fact> outputs(node.outputs.size());
  const auto* rule =
      std::ranges::find_if(kRules, [&](const Rule& each) { return node.is(each.ops); });
  if (rule == std::end(kRules) || outputs.empty()) return outputs;
  outputs[0].dtype = facts[node.input(0)].dtype;
  try {
    rule->apply({node, facts, outputs, outputs[0]});
  } catch (const std::out_of_range&) {         // NOLINT(bugprone-empty-catch)
  } catch (const std::bad_optional_access&) {  // NOLINT(bugprone-empty-catch)
  }
  const bool constant = std::ranges::all_of(
      node.inputs, [&](const std::string& name) { return name.empty() || facts[name].constant; });
  for (Fact& output : outputs) output.constant = constant;
  return outputs;
}

}  // namespace ortlane::rewrite
