#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "onnx/data_file.h"
#include "ortlane/tensor.h"

namespace ortlane {

/// A tensor whose little-endian elements lie in one range of a file.
struct Weight {
  std::string name;
  DType dtype = DType::undefined;
  Shape shape;
  std::shared_ptr<const DataFile> file;
  std::uint64_t offset = 0;
  std::size_t bytes = 0;
};

/// Throws `WeightError`, as `ModelFiles::find` does.
using FindFile = std::function<std::shared_ptr<const DataFile>(const std::string& location)>;

/// A `TensorProto` in a file, of which everything but the elements has been read.
class StoredTensor {
 public:
  StoredTensor(FileFields& fields, Extent message);

  const std::string& name() const { return name_; }
  void rename(std::string name) { name_ = std::move(name); }
  static bool is_location_field(std::uint32_t number);
  bool is_external() const { return external_; }
  const std::string& location() const { return location_; }
  /// Whether it is worth loading apart. Small tensors and lists of integers stay in the graph,
  /// because shape inference reads them, and cannot read external ones.
  bool is_weight() const;

  /// Where its elements are. Throws `WeightError`, naming the tensor, the file and the sizes,
  /// unless they are all there. It must be external or a weight.
  Weight locate(const std::shared_ptr<const DataFile>& model, const FindFile& find_file) const;

 private:
  void read_external_entry(FileFields& fields, Extent entry);

  std::string name_;
  DType dtype_ = DType::undefined;
  Shape shape_;
  bool external_ = false;
  std::string location_;
  std::string offset_;
  std::string length_;
  std::uint32_t data_field_ = 0;
  int data_fields_ = 0;
  Extent data_;
};

/// A `TensorProto` for `weight`, with these fields for its elements.
std::string encode_tensor(const Weight& weight, const std::string& data_fields);
std::string inline_data(const Weight& weight);
std::string external_data(const std::string& location, std::uint64_t offset, std::size_t bytes);

/// Turns whole elements from a file's little-endian order into that of `host`, in place.
inline void to_host_order(std::span<std::byte> elements, DType dtype,
                          std::endian host = std::endian::native) {
  if (host == std::endian::little) return;
  const bool pairs = dtype == DType::complex64 || dtype == DType::complex128;
  const std::size_t width = bit_width(dtype) / (pairs ? 16 : 8);
  for (std::size_t at = 0; width > 1 && at + width <= elements.size(); at += width) {
    std::ranges::reverse(elements.subspan(at, width));
  }
}

/// The largest magnitude in little-endian float32 data. A NaN counts as infinite.
float abs_max_of(std::string_view floats);
/// The same for a float32 weight, which this reads.
float read_abs_max(const Weight& weight);

/// `read_abs_max`, or something that remembers its results.
using FindAbsMax = std::function<float(const Weight&)>;

}  // namespace ortlane
