#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "exec/tensor_copier.h"
#include "kernels/kernel_stage.h"
#include "kernels/processor_spec.h"

namespace ortlane {

/// How an `Image` resizes its frames.
struct ResizeSettings {
  std::int64_t height = 0;
  std::int64_t width = 0;
  Image::Fit fit = Image::Fit::stretch;
  Image::Sampling sampling = Image::Sampling::bilinear;
  std::uint8_t fill = 0;
  bool antialias = false;
};

/// Empty unless the preprocessor has a size.
std::optional<ResizeSettings> read_resize_settings(const ProcessorSpec& spec);

/// Takes frames, uint8 [batch, any height, any width, channels]. Gives them resized, and then each
/// frame's own height and width, int32 [batch, 2].
class ResizeStage final : public KernelStage {
 public:
  /// `pixels` is the port that takes the resized frames.
  ResizeStage(const ResizeSettings& settings, const Port& pixels, Device* device);

  /// The stage's outputs for `frames`, outside any graph. Of frames on the host, only the rows that
  /// are sampled are uploaded. The results are complete, unless the frames are on the device and
  /// there is a stream: then the work is queued there. A stage on a device must be on the copier's.
  std::vector<Tensor> resize_now(const Input& frames, std::optional<StreamHandle> stream,
                                 const TensorCopier& copier) const;

 private:
  ResizeSettings settings_;
};

/// Takes the frames' sizes, as `resize` gives them. Gives `NAME.scale` and `NAME.offset`, float32
/// [batch, 2] as x and y: a point of a frame lies at `point * scale + offset` in the model's input.
std::shared_ptr<Stage> frame_transform_stage(const ResizeSettings& settings, const Stage& resize);

}  // namespace ortlane
