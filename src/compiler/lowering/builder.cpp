#include "compiler/lowering/builder.h"

#include <algorithm>

#include "cache/cache.h"
#include "compiler/port_table.h"

namespace ortlane::compiler {
namespace {

constexpr std::size_t kMaxRank = 12;
// The host evaluates a formula for each request, and its shared parts once for each use.
constexpr int kMaxFormulaDepth = 16;

bool is_supported(DType dtype) {
  using enum DType;
  constexpr std::array kIntegers{boolean, int8, uint8, int16, uint16, int32, uint32, int64};
  return is_float(dtype) || std::ranges::count(kIntegers, dtype) > 0;
}

bool is_listed(const Index& count) {
  return count.constant() && std::cmp_less_equal(count.offset(), ir::kMaxListedElements);
}

Loop loop_over(LoopKind kind, const Sizes& shape, const Sizes& over = {}) {
  const Sizes all = joined(shape, over);
  return {.kind = kind,
          .extents = capacity_of(all),
          .parallel = shape.size(),
          .sizes = is_fixed(all) ? Sizes() : all};
}

Indices variables_over(const Sizes& shape, std::size_t first = 0) {
  return variables_for(capacity_of(shape), static_cast<int>(first));
}

DType accumulator_type(const Expr& term) {
  return is_float(term->dtype) ? DType::float32 : DType::int64;
}

}  // namespace

const Operand& Builder::before_reshape(const Operand& tensor) const {
  const auto found = reshaped_from_.find(tensor.id);
  return found != reshaped_from_.end() ? found->second : tensor;
}

void Builder::check_shape(const Sizes& shape) {
  double count = 1;
  for (const Index& size : shape) {
    require(size.max() >= 0, "has a negative size");
    require(size.constant() || (has_count(size) ? size.min() >= 0 : sizes().is_less(0, size)),
            "has a tensor that is empty at some sizes");
    count *= static_cast<double>(std::max<std::int64_t>(size.max(), 1));
  }
  require(count <= static_cast<double>(kMaxElements), "has a tensor of more than 2^30 elements");
  require(shape.size() <= kMaxRank, "has a tensor of too many axes");
}

Operand Builder::add(TensorInfo info, const Sizes& shape) {
  require(is_supported(info.dtype), "has a type that is not compiled");
  check_shape(shape);
  info.shape = capacity_of(shape);
  const DType dtype = info.dtype;
  return {program_.add(std::move(info)), dtype, shape};
}

Operand Builder::add(Loop loop, DType dtype, const Expr& value) {
  const Sizes all = loop.sizes.empty() ? sizes_of(loop.extents) : loop.sizes;
  loop.name = name_;
  loop.stores = {{-1, variables_for(loop.parallel_extents()), cast(value, dtype)}};
  const bool is_constant = is_fixed(part(all, loop.parallel)) &&
                           std::ranges::all_of(loop.expressions(), [&](const Expr& each) {
                             return program_.is_constant(each);
                           });
  Operand result = add({.dtype = dtype, .role = is_constant ? Role::constant : Role::temporary},
                       part(all, 0, loop.parallel));
  loop.stores.front().tensor = result.id;
  program_.kernels.push_back({{std::move(loop)}});
  return result;
}

Operand Builder::port(DType dtype, const Sizes& shape) {
  require(!has_count(shape), "has an output whose shape depends on the data");
  check_shape(shape);
  const auto varying =
      std::ranges::find_if(shape, [](const Index& size) { return !size.constant(); });
  const Index slices = varying != shape.end() ? count_of({shape.begin(), varying}) : 1;
  const Index step = varying != shape.end() ? count_of({varying + 1, shape.end()}) : 1;
  const bool keeps_axes =
      step.constant() &&
      (slices == 1 || step.offset() * bit_width(dtype) % (8 * kPortAlignment) == 0);
  Operand added =
      add({.dtype = dtype, .role = Role::port}, keeps_axes ? shape : Sizes{count_of(shape)});
  if (keeps_axes) program_[added.id].slices = std::max<std::int64_t>(fixed(slices), 1);
  if (added.size() == 0) elements_[added.id] = {};
  return added;
}

void Builder::write(const Operand& port, const Operand& source) {
  if (port.size() == 0) return;
  Loop loop = loop_over(LoopKind::map, source.shape);
  const Indices i = variables_for(loop.extents);
  Store store{port.id, i, at(source, i)};
  if (port.shape != source.shape) store.indices = place_before_reshape(i, source.shape, port.shape);
  for (std::size_t axis = 0; axis < i.size(); ++axis)
    store.guard = store.guard & in_range(i[axis], source.shape[axis]);
  loop.stores = {store};
  loop.name = "output";
  program_.kernels.push_back({{std::move(loop)}});
}

Operand Builder::constant(const Tensor& data, std::string name) {
  const bool on_host = data.location().on_host();
  if (name.empty()) {
    name = cache_key(
        {{to_string(data.dtype()), {static_cast<const char*>(data.data()), data.size_bytes()}}});
  }
  Operand added =
      add({data.dtype(), {}, Role::constant, std::move(name), data}, sizes_of(data.shape()));
  if (!on_host || !is_listed(added.size())) return added;
  std::vector<Scalar>& values = elements_[added.id];
  for (std::int64_t at = 0; at < fixed(added.size()); ++at) {
    values.push_back(read_element(added.dtype, data.data(), at));
  }
  return added;
}

Operand Builder::literal(DType dtype, const Sizes& shape, const std::vector<Scalar>& values) {
  require(is_supported(dtype), "has a type that is not compiled");
  const Tensor data = Tensor::empty(dtype, capacity_of(shape));
  for (std::size_t at = 0; at < data.size(); ++at) {
    write_element(dtype, data.data(), static_cast<std::int64_t>(at), values.at(at));
  }
  return {constant(data).id, dtype, shape};
}

Operand Builder::integers(const Sizes& shape, const Sizes& values) {
  if (is_fixed(values)) {
    std::vector<Scalar> scalars;
    for (const Index& value : values) scalars.push_back({0, value.offset()});
    return literal(DType::int64, shape, scalars);
  }
  return map(DType::int64, shape, [&](const Indices& i) {
    Expr value = integer(values.back());
    for (std::int64_t place = std::ssize(values) - 1; place-- > 0;)
      value = select(in_range(flatten(i, fixed(shape)) - place, 1), integer(values[place]), value);
    return value;
  });
}

const std::vector<Scalar>* Builder::elements(const Operand& tensor) const {
  const auto found = elements_.find(tensor.id);
  return found != elements_.end() ? &found->second : nullptr;
}

std::vector<Expr> Builder::formulas(const Operand& tensor) const {
  if (const auto found = formulas_.find(tensor.id); found != formulas_.end()) return found->second;
  const auto* values = elements(tensor);
  require(values != nullptr, "takes a size or an axis from the data");
  std::vector<Expr> constants;
  for (const Scalar& value : *values) constants.push_back(compiler::constant(tensor.dtype, value));
  return constants;
}

Expr Builder::at(const Operand& tensor, const Indices& indices) const {
  if (tensor.size() == 0) return zero(tensor.dtype);
  Indices own(tensor.rank());
  for (std::size_t back = 1; back <= own.size(); ++back) {
    if (tensor.shape[own.size() - back] == 1) continue;
    require(back <= indices.size(), "has inputs whose shapes do not fit");
    own[own.size() - back] = indices[indices.size() - back];
  }
  if (const auto* values = elements(tensor); values != nullptr || formulas_.contains(tensor.id)) {
    if (const auto place = flatten(own, fixed(tensor.shape)).constant()) {
      const auto inside = std::clamp<std::int64_t>(*place, 0, fixed(tensor.size()) - 1);
      return values != nullptr ? compiler::constant(tensor.dtype, (*values)[inside])
                               : formulas_.at(tensor.id)[inside];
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

Operand Builder::map(DType dtype, const Sizes& shape, const Body& body) {
  check_shape(shape);
  const Index count = count_of(shape);
  std::vector<Expr> values;
  std::vector<Scalar> constants;
  while (is_listed(count) && count != std::ssize(values)) {
    const Expr value = cast(body(unflatten(std::ssize(values), fixed(shape))), dtype);
    if (!follows_from_sizes(value) || value->depth > kMaxFormulaDepth) break;
    values.push_back(value);
    if (value->op == Op::constant) constants.push_back(value->constant);
  }
  if (count == std::ssize(constants)) return literal(dtype, shape, constants);
  Operand result = add(loop_over(LoopKind::map, shape), dtype, body(variables_over(shape)));
  if (count == std::ssize(values)) formulas_[result.id] = std::move(values);
  return result;
}

Operand Builder::reduce(Reduction reduction, DType dtype, const Sizes& shape, const Sizes& over,
                        const Term& term, const Finish& finish, std::int64_t unroll) {
  require(!has_count(over), "reduces over a size that depends on the data");
  check_shape(over);
  if (count_of(shape) == 0) return literal(dtype, shape, {});
  require(count_of(over) != 0, "reduces over no elements");
  if (const auto count = count_of(over).constant(); count && *count <= unroll) {
    return map(dtype, shape, [&](const Indices& at) {
      Expr result = term(at, Indices(over.size()));
      for (std::int64_t step = 1; step < *count; ++step) {
        const Expr next = term(at, unflatten(step, fixed(over)));
        result = reduction == Reduction::sum && next->op == Op::multiply
                     ? compute(Op::fma, {next->operands[0], next->operands[1], result})
                     : compute(combining_op(reduction), {result, next});
      }
      return finish ? finish(result, at) : result;
    });
  }
  const Indices at = variables_over(shape);
  Loop loop = loop_over(LoopKind::reduce, shape, over);
  loop.operands = {term(at, variables_over(over, shape.size()))};
  loop.reduction = reduction;
  const Expr result = accumulator(accumulator_type(loop.operands[0]));
  return add(std::move(loop), dtype, finish ? finish(result, at) : result);
}

Operand Builder::matmul(DType dtype, const Sizes& shape, const Sizes& over, const Term& left,
                        const Term& right, const Finish& finish) {
  require(!has_count(joined(shape, over)), "multiplies a tensor whose shape depends on the data");
  check_shape(shape);
  check_shape(over);
  if (count_of(shape) == 0) return literal(dtype, shape, {});
  require(count_of(over) != 0, "reduces over no elements");
  const Indices at = variables_over(shape);
  const Indices step = variables_over(over, shape.size());
  Loop loop = loop_over(LoopKind::matmul, shape, over);
  loop.operands = {left(at, step), right(at, step)};
  const MatmulAxes axes(loop);
  const bool is_tiny = count_of(over).max() <= 16 &&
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
  const Operand copy = add(loop_over(LoopKind::map, tensor.shape), tensor.dtype,
                           at(tensor, variables_over(tensor.shape)));
  program_[copy.id].is_pinned = true;
  return copy;
}

Operand Builder::reshape(const Operand& tensor, const Sizes& shape) {
  require(sizes().is_equal(count_of(shape), tensor.size()),
          "has a shape of another size than its input");
  if (shape == tensor.shape) return tensor;
  Operand reshaped = map(tensor.dtype, shape, [&](const Indices& i) {
    return at(tensor, place_before_reshape(i, shape, tensor.shape));
  });
  reshaped_from_[reshaped.id] = tensor;
  return reshaped;
}

Operand Builder::transpose(const Operand& tensor, const std::vector<std::int64_t>& order) {
  require(order.size() == tensor.rank(), "has an input of another rank than it expects");
  if (std::ranges::is_sorted(order)) return tensor;
  Sizes shape;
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
  Sizes shape = with(parts.front().shape, axis, 0);
  std::vector<TensorId> ids;
  Sizes lengths;
  for (const Operand& each : parts) {
    for (std::size_t other = 0; other < shape.size(); ++other) {
      const Index& size = each.shape.at(other);
      shape[other] = other == axis ? shape[other] + size : sizes().same(shape[other], size);
    }
    ids.push_back(each.id);
    lengths.push_back(each.shape[axis]);
  }
  const Operand whole = map(first.dtype, shape, [&](const Indices& i) {
    std::optional<Expr> value;
    Index start = shape[axis];
    for (auto each = parts.rbegin(); each != parts.rend(); ++each) {
      start = start - each->shape[axis];
      const Expr own = at(*each, with(i, axis, i[axis] - start));
      value = value ? select(in_range(i[axis], start + each->shape[axis]), own, *value) : own;
    }
    return *value;
  });
  if (elements(whole) == nullptr && is_fixed(lengths)) last_loop().concatenation = {axis, ids};
  if (ids.size() == 2 && !lengths[0].constant() && !has_count(shape))
    last_loop().appended = {axis, ids[0], ids[1], lengths[0]};
  return whole;
}

Sizes Builder::broadcast(const Sizes& a, const Sizes& b) {
  Sizes shape = a.size() > b.size() ? a : b;
  const Sizes& other = a.size() > b.size() ? b : a;
  for (std::size_t back = 1; back <= other.size(); ++back) {
    Index& size = shape[shape.size() - back];
    const Index& wanted = other[other.size() - back];
    if (wanted != 1) size = size == 1 ? wanted : sizes().same(size, wanted);
  }
  return shape;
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

std::optional<Sizes> NodeContext::sizes(std::string_view attribute, std::size_t input) const {
  if (node.attribute(attribute) != nullptr) return sizes_of(integers(attribute).value());
  if (!has(input)) return std::nullopt;
  Sizes values;
  for (const Expr& each : builder.formulas(inputs[input]))
    values.push_back(builder.sizes().size_from(cast(each, DType::int64)));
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

}  // namespace ortlane::compiler
