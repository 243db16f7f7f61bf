#include <utf8.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <set>
#include <tuple>

#include "core/samples.h"
#include "core/storage.h"
#include "io/formats.h"
#include "io/numbers.h"

namespace ortlane::io {
namespace {

/// The Python dictionary at the start of a .npy file.
struct NpyHeader {
  DType dtype = DType::undefined;
  std::size_t item_bytes = 0;
  /// What the byte order applies to: half of a complex number, or one character of a string.
  std::size_t unit_bytes = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// `numpy.save` writes the code. The format allows whatever `numpy.dtype` takes.
struct TypeCode {
  std::string_view code;
  DType dtype;
  std::string_view other_spellings;  ///< As on 64-bit Linux, each between spaces.
};

constexpr std::array<TypeCode, 14> kTypeCodes{{
    {"b1", DType::boolean, " ? bool "},
    {"i1", DType::int8, " b int8 byte "},
    {"u1", DType::uint8, " B uint8 ubyte "},
    {"i2", DType::int16, " h int16 short "},
    {"u2", DType::uint16, " H uint16 ushort "},
    {"i4", DType::int32, " i int32 intc "},
    {"u4", DType::uint32, " I uint32 uintc "},
    {"i8", DType::int64, " l q int64 int long longlong "},
    {"u8", DType::uint64, " L Q uint64 uint ulong ulonglong "},
    {"f2", DType::float16, " e float16 half "},
    {"f4", DType::float32, " f float32 single "},
    {"f8", DType::float64, " d float64 float double "},
    {"c8", DType::complex64, " F complex64 csingle "},
    {"c16", DType::complex128, " D complex128 complex cdouble "},
}};

/// Reads the few Python literals that a header holds.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) damaged(quote(token));
  }

  /// Calls `item` for each of a comma-separated list, which may end in a comma.
  template <class Item>
  void list(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  void expect_end() {
    skip_space();
    if (!rest_.empty()) damaged("its end");
  }

  std::string_view string() {
    accept("u");  // Python 2 wrote this before text.
    const std::string_view mark = accept("\"") ? "\"" : "'";
    if (mark == "'") expect(mark);
    const auto content = rest_.substr(0, rest_.find(mark));
    rest_.remove_prefix(content.size());
    expect(mark);
    return content;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  std::int64_t size() {
    skip_space();
    const std::int64_t value = take_number<std::int64_t>(rest_).value_or(-1);
    if (value < 0) damaged("a size");
    accept("L");  // Python 2 wrote this after a long integer.
    return value;
  }

 private:
  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void damaged(std::string_view wanted) const {
    refuse("Its header is damaged: {} should come at {}.", wanted, quote(rest_.substr(0, 24)));
  }

  std::string_view rest_;
};

void parse_type(std::string_view description, NpyHeader& header) {
  std::string_view code = description;
  header.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.starts_with('O')) {
    refuse(
        "It holds pickled Python objects, which could run code and are never read. Save an "
        "array of numbers, or of strings with astype(str).");
  }
  if (code.starts_with('U') || code.starts_with('S')) {
    const std::uint32_t length = parse_number<std::uint32_t>(code.substr(1)).value_or(0);
    header.unit_bytes = code.starts_with('U') ? 4 : 1;
    header.item_bytes = header.unit_bytes * length;
    header.dtype = DType::string;
    if (length > 0) return;
  }
  const auto* const known = std::ranges::find_if(kTypeCodes, [&](const TypeCode& type) {
    return type.code == code ||
           (code.find(' ') == std::string_view::npos &&
            type.other_spellings.find(format(" {} ", code)) != std::string_view::npos);
  });
  // ml_dtypes' arrays are saved as plain bytes. Of its types, only bfloat16 has two.
  if (known == kTypeCodes.end() && code != "V2") {
    refuse(
        "Its element type {} is not one that ONNX has. Save it with astype(\"float32\") or "
        "another plain type.",
        quote(description));
  }
  header.dtype = known == kTypeCodes.end() ? DType::bfloat16 : known->dtype;
  header.item_bytes = bit_width(header.dtype) / 8;
  header.unit_bytes = header.item_bytes / (is_complex(header.dtype) ? 2 : 1);
}

NpyHeader parse_npy_header(std::string_view dictionary) {
  NpyHeader header;
  Scanner scanner(dictionary);
  std::set<std::string_view> keys;
  scanner.list("{", "}", [&] {
    const auto key = scanner.string();
    scanner.expect(":");
    if (!keys.insert(key).second) refuse("Its header is damaged: it has {} twice.", quote(key));
    if (key == "descr") {
      if (scanner.accept("[")) refuse("It is a structured array. Save each field on its own.");
      parse_type(scanner.string(), header);
    } else if (key == "fortran_order") {
      header.fortran_order = scanner.boolean();
    } else if (key == "shape") {
      scanner.list("(", ")", [&] { add_dimension(header.shape, scanner.size()); });
    } else {
      refuse("Its header is damaged: it has the unknown key {}.", quote(key));
    }
  });
  scanner.expect_end();
  if (keys.size() != 3) refuse("Its header is damaged: it needs descr, fortran_order and shape.");
  return header;
}

/// Everything that comes before the data, for a little-endian, row-major file.
std::string encode_npy_header(const NpyHeader& header) {
  const std::string code =
      header.dtype == DType::string
          ? format("{}{}", header.unit_bytes == 1 ? 'S' : 'U',
                   header.item_bytes / header.unit_bytes)
          : std::string(std::ranges::find(kTypeCodes, header.dtype, &TypeCode::dtype)->code);
  Shape checked;
  std::string sizes;
  for (const auto size : header.shape) {
    add_dimension(checked, size);
    sizes += format("{}, ", size);
  }
  std::string dictionary = format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                  header.unit_bytes == 1 ? '|' : '<', code, sizes);
  // The format aligns the data to 64 bytes. The magic, version and length take 10.
  dictionary.append(63 - (10 + dictionary.size()) % 64, ' ') += '\n';
  return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(dictionary.size()) +
         static_cast<char>(dictionary.size() >> 8U) + dictionary;
}

/// Whether NumPy has this type without ml_dtypes.
bool numpy_has(DType dtype) {
  return dtype == DType::string ||
         std::ranges::find(kTypeCodes, dtype, &TypeCode::dtype) != kTypeCodes.end();
}

static_assert(std::endian::native == std::endian::little);

char* bytes_of(const Tensor& tensor) { return static_cast<char*>(tensor.data()); }

/// Subtracts the header's size from `left`.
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

/// The type and shape of the data in the file. Strings get a last axis for their padded bytes.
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
