#include "kernels/boxes.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "kernels/boxes_kernels.h"
#include "kernels/kernel_stage.h"

namespace ortlane::boxes {
namespace {

constexpr int kMaxDetections = 100000;
// Enough threads for a key each in any usual list, and few enough that idle ones cost nothing.
constexpr Index kMergeColumns = 32768;
// No detector has this many times more classes than anchors, so such an output has another layout.
constexpr std::int64_t kMaxValuesPerAnchorCount = 16;

/// In the order of `KernelStageSpec::kernels`.
enum KernelIndex : std::size_t { kClear, kCollect, kMerge, kSuppress };

Boxes read_settings(const ProcessorSpec& spec) {
  spec.allow_settings({"score_threshold", "iou_threshold", "max_detections", "best_class",
                       "across_classes", "layout"});
  const Boxes usual;
  return {
      .score_threshold = spec.number("score_threshold", usual.score_threshold, -INFINITY, INFINITY),
      .iou_threshold = spec.number("iou_threshold", usual.iou_threshold, 0, 1),
      .max_detections =
          spec.whole_number("max_detections", usual.max_detections, 1, kMaxDetections),
      .best_class = spec.flag("best_class") || spec.flag("across_classes"),
      .across_classes = spec.flag("across_classes"),
      .layout = spec.choice<Boxes::Layout>("layout", {"yolov8", "yolov5"})};
}

/// The sizes of a detector's output. One that the model leaves open is negative.
struct HeadSizes {
  HeadSizes(Boxes::Layout layout, const Shape& shape)
      : is_yolov5(layout == Boxes::Layout::yolov5),
        anchors(shape[is_yolov5 ? 1 : 2]),
        values(shape[is_yolov5 ? 2 : 1]),
        classes(values - (is_yolov5 ? 5 : 4)) {}

  bool is_yolov5;
  std::int64_t anchors;
  std::int64_t values;  ///< Of each anchor.
  std::int64_t classes;
};

void check_head(const ProcessorSpec& spec, Boxes::Layout layout, const Shape& shape) {
  const std::string wanted = layout == Boxes::Layout::yolov5
                                 ? "layout yolov5 takes [batch,anchors,5+classes]"
                                 : "layout yolov8 takes [batch,4+classes,anchors]";
  const std::string given = describe(shape);
  if (shape.size() != 3) spec.refuse(format("{}, not {}", wanted, given));
  const HeadSizes head(layout, shape);
  if (head.values < 0) return;
  if (head.classes < 1) spec.refuse(format("{}, and {} leaves no class", wanted, given));
  if (head.anchors > 0 && head.values / kMaxValuesPerAnchorCount > head.anchors) {
    spec.refuse(format("{}, and {} would be {} classes for {} anchors. Choose the other layout",
                       wanted, given, head.classes, head.anchors));
  }
  if (head.anchors > std::int64_t{INT32_MAX} / head.classes) {
    spec.refuse(format("{} has more than {} scores for an image", given, INT32_MAX));
  }
}

template <class T>
T* scratch_for(const KernelCall& call, Index count) {
  return static_cast<T*>(call.scratch(count * sizeof(T)));
}

CandidateLists sort_candidates(const KernelCall& call, CandidateLists lists, Index images) {
  Key* spare = scratch_for<Key>(call, images * lists.capacity);
  for (Index run = 1; run < lists.capacity; run *= kMergedRuns) {
    const MergeCandidates merge{lists, spare, run, std::min(lists.capacity, kMergeColumns)};
    call.launch(kMerge, &merge, {merge.columns, images});
    std::swap(lists.keys, spare);
  }
  return lists;
}

FrameTransforms transforms_in(Feeds feeds) {
  if (feeds.size() == 1) return {};
  return {static_cast<const std::int32_t*>(feeds[1].data()),
          static_cast<const float*>(feeds[2].data()), static_cast<const float*>(feeds[3].data())};
}

template <class T>
void detect(const Boxes& settings, const KernelCall& call) {
  const HeadSizes head(settings.layout, call.feeds[0].shape());
  const Index images = call.feeds[0].shape()[0];
  const Index anchors = head.anchors;
  const Index values = head.values;
  const Predictions<T> predictions{.values = static_cast<const T*>(call.feeds[0].data()),
                                   .image_stride = anchors * values,
                                   .anchor_stride = head.is_yolov5 ? values : 1,
                                   .value_stride = head.is_yolov5 ? 1 : anchors,
                                   .classes = static_cast<std::uint32_t>(head.classes),
                                   .has_objectness = head.is_yolov5};
  const Index capacity = settings.best_class ? anchors : anchors * predictions.classes;
  const CandidateLists lists{scratch_for<Key>(call, images * capacity),
                             scratch_for<std::uint32_t>(call, images), capacity};

  const ClearCandidates clear{lists.counts};
  call.launch(kClear, &clear, {1, images});
  const CollectCandidates<T> collect{
      predictions, lists, static_cast<float>(settings.score_threshold), settings.best_class};
  call.launch(kCollect, &collect, {anchors, images});

  const Index limit = settings.max_detections;
  const SuppressCandidates<T> suppress{
      .predictions = predictions,
      .lists = sort_candidates(call, lists, images),
      .kept = scratch_for<Detection>(call, images * limit),
      .outputs = {static_cast<float*>(call.outputs[0]), static_cast<float*>(call.outputs[1]),
                  static_cast<std::int32_t*>(call.outputs[2]),
                  static_cast<std::int32_t*>(call.outputs[3]), limit},
      .transforms = transforms_in(call.feeds),
      .threshold = static_cast<float>(settings.iou_threshold),
      .across_classes = settings.across_classes};
  call.launch(kSuppress, &suppress, blocks(images));
}

KernelStageSpec typed_operation(const ProcessorSpec& spec, const Boxes& settings) {
  return spec.for_target_type([&]<class T>(std::string_view type) {
    KernelStageSpec typed{
        {make_kernel<ClearCandidates>("boxes_clear", "ClearCandidates", kBoxesText),
         make_kernel<CollectCandidates<T>>("boxes_collect", format("CollectCandidates<{}>", type),
                                           kBoxesText),
         make_kernel<MergeCandidates>("boxes_merge", "MergeCandidates", kBoxesText),
         make_kernel<SuppressCandidates<T>>("boxes_suppress",
                                            format("SuppressCandidates<{}>", type), kBoxesText)}};
    typed.compute = [settings](const KernelCall& call) { detect<T>(settings, call); };
    return typed;
  });
}

KernelStageSpec operation_for(const ProcessorSpec& spec, bool maps_to_frames) {
  const Boxes settings = read_settings(spec);
  KernelStageSpec operation = typed_operation(spec, settings);
  std::vector<Dimension> declared = spec.dimensions(3);
  if (declared.empty()) declared.resize(3);  // ONNX Runtime shows an unknown rank as a scalar's.
  Shape sizes;
  for (const Dimension& dimension : declared) sizes.push_back(dimension.size);
  check_head(spec, settings.layout, sizes);

  const std::string& name = spec.target().name;
  // What an output declares need not be true, so each call's shape is checked instead.
  operation.inputs = {tensor_port(name, spec.target().dtype, std::nullopt)};
  if (maps_to_frames) {
    const std::vector pairs{Dimension{}, Dimension{2, {}}};
    operation.inputs.push_back(tensor_port("frame sizes", DType::int32, pairs));
    operation.inputs.push_back(tensor_port("scales", DType::float32, pairs));
    operation.inputs.push_back(tensor_port("offsets", DType::float32, pairs));
  }
  const Dimension& batch = declared[0];
  const Dimension limit{settings.max_detections, {}};
  operation.outputs = {
      tensor_port(name + ".boxes", DType::float32, std::vector{batch, limit, Dimension{4, {}}}),
      tensor_port(name + ".scores", DType::float32, std::vector{batch, limit}),
      tensor_port(name + ".classes", DType::int32, std::vector{batch, limit}),
      tensor_port(name + ".count", DType::int32, std::vector{batch})};
  operation.check = [spec, settings](Feeds feeds) {
    check_head(spec, settings.layout, feeds[0].shape());
    const std::int64_t images = feeds[0].shape()[0];
    if (feeds.size() > 1 && feeds[1].shape()[0] != images) {
      spec.refuse(format("it has {} rows for {} frames", images, feeds[1].shape()[0]));
    }
    const std::int64_t slots = settings.max_detections;
    return std::vector<Shape>{{images, slots, 4}, {images, slots}, {images, slots}, {images}};
  };
  return operation;
}

}  // namespace
}  // namespace ortlane::boxes

namespace ortlane {

std::shared_ptr<Stage> boxes_stage(const ProcessorSpec& spec, bool maps_to_frames, Device* device) {
  return std::make_shared<KernelStage>(boxes::operation_for(spec, maps_to_frames), device);
}

}  // namespace ortlane
