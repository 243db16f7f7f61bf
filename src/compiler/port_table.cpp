#include "compiler/port_table.h"

#include <algorithm>
#include <cstring>

#include "core/samples.h"

namespace ortlane::compiler {
namespace {

constexpr int kPresentFlag = 0;
constexpr int kCopiesFlag = 1;

Expr is_set(const Program& program, int flag) {
  return in_range(Index::size(program.sizes.count() + flag, 0, 1) - 1, 1);
}

}  // namespace

Expr is_present(const Program& program) { return is_set(program, kPresentFlag); }
Expr copies_earlier_parts(const Program& program) { return is_set(program, kCopiesFlag); }

void lay_out_port_table(Program& program) {
  for (TensorId id = 0; id < std::ssize(program.tensors); ++id) {
    if (!program.is_in_port_table(id)) continue;
    program[id].offset = program.port_table_bytes;
    program.port_table_bytes += program.requests * sizeof(PortEntry);
  }
  TensorInfo& sizes = program[kSizesTensor];
  sizes.shape = {program.requests * words_per_request(program)};
  sizes.offset = program.port_table_bytes;
  program.port_table_bytes += sizes.bytes();
}

PortTable::PortTable(const Program& program)
    : program_(program),
      bytes_(zero_tensor(DType::uint8, {static_cast<std::int64_t>(program.port_table_bytes)})),
      is_present_(program.requests) {}

std::size_t PortTable::entry_bytes(TensorId port) const {
  return port == kSizesTensor ? words_per_request(program_) * sizeof(std::int32_t)
                              : sizeof(PortEntry);
}

std::byte* PortTable::at(TensorId port, std::int64_t request) const {
  return static_cast<std::byte*>(bytes_.data()) + program_[port].offset +
         request * entry_bytes(port);
}

void PortTable::add(std::int64_t request, const Shape& sizes, bool appends_in_place) {
  is_present_.at(request) = true;
  auto* const words = reinterpret_cast<std::int32_t*>(at(kSizesTensor, request));
  std::ranges::transform(sizes, words, [](auto size) { return static_cast<std::int32_t>(size); });
  words[sizes.size() + kPresentFlag] = 1;
  words[sizes.size() + kCopiesFlag] = appends_in_place ? 0 : 1;
}

void PortTable::set(std::int64_t request, TensorId port, const void* address, std::size_t count,
                    std::int64_t pitch) {
  const std::int64_t slice = static_cast<std::int64_t>(count) / program_[port].slices;
  const PortEntry entry{reinterpret_cast<std::uintptr_t>(address),
                        static_cast<std::uint32_t>(pitch > 0 ? pitch : slice),
                        static_cast<std::uint32_t>(std::max<std::int64_t>(slice - 1, 0))};
  std::memcpy(at(port, request), &entry, sizeof entry);
}

const Tensor& PortTable::finish() {
  const std::int64_t present = std::ranges::find(is_present_, true) - is_present_.begin();
  std::vector<std::int64_t> absent;
  for (std::int64_t request = 0; request < program_.requests; ++request) {
    if (!is_present_[request]) absent.push_back(request);
  }
  for (TensorId id = 0; !absent.empty() && id < std::ssize(program_.tensors); ++id) {
    if (program_[id].role != Role::port) continue;
    for (const std::int64_t request : absent)
      std::memcpy(at(id, request), at(id, present), entry_bytes(id));
  }
  for (const std::int64_t request : absent) {
    auto* const words = reinterpret_cast<std::int32_t*>(at(kSizesTensor, request));
    words[program_.sizes.count() + kPresentFlag] = 0;
  }
  return bytes_;
}

}  // namespace ortlane::compiler
