#include "compiler/index.h"

#include <algorithm>
#include <numeric>

#include "compiler/expr.h"

namespace ortlane::compiler {
namespace {

Index index_of(Atom atom) { return Index::of({std::make_shared<Atom>(std::move(atom)), 1}); }

Index digit(const Index& base, std::int64_t divisor, std::int64_t modulus) {
  if (base.max() / divisor < modulus) modulus = 0;
  if (modulus == 1) return 0;
  if (divisor == 1 && modulus == 0) return base;
  if (base.min() / divisor == base.max() / divisor && modulus == 0) return base.min() / divisor;
  return index_of({.kind = Atom::Kind::digit,
                   .base = base,
                   .divisor = divisor,
                   .modulus = modulus,
                   .min = modulus > 0 ? 0 : base.min() / divisor,
                   .max = modulus > 0 ? modulus - 1 : base.max() / divisor,
                   .variables = base.variables(),
                   .depends_on_data = base.depends_on_data(),
                   .hash = mix(mix(base.hash(), divisor), modulus)});
}

Index product_of(const std::shared_ptr<const Atom>& a, const std::shared_ptr<const Atom>& b) {
  Atom product{.kind = Atom::Kind::product,
               .min = a->min * b->min,
               .max = a->max * b->max,
               .variables = a->variables | b->variables,
               .depends_on_data = a->depends_on_data || b->depends_on_data};
  for (const auto& atom : {a, b}) {
    if (atom->factors.empty()) product.factors.push_back(atom);
    product.factors.insert(product.factors.end(), atom->factors.begin(), atom->factors.end());
  }
  std::ranges::sort(product.factors, {}, &Atom::hash);
  for (const auto& factor : product.factors) product.hash = mix(product.hash, factor->hash);
  return index_of(std::move(product));
}

/// An index as `high * factor + low`, where the least value of `low` is from 0 up to `factor`.
struct Split {
  Index high;
  Index low;
  std::int64_t factor;
};

Split split(const Index& index, std::int64_t factor) {
  Split parts{0, index.offset(), factor};
  for (const auto& [atom, coefficient] : index.terms()) {
    if (coefficient % factor == 0)
      parts.high = parts.high + Index::of({atom, coefficient / factor});
    if (coefficient % factor != 0) parts.low = parts.low + Index::of({atom, coefficient});
  }
  const std::int64_t carry = floor_div(parts.low.min(), factor);
  return {parts.high + carry, parts.low - carry * factor, factor};
}

/// A split at a factor of `divisor`, whose low part never carries into the high one.
std::optional<Split> split_without_carry(const Index& index, std::int64_t divisor) {
  std::vector<std::int64_t> coefficients;
  for (const auto& term : index.terms()) coefficients.push_back(std::abs(term.coefficient));
  std::ranges::sort(coefficients, std::greater());
  std::int64_t factor = divisor;
  for (const std::int64_t coefficient : coefficients) {
    factor = std::gcd(factor, coefficient);
    if (factor == 1) break;
    if (Split parts = split(index, factor); parts.low.max() < factor) return parts;
  }
  return std::nullopt;
}

/// The index's atom, if the index is one digit that `divisor` splits evenly.
const Atom* divisible_digit(const Index& index, std::int64_t divisor) {
  if (index.terms().size() != 1 || index.offset() != 0) return nullptr;
  const auto& [atom, coefficient] = index.terms().front();
  const bool fits =
      coefficient == 1 && atom->kind == Atom::Kind::digit && atom->modulus % divisor == 0;
  return fits ? atom.get() : nullptr;
}

bool are_adjacent_digits(const Index::Term& high, const Index::Term& low) {
  const Atom& upper = *high.atom;
  const Atom& lower = *low.atom;
  return upper.kind == Atom::Kind::digit && lower.modulus > 0 &&
         upper.divisor == lower.divisor * lower.modulus &&
         high.coefficient == low.coefficient * lower.modulus && upper.base == lower.base;
}

bool steps_with(const Atom& atom, int id) {
  if ((atom.variables & variable_bit(id)) == 0 || atom.kind == Atom::Kind::size) return false;
  if (atom.kind == Atom::Kind::digit) return atom.base.stride_of(id) != 0;
  return atom.factors.empty() ||
         std::ranges::any_of(atom.factors, [&](const auto& each) { return steps_with(*each, id); });
}

}  // namespace

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  const auto scramble = [](std::uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
  };
  return scramble(scramble(hash + 0x9E3779B97F4A7C15U) + value);
}

Index Index::variable(int id, std::int64_t extent) {
  if (extent <= 1) return 0;
  return index_of({.id = id,
                   .max = extent - 1,
                   .variables = variable_bit(id),
                   .hash = mix(mix(1, id), extent)});
}

Index Index::size(int id, std::int64_t least, std::int64_t capacity, const Index& request) {
  return index_of({.kind = Atom::Kind::size,
                   .id = id,
                   .base = request,
                   .min = least,
                   .max = capacity,
                   .variables = kSizesBit | request.variables(),
                   .hash = mix(mix(request.hash(), id), capacity)});
}

Index Index::of(const Expr& value, std::int64_t extent) {
  if (value->op == Op::constant) return value->constant.integer;
  if (value->op == Op::index) return value->indices.front();
  return index_of({.kind = Atom::Kind::data,
                   .data = std::make_shared<Expr>(value),
                   .max = extent - 1,
                   .variables = value->variables,
                   .depends_on_data = true,
                   .hash = mix(value->hash, extent)});
}

Index Index::of(Term term) {
  Index index;
  if (term.coefficient != 0) index.terms_.push_back(std::move(term));
  return index;
}

std::optional<std::int64_t> Index::constant() const {
  return terms_.empty() ? std::optional(offset_) : std::nullopt;
}

std::int64_t Index::min() const {
  std::int64_t sum = offset_;
  for (const auto& [atom, factor] : terms_) sum += factor * (factor > 0 ? atom->min : atom->max);
  return sum;
}

std::int64_t Index::max() const {
  std::int64_t sum = offset_;
  for (const auto& [atom, factor] : terms_) sum += factor * (factor > 0 ? atom->max : atom->min);
  return sum;
}

VariableSet Index::variables() const {
  VariableSet all = 0;
  for (const Term& term : terms_) all |= term.atom->variables;
  return all;
}

bool Index::depends_on_data() const {
  return std::ranges::any_of(terms_, [](const Term& term) { return term.atom->depends_on_data; });
}

std::int64_t Index::step() const {
  std::int64_t common = 0;
  for (const Term& term : terms_) common = std::gcd(common, term.coefficient);
  return common;
}

std::int64_t Index::stride_of(int id) const {
  std::int64_t least = 0;
  for (const auto& [atom, coefficient] : terms_) {
    if (!steps_with(*atom, id)) continue;
    std::int64_t stride = std::abs(coefficient);
    for (const auto& factor : atom->factors)
      stride *= (factor->variables & kSizesBit) != 0 && !steps_with(*factor, id) ? factor->max : 1;
    if (least == 0 || stride < least) least = stride;
  }
  return least;
}

std::uint64_t Index::hash() const {
  std::uint64_t hash = mix(2, offset_);
  for (const auto& [atom, coefficient] : terms_) hash = mix(hash ^ atom->hash, coefficient);
  return hash;
}

Index Index::operator+(const Index& other) const {
  Index sum = *this;
  sum.offset_ += other.offset_;
  if (other.terms_.empty()) return sum;
  const auto hash_of = [](const Term& term) { return term.atom->hash; };
  for (const Term& term : other.terms_) {
    const auto place = std::ranges::lower_bound(sum.terms_, hash_of(term), {}, hash_of);
    if (place == sum.terms_.end() || hash_of(*place) != hash_of(term)) {
      sum.terms_.insert(place, term);
    } else {
      place->coefficient += term.coefficient;
      if (place->coefficient == 0) sum.terms_.erase(place);
    }
  }
  // This undoes `unflatten`: x / 8 * 8 + x % 8 is x.
  for (const Term& low : sum.terms_) {
    for (const Term& high : sum.terms_) {
      if (!are_adjacent_digits(high, low)) continue;
      Index rest = sum;
      std::erase_if(rest.terms_, [&](const Term& term) {
        return term.atom == low.atom || term.atom == high.atom;
      });
      const Atom& lower = *low.atom;
      return rest +
             digit(lower.base, lower.divisor, lower.modulus * high.atom->modulus) * low.coefficient;
    }
  }
  return sum;
}

Index Index::operator*(std::int64_t factor) const {
  if (factor == 0) return 0;
  Index product = *this;
  product.offset_ *= factor;
  for (Term& term : product.terms_) term.coefficient *= factor;
  return product;
}

Index Index::operator*(const Index& other) const {
  Index product = *this * other.offset_;
  for (const auto& [theirs, factor] : other.terms_) {
    product = product + Index::of({theirs, factor * offset_});
    for (const auto& [own, coefficient] : terms_)
      product = product + product_of(own, theirs) * (coefficient * factor);
  }
  return product;
}

Index Index::operator/(std::int64_t divisor) const {
  if (divisor == 1) return *this;
  const auto [whole, rest, unused] = split(*this, divisor);
  if (rest.max() < divisor) return whole;
  if (const auto parts = split_without_carry(rest, divisor)) {
    return whole + parts->high / (divisor / parts->factor);
  }
  if (const Atom* atom = divisible_digit(rest, divisor)) {
    return whole + digit(atom->base, atom->divisor * divisor, atom->modulus / divisor);
  }
  return whole + digit(rest, divisor, 0);
}

Index Index::operator%(std::int64_t modulus) const {
  Index rest = split(*this, modulus).low;
  if (rest.max() < modulus) return rest;
  if (const auto parts = split_without_carry(rest, modulus)) {
    return parts->high % (modulus / parts->factor) * parts->factor + parts->low;
  }
  if (const Atom* atom = divisible_digit(rest, modulus)) {
    return digit(atom->base, atom->divisor, modulus);
  }
  return digit(rest, 1, modulus);
}

std::int64_t element_count(const std::vector<std::int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

Index flatten(const Indices& indices, const std::vector<std::int64_t>& shape) {
  Index place;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    place = place * shape[axis] + indices.at(axis);
  }
  return place;
}

Indices unflatten(const Index& place, const std::vector<std::int64_t>& shape) {
  Indices indices(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    indices[axis] = place / stride % shape[axis];
    stride *= shape[axis];
  }
  return indices;
}

Indices variables_for(const std::vector<std::int64_t>& shape, int first) {
  Indices indices;
  for (const std::int64_t size : shape) indices.push_back(Index::variable(first++, size));
  return indices;
}

}  // namespace ortlane::compiler
