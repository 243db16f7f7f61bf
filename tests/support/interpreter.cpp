#include "support/interpreter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <stdexcept>

#include "compiler/port_table.h"

namespace ortlane::testing {
namespace {

using namespace compiler;
using compiler::Kernel;

/// Expressions as a list of steps, each of which fills one slot. The first slots are the variables.
class Tape {
 public:
  Tape(const Program& program, const Memory& memory, std::size_t variables)
      : program_(program), memory_(memory), slots_(variables + 1), accumulator_(variables) {}

  std::size_t add(const Index& index) {
    Step step{.kind = Kind::sum, .number = index.offset(), .bounds = {index.min(), index.max()}};
    for (const auto& [atom, coefficient] : index.terms())
      step.terms.emplace_back(add(*atom), coefficient);
    return append(std::move(step));
  }

  std::size_t add(const Expr& value) {
    if (value->op == Op::accumulator) return accumulator_;
    if (const auto found = known_.find(value->hash); found != known_.end()) return found->second;
    Step step{.kind = Kind::expression, .node = value};
    for (const Expr& operand : value->operands) step.terms.emplace_back(add(operand), 0);
    for (const Index& index : value->indices) step.terms.emplace_back(add(index), 0);
    if (value->op == Op::load) step.elements = {program_, value->tensor, memory_};
    return known_[value->hash] = append(std::move(step));
  }

  void run(const Shape& variables, Scalar accumulator = {}) {
    for (std::size_t id = 0; id < variables.size(); ++id) slots_[id].integer = variables[id];
    slots_[accumulator_] = accumulator;
    for (std::size_t at = 0; at < steps_.size(); ++at)
      slots_[accumulator_ + 1 + at] = evaluate(steps_[at]);
  }

  Scalar operator[](std::size_t slot) const { return slots_[slot]; }

 private:
  enum class Kind { sum, product, digit, expression };

  struct Step {
    Kind kind;
    std::vector<std::pair<std::size_t, std::int64_t>> terms{};
    std::int64_t number = 0;
    Expr node = 0.0F;
    Elements elements{};
    std::pair<std::int64_t, std::int64_t> bounds{};  ///< Of a sum.
  };

  std::size_t append(Step step) {
    steps_.push_back(std::move(step));
    slots_.emplace_back();
    return slots_.size() - 1;
  }

  std::size_t add(const Atom& atom) {
    if (atom.kind == Atom::Kind::variable) return atom.id;
    if (atom.kind == Atom::Kind::data) return add(*atom.data);
    if (const auto found = known_.find(atom.hash); found != known_.end()) return found->second;
    if (atom.kind == Atom::Kind::size) {
      return add(
          load(kSizesTensor, DType::int32, {atom.base * words_per_request(program_) + atom.id}));
    }
    if (atom.kind == Atom::Kind::product) {
      Step step{Kind::product};
      for (const auto& factor : atom.factors) step.terms.emplace_back(add(*factor), 0);
      return known_[atom.hash] = append(std::move(step));
    }
    return known_[atom.hash] =
               append({Kind::digit, {{add(atom.base), atom.divisor}}, atom.modulus});
  }

  Scalar evaluate(const Step& step) const {
    std::int64_t whole = step.number;
    if (step.kind == Kind::sum) {
      for (const auto& [slot, coefficient] : step.terms)
        whole += slots_[slot].integer * coefficient;
      // Kernels rely on the bounds to keep their loads inside the tensors.
      if (whole < step.bounds.first || whole > step.bounds.second)
        throw std::logic_error("An index lies outside its bounds.");
      return {0, whole};
    }
    if (step.kind == Kind::product) {
      whole = 1;
      for (const auto& term : step.terms) whole *= slots_[term.first].integer;
      return {0, whole};
    }
    const ExprNode& node = *step.node;
    if (step.terms.empty()) return node.constant;
    whole = slots_[step.terms[0].first].integer;
    if (step.kind == Kind::digit) {
      whole /= step.terms[0].second;
      return {0, step.number > 0 ? whole % step.number : whole};
    }
    if (node.op == Op::index) return {0, whole};
    if (node.op == Op::in_range) return {0, whole >= 0 && whole < node.constant.integer ? 1 : 0};
    if (node.op == Op::load) {
      const void* element = step.elements.at(whole);
      return element != nullptr ? read_element(node.dtype, element, 0)
                                : Scalar{std::nanf(""), 1'000'003};
    }
    std::array<Scalar, 3> operands;
    for (std::size_t at = 0; at < step.terms.size(); ++at)
      operands.at(at) = slots_[step.terms[at].first];
    return apply(node.op, node.operands[0]->dtype, node.dtype, operands);
  }

  const Program& program_;
  const Memory& memory_;
  std::vector<Scalar> slots_;
  std::size_t accumulator_;
  std::vector<Step> steps_;
  std::map<std::uint64_t, std::size_t> known_;
};

/// Steps to the next values of some variables, the last the fastest. Returns false after the last.
bool advance(Shape& variables, const Shape& extents, std::size_t first, std::size_t end) {
  for (std::size_t id = end; id-- > first;) {
    if (++variables[id] < extents[id]) return true;
    variables[id] = 0;
  }
  return false;
}

/// An operand's value for each combination of the variables that it uses, and of `reduced`.
class OperandTable {
 public:
  OperandTable(const Program& program, const Memory& memory, const Loop& loop, const Expr& operand,
               VariableSet reduced)
      : extents_(loop.extents) {
    for (int id = 0; id < std::ssize(extents_); ++id) {
      if (((operand->variables | reduced) & variable_bit(id)) == 0) extents_[id] = 1;
    }
    Tape tape(program, memory, extents_.size());
    const std::size_t slot = tape.add(operand);
    Shape variables(extents_.size());
    do {
      tape.run(variables);
      values_.push_back(is_float(operand->dtype) ? tape[slot].real
                                                 : static_cast<float>(tape[slot].integer));
    } while (advance(variables, extents_, 0, extents_.size()));
  }

  const float* at(const Shape& variables) const {
    std::int64_t place = 0;
    for (std::size_t id = 0; id < extents_.size(); ++id)
      place = place * extents_[id] + (extents_[id] > 1 ? variables[id] : 0);
    return &values_.at(place);
  }

 private:
  Shape extents_;
  std::vector<float> values_;
};

double dot(const float* a, const float* b, std::int64_t count) {
  double sum = 0;
  for (std::int64_t at = 0; at < count; ++at) sum += static_cast<double>(a[at]) * b[at];
  return sum;
}

class LoopInterpreter {
 public:
  LoopInterpreter(const Program& program, const Loop& loop, const Memory& memory)
      : program_(program),
        loop_(loop),
        memory_(memory),
        operand_(program, memory, loop.extents.size()) {
    const VariableSet last =
        variable_bit(static_cast<int>(std::max<std::size_t>(loop.extents.size(), 1)) - 1);
    const VariableSet reduced = ~(variable_bit(static_cast<int>(loop.parallel)) - 1);
    if (loop.kind == LoopKind::reduce) slot_ = operand_.add(loop.operands[0]);
    if (loop.kind == LoopKind::attention) slot_ = operand_.add(loop.operands[kScore]);
    if (loop.kind == LoopKind::matmul) {
      for (const Expr& operand : loop.operands)
        tables_.emplace_back(program, memory, loop, operand, reduced);
    }
    if (loop.kind != LoopKind::attention) return;
    tables_.emplace_back(program, memory, loop, loop.operands[kQuery], last);
    tables_.emplace_back(program, memory, loop, loop.operands[kKey], last);
    tables_.emplace_back(program, memory, loop, loop.operands[kValue], 0);
  }

  void run(Unneeded unneeded) {
    Tape epilogue(program_, memory_, loop_.extents.size());
    std::vector<std::array<std::size_t, 3>> slots;
    std::vector<Elements> targets;
    for (const Store& store : loop_.stores) {
      slots.push_back({epilogue.add(store.guard), epilogue.add(store.indices.at(0)),
                       epilogue.add(store.value)});
      targets.emplace_back(program_, store.tensor, memory_);
    }
    Tape needed(program_, memory_, loop_.extents.size());
    const std::size_t is_needed = needed.add(loop_.is_needed);
    const std::size_t keys = needed.add(loop_.keys.value_or(0));
    Shape variables(loop_.extents.size());
    do {
      needed.run(variables);
      if (unneeded == Unneeded::skipped && needed[is_needed].integer == 0) continue;
      epilogue.run(variables, accumulate(variables, needed[keys].integer));
      for (std::size_t at = 0; at < slots.size(); ++at) {
        const auto [guard, place, value] = slots[at];
        const TensorInfo& tensor = program_[loop_.stores[at].tensor];
        if (epilogue[guard].integer == 0) continue;
        void* const element = targets[at].at(epilogue[place].integer);
        if (element == nullptr) throw std::logic_error("A store lies outside its tensor.");
        write_element(tensor.dtype, element, 0, epilogue[value]);
      }
    } while (advance(variables, loop_.extents, 0, loop_.parallel));
  }

 private:
  Scalar accumulate(Shape& variables, std::int64_t keys) {
    if (loop_.kind == LoopKind::map) return {};
    if (loop_.kind == LoopKind::attention)
      return attend(variables, loop_.keys ? keys : loop_.extents[loop_.parallel]);
    if (loop_.kind == LoopKind::matmul) {
      const double sum = dot(tables_[0].at(variables), tables_[1].at(variables), depth_);
      return {static_cast<float>(sum),
              is_float(loop_.operand_types[0]) ? 0 : static_cast<std::int64_t>(sum)};
    }
    const DType dtype = loop_.operands[0]->dtype;
    Scalar result = identity_of(loop_.reduction, dtype)->constant;
    double sum = 0;
    do {
      operand_.run(variables);
      result =
          apply(combining_op(loop_.reduction), dtype, dtype, std::array{result, operand_[slot_]});
      sum += operand_[slot_].real;
    } while (advance(variables, loop_.extents, loop_.parallel, variables.size()));
    if (loop_.reduction == Reduction::sum) result.real = static_cast<float>(sum);
    return result;
  }

  Scalar attend(Shape variables, std::int64_t keys) {
    std::int64_t& key = variables[loop_.parallel];
    // All columns of a row have the same weights.
    Shape row = variables;
    for (const int id : MatmulAxes(loop_).columns) row[id] = 0;
    if (row != weighted_row_) {
      weighted_row_ = row;
      weights_.clear();
      for (key = 0; key < keys; ++key) {
        const double product =
            dot(tables_[kQuery].at(variables), tables_[kKey].at(variables), loop_.extents.back());
        operand_.run(variables, {static_cast<float>(product)});
        weights_.push_back(operand_[slot_].real);
      }
      const double largest = std::ranges::max(weights_);
      for (double& weight : weights_) weight = std::exp(weight - largest);
    }
    double sum = 0;
    double total = 0;
    for (key = 0; key < keys; ++key) {
      sum += weights_[key] * *tables_[kValue].at(variables);
      total += weights_[key];
    }
    return {loop_.nan_rows_give_zero && std::isnan(total) ? 0 : static_cast<float>(sum / total)};
  }

  const Program& program_;
  const Loop& loop_;
  const Memory& memory_;
  std::int64_t depth_ = element_count(loop_.reduced_extents());
  Tape operand_;
  std::size_t slot_ = 0;
  std::vector<OperandTable> tables_;
  Shape weighted_row_;
  std::vector<double> weights_;
};

}  // namespace

Elements::Elements(const Program& program, TensorId id, const Memory& memory)
    : element_bytes_(program[id].element_bytes()),
      slices_(program.is_in_port_table(id) ? program[id].slices : 1),
      slice_size_(program.slice_size(id)) {
  auto* const data = static_cast<std::byte*>(memory.find(id));
  if (!program.is_in_port_table(id)) requests_.push_back({data, slice_size_, slice_size_});
  for (std::int64_t request = 0; program.is_in_port_table(id) && request < program.requests;
       ++request) {
    PortEntry entry;
    std::memcpy(&entry, data + request * sizeof entry, sizeof entry);
    const std::int64_t count = entry.last + std::int64_t{1};
    void* const start = memory.resolve(std::bit_cast<void*>(entry.address),
                                       ((slices_ - 1) * entry.pitch + count) * element_bytes_);
    requests_.push_back({static_cast<std::byte*>(start), entry.pitch, count});
  }
}

void* Elements::at(std::int64_t place) const {
  if (place < 0 || place >= std::ssize(requests_) * slices_ * slice_size_) return nullptr;
  const std::int64_t slice = place / slice_size_;
  const auto& [data, pitch, count] = requests_[slice / slices_];
  if (place % slice_size_ >= count) return nullptr;
  return data + (slice % slices_ * pitch + place % slice_size_) * element_bytes_;
}

void interpret(const Program& program, const compiler::Kernel& kernel, const Memory& memory,
               Unneeded unneeded) {
  for (const Loop& loop : kernel.loops) LoopInterpreter(program, loop, memory).run(unneeded);
}

}  // namespace ortlane::testing
