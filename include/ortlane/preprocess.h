#pragma once

#include <map>
#include <string>
#include <vector>

namespace ortlane {

/// Makes one of a model's inputs from something smaller, on the device. `BitPlanes` and `Image`
/// convert to it.
struct Preprocessor {
  std::string name;  ///< "bit_planes" or "image".
  std::map<std::string, std::vector<double>> settings{};
};

/// Feed `NAME.masks`, uint64 [batch, planes], and `NAME.values`, of that shape and the input's
/// type. Element b of a plane is its value where bit b is set, least significant first, else 0.
struct BitPlanes {
  operator Preprocessor() const { return {"bit_planes"}; }  // NOLINT: implicit
};

/// Feed uint8 [batch, height, width, channels]. The model gets `(x / 255 - mean) / std`, as NCHW.
struct Image {
  /// One value for all channels, or one for each, in the order that the model takes them.
  std::vector<double> mean{0};
  std::vector<double> std{1};
  bool bgr = false;  ///< Reverses the three channels: BGR pixels for an RGB model, or the converse.

  operator Preprocessor() const {  // NOLINT: implicit
    return {"image", {{"mean", mean}, {"std", std}, {"bgr", {bgr ? 1.0 : 0.0}}}};
  }
};

}  // namespace ortlane
