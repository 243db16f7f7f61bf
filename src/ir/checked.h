#pragma once

// Arithmetic on sizes from a model, which gives nothing where the result does not fit.

#include <cstdint>
#include <optional>

namespace ortlane::ir {

constexpr std::optional<std::int64_t> checked_add(std::int64_t a, std::int64_t b) {
  if (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) return std::nullopt;
  return a + b;
}

constexpr std::optional<std::int64_t> checked_subtract(std::int64_t a, std::int64_t b) {
  if (b < 0 ? a > INT64_MAX + b : a < INT64_MIN + b) return std::nullopt;
  return a - b;
}

constexpr std::optional<std::int64_t> checked_multiply(std::int64_t a, std::int64_t b) {
  if (a == 0) return 0;
  if (a == -1) return checked_subtract(0, b);
  const auto wrapped =
      static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
  return wrapped / a == b ? std::optional(wrapped) : std::nullopt;
}

}  // namespace ortlane::ir
