#include "compiler/codegen/writer.h"

#include <algorithm>
#include <bit>

#include "compiler/port_table.h"
#include "core/text.h"

namespace ortlane::compiler {
namespace {

constexpr std::int64_t kVectorBytes = 16;

std::string literal_of(const Expr& value) {
  if (value->dtype == DType::boolean) return value->constant.integer != 0 ? "true" : "false";
  if (!is_float(value->dtype)) {
    return format("Integer({:#x}ULL)", static_cast<std::uint64_t>(value->constant.integer));
  }
  return format("__uint_as_float({:#x})", std::bit_cast<std::uint32_t>(value->constant.real));
}

std::string_view integer_type(DType dtype) {
  switch (dtype) {
    case DType::int8: return "signed char";
    case DType::uint8: return "unsigned char";
    case DType::int16: return "short";
    case DType::uint16: return "unsigned short";
    case DType::int32: return "int";
    case DType::uint32: return "unsigned";
    default: return "Integer";
  }
}

std::string unpacked(const std::string& words, std::int64_t at, DType dtype) {
  const auto bits = static_cast<std::int64_t>(bit_width(dtype));
  if (bits == 64)
    return format("Integer({0}.word[{1}]) | Integer({0}.word[{2}]) << 32", words, 2 * at,
                  2 * at + 1);
  const std::string word = format("{}.word[{}] >> {}", words, at * bits / 32, at * bits % 32);
  if (dtype == DType::float32) return format("__uint_as_float({})", word);
  if (is_float(dtype)) return format("from_{}({})", to_string(dtype), word);
  if (dtype == DType::boolean) return format("({} & 255) != 0", word);
  return format("static_cast<{}>({})", integer_type(dtype), word);
}

std::string cast_to(const std::string& value, DType from, DType to) {
  if (to == DType::float32) return format("float({})", value);
  if (is_float(to)) return format("from_{0}(to_{0}({1}))", to_string(to), value);
  if (to == DType::boolean) return value + " != 0";
  const bool via_integer = is_float(from) && to != DType::int32;
  return format("static_cast<{}>({}({}))", integer_type(to), via_integer ? "Integer" : "", value);
}

std::string unary_text(Op op, DType dtype, const std::string& x) {
  switch (op) {
    case Op::logical_not: return '!' + x;
    case Op::negate: return '-' + x;
    case Op::abs: return format("{}({})", is_float(dtype) ? "fabsf" : "llabs", x);
    case Op::round_even: return format("rintf({})", x);
    case Op::round_tf32: return format("__uint_as_float(to_tf32(__float_as_uint({})))", x);
    case Op::sigmoid: return format("sigmoid({})", x);
    default: return format("{}f({})", name_of(op), x);
  }
}

}  // namespace

std::string_view type_name(DType dtype) {
  return is_float(dtype) ? "float" : dtype == DType::boolean ? "bool" : "Integer";
}

std::string combined(Op op, DType dtype, const std::string& a, const std::string& b) {
  static constexpr std::pair<Op, std::string_view> kInfix[] = {
      {Op::add, "+"},         {Op::subtract, "-"},  {Op::multiply, "*"},    {Op::divide, "/"},
      {Op::remainder, "%"},   {Op::less, "<"},      {Op::less_equal, "<="}, {Op::equal, "=="},
      {Op::logical_and, "&"}, {Op::logical_or, "|"}};
  if (op == Op::power) return format("powf({}, {})", a, b);
  if (op == Op::remainder && is_float(dtype)) return format("fmodf({}, {})", a, b);
  for (const auto& [each, sign] : kInfix) {
    if (each == op) return format("{} {} {}", a, sign, b);
  }
  return format("{0}({1}({2}), {1}({3}))", name_of(op), is_float(dtype) ? "float" : "Integer", a,
                b);
}

std::string KernelWriter::pointer(TensorId id) {
  if (std::ranges::count(arguments_, id) == 0) arguments_.push_back(id);
  return format("p[{}]", std::ranges::find(arguments_, id) - arguments_.begin());
}

Index KernelWriter::variable(const std::string& text, std::int64_t extent, bool is_local) {
  const auto id = std::ranges::find(variables_, text, &Value::text) - variables_.begin();
  if (id == std::ssize(variables_))
    variables_.push_back({text, is_local ? Section::body : Section::before_wait});
  return Index::variable(static_cast<int>(id), extent);
}

Expr KernelWriter::named(const std::string& text, DType dtype) {
  named_.push_back(text);
  return Expr({.op = Op::accumulator, .dtype = dtype, .constant = {0, std::ssize(named_) - 1}});
}

KernelWriter::Value KernelWriter::remember(std::uint64_t hash, std::string_view type,
                                           const std::string& text, Section section) {
  const Value value{new_name('v'), section};
  const std::string statement = format("const {} {} = {};", type, value.text, text);
  if (section != Section::body) hoisted_.at(static_cast<std::size_t>(section)) += statement + '\n';
  if (section == Section::body) line(statement);
  if (section == Section::body && !scopes_.empty()) scopes_.back().push_back(hash);
  return known_[hash] = value;
}

KernelWriter::Value KernelWriter::value_of(const Atom& atom) {
  const std::uint64_t hash = mix(atom.hash, 1);
  if (const auto found = known_.find(hash); found != known_.end()) return found->second;
  if (atom.kind == Atom::Kind::data)
    return remember(hash, "int", value_of(*atom.data), Section::body);
  if (atom.kind == Atom::Kind::variable) {
    const Value& stated = variables_.at(atom.id);
    return remember(hash, "int", stated.text, stated.section);
  }
  if (atom.kind == Atom::Kind::size) {
    const auto [word, section] = value_of(atom.base * words_per_request(program_) + atom.id);
    return remember(hash, "int", format("load_size({}, {})", pointer(kSizesTensor), word), section);
  }
  if (atom.kind == Atom::Kind::product) {
    Value product{"1"};
    for (const auto& each : atom.factors) {
      const Value factor = value_of(*each);
      product = {product.text + " * " + factor.text, std::max(product.section, factor.section)};
    }
    return remember(hash, "int", product.text, product.section);
  }
  const Value base = value_of(atom.base);
  std::string text = format("unsigned({})", base.text);
  if (atom.divisor > 1) text += format(" / {}", atom.divisor);
  if (atom.modulus > 0) text += format(" % {}", atom.modulus);
  return remember(hash, "int", text, base.section);
}

KernelWriter::Value KernelWriter::value_of(const Index& index) {
  if (index.min() < INT32_MIN || index.max() > INT32_MAX) {
    fail(ErrorCode::unsupported, "an index needs more than 32 bits");
  }
  Value sum;
  for (const auto& [atom, coefficient] : index.terms()) {
    const Value term = value_of(*atom);
    sum.text += coefficient == 1 ? term.text + " + " : format("{} * {} + ", term.text, coefficient);
    sum.section = std::max(sum.section, term.section);
  }
  sum.text += std::to_string(index.offset());
  return sum;
}

KernelWriter::Value KernelWriter::address_in_port(TensorId id, const Index& start,
                                                  std::int64_t count) {
  const TensorInfo& tensor = program_[id];
  const std::int64_t slice_size = program_.slice_size(id);
  const Index request = start / (slice_size * tensor.slices) % program_.requests;
  const std::uint64_t hash = mix(mix(request.hash(), id), 0);
  if (!known_.contains(hash)) {
    const auto [text, section] = value_of(request);
    remember(hash, "PortEntry", format("load_entry({}, {})", pointer(id), text), section);
  }
  const Value entry = known_.at(hash);
  const Value slice = value_of(start / slice_size % tensor.slices);
  const Value place = value_of(start % slice_size);
  return {format("address_in<{}, {}>({}, {}, {})", tensor.element_bytes(), count, entry.text,
                 slice.text, place.text),
          std::max({entry.section, slice.section, place.section})};
}

KernelWriter::Value KernelWriter::address_of(TensorId id, const Index& start, std::int64_t count,
                                             Bounds bounds) {
  if (program_.is_in_port_table(id)) return address_in_port(id, start, count);
  const TensorInfo& tensor = program_[id];
  const std::int64_t last = std::max<std::int64_t>(tensor.size() / count - 1, 0) * count;
  auto [place, section] = value_of(start);
  if (bounds == Bounds::clamped && (start.min() < 0 || start.max() > last))
    place = format("min(unsigned({}), {}U)", place, last);
  return {format("{} + {}ULL * unsigned({})", pointer(id), tensor.element_bytes(), place), section};
}

KernelWriter::Value KernelWriter::address_in_shared(TensorId id, const Index& start) {
  const PassedOn& passed = passed_on_.at(id);
  const auto [place, section] = value_of(start % passed.size);
  return {format("{} + {}ULL * unsigned({})", passed.shared, program_[id].element_bytes(), place),
          section};
}

bool KernelWriter::may_be_vector(TensorId id, const Index& start, std::int64_t count) const {
  const auto passed = passed_on_.find(id);
  return start.step() % count == 0 && start.offset() % count == 0 &&
         program_.slice_size(id) % count == 0 &&
         (passed == passed_on_.end() || passed->second.size % count == 0);
}

std::string KernelWriter::vector_load(TensorId id, const Index& start, std::int64_t count) {
  const std::uint64_t hash = mix(mix(start.hash(), id), count);
  if (const auto found = known_.find(hash); found != known_.end()) return found->second.text;
  const TensorInfo& tensor = program_[id];
  const auto passed = passed_on_.find(id);
  const bool is_shared = passed != passed_on_.end() && !passed->second.shared.empty();
  auto [address, section] =
      is_shared ? address_in_shared(id, start) : address_of(id, start, count, Bounds::clamped);
  const std::int64_t bytes = count * tensor.element_bytes();
  if (tensor.role != Role::constant) section = std::max(section, Section::after_wait);
  if (passed != passed_on_.end() || registers_ + ceil_div(bytes, 4) > budget_)
    section = Section::body;
  if (section != Section::body) registers_ += static_cast<int>(ceil_div(bytes, 4));
  return remember(hash, "auto", format("load<{}>({})", bytes, address), section).text;
}

std::string KernelWriter::element(const Expr& value) {
  const TensorId id = value->tensor;
  const TensorInfo& tensor = program_[id];
  const Index& place = value->indices.front();
  if (const auto passed = passed_on_.find(id); passed != passed_on_.end()) {
    const auto held = passed->second.in_registers.find(place.hash());
    if (held != passed->second.in_registers.end()) return held->second;
    passed->second.is_reread = true;
    if (passed->second.needs_barrier) {
      body_.at(barrier_line_).text = barrier_;
      for (auto& [other, state] : passed_on_) state.needs_barrier &= state.is_of_this_loop;
    }
  }
  // The widest aligned vector around the element of which every element is wanted.
  for (std::int64_t count = kVectorBytes / tensor.element_bytes();; count /= 2) {
    const std::int64_t lane = place.offset() - floor_div(place.offset(), count) * count;
    const Index start = place - lane;
    bool is_wanted = may_be_vector(id, start, count);
    for (std::int64_t other = 0; is_wanted && other < count; ++other) {
      is_wanted = wanted_.contains(load(id, value->dtype, {start + other})->hash);
    }
    if (is_wanted || count == 1) return unpacked(vector_load(id, start, count), lane, tensor.dtype);
  }
}

std::string KernelWriter::operation(const Expr& value) {
  std::vector<std::string> x;
  for (const Expr& operand : value->operands) x.push_back(value_of(operand));
  switch (value->op) {
    case Op::load: return element(value);
    case Op::index: return write(value->indices.front());
    case Op::in_range:
      return format("unsigned({}) < {}", write(value->indices.front()), value->constant.integer);
    case Op::select: return format("{} ? {} : {}", x[0], x[1], x[2]);
    case Op::cast: return cast_to(x[0], value->operands[0]->dtype, value->dtype);
    case Op::fma:
      return is_float(value->dtype) ? format("fmaf({})", join(x))
                                    : format("{} * {} + {}", x[0], x[1], x[2]);
    default: break;
  }
  const DType dtype = value->operands[0]->dtype;
  return x.size() == 1 ? unary_text(value->op, dtype, x[0])
                       : combined(value->op, dtype, x[0], x[1]);
}

std::string KernelWriter::value_of(const Expr& value) {
  if (value->op == Op::constant) return literal_of(value);
  if (value->op == Op::accumulator) return named_.at(value->constant.integer);
  if (const auto found = known_.find(value->hash); found != known_.end()) return found->second.text;
  return remember(value->hash, type_name(value->dtype), operation(value), Section::body).text;
}

std::vector<std::string> KernelWriter::write(const std::vector<Expr>& values) {
  wanted_.clear();
  for (const Expr& each : loads_in(values)) wanted_.insert(each->hash);
  std::vector<std::string> names;
  for (const Expr& value : values) names.push_back(value_of(value));
  return names;
}

std::vector<std::string> KernelWriter::pack(const std::vector<Expr>& values, DType dtype) {
  // Packing rounds a float to 16 bits anyway.
  std::vector<Expr> exact;
  for (const Expr& value : values) {
    const bool rounds =
        value->op == Op::cast && value->dtype == dtype && is_float(value->operands[0]->dtype);
    exact.push_back(rounds && is_float(dtype) ? value->operands[0] : value);
  }
  const std::vector<std::string> names = write(exact);
  const std::size_t bits = bit_width(dtype);
  const std::size_t per_word = std::max<std::size_t>(32 / bits, 1);
  std::vector<std::string> words;
  for (std::size_t first = 0; first < names.size(); first += per_word) {
    std::vector<std::string> parts;
    for (std::size_t at = first; at < std::min(first + per_word, names.size()); ++at) {
      parts.push_back(is_float(dtype)
                          ? names[at]
                          : format("(unsigned({}) & {}U) << {}", names[at],
                                   UINT32_MAX >> (32 - 32 / per_word), (at - first) * bits));
    }
    if (!is_float(dtype)) words.push_back(join(parts, " | "));
    if (dtype == DType::float32) words.push_back(format("__float_as_uint({})", parts[0]));
    if (is_float(dtype) && bits == 16)
      words.push_back(format("to_{}({})", to_string(dtype), join(parts)));
    if (bits == 64) words.push_back(format("unsigned(Integer({}) >> 32)", names[first]));
  }
  return words;
}

void KernelWriter::store_run(const std::vector<Store>& lanes, const std::string& condition) {
  const TensorId id = lanes.front().tensor;
  const TensorInfo& tensor = program_[id];
  const auto passed = passed_on_.find(id);
  std::vector<Expr> values;
  for (const Store& lane : lanes) values.push_back(lane.value);
  const std::vector<std::string> words = pack(values, tensor.dtype);
  if (passed != passed_on_.end()) {
    passed->second.needs_barrier = passed->second.is_of_this_loop = true;
    const std::vector<std::string> names =
        scopes_.empty() ? write(values) : std::vector<std::string>();
    for (std::size_t at = 0; at < names.size(); ++at) {
      passed->second.in_registers[lanes[at].indices.front().hash()] = names[at];
    }
  }
  const auto statement = [&](const Value& address) {
    return format("{}store<{}>({}, {});", condition.empty() ? "" : format("if ({}) ", condition),
                  std::ssize(lanes) * tensor.element_bytes(), address.text, join(words));
  };
  const Index& start = lanes.front().indices.front();
  const bool is_shared = passed != passed_on_.end() && !passed->second.shared.empty();
  if (is_shared) body_.push_back({statement(address_in_shared(id, start)), id});
  if (!is_shared || !tensor.is_local)
    body_.push_back({statement(address_of(id, start, std::ssize(lanes), Bounds::guarded)),
                     tensor.is_local ? id : -1});
}

void KernelWriter::store(const std::vector<Store>& lanes, const std::string& condition) {
  const TensorId id = lanes.front().tensor;
  for (auto first = lanes.begin(); first != lanes.end();) {
    const Expr guard = first->guard;
    const auto end =
        std::find_if(first, lanes.end(), [&](const Store& lane) { return lane.guard != guard; });
    if (is_constant(guard, 0)) {
      first = end;
      continue;
    }
    if (!is_constant(guard, 1)) open(format("if ({})", write(std::vector{guard}).front()));
    // Together, so that lanes that are stored apart still share their loads.
    std::vector<Expr> values;
    std::transform(first, end, std::back_inserter(values),
                   [](const Store& lane) { return lane.value; });
    write(loads_in(values));
    while (first != end) {
      const Index& start = first->indices.front();
      auto count =
          static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(end - first)));
      count = std::min(count, kVectorBytes / program_[id].element_bytes());
      const auto is_vector = [&] {
        std::int64_t next = 0;
        return may_be_vector(id, start, count) &&
               std::all_of(first, first + count, [&](const Store& lane) {
                 return lane.indices.front() == start + next++;
               });
      };
      while (!is_vector()) count /= 2;
      store_run({first, first + count}, condition);
      first += count;
    }
    if (!is_constant(guard, 1)) close();
  }
}

void KernelWriter::open(const std::string& heading) {
  line(heading + " {");
  scopes_.emplace_back();
}

void KernelWriter::close() {
  line("}");
  for (const std::uint64_t hash : scopes_.back()) known_.erase(hash);
  scopes_.pop_back();
}

void KernelWriter::pass_on(TensorId id, std::int64_t size, const std::string& shared) {
  passed_on_[id] = {size, shared};
}

void KernelWriter::begin_loop(const std::string& barrier) {
  barrier_ = barrier;
  barrier_line_ = body_.size();
  line("");
  for (auto& [id, state] : passed_on_) state.is_of_this_loop = false;
}

KernelWriter::Text KernelWriter::take() {
  Text text{std::move(hoisted_[0]), std::move(hoisted_[1]), {}};
  for (const auto& [statement, id] : body_) {
    if (id < 0 || (passed_on_.contains(id) && is_reread(id))) text.body += statement + '\n';
  }
  hoisted_ = {};
  body_.clear();
  known_.clear();
  registers_ = 0;
  return text;
}

void write_stores(KernelWriter& writer, const Loop& loop, const std::vector<Indices>& lanes,
                  const std::vector<Expr>& accumulators, const std::string& condition) {
  std::vector<Loop> bound(lanes.size(), Loop{.stores = loop.stores});
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    bound[lane].rewrite(Rewriter(lanes[lane], [&](const Expr& leaf) {
      return leaf->op == Op::accumulator ? accumulators.at(lane) : leaf;
    }));
  }
  for (std::size_t at = 0; at < loop.stores.size(); ++at) {
    std::vector<Store> stores;
    for (const Loop& each : bound) stores.push_back(each.stores[at]);
    writer.store(stores, condition);
  }
}

}  // namespace ortlane::compiler
