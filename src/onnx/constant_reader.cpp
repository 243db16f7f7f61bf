#include "onnx/constant_reader.h"
#include "onnx/proto.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ortlane::onnx {
namespace {

bool is_real(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }

bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

/// The types that shapes, scales and conditions have.
bool is_listed(DType dtype) {
  return is_real(dtype) || dtype == DType::int32 || dtype == DType::int64 ||
         dtype == DType::boolean;
}

double to_double(std::uint64_t bits, DType dtype) {
  const auto half = static_cast<std::uint16_t>(bits);
  switch (dtype) {
    case DType::float16: return static_cast<float>(std::bit_cast<Float16>(half));
    case DType::bfloat16: return static_cast<float>(std::bit_cast<BFloat16>(half));
    case DType::float32: return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case DType::float64: return std::bit_cast<double>(bits);
    case DType::int32: return static_cast<std::int32_t>(bits);
    default: return static_cast<double>(static_cast<std::int64_t>(bits));
  }
}

std::optional<std::int64_t> whole(double value) {
  if (std::abs(value) > 0x1p53 || value != std::trunc(value)) return std::nullopt;
  return static_cast<std::int64_t>(value);
}

std::optional<std::int64_t> decode(std::uint64_t bits, DType dtype) {
  if (is_real(dtype)) return whole(to_double(bits, dtype));
  return dtype == DType::int32 ? static_cast<std::int32_t>(bits) : static_cast<std::int64_t>(bits);
}

}  // namespace

void NumberList::add_bits(std::uint64_t bits, DType dtype) {
  constant_.real = is_real(dtype);
  constant_.dtype = dtype;
  if (++size_ > kMaxListedElements) return;
  constant_.elements.push_back(decode(bits, dtype));
  const double value = to_double(bits, dtype);
  if (!constant_.range || std::isnan(value)) constant_.range.emplace(value, value);
  auto& [least, greatest] = *constant_.range;
  least = std::min(least, value);
  greatest = std::max(greatest, value);
}

void NumberList::add(const wire::Field& field, DType dtype) {
  if (field.type != wire::Type::bytes) return add_bits(field.integer, dtype);
  if (is_real(dtype)) return add_raw(field.bytes, dtype);
  for (wire::Reader packed(field.bytes); !packed.at_end();) add_bits(packed.varint(), dtype);
}

void NumberList::add_raw(std::string_view bytes, DType dtype) {
  const std::size_t width = bit_width(dtype) / 8;
  if (bytes.size() > kMaxListedElements * width) {
    size_ += bytes.size() / width;
    return;
  }
  for (wire::Reader packed(bytes); !packed.at_end();) add_bits(packed.fixed(width), dtype);
}

Constant NumberList::as_constant(Shape shape) && {
  double count = 1;
  for (const auto size : shape) count *= static_cast<double>(size);
  if (size_ != constant_.elements.size() || count != static_cast<double>(size_)) {
    constant_.elements = {};
    constant_.range.reset();
  }
  if (is_half(constant_.dtype)) constant_.elements = {};
  constant_.shape = std::move(shape);
  return std::move(constant_);
}

std::pair<std::string, Constant> read_tensor(std::string_view message) {
  std::string name;
  Shape shape;
  DType dtype = DType::undefined;
  std::vector<wire::Field> data;
  for (wire::Reader reader(message); const auto field = reader.next();) {
    if (field->number == proto::kTensorDims && field->type == wire::Type::bytes) {
      for (wire::Reader packed(field->bytes); !packed.at_end();) {
        shape.push_back(static_cast<std::int64_t>(packed.varint()));
      }
    } else if (field->number == proto::kTensorDims) {
      shape.push_back(static_cast<std::int64_t>(field->integer));
    } else if (field->number == proto::kTensorType) {
      dtype = static_cast<DType>(field->integer);
    } else if (field->number == proto::kTensorName) {
      name = field->bytes;
    } else if (data.size() <= 2 * kMaxListedElements) {
      data.push_back(*field);
    }
  }
  if (!is_listed(dtype) && !is_half(dtype)) data.clear();
  NumberList numbers;
  for (const wire::Field& field : data) {
    switch (field.number) {
      case proto::kTensorRaw: numbers.add_raw(field.bytes, dtype); break;
      case proto::kTensorFloats: numbers.add(field, DType::float32); break;
      case proto::kTensorDoubles: numbers.add(field, DType::float64); break;
      case proto::kTensorInt32s: numbers.add(field, is_half(dtype) ? dtype : DType::int32); break;
      case proto::kTensorInt64s: numbers.add(field, DType::int64); break;
      default: break;
    }
  }
  Constant constant = std::move(numbers).as_constant(std::move(shape));
  constant.dtype = dtype;
  return {std::move(name), std::move(constant)};
}

}  // namespace ortlane::onnx
