// libFuzzer's entry points. ORTLANE_FUZZ_TARGET names the target.

#include <algorithm>
#include <cstdint>

#include "fuzz/mutator.h"
#include "fuzz/targets.h"
#include "platform/process.h"

namespace {

using namespace ortlane::fuzz;

const Target& target() {
  static const auto* const found = std::ranges::find(
      kTargets, ortlane::platform::environment("ORTLANE_FUZZ_TARGET").value_or(""), &Target::name);
  require(found != kTargets.end(), "ORTLANE_FUZZ_TARGET must name a target.");
  return *found;
}

std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

std::size_t write_changed(std::string_view input, std::string_view donor, Mutator mutator,
                          std::uint8_t* out, std::size_t room) {
  const std::string changed = target().takes_protobuf
                                  ? mutator.change_field(input, donor)
                                  : mutator.change_bytes(std::string(input), donor);
  return changed.copy(reinterpret_cast<char*>(out), room);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  target().run(as_text(data, size));
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room,
                                    unsigned seed) {
  Mutator mutator(seed);
  const bool ours = (mutator.below(5) == 0) != target().takes_protobuf;
  if (!ours) return LLVMFuzzerMutate(data, size, room);
  return write_changed(as_text(data, size), as_text(data, size), mutator, data, room);
}

std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* data, std::size_t size,
                                      const std::uint8_t* donor, std::size_t donor_size,
                                      std::uint8_t* out, std::size_t room, unsigned seed) {
  return write_changed(as_text(data, size), as_text(donor, donor_size), Mutator(seed), out, room);
}
}
#pragma GCC visibility pop
