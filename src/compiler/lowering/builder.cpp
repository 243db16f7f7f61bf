#include "compiler/lowering/builder.h"

#include <algorithm>

#include "cache/cache.h"

namespace ortlane::compiler {
namespace {

// Kernels index with 32 bits, and an index may lie some way outside its tensor.
constexpr double kMaxElements = 0x1p30;
constexpr std::size_t kMaxRank = 12;

bool is_supported(DType dtype) {
  using enum DType;
  constexpr std::array kIntegers{boolean, int8, uint8, int16, uint16, int32, uint32, int64};
  return is_float(dtype) || std::ranges::count(kIntegers, dtype) > 0;
}

void check_shape(const Shape& shape) {
  double count = 1;
  for (const std::int64_t size : shape) {
    require(size >= 0, "has a negative size");
    count *= static_cast<double>(std::max<std::int64_t>(size, 1));
  }
  require(count <= kMaxElements, "has a tensor of more than 2^30 elements");
  require(shape.size() <= kMaxRank, "has a tensor of too many axes");
}

bool is_listed(std::int64_t count) { return std::cmp_less_equal(count, ir::kMaxListedElements); }

DType accumulator_type(const Expr& term) {
  return is_float(term->dtype) ? DType::float32 : DType::int64;
}

}  // namespace

const Operand& Builder::before_reshape(const Operand& tensor) const {
  const auto found = reshaped_from_.find(tensor.id);
  return found != reshaped_from_.end() ? found->second : tensor;
}

Operand Builder::add(TensorInfo info) {
  require(is_supported(info.dtype), "has a type that is not compiled");
  check_shape(info.shape);
  const Operand added{static_cast<TensorId>(program_.tensors.size()), info.dtype, info.shape};
  program_.add(std::move(info));
  return added;
}

Operand Builder::add(Loop loop, DType dtype, const Expr& value) {
  const Shape shape = loop.parallel_extents();
  loop.name = name_;
  loop.stores = {{-1, variables_for(shape), cast(value, dtype)}};
  const bool is_constant = std::ranges::all_of(
      loop.expressions(), [&](const Expr& each) { return program_.is_constant(each); });
  Operand result = add({dtype, shape, is_constant ? Role::constant : Role::temporary});
  loop.stores.front().tensor = result.id;
  program_.kernels.push_back({{std::move(loop)}});
  return result;
}

Operand Builder::port(DType dtype, const Shape& shape) {
  Operand added = add({dtype, shape, Role::port});
  if (added.size() == 0) elements_[added.id] = {};
  return added;
}

Operand Builder::constant(const Tensor& data, std::string name) {
  const bool on_host = data.location().on_host();
  if (name.empty()) {
    name = cache_key(
        {{to_string(data.dtype()), {static_cast<const char*>(data.data()), data.size_bytes()}}});
  }
  Operand added = add({data.dtype(), data.shape(), Role::constant, std::move(name), data});
  if (!on_host || !is_listed(added.size())) return added;
  std::vector<Scalar>& values = elements_[added.id];
  for (std::int64_t at = 0; at < added.size(); ++at) {
    values.push_back(read_element(added.dtype, data.data(), at));
  }
  return added;
}

Operand Builder::literal(DType dtype, const Shape& shape, const std::vector<Scalar>& values) {
  require(is_supported(dtype), "has a type that is not compiled");
  const Tensor data = Tensor::empty(dtype, shape);
  for (std::size_t at = 0; at < data.size(); ++at) {
    write_element(dtype, data.data(), static_cast<std::int64_t>(at), values.at(at));
  }
  return constant(data);
}

Operand Builder::integers(const Shape& shape, const std::vector<std::int64_t>& values) {
  std::vector<Scalar> scalars;
  for (const std::int64_t value : values) scalars.push_back({0, value});
  return literal(DType::int64, shape, scalars);
}

const std::vector<Scalar>* Builder::elements(const Operand& tensor) const {
  const auto found = elements_.find(tensor.id);
  return found != elements_.end() ? &found->second : nullptr;
}

Expr Builder::at(const Operand& tensor, const Indices& indices) const {
  if (tensor.size() == 0) return zero(tensor.dtype);
  Indices own(tensor.rank());
  for (std::size_t back = 1; back <= own.size(); ++back) {
    if (tensor.shape[own.size() - back] == 1) continue;
    require(back <= indices.size(), "has inputs whose shapes do not fit");
    own[own.size() - back] = indices[indices.size() - back];
  }
  if (const auto* values = elements(tensor)) {
    if (const auto place = flatten(own, tensor.shape).constant()) {
      const auto inside = std::clamp<std::int64_t>(*place, 0, tensor.size() - 1);
      return compiler::constant(tensor.dtype, (*values)[inside]);
    }
  }
  return load(tensor.id, tensor.dtype, std::move(own));
}

Expr Builder::at_or(const Operand& tensor, const Indices& indices, const Expr& outside) const {
  Expr inside = boolean(true);
  for (std::size_t axis = 0; axis < tensor.rank(); ++axis) {
    inside = inside & in_range(indices.at(axis), tensor.shape[axis]);
  }
  return tensor.size() == 0 ? outside : select(inside, at(tensor, indices), outside);
}

Operand Builder::map(DType dtype, const Shape& shape, const Body& body) {
  check_shape(shape);
  const std::int64_t count = element_count(shape);
  std::vector<Scalar> values;
  while (is_listed(count) && std::ssize(values) < count) {
    const Expr value = cast(body(unflatten(std::ssize(values), shape)), dtype);
    if (value->op != Op::constant) break;
    values.push_back(value->constant);
  }
  if (std::ssize(values) == count) return literal(dtype, shape, values);
  return add({.extents = shape, .parallel = shape.size()}, dtype, body(variables_for(shape)));
}

Operand Builder::reduce(Reduction reduction, DType dtype, const Shape& shape, const Shape& over,
                        const Term& term, const Finish& finish, std::int64_t unroll) {
  check_shape(over);
  if (element_count(shape) == 0) return literal(dtype, shape, {});
  require(element_count(over) > 0, "reduces over no elements");
  if (element_count(over) <= unroll) {
    return map(dtype, shape, [&](const Indices& at) {
      Expr result = term(at, Indices(over.size()));
      for (std::int64_t step = 1; step < element_count(over); ++step) {
        const Expr next = term(at, unflatten(step, over));
        result = reduction == Reduction::sum && next->op == Op::multiply
                     ? compute(Op::fma, {next->operands[0], next->operands[1], result})
                     : compute(combining_op(reduction), {result, next});
      }
      return finish ? finish(result, at) : result;
    });
  }
  const Indices at = variables_for(shape);
  const Expr each = term(at, variables_for(over, static_cast<int>(shape.size())));
  const Expr result = accumulator(accumulator_type(each));
  return add({LoopKind::reduce, joined(shape, over), shape.size(), {each}, {}, reduction}, dtype,
             finish ? finish(result, at) : result);
}

Operand Builder::matmul(DType dtype, const Shape& shape, const Shape& over, const Term& left,
                        const Term& right, const Finish& finish) {
  check_shape(shape);
  check_shape(over);
  if (element_count(shape) == 0) return literal(dtype, shape, {});
  require(element_count(over) > 0, "reduces over no elements");
  const Indices at = variables_for(shape);
  const Indices step = variables_for(over, static_cast<int>(shape.size()));
  Loop loop{LoopKind::matmul, joined(shape, over), shape.size(), {left(at, step), right(at, step)}};
  const MatmulAxes axes(loop);
  const bool is_tiny = element_count(over) <= 16 &&
                       std::min(size_of(loop, axes.rows), size_of(loop, axes.columns)) <= 4;
  if (is_tiny) {
    const auto product = [&](const Indices& i, const Indices& k) {
      return left(i, k) * right(i, k);
    };
    return reduce(Reduction::sum, dtype, shape, over, product, finish);
  }
  const DType operands = loop.operands[0]->dtype;
  loop.operand_types = {operands, loop.operands[1]->dtype};
  require(target().architecture >= 80 || operands == DType::float32 || operands == DType::float16,
          "multiplies a type that needs a newer GPU");
  const Expr result = accumulator(accumulator_type(loop.operands[0]));
  return add(std::move(loop), dtype, finish ? finish(result, at) : result);
}

Operand Builder::pinned(const Operand& tensor) {
  const Operand copy = add({.extents = tensor.shape, .parallel = tensor.rank()}, tensor.dtype,
                           at(tensor, variables_for(tensor.shape)));
  program_[copy.id].is_pinned = true;
  return copy;
}

Operand Builder::reshape(const Operand& tensor, const Shape& shape) {
  require(element_count(shape) == tensor.size(), "has a shape of another size than its input");
  if (shape == tensor.shape) return tensor;
  Operand reshaped = map(tensor.dtype, shape, [&](const Indices& i) {
    return at(tensor, unflatten(flatten(i, shape), tensor.shape));
  });
  reshaped_from_[reshaped.id] = tensor;
  return reshaped;
}

Operand Builder::transpose(const Operand& tensor, const std::vector<std::int64_t>& order) {
  require(order.size() == tensor.rank(), "has an input of another rank than it expects");
  if (std::ranges::is_sorted(order)) return tensor;
  Shape shape;
  for (const std::int64_t axis : order) shape.push_back(tensor.shape.at(axis));
  return map(tensor.dtype, shape, [&](const Indices& i) {
    Indices from(i.size());
    for (std::size_t axis = 0; axis < i.size(); ++axis) from[order[axis]] = i[axis];
    return at(tensor, from);
  });
}

Operand Builder::concatenate(std::vector<Operand> parts, std::size_t axis) {
  const Operand first = parts.at(0);
  std::erase_if(parts, [](const Operand& each) { return each.size() == 0; });
  require(!parts.empty() || first.shape.at(axis) == 0, "joins empty tensors");
  if (parts.size() <= 1) return parts.empty() ? first : parts.front();
  Shape shape = with(parts.front().shape, axis, 0);
  std::vector<TensorId> ids;
  for (const Operand& each : parts) {
    shape[axis] += each.shape.at(axis);
    ids.push_back(each.id);
  }
  const Operand whole = map(first.dtype, shape, [&](const Indices& i) {
    std::optional<Expr> value;
    std::int64_t start = shape[axis];
    for (auto each = parts.rbegin(); each != parts.rend(); ++each) {
      start -= each->shape[axis];
      const Expr own = at(*each, with(i, axis, i[axis] - start));
      value = value ? select(in_range(i[axis], start + each->shape[axis]), own, *value) : own;
    }
    return *value;
  });
  if (elements(whole) == nullptr) last_loop().concatenation = {axis, ids};
  return whole;
}

const Operand& NodeContext::operator[](std::size_t input) const {
  require(has(input), "lacks an input");
  return inputs[input];
}

const std::vector<Scalar>& NodeContext::known(std::size_t input) const {
  const auto* values = builder.elements((*this)[input]);
  require(values != nullptr, "takes a size or an axis from the data");
  return *values;
}

std::optional<ir::Integers> NodeContext::integers(std::string_view attribute,
                                                  std::size_t input) const {
  if (node.attribute(attribute) != nullptr) {
    auto list = node.integers(attribute);
    require(list.has_value(), "has too long a list");
    return list;
  }
  if (!has(input)) return std::nullopt;
  ir::Integers values;
  for (const Scalar& each : known(input)) {
    values.push_back(cast(constant(inputs[input].dtype, each), DType::int64)->constant.integer);
  }
  return values;
}

std::vector<float> NodeContext::floats(std::string_view attribute, std::size_t input) const {
  std::vector<float> values;
  if (const ir::Attribute* found = node.attribute(attribute); found != nullptr && found->value) {
    for (const double each : found->value->floats) values.push_back(static_cast<float>(each));
  } else if (has(input)) {
    for (const Scalar& each : known(input)) values.push_back(each.real);
  }
  return values;
}

std::size_t axis_of(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  require(axis >= -count && axis < count, "has an axis out of range");
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape shape = a.size() > b.size() ? a : b;
  const Shape& other = a.size() > b.size() ? b : a;
  for (std::size_t back = 1; back <= other.size(); ++back) {
    std::int64_t& size = shape[shape.size() - back];
    const std::int64_t wanted = other[other.size() - back];
    require(size == wanted || size == 1 || wanted == 1, "has inputs whose shapes do not fit");
    if (size == 1) size = wanted;
  }
  return shape;
}

}  // namespace ortlane::compiler
