#include "io/npy_header.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "io/checks.h"
#include "io/numbers.h"

namespace ortlane::io {
namespace {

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
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc{} || value < 0) damaged("a size");
    rest_ = {end, rest_.end()};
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
    std::uint32_t length = 0;
    const auto parsed = std::from_chars(code.begin() + 1, code.end(), length);
    header.unit_bytes = code.starts_with('U') ? 4 : 1;
    header.item_bytes = header.unit_bytes * length;
    header.dtype = DType::string;
    if (parsed.ptr == code.end() && length > 0) return;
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

}  // namespace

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

bool numpy_has(DType dtype) {
  return dtype == DType::string ||
         std::ranges::find(kTypeCodes, dtype, &TypeCode::dtype) != kTypeCodes.end();
}

}  // namespace ortlane::io
