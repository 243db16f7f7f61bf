#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/storage.h"
#include "io/formats.h"
#include "io/numbers.h"

namespace ortlane::io {
namespace {

constexpr std::pair<std::string_view, DType> kSafetensorsTypes[] = {
    {"BOOL", DType::boolean},
    {"U8", DType::uint8},
    {"I8", DType::int8},
    {"U16", DType::uint16},
    {"I16", DType::int16},
    {"U32", DType::uint32},
    {"I32", DType::int32},
    {"U64", DType::uint64},
    {"I64", DType::int64},
    {"F16", DType::float16},
    {"BF16", DType::bfloat16},
    {"F32", DType::float32},
    {"F64", DType::float64},
    {"C64", DType::complex64},
    {"F8_E4M3", DType::float8_e4m3fn},
    {"F8_E4M3FNUZ", DType::float8_e4m3fnuz},
    {"F8_E5M2", DType::float8_e5m2},
    {"F8_E5M2FNUZ", DType::float8_e5m2fnuz},
    {"F8_E8M0", DType::float8_e8m0fnu},
};

/// The whole numbers, 0 or more, that `entry` lists under `key`.
Shape listed_sizes(const nlohmann::json& entry, const std::string& key) {
  const auto is_size = [](const nlohmann::json& item) {
    return item.is_number_unsigned() && std::in_range<std::int64_t>(item.get<std::uint64_t>());
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    refuse("Its {} is missing, or is no list of sizes.", key);
  }
  Shape sizes;
  for (const auto& item : *list) add_dimension(sizes, item.get<std::int64_t>());
  return sizes;
}

DType stated_type(const nlohmann::json& entry) {
  const auto stated = entry.find("dtype");
  if (stated == entry.end() || !stated->is_string()) refuse("It states no dtype.");
  const auto name = stated->get<std::string>();
  for (const auto& [known, dtype] : kSafetensorsTypes) {
    if (known == name) return dtype;
  }
  refuse("Its type, {}, is not supported.", quote(name));
}

/// `unclaimed` is how much of `data` the earlier entries have left, so that entries that overlap
/// cannot make a small file fill the memory.
Tensor read_safetensors_entry(const nlohmann::json& entry, std::string_view data,
                              std::size_t& unclaimed) {
  const DType dtype = stated_type(entry);
  const Shape shape = listed_sizes(entry, "shape");
  const Shape offsets = listed_sizes(entry, "data_offsets");
  const std::size_t bytes = tensor_bytes(dtype, shape);
  if (offsets.size() != 2 || std::cmp_not_equal(offsets[1] - offsets[0], bytes)) {
    refuse("It needs {} bytes, but its data_offsets are {}.", bytes, describe(offsets));
  }
  if (std::cmp_greater(offsets[1], data.size())) refuse("The file is cut short.");
  if (bytes > unclaimed) refuse("It overlaps another entry.");
  unclaimed -= bytes;
  Tensor tensor = Tensor::empty(dtype, shape);
  if (bytes > 0) std::memcpy(tensor.data(), data.data() + offsets[0], bytes);
  if (dtype == DType::boolean) normalize_booleans(tensor);
  return tensor;
}

}  // namespace

std::vector<NamedTensor> read_safetensors(std::string_view bytes) {
  std::uint64_t header_bytes = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&header_bytes), sizeof(header_bytes)));
  if (header_bytes > kMaxSafetensorsHeaderBytes) {
    refuse("Its header claims {}, but the limit is {}.", describe_bytes(header_bytes),
           describe_bytes(kMaxSafetensorsHeaderBytes));
  }
  if (header_bytes > bytes.size()) refuse("It is cut short.");
  const auto header = nlohmann::json::parse(bytes.substr(0, header_bytes), nullptr, false);
  if (!header.is_object()) refuse("Its safetensors header is damaged.");

  const std::string_view data = bytes.substr(header_bytes);
  std::size_t unclaimed = data.size();
  std::vector<NamedTensor> tensors;
  for (const auto& entry : header.items()) {
    if (entry.key() == "__metadata__") continue;
    try {
      tensors.push_back({entry.key(), read_safetensors_entry(entry.value(), data, unclaimed)});
    } catch (const Error& error) {
      fail(error.code(), "Entry {}: {}", quote(entry.key()), error.what());
    }
  }
  if (unclaimed > 0) refuse("It has {} bytes that belong to no tensor.", unclaimed);
  return tensors;
}

}  // namespace ortlane::io
