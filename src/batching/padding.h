#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "analysis/layout.h"
#include "exec/runner.h"
#include "exec/tensor_copier.h"

namespace ortlane {

/// Pads inputs along the dimensions of `pad`, and says how outputs are trimmed again.
class Padding {
 public:
  /// One request's size in one dimension. Both are 0 where it is not padded.
  struct Size {
    std::int64_t given = 0;
    std::int64_t padded = 0;
  };
  using Sizes = std::vector<Size>;  ///< For each dimension.

  Padding() = default;
  Padding(const Signature& signature, std::vector<PaddedDimension> dimensions,
          const std::map<std::string, double>& values, TensorCopier copier);

  bool empty() const { return dimensions_.empty(); }
  bool pads_feed(std::size_t feed) const;
  bool trims_output(std::size_t output) const;

  /// A dimension is left alone if it is empty, is past its last size, or has no one size here, or
  /// if the request does not meet the conditions under which padding it is exact.
  Sizes sizes_for(const Request& request) const;
  /// Every combination of the sizes, the largest first, for a warm-up. They may crop the request.
  std::vector<Sizes> all_sizes(const Request& request) const;
  static bool changes_nothing(const Sizes& sizes);

  Shape padded_shape(std::size_t feed, Shape shape, const Sizes& sizes) const;
  Shape trimmed_shape(std::size_t output, Shape shape, const Sizes& sizes) const;

  /// Copies `rows` of a feed to `to`, whose other axes have their padded sizes, and fills the rest.
  /// Without an axis in the corners, it copies all.
  void write(std::size_t feed, const TensorView& from, SliceOffset from_offset, const Tensor& to,
             SliceOffset to_offset, std::int64_t rows, TensorCopier::CopyBatch& copies) const;
  /// The request with its feeds padded or cropped to `sizes`. It points into `inputs`, and waits
  /// for its results.
  Request resized(const Request& request, const Sizes& sizes, Inputs& inputs) const;
  /// Runs a request that was padded to `sizes`. A failure may be due to the padding, as when a
  /// position leaves a table, so the request then runs again without it.
  std::vector<Value> run_or_unpad(
      const Request& padded, Sizes sizes,
      const std::function<std::vector<Value>(const Request&)>& run) const;

 private:
  TensorCopier copier_;
  std::vector<PaddedDimension> dimensions_;
  std::map<std::size_t, Tensor>
      fills_;  ///< One element, for each feed that is not filled with zeros.
};

}  // namespace ortlane
