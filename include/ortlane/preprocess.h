#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace ortlane {

/// Makes one of a model's inputs from something smaller, on the device. `BitPlanes` and `Image`
/// convert to it.
struct Preprocessor {
  std::string name;  ///< "bit_planes" or "image".
  std::map<std::string, std::vector<double>> settings{};
  std::map<std::string, std::string> choices{};  ///< The settings whose value is a word.
};

/// Feed `NAME.masks`, uint64 [batch, planes], and `NAME.values`, of that shape and the input's
/// type. Element b of a plane is its value where bit b is set, least significant first, else 0.
struct BitPlanes {
  operator Preprocessor() const { return {"bit_planes"}; }  // NOLINT: implicit
};

/// Feed uint8 [batch, height, width, channels]. The model gets `(x / 255 - mean) / std`, as NCHW.
struct Image {
  /// What becomes of a frame whose proportions are not those of `size`.
  enum class Fit {
    stretch,    ///< Each axis has a scale of its own.
    letterbox,  ///< The whole frame, centred between two bars of `fill`.
    crop,       ///< The centre of the frame.
  };
  enum class Sampling { bilinear, nearest };

  /// One value for all channels, or one for each, in the order that the model takes them.
  std::vector<double> mean{0};
  std::vector<double> std{1};
  bool bgr = false;  ///< Reverses the three channels: BGR pixels for an RGB model, or the converse.

  /// The height and width to which frames of any size are resized. The fields below need it.
  std::vector<std::int64_t> size{};
  Fit fit = Fit::stretch;
  Sampling sampling = Sampling::bilinear;
  int fill = 114;          ///< The grey level of a letterbox's bars.
  bool antialias = false;  ///< Shrinks as Pillow does, instead of as OpenCV does.

  operator Preprocessor() const {  // NOLINT: implicit
    Preprocessor made{"image", {{"mean", mean}, {"std", std}, {"bgr", {bgr ? 1.0 : 0.0}}}};
    if (!size.empty()) made.settings["size"].assign(size.begin(), size.end());
    if (fit != Fit::stretch) made.choices["fit"] = fit == Fit::crop ? "crop" : "letterbox";
    if (sampling == Sampling::nearest) made.choices["sampling"] = "nearest";
    if (fill != Image().fill) made.settings["fill"] = {static_cast<double>(fill)};
    if (antialias) made.settings["antialias"] = {1};
    return made;
  }
};

}  // namespace ortlane
