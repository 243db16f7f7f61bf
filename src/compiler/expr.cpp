#include "compiler/expr.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "core/dtypes.h"

namespace ortlane::compiler {
namespace {

/// As CUDA converts: out of range it saturates, and NaN gives 0.
template <class T>
T truncated(float value) {
  if (std::isnan(value)) return 0;
  if (value >= static_cast<float>(std::numeric_limits<T>::max())) {
    return std::numeric_limits<T>::max();
  }
  return static_cast<T>(std::max(value, static_cast<float>(std::numeric_limits<T>::min())));
}

Scalar converted(Scalar value, DType from, DType to) {
  const float real = is_float(from) ? value.real : static_cast<float>(value.integer);
  if (to == DType::float16) return {static_cast<float>(Float16(real))};
  if (to == DType::bfloat16) return {static_cast<float>(BFloat16(real))};
  if (to == DType::float32) return {real};
  if (to == DType::boolean) return {0, real != 0 ? 1 : 0};
  std::int64_t whole = value.integer;
  if (is_float(from)) {
    whole = to == DType::int32 ? truncated<std::int32_t>(real) : truncated<std::int64_t>(real);
  }
  visit_integer(to, [&]<class T>(std::type_identity<T>) {
    whole = static_cast<std::int64_t>(static_cast<T>(whole));  // NOLINT(*-signed-char-misuse)
  });
  return {0, whole};
}

float apply_to_floats(Op op, float a, float b, float c) {
  switch (op) {
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::remainder: return std::fmod(a, b);
    case Op::power: return std::pow(a, b);
    case Op::minimum: return a < b || std::isnan(a) ? a : b;
    case Op::maximum: return a > b || std::isnan(a) ? a : b;
    case Op::fma: return std::fma(a, b, c);
    case Op::negate: return -a;
    case Op::abs: return std::abs(a);
    case Op::exp: return std::exp(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::erf: return std::erf(a);
    case Op::tanh: return std::tanh(a);
    case Op::sigmoid: return 1 / (1 + std::exp(-a));
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::round_even: return std::nearbyint(a);
    default: return a;  // The host leaves TF32's rounding out.
  }
}

/// Overflow wraps, and a division by zero gives -1, as on a GPU.
std::int64_t apply_to_integers(Op op, std::int64_t a, std::int64_t b, std::int64_t c) {
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  switch (op) {
    case Op::add: return static_cast<std::int64_t>(x + y);
    case Op::subtract: return static_cast<std::int64_t>(x - y);
    case Op::multiply: return static_cast<std::int64_t>(x * y);
    case Op::divide: return b == 0 ? -1 : b == -1 ? static_cast<std::int64_t>(0 - x) : a / b;
    case Op::remainder: return b == 0 ? -1 : b == -1 ? 0 : a % b;
    case Op::minimum: return std::min(a, b);
    case Op::maximum: return std::max(a, b);
    case Op::fma: return static_cast<std::int64_t>(x * y + static_cast<std::uint64_t>(c));
    case Op::logical_and: return a != 0 && b != 0 ? 1 : 0;
    case Op::logical_or: return a != 0 || b != 0 ? 1 : 0;
    case Op::logical_not: return a == 0 ? 1 : 0;
    case Op::negate: return static_cast<std::int64_t>(0 - x);
    case Op::abs: return a < 0 ? static_cast<std::int64_t>(0 - x) : a;
    default: return a;
  }
}

/// Whether `dtype` holds the value exactly, and computes with it as its own type does.
bool fits(const Expr& value, DType dtype) {
  if (value->dtype == dtype) return true;
  if (is_float(value->dtype) != is_float(dtype)) return false;
  if (dtype == DType::float32 || dtype == DType::int64) return true;
  if (value->op != Op::constant) return false;
  const Scalar rounded = converted(value->constant, value->dtype, dtype);
  return rounded.real == value->constant.real && rounded.integer == value->constant.integer;
}

/// The type of a result that is one of two values.
DType common_type(const Expr& a, const Expr& b) {
  if (b->op == Op::constant && fits(b, a->dtype)) return a->dtype;
  if (fits(a, b->dtype)) return b->dtype;
  return is_float(a->dtype) ? DType::float32 : DType::int64;
}

DType result_type(Op op, const std::vector<Expr>& operands) {
  const DType first = operands.front()->dtype;
  if (op >= Op::less && op <= Op::logical_not) return DType::boolean;
  if (op == Op::minimum || op == Op::maximum) return common_type(operands[0], operands[1]);
  if (is_float(first)) return op == Op::negate || op == Op::abs ? first : DType::float32;
  return DType::int64;
}

Expr as_float(const Expr& value) { return cast(value, DType::float32); }

/// The operand that an operation gives back unchanged, if there is one.
std::optional<Expr> without_identity(Op op, const Expr& a, const Expr& b) {
  const bool is_and = op == Op::logical_and;
  if (is_and && is_constant(a, 0)) return a;
  if (is_and && is_constant(b, 0)) return b;
  if ((is_and || op == Op::multiply) && is_constant(a, 1)) return b;
  if ((is_and || op == Op::multiply || op == Op::divide) && is_constant(b, 1)) return a;
  if ((op == Op::add || op == Op::subtract) && is_constant(b, 0)) return a;
  if (op == Op::multiply && !is_float(a->dtype) && is_constant(b, 0)) return b;
  return is_and && a == b ? std::optional(a) : std::nullopt;
}

/// An integer that is a constant or index arithmetic on run-time sizes.
std::optional<Index> as_size(const Expr& value) {
  if (value->op == Op::constant && !is_float(value->dtype)) return value->constant.integer;
  if (value->op == Op::index && value->variables == kSizesBit &&
      !value->indices[0].depends_on_data())
    return value->indices[0];
  return std::nullopt;
}

/// Keeps arithmetic on run-time sizes in the form of an index, and compares them by their bounds.
std::optional<Expr> computed_on_sizes(Op op, const Index& a, const Index& b) {
  // Exporters write "to the end" as the largest integer, with which a difference would overflow.
  const auto is_small = [](const Index& each) {
    return each.min() >= INT32_MIN && each.max() <= INT32_MAX;
  };
  const bool are_small = is_small(a) && is_small(b);
  const bool is_below = are_small ? (a - b).max() < 0 : a.max() < b.min();
  const bool is_above = are_small ? (a - b).min() > 0 : a.min() > b.max();
  const bool is_at_most = is_below || (are_small && (a - b).max() == 0);
  const bool is_at_least = is_above || (are_small && (a - b).min() == 0);
  if (op == Op::less && (is_below || is_at_least)) return boolean(is_below);
  if (op == Op::less_equal && (is_at_most || is_above)) return boolean(is_at_most);
  if (op == Op::equal && (is_below || is_above || a == b)) return boolean(a == b);
  if ((op == Op::minimum || op == Op::maximum) && (is_at_most || is_at_least))
    return integer(is_at_most == (op == Op::minimum) ? a : b);
  if (!are_small) return std::nullopt;
  if (op == Op::add) return integer(a + b);
  if (op == Op::subtract) return integer(a - b);
  if (op == Op::negate) return integer(a * -1);
  if (op == Op::multiply && is_small(a * b)) return integer(a * b);
  if (a.min() < 0 || b.constant().value_or(0) <= 0) return std::nullopt;
  if (op == Op::divide) return integer(a / b.offset());
  return op == Op::remainder ? std::optional(integer(a % b.offset())) : std::nullopt;
}

class Visitor {
 public:
  explicit Visitor(const std::function<void(const Expr&)>& action) : action_(action) {}

  void operator()(const Expr& value) {
    if (!seen_.insert(value->hash).second) return;
    for (const Expr& operand : value->operands) (*this)(operand);
    for (const Index& index : value->indices) (*this)(index);
    action_(value);
  }

 private:
  void operator()(const Index& index) {
    for (const auto& [atom, coefficient] : index.terms()) {
      if (atom->data) (*this)(*atom->data);
      if (atom->depends_on_data) (*this)(atom->base);
      for (const auto& factor : atom->factors) (*this)(Index::of({factor, 1}));
    }
  }

  const std::function<void(const Expr&)>& action_;
  std::unordered_set<std::uint64_t> seen_;
};

}  // namespace

std::string_view name_of(Op op) {
  static constexpr std::array kNames{
      "constant",   "load",       "index",       "in_range",   "accumulator", "select",
      "cast",       "round_tf32", "add",         "subtract",   "multiply",    "divide",
      "remainder",  "power",      "minimum",     "maximum",    "fma",         "less",
      "less_equal", "equal",      "logical_and", "logical_or", "logical_not", "negate",
      "abs",        "exp",        "log",         "log1p",      "sqrt",        "erf",
      "tanh",       "sigmoid",    "sin",         "cos",        "floor",       "ceil",
      "round_even"};
  static_assert(kNames.size() == static_cast<std::size_t>(Op::round_even) + 1);
  return kNames.at(static_cast<std::size_t>(op));
}

Scalar apply(Op op, DType from, DType to, std::span<const Scalar> operands) {
  const Scalar a = operands[0];
  const Scalar b = operands.size() > 1 ? operands[1] : Scalar{};
  const Scalar c = operands.size() > 2 ? operands[2] : Scalar{};
  const auto compare = [&](auto relation) {
    const bool holds = is_float(from) ? relation(a.real, b.real) : relation(a.integer, b.integer);
    return Scalar{0, holds ? 1 : 0};
  };
  switch (op) {
    case Op::select: return a.integer != 0 ? b : c;
    case Op::cast: return converted(a, from, to);
    case Op::less: return compare(std::less());
    case Op::less_equal: return compare(std::less_equal());
    case Op::equal: return compare(std::equal_to());
    default: break;
  }
  if (is_float(from)) return {apply_to_floats(op, a.real, b.real, c.real)};
  return {0, apply_to_integers(op, a.integer, b.integer, c.integer)};
}

Scalar read_element(DType dtype, const void* elements, std::int64_t at) {
  // Past a run-time size, a byte may be neither 0 nor 1.
  if (dtype == DType::boolean)
    return {0, static_cast<const std::uint8_t*>(elements)[at] != 0 ? 1 : 0};
  Scalar value;
  visit_float(dtype, [&]<class T>(std::type_identity<T>) {
    value.real = static_cast<float>(static_cast<const T*>(elements)[at]);
  });
  visit_integer(dtype, [&]<class T>(std::type_identity<T>) {
    // NOLINTNEXTLINE(*-signed-char-misuse)
    value.integer = static_cast<std::int64_t>(static_cast<const T*>(elements)[at]);
  });
  return value;
}

void write_element(DType dtype, void* elements, std::int64_t at, Scalar value) {
  visit_float(dtype, [&]<class T>(std::type_identity<T>) {
    static_cast<T*>(elements)[at] = T(value.real);
  });
  visit_integer(dtype, [&]<class T>(std::type_identity<T>) {
    static_cast<T*>(elements)[at] = static_cast<T>(value.integer);
  });
}

Expr::Expr(float constant) : Expr(ExprNode{.constant = {constant}}) {}

Expr::Expr(ExprNode node) {
  std::uint64_t hash = mix(static_cast<std::uint64_t>(node.op) << 8U | unsigned(node.dtype),
                           std::bit_cast<std::uint32_t>(node.constant.real));
  hash = mix(hash ^ static_cast<std::uint64_t>(node.tensor), node.constant.integer);
  node.variables = 0;
  node.depth = 0;
  for (const Expr& operand : node.operands) {
    hash = mix(hash, operand->hash);
    node.variables |= operand->variables;
    node.depth = std::max(node.depth, operand->depth + 1);
  }
  for (const Index& index : node.indices) {
    hash = mix(hash, index.hash());
    node.variables |= index.variables();
  }
  node.hash = hash;
  node_ = std::make_shared<ExprNode>(std::move(node));
}

bool Expr::operator==(const Expr& other) const { return node_->hash == other->hash; }

Expr constant(DType dtype, Scalar value) { return Expr({.dtype = dtype, .constant = value}); }
Expr integer(std::int64_t value) { return constant(DType::int64, {0, value}); }
Expr boolean(bool value) { return constant(DType::boolean, {0, value ? 1 : 0}); }
Expr accumulator(DType dtype) { return Expr({.op = Op::accumulator, .dtype = dtype}); }

Expr integer(const Index& index) {
  if (index.constant()) return integer(index.offset());
  return Expr({.op = Op::index, .dtype = DType::int64, .indices = {index}});
}

Expr load(TensorId tensor, DType dtype, Indices indices) {
  return Expr({.op = Op::load, .dtype = dtype, .indices = std::move(indices), .tensor = tensor});
}

bool is_constant(const Expr& value, double wanted) {
  if (value->op != Op::constant) return false;
  return (is_float(value->dtype) ? value->constant.real : widen(value->constant.integer)) == wanted;
}

Expr in_range(const Index& index, std::int64_t extent) {
  if (index.min() >= 0 && index.max() < extent) return boolean(true);
  if (index.max() < 0 || index.min() >= extent) return boolean(false);
  // Dividing by the step gives the lanes of a vector the same condition, if they have the same.
  const std::int64_t step = index.step();
  const std::int64_t rest = index.offset() - floor_div(index.offset(), step) * step;
  if (rest >= extent) return boolean(false);
  return Expr({.op = Op::in_range,
               .dtype = DType::boolean,
               .indices = {index / step},
               .constant = {0, ceil_div(extent - rest, step)}});
}

Expr in_range(const Index& index, const Index& extent) {
  const Index room = extent - 1 - index;
  if (extent.constant()) return in_range(index, extent.offset());
  return in_range(index, extent.max()) & in_range(room, room.max() + 1);
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  if (is_float(if_true->dtype) != is_float(if_false->dtype)) {
    return select(condition, as_float(if_true), as_float(if_false));
  }
  if (condition->op == Op::constant) return is_constant(condition, 0) ? if_false : if_true;
  if (if_true == if_false) return if_true;
  if (if_true->op == Op::select && if_true->operands[2] == if_false) {
    return select(condition & if_true->operands[0], if_true->operands[1], if_false);
  }
  return Expr({.op = Op::select,
               .dtype = common_type(if_true, if_false),
               .operands = {condition, if_true, if_false}});
}

Expr cast(const Expr& value, DType dtype) {
  if (value->op == Op::constant) {
    return constant(dtype, converted(value->constant, value->dtype, dtype));
  }
  if (fits(value, dtype)) return value;
  if (const auto size = as_size(value); size && dtype == DType::int32) {
    if (size->min() >= INT32_MIN && size->max() <= INT32_MAX) return value;
  }
  return Expr({.op = Op::cast, .dtype = dtype, .operands = {value}});
}

Expr compute(Op op, std::vector<Expr> operands) {
  if (std::ranges::any_of(operands, [](const Expr& each) { return is_float(each->dtype); })) {
    for (Expr& operand : operands) {
      if (!is_float(operand->dtype)) operand = as_float(operand);
    }
  }
  const DType dtype = result_type(op, operands);
  const auto is_known = [](const Expr& each) { return each->op == Op::constant; };
  if (std::ranges::all_of(operands, is_known)) {
    std::vector<Scalar> values;
    for (const Expr& operand : operands) values.push_back(operand->constant);
    return constant(dtype, apply(op, operands.front()->dtype, dtype, values));
  }
  if (const auto a = as_size(operands.front()), b = as_size(operands.back()); a && b) {
    if (const auto size = computed_on_sizes(op, *a, *b)) return *size;
  }
  if (operands.size() == 2) {
    if (const auto same = without_identity(op, operands[0], operands[1])) return *same;
  }
  return Expr({.op = op, .dtype = dtype, .operands = std::move(operands)});
}

Expr either(const Expr& a, const Expr& b) {
  if (a == b || is_constant(a, 1) || is_constant(b, 0)) return a;
  return is_constant(b, 1) || is_constant(a, 0) ? b : compute(Op::logical_or, {a, b});
}

void visit(std::span<const Expr> roots, const std::function<void(const Expr&)>& action) {
  Visitor visitor(action);
  for (const Expr& root : roots) visitor(root);
}

std::vector<Expr> loads_in(std::span<const Expr> roots) {
  std::vector<Expr> loads;
  visit(roots, [&](const Expr& value) {
    if (value->op == Op::load) loads.push_back(value);
  });
  return loads;
}

Rewriter Rewriter::of_sizes(ReplaceSize replace_size) {
  Rewriter rewriter(Indices{});
  rewriter.replace_size_ = std::move(replace_size);
  return rewriter;
}

Expr Rewriter::operator()(const Expr& value) {
  if (value->op == Op::constant) return value;
  if (const auto found = done_.find(value->hash); found != done_.end()) return found->second;
  return done_.emplace(value->hash, rebuild(value)).first->second;
}

Expr Rewriter::rebuild(const Expr& value) {
  std::vector<Expr> operands;
  for (const Expr& operand : value->operands) operands.push_back((*this)(operand));
  const Indices indices = (*this)(value->indices);
  if (operands == value->operands && indices == value->indices) {
    const bool is_leaf = value->op == Op::load || value->op == Op::accumulator;
    return is_leaf && replace_leaf_ ? replace_leaf_(value) : value;
  }
  switch (value->op) {
    case Op::load: {
      const Expr moved = load(value->tensor, value->dtype, indices);
      return replace_leaf_ ? replace_leaf_(moved) : moved;
    }
    case Op::index: return integer(indices.front());
    case Op::in_range: return in_range(indices.front(), value->constant.integer);
    case Op::select: return select(operands[0], operands[1], operands[2]);
    case Op::cast: return cast(operands[0], value->dtype);
    default: return compute(value->op, std::move(operands));
  }
}

Index Rewriter::operator()(const Index& index) {
  if (variables_.empty() && !replace_size_ && !index.depends_on_data()) return index;
  Index sum = index.offset();
  for (const auto& [atom, coefficient] : index.terms()) {
    Index part;
    if (atom->kind == Atom::Kind::variable) {
      part = variables_.empty() ? Index::of({atom, 1}) : variables_.at(atom->id);
    } else if (atom->kind == Atom::Kind::size) {
      part =
          Index::size(atom->id, atom->min, atom->max, request_ ? *request_ : (*this)(atom->base));
      if (replace_size_) part = replace_size_(part, atom->id);
    } else if (atom->kind == Atom::Kind::product) {
      part = 1;
      for (const auto& factor : atom->factors) part = part * (*this)(Index::of({factor, 1}));
    } else if (atom->kind == Atom::Kind::data) {
      part = Index::of((*this)(*atom->data), atom->max + 1);
    } else {
      part = (*this)(atom->base) / atom->divisor;
      if (atom->modulus > 0) part = part % atom->modulus;
    }
    sum = sum + part * coefficient;
  }
  return sum;
}

Indices Rewriter::operator()(const Indices& indices) {
  Indices rewritten;
  for (const Index& index : indices) rewritten.push_back((*this)(index));
  return rewritten;
}

}  // namespace ortlane::compiler
