#pragma once

#include <map>
#include <string>
#include <vector>

namespace ortlane {

/// Makes something smaller of one of a model's outputs, on the device. `Boxes` converts to it.
struct Postprocessor {
  std::string name;  ///< "boxes".
  std::map<std::string, std::vector<double>> settings{};
  std::map<std::string, std::string> choices{};  ///< The settings whose value is a word.
};

/// Non-maximum suppression of a detector's output. A call gets `NAME.boxes`, float32
/// [batch, max_detections, 4] as left, top, right and bottom, with `NAME.scores`, `NAME.classes`
/// and `NAME.count`. Behind an `Image` with a size, the boxes are in the frame's pixels.
struct Boxes {
  /// Each anchor's values start with its box, as centre x, centre y, width and height.
  enum class Layout {
    yolov8,  ///< [batch, 4 + classes, anchors].
    yolov5,  ///< [batch, anchors, 5 + classes]. The fifth value multiplies the classes' scores.
  };

  double score_threshold = 0.25;  ///< A candidate's score must be above it.
  double iou_threshold = 0.45;    ///< A better box suppresses one that overlaps it by more.
  int max_detections = 300;
  bool best_class = false;      ///< Only an anchor's best class is a candidate.
  bool across_classes = false;  ///< Boxes suppress those of other classes too.
  Layout layout = Layout::yolov8;

  operator Postprocessor() const {  // NOLINT: implicit
    return {"boxes",
            {{"score_threshold", {score_threshold}},
             {"iou_threshold", {iou_threshold}},
             {"max_detections", {static_cast<double>(max_detections)}},
             {"best_class", {best_class ? 1.0 : 0.0}},
             {"across_classes", {across_classes ? 1.0 : 0.0}}},
            {{"layout", layout == Layout::yolov5 ? "yolov5" : "yolov8"}}};
  }
};

}  // namespace ortlane
