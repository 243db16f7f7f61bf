#include "onnx/stored_tensor.h"

#include "core/storage.h"
#include "core/text.h"
#include "onnx/file_kinds.h"
#include "onnx/proto.h"

namespace ortlane {
namespace {

constexpr std::size_t kMinWeightBytes = 1024;
constexpr std::size_t kMinIntegerListBytes = std::size_t{64} << 10U;

std::uint64_t parse_count(std::string_view key, std::string_view text, const std::string& file) {
  const auto value = text.empty() ? 0 : parse_number<std::int64_t>(text).value_or(-1);
  if (value >= 0) return value;
  throw WeightError(
      format("has the {} {} in {}, which is no count of bytes. Export the model again.", key,
             quote(text), file));
}

constexpr std::size_t kScanBytes = std::size_t{1} << 20U;
constexpr std::uint32_t kInfinityBits = 0x7f800000;

}  // namespace

StoredTensor::StoredTensor(FileFields& fields, Extent message) {
  while (const auto field = fields.next(message)) {
    if (field->is_bytes(proto::kTensorDims)) {
      const std::string packed = fields.text(field->content);
      for (wire::Reader sizes(packed); !sizes.at_end();) {
        shape_.push_back(static_cast<std::int64_t>(sizes.varint()));
      }
    } else if (field->number == proto::kTensorDims) {
      shape_.push_back(static_cast<std::int64_t>(field->integer));
    } else if (field->number == proto::kTensorType) {
      dtype_ = static_cast<DType>(field->integer);
    } else if (field->is_bytes(proto::kTensorName)) {
      name_ = fields.text(field->content);
    } else if (field->is_bytes(proto::kTensorExternal)) {
      read_external_entry(fields, field->content);
    } else if (field->number == proto::kTensorLocation) {
      external_ = field->integer == 1;
    } else if (field->number == proto::kTensorRaw || field->number == proto::kTensorFloats ||
               field->number == proto::kTensorDoubles) {
      data_field_ = field->number;
      data_ = field->content;
      ++data_fields_;
    }
  }
}

void StoredTensor::read_external_entry(FileFields& fields, Extent entry) {
  std::string key;
  std::string value;
  while (const auto field = fields.next(entry)) {
    if (field->is_bytes(1)) key = fields.text(field->content);
    if (field->is_bytes(2)) value = fields.text(field->content);
  }
  if (key == "location") location_ = value;
  if (key == "offset") offset_ = value;
  if (key == "length") length_ = value;
}

bool StoredTensor::is_location_field(std::uint32_t number) {
  return number == proto::kTensorExternal || number == proto::kTensorLocation;
}

bool StoredTensor::is_weight() const {
  if (bit_width(dtype_) == 0 || dtype_ == DType::string) return false;
  // A packed list of floats has the same bytes as raw data.
  const bool raw = data_field_ == proto::kTensorRaw ||
                   (data_field_ == proto::kTensorFloats && dtype_ == DType::float32) ||
                   (data_field_ == proto::kTensorDoubles && dtype_ == DType::float64);
  if (!external_ && (data_fields_ != 1 || !raw)) return false;
  const bool list = shape_.size() <= 1 && (dtype_ == DType::int64 || dtype_ == DType::int32);
  try {
    return tensor_bytes(dtype_, shape_) >= (list ? kMinIntegerListBytes : kMinWeightBytes);
  } catch (const Error&) {
    return true;  // So that `locate` names the fault.
  }
}

Weight StoredTensor::locate(const std::shared_ptr<const DataFile>& model,
                            const FindFile& find_file) const try {
  Weight weight{name_, dtype_, shape_, external_ ? find_file(location_) : model, data_.start};
  const std::string& file = weight.file->name();
  // A later ONNX Runtime may know a type that we do not.
  const bool sized_by_length = bit_width(dtype_) == 0 && external_ && !length_.empty();
  if (!sized_by_length && (bit_width(dtype_) == 0 || dtype_ == DType::string)) {
    fail(ErrorCode::unsupported, "the tensor {} has a type whose size is unknown", quote(name_));
  }
  try {
    if (!sized_by_length) weight.bytes = tensor_bytes(dtype_, shape_);
  } catch (const Error& fault) {
    throw WeightError(format("in {} cannot exist. {}", file, fault.what()));
  }
  std::uint64_t stated = data_.size();
  if (external_) {
    weight.offset = parse_count("offset", offset_, file);
    stated = parse_count("length", length_, file);
    if (sized_by_length) weight.bytes = stated;
    if (stated == 0) stated = weight.bytes;
  }
  if (stated != weight.bytes) {
    throw WeightError(format("has {} bytes in {}, but {} {} needs {}. Export the model again.",
                             stated, file, to_string(dtype_), describe(shape_), weight.bytes));
  }
  const std::uint64_t size = weight.file->size();
  if (weight.offset > size || weight.bytes > size - weight.offset) {
    if (is_lfs_pointer(FileFields(*weight.file).text({0, std::min(size, kFileKindBytes)}))) {
      throw WeightError(format("is in {}, a Git LFS pointer. Fetch it with `git lfs pull`.", file));
    }
    throw WeightError(
        format("needs {} bytes at offset {} of {}, which has only {}. The file is cut short or "
               "belongs to another model: download or export both again.",
               weight.bytes, weight.offset, file, size));
  }
  return weight;
} catch (const WeightError& fault) {
  throw WeightError(format("The tensor {} {}", quote(name_), fault.what()));
}

std::string encode_tensor(const Weight& weight, const std::string& data_fields) {
  std::string tensor;
  for (const auto size : weight.shape) tensor += wire::integer_field(proto::kTensorDims, size);
  return tensor +
         wire::integer_field(proto::kTensorType, static_cast<std::uint64_t>(weight.dtype)) +
         wire::bytes_field(proto::kTensorName, weight.name) + data_fields;
}

std::string inline_data(const Weight& weight) {
  std::string content(weight.bytes, '\0');
  DataFile::Reader(*weight.file).read(weight.offset, content.data(), content.size());
  return wire::bytes_field(proto::kTensorRaw, content);
}

std::string external_data(const std::string& location, std::uint64_t offset, std::size_t bytes) {
  const auto entry = [](std::string_view key, const std::string& value) {
    return wire::bytes_field(
        proto::kTensorExternal,
        wire::bytes_field(proto::kEntryKey, key) + wire::bytes_field(proto::kEntryValue, value));
  };
  return entry("location", location) + entry("offset", std::to_string(offset)) +
         entry("length", std::to_string(bytes)) + wire::integer_field(proto::kTensorLocation, 1);
}

// Magnitudes are ordered as their bits are.
float abs_max_of(std::string_view floats) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(floats.data());
  const auto* const end = bytes + floats.size() / 4 * 4;
  std::uint32_t largest = 0;
  for (; bytes != end; bytes += 4) {
    const std::uint32_t bits = bytes[0] | std::uint32_t{bytes[1]} << 8U |
                               std::uint32_t{bytes[2]} << 16U | (bytes[3] & 0x7fU) << 24U;
    largest = bits > largest ? bits : largest;
  }
  return std::bit_cast<float>(std::min(largest, kInfinityBits));
}

float read_abs_max(const Weight& weight) {
  const DataFile::Reader reader(*weight.file);
  std::string buffer;
  float largest = 0;
  for (std::size_t done = 0; done < weight.bytes; done += buffer.size()) {
    buffer.resize(std::min(kScanBytes, weight.bytes - done));
    reader.read(weight.offset + done, buffer.data(), buffer.size());
    largest = std::max(largest, abs_max_of(buffer));
  }
  return largest;
}

}  // namespace ortlane
