#include "ortlane/dtype.h"

#include <bit>

#include "ortlane/ortlane.h"

using namespace ortlane;

const char* ortlane_dtype_name(ortlane_dtype dtype) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
  return ortlane_dtype_bits(dtype) > 0 ? to_string(DType{dtype}).data() : nullptr;
}

ortlane_dtype ortlane_dtype_parse(const char* name) {
  if (name == nullptr) return ORTLANE_UNDEFINED;
  return static_cast<ortlane_dtype>(parse_dtype(name).value_or(DType::undefined));
}

size_t ortlane_dtype_bits(ortlane_dtype dtype) {
  return dtype == ORTLANE_STRING ? 8 * sizeof(ortlane_string) : bit_width(DType{dtype});
}

uint16_t ortlane_float16_from_float(float value) { return Float16(value).bits; }
float ortlane_float16_to_float(uint16_t bits) { return float(std::bit_cast<Float16>(bits)); }
uint16_t ortlane_bfloat16_from_float(float value) { return BFloat16(value).bits; }
float ortlane_bfloat16_to_float(uint16_t bits) { return float(std::bit_cast<BFloat16>(bits)); }
