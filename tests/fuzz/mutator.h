#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>

#include "onnx/wire.h"

namespace ortlane::fuzz {

/// Makes one random change to an input, which may bring in a part of `donor`.
class Mutator {
 public:
  explicit Mutator(std::uint32_t seed) : random_(seed) {}

  std::string change_bytes(std::string bytes, std::string_view donor);
  /// Changes a field of a protobuf message at any depth, and mends the lengths around it. Nearly
  /// every change to bytes would stop at the first length instead.
  std::string change_field(std::string_view message, std::string_view donor, int depth = 0);

  std::size_t below(std::size_t count) { return count == 0 ? 0 : random_() % count; }

 private:
  std::int64_t odd_number();
  std::string changed(const wire::Field& field, std::string_view donated, int depth);

  std::minstd_rand random_;
};

}  // namespace ortlane::fuzz
