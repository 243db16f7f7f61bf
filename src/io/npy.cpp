#include "io/npy.h"

#include <utf8.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>

#include "core/samples.h"
#include "core/storage.h"
#include "io/checks.h"
#include "io/convert.h"
#include "io/npy_header.h"
#include "io/numbers.h"

namespace ortlane::io {
namespace {

static_assert(std::endian::native == std::endian::little);

char* bytes_of(const Tensor& tensor) { return static_cast<char*>(tensor.data()); }

/// Takes the header's bytes off `left`.
NpyHeader read_header(std::uint64_t& left, const ReadBytes& read) {
  const auto take = [&](std::size_t count) {
    if (count > left) refuse("It is cut short inside its header.");
    std::string bytes(count, '\0');
    read(bytes.data(), count);
    left -= count;
    return bytes;
  };
  if (take(kNpyMagic.size()) != kNpyMagic) refuse("It is not in the .npy format.");
  const std::string version = take(2);
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    refuse("It is in version {:d}.{:d} of the .npy format, and only 1.0 to 3.0 are known.",
           version[0], version[1]);
  }
  std::uint32_t length = 0;
  const std::string encoded = take(version[0] == 1 ? 2 : 4);
  std::memcpy(&length, encoded.data(), encoded.size());
  if (length > kMaxNpyHeaderBytes) {
    refuse("Its header claims {}, and the limit is {}.", describe_bytes(length),
           describe_bytes(kMaxNpyHeaderBytes));
  }
  return parse_npy_header(take(length));
}

/// The data as the file has it. Strings get a last axis for their padded bytes.
std::pair<DType, Shape> stored_form(const NpyHeader& header) {
  Shape shape = header.shape;
  if (header.dtype != DType::string) return {header.dtype, shape};
  shape.push_back(static_cast<std::int64_t>(header.item_bytes));
  return {DType::uint8, shape};
}

void check_data_size(const NpyHeader& header, std::uint64_t available) {
  const std::size_t needed = std::apply(tensor_bytes, stored_form(header));
  if (needed == available) return;
  refuse("{}: {} {} needs {} bytes of data, but it has {}.",
         needed > available ? "It is cut short" : "It is longer than one array",
         to_string(header.dtype), describe(header.shape), needed, available);
}

Tensor to_row_major(const Tensor& columns, const NpyHeader& header) {
  const Shape& shape = header.shape;
  std::vector<std::size_t> strides;
  std::size_t stride = header.item_bytes;
  for (const auto size : shape) strides.push_back(std::exchange(stride, stride * size));

  Tensor rows = Tensor::empty(columns.dtype(), columns.shape());
  Shape position(shape.size());
  std::size_t from = 0;
  for (std::size_t to = 0; to < rows.size_bytes(); to += header.item_bytes) {
    std::memcpy(bytes_of(rows) + to, bytes_of(columns) + from, header.item_bytes);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++position[axis] < shape[axis]) break;
      from -= strides[axis] * std::exchange(position[axis], 0);
    }
  }
  return rows;
}

template <class Text>
Text without_padding(Text text) {
  return text.substr(0, text.find_last_not_of(typename Text::value_type{}) + 1);
}

Tensor decode_strings(const Tensor& padded, const NpyHeader& header) {
  Tensor strings = Tensor::empty(DType::string, header.shape);
  const auto values = strings.values<std::string>();
  for (std::size_t index = 0; index < values.size(); ++index) {
    const char* item = bytes_of(padded) + index * header.item_bytes;
    if (header.unit_bytes == 1) {
      values[index] = without_padding(std::string_view(item, header.item_bytes));
      continue;
    }
    try {
      values[index] = utf8::utf32to8(without_padding(
          std::u32string_view(reinterpret_cast<const char32_t*>(item), header.item_bytes / 4)));
    } catch (const utf8::exception&) {
      refuse("The string at {} is not valid Unicode.", describe_position(header.shape, index));
    }
  }
  return strings;
}

template <class Text>
NpyFile encode_strings(std::span<const Text> texts, const Shape& shape) {
  constexpr std::size_t kUnit = sizeof(typename Text::value_type);
  std::size_t item_bytes = kUnit;
  for (const auto& text : texts) item_bytes = std::max(item_bytes, text.size() * kUnit);
  const Tensor data = zero_tensor(DType::uint8, {static_cast<std::int64_t>(texts.size()),
                                                 static_cast<std::int64_t>(item_bytes)});
  for (std::size_t index = 0; index < texts.size(); ++index) {
    if (!texts[index].empty() && texts[index].back() == 0) {
      refuse("The string at {} ends in a zero byte, which NumPy would drop. Print it with --json.",
             describe_position(shape, index));
    }
    std::memcpy(bytes_of(data) + index * item_bytes, texts[index].data(),
                texts[index].size() * kUnit);
  }
  return {
      encode_npy_header(
          {.dtype = DType::string, .item_bytes = item_bytes, .unit_bytes = kUnit, .shape = shape}),
      data};
}

NpyFile encode_strings(const TensorView& tensor) {
  std::vector<std::u32string> texts;
  for (const auto& bytes : tensor.values<std::string>()) {
    if (!utf8::is_valid(bytes)) return encode_strings(tensor.values<std::string>(), tensor.shape());
    texts.push_back(utf8::utf8to32(bytes));
  }
  return encode_strings<std::u32string>(texts, tensor.shape());
}

Tensor read_data(const NpyHeader& header, const ReadBytes& read) {
  Tensor tensor = std::apply(Tensor::empty, stored_form(header));
  read(tensor.data(), tensor.size_bytes());
  if (header.big_endian) {
    for (std::size_t at = 0; at < tensor.size_bytes(); at += header.unit_bytes) {
      std::reverse(bytes_of(tensor) + at, bytes_of(tensor) + at + header.unit_bytes);
    }
  }
  if (header.fortran_order) tensor = to_row_major(tensor, header);
  if (header.dtype == DType::boolean) normalize_booleans(tensor);
  return header.dtype == DType::string ? decode_strings(tensor, header) : tensor;
}

}  // namespace

OpenTensor open_npy(std::uint64_t size, const ReadBytes& read) {
  const NpyHeader header = read_header(size, read);
  check_data_size(header, size);
  OpenTensor tensor{{}, header.shape, [header, read, size] {
                      check_file_size(size);
                      return read_data(header, read);
                    }};
  if (header.shape.empty() || header.fortran_order) return tensor;
  tensor.read_rows = [header, read](std::int64_t rows) {
    NpyHeader part = header;
    part.shape.front() = rows;
    return read_data(part, read);
  };
  return tensor;
}

Tensor read_npy(std::string_view bytes) {
  const auto read = [&](void* to, std::size_t count) {
    bytes.remove_prefix(bytes.copy(static_cast<char*>(to), count));
  };
  return open_npy(bytes.size(), read).read_all();
}

DType npy_dtype(DType dtype) {
  if (dtype == DType::uint4 || dtype == DType::uint2) return DType::uint8;
  return numpy_has(dtype) ? dtype : is_integer(dtype) ? DType::int8 : DType::float32;
}

std::string npy_header_for(DType dtype, const Shape& shape) {
  const DType stored = npy_dtype(dtype);
  const std::size_t item_bytes = bit_width(stored) / 8;
  return encode_npy_header({.dtype = stored,
                            .item_bytes = item_bytes,
                            .unit_bytes = item_bytes / (is_complex(stored) ? 2 : 1),
                            .shape = shape});
}

NpyFile encode_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) return encode_strings(tensor.view());
  return {npy_header_for(tensor.dtype(), tensor.shape()),
          convert({.name = {}, .tensor = tensor}, npy_dtype(tensor.dtype()))};
}

}  // namespace ortlane::io
