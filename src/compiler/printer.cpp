#include <algorithm>

#include "compiler/program.h"
#include "core/text.h"

namespace ortlane::compiler {
namespace {

/// Writes a line for each operation, so that shared subexpressions appear once.
class LoopPrinter {
 public:
  explicit LoopPrinter(const Program& program) : program_(program) {}

  std::string operator()(const Loop& loop) {
    constexpr std::array kKinds{"map", "reduce", "matmul", "attention", "runtime"};
    text_ = format("{} {}", kKinds.at(static_cast<std::size_t>(loop.kind)),
                   describe(loop.parallel_extents()));
    if (loop.parallel < loop.extents.size()) {
      text_ += format(" {} over {}", name_of(combining_op(loop.reduction)),
                      describe(loop.reduced_extents()));
    }
    text_ += loop.nan_rows_give_zero ? ", zero for NaN\n" : "\n";
    std::vector<Expr> all = loop.expressions();
    all.push_back(loop.is_needed);
    visit(all, [&](const Expr& value) { define(value); });
    if (!is_constant(loop.is_needed, 1)) text_ += format("  needed if {}\n", name(loop.is_needed));
    if (loop.keys) text_ += format("  keys {}\n", name(*loop.keys));
    for (const Expr& operand : loop.operands) text_ += format("  operand {}\n", name(operand));
    for (const auto& [tensor, indices, value, guard] : loop.stores) {
      // A constant's name is made from this text.
      const TensorInfo& info = program_[tensor];
      text_ += format("  {} {}{} = {}", to_string(info.dtype),
                      info.role == Role::constant ? "constant" : name(tensor), name(indices),
                      name(value));
      text_ += is_constant(guard, 1) ? "\n" : format(" if {}\n", name(guard));
    }
    return text_;
  }

 private:
  std::string name(TensorId id) const {
    return program_[id].name.empty() ? format("t{}", id) : quote(program_[id].name);
  }

  const std::string& name(const Expr& value) const { return names_.at(value->hash); }

  std::string name(const Atom& atom) const {
    if (atom.kind == Atom::Kind::variable) return format("i{}", atom.id);
    if (atom.kind == Atom::Kind::data) return name(*atom.data);
    if (atom.kind == Atom::Kind::size) {
      return atom.base == 0 ? format("n{}", atom.id) : format("n{}[{}]", atom.id, name(atom.base));
    }
    std::vector<std::string> factors;
    for (const auto& factor : atom.factors) factors.push_back(name(*factor));
    if (atom.kind == Atom::Kind::product) return join(factors, "*");
    return format("(({}){}{})", name(atom.base),
                  atom.divisor > 1 ? format("/{}", atom.divisor) : "",
                  atom.modulus > 0 ? format("%{}", atom.modulus) : "");
  }

  std::string name(const Index& index) const {
    auto terms = index.terms();
    std::ranges::stable_sort(terms, std::greater(), &Index::Term::coefficient);
    std::vector<std::string> parts;
    for (const auto& [atom, factor] : terms) {
      parts.push_back(factor == 1 ? name(*atom) : format("{}*{}", name(*atom), factor));
    }
    if (index.offset() != 0 || parts.empty()) parts.push_back(std::to_string(index.offset()));
    return join(parts, "+");
  }

  std::string name(const Indices& indices) const {
    std::vector<std::string> parts;
    for (const Index& index : indices) parts.push_back(name(index));
    return format("[{}]", join(parts));
  }

  void define(const Expr& value) {
    std::string& own = names_[value->hash];
    if (value->op == Op::constant) {
      own = is_float(value->dtype) ? format("{}f", value->constant.real)
                                   : std::to_string(value->constant.integer);
      return;
    }
    own = format("v{}", defined_++);
    std::string what =
        value->op == Op::load ? name(value->tensor) : std::string(name_of(value->op));
    if (!value->indices.empty()) what += name(value->indices);
    if (value->op == Op::in_range) what += format(" {}", value->constant.integer);
    for (const Expr& operand : value->operands) what += ' ' + name(operand);
    if (value->op == Op::cast) what += format(" to {}", to_string(value->dtype));
    text_ += format("  {} = {}\n", own, what);
  }

  const Program& program_;
  std::unordered_map<std::uint64_t, std::string> names_;
  int defined_ = 0;
  std::string text_;
};

}  // namespace

std::string print(const Program& program, const Loop& loop) { return LoopPrinter(program)(loop); }

std::string print(const Program& program) {
  std::string text;
  for (const Kernel& kernel : program.kernels) {
    text += format("kernel {}, level {}", kernel.loops.front().name, kernel.level);
    text += kernel.loops.size() > 1 ? format(", {} group(s)\n", kernel.groups) : "\n";
    for (const Loop& loop : kernel.loops) text += print(program, loop);
  }
  return text;
}

}  // namespace ortlane::compiler
