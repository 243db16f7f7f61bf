// What the command cannot reach: types that no ONNX Runtime operator passes through, and more
// damaged files than there is time to start processes for.

#include <gtest/gtest.h>

#include <complex>
#include <cstring>
#include <filesystem>
#include <functional>
#include <iterator>
#include <random>

#include "core/text.h"
#include "io/formats.h"
#include "io/numbers.h"
#include "onnx/wire.h"
#include "platform/file.h"

namespace ortlane::io {
namespace {

using namespace std::string_literals;

template <class T>
NamedTensor list_of(const std::vector<T>& values) {
  return {"x", Tensor::copy_of(TensorView(values, {std::ssize(values)}))};
}

std::string bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.size_bytes()};
}

std::string as_npy(const Tensor& tensor) {
  const auto [header, data] = encode_npy(tensor);
  return header + bytes_of(data);
}

std::string as_npz(const std::vector<NamedTensor>& tensors) {
  const std::filesystem::path path = testing::TempDir() + format("{}.npz", std::random_device()());
  write_npz(path, tensors);
  std::string content = platform::read_file(path);
  std::filesystem::remove(path);
  return content;
}

TEST(TensorFiles, ComplexPartsAreSwappedEachOnItsOwn) {
  const std::string header = "{'descr': '>c8', 'fortran_order': False, 'shape': (1L,)}";
  const Tensor tensor = read_npy("\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' +
                                 header + "\x3f\x80\0\0\xc0\0\0\0"s);
  EXPECT_EQ(tensor.values<std::complex<float>>()[0], std::complex<float>(1, -2));
  EXPECT_NE(as_npy(tensor).find("'<c8'"), std::string::npos);
  EXPECT_EQ(bytes_of(read_npy(as_npy(tensor))), bytes_of(tensor));
}

TEST(TensorFiles, ComplexProtoValuesComeInPairs) {
  const auto read =
      read_tensor_proto(wire::integer_field(1, 1) + wire::integer_field(2, 15) +
                        wire::bytes_field(10, bytes_of(list_of<double>({1, -2}).tensor)));
  EXPECT_EQ(read.tensor.values<std::complex<double>>()[0], std::complex<double>(1, -2));
}

TEST(TensorFiles, RealAndComplexNumbersConvertToComplex) {
  using Complex = std::complex<float>;
  EXPECT_EQ(convert(list_of<int>({1, 2}), DType::complex64).values<Complex>()[1], Complex(2, 0));
  const auto wide = list_of<std::complex<double>>({{1, 2}, {3, 0.1}});
  EXPECT_EQ(convert(wide, DType::complex64).values<Complex>()[1], Complex(3, 0.1F));
}

TEST(TensorFiles, PackedIntegersStartInTheLowestBitsAndAreSavedAsBytes) {
  const Tensor nibbles = convert(list_of<int>({7, -8, -1}), DType::int4);
  EXPECT_EQ(bytes_of(nibbles), "\x87\x0f");
  EXPECT_EQ(read_npy(as_npy(nibbles)).values<std::int8_t>()[1], -8);
  const Tensor pairs = convert(list_of<int>({1, 2, 3}), DType::uint2);
  EXPECT_EQ(bytes_of(pairs), "\x39");
  EXPECT_EQ(read_npy(as_npy(pairs)).values<std::uint8_t>()[2], 3);
  EXPECT_THROW(convert(list_of<int>({8}), DType::int4), Error);
  EXPECT_THROW(convert(list_of<int>({-1}), DType::uint4), Error);
}

TEST(TensorFiles, TheSmallestFloatsRoundOrRefuse) {
  EXPECT_EQ(bytes_of(convert(list_of<double>({2.5, -6, 0.3}), DType::float4_e2m1fn)), "\xf4\x01");
  EXPECT_THROW(convert(list_of<double>({7}), DType::float4_e2m1fn), Error);
  EXPECT_EQ(bytes_of(convert(list_of<double>({1, 0.25}), DType::float8_e8m0fnu)), "\x7f\x7d");
  EXPECT_THROW(convert(list_of<double>({3}), DType::float8_e8m0fnu), Error);
}

TEST(TensorFiles, AnArchiveHoldsNoTensorOrMoreThanPlainZipCounts) {
  EXPECT_TRUE(read_npz(as_npz({})).empty());
  const auto read = read_npz(as_npz(std::vector(70'000, list_of<int>({5}))));
  ASSERT_EQ(read.size(), 70'000U);
  EXPECT_EQ(read.back().tensor.values<int>()[0], 5);
}

/// Every shorter file must be refused. One with a changed byte may be read, or refused, but the
/// sanitizers must stay quiet and the exception must be ours.
void expect_survives_damage(const std::string& good,
                            const std::function<void(std::string_view)>& read) {
  read(good);
  for (std::size_t at = 0; at < good.size(); ++at) {
    EXPECT_THROW(read(good.substr(0, at)), Error) << at;
    for (const char byte : "\x01\x7f\x80\xff\"'9[]"s + '\0') {
      std::string changed = good;
      changed[at] = byte;
      try {
        read(changed);
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::invalid_argument) << error.what();
      }
    }
  }
}

TEST(TensorFiles, DamageAnywhereIsAnErrorAndNeverACrash) {
  const auto numbers = list_of<float>({1, 2, 3});
  const auto strings = list_of<std::string>({"é", "abc"});
  expect_survives_damage(as_npy(numbers.tensor), [](auto bytes) { read_npy(bytes); });
  expect_survives_damage(as_npy(strings.tensor), [](auto bytes) { read_npy(bytes); });
  expect_survives_damage(as_npz({numbers, strings}), read_npz);
  expect_survives_damage(
      wire::integer_field(1, 2) + wire::integer_field(2, 3) + wire::bytes_field(5, "\1\2"),
      read_tensor_proto);
  expect_survives_damage(R"({"a": [[1, NaN], [-2.5e1, true]], "b": "\"é"})", read_json);
}

}  // namespace
}  // namespace ortlane::io
