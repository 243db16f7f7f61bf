#include "kernels/resize.h"

#include <algorithm>
#include <cmath>

#include "core/storage.h"
#include "core/text.h"
#include "device/portable.h"

namespace ortlane {
namespace {

constexpr std::int64_t kMaxResizedSide = 16384;
constexpr std::int64_t kMaxFrameSide = 65535;  // As in JPEG.
constexpr std::int64_t kMaxFramePixels = std::int64_t{1} << 28U;

// clang-format off
ORTLANE_PORTABLE(kResizeText,
  using Pixels = std::int64_t;

  /// One axis of a frame, which is scaled from `source` pixels to `scaled`. The scaled frame starts
  /// at `offset` in the result, which is negative for a crop.
  struct FrameAxis {
    Pixels source;
    Pixels scaled;
    Pixels offset;
  };

  struct FramePlacement {
    FrameAxis rows;
    FrameAxis columns;
  };

  /// The size of the result, and how a frame is fitted to it.
  struct Canvas {
    Pixels height;
    Pixels width;
    bool keeps_proportions;
    bool crops;

    FramePlacement place(Pixels frame_height, Pixels frame_width) const {
      Pixels rows = height;
      Pixels columns = width;
      if (keeps_proportions) {
        const bool is_wider = frame_width * height > frame_height * width;
        if (is_wider != crops) {
          rows = divide(frame_height * width, frame_width);
        } else {
          columns = divide(frame_width * height, frame_height);
        }
      }
      return {{frame_height, rows, (height - rows) / 2},
              {frame_width, columns, (width - columns) / 2}};
    }

    /// Rounds to the nearest even, as Python's `round` does, and gives at least 1.
    static Pixels divide(Pixels dividend, Pixels divisor) {
      const Pixels down = dividend / divisor;
      const Pixels twice_rest = 2 * (dividend % divisor);
      const bool up = twice_rest > divisor || (twice_rest == divisor && down % 2 == 1);
      return up || down == 0 ? down + 1 : down;
    }
  };

  /// The source pixels of one scaled pixel, on one axis, and their weights under a triangle filter.
  struct Taps {
    Pixels first;
    int count;
    float start;  ///< The first tap's distance from the filter's centre, in units of its radius.
    float step;

    float weight(int tap) const {
      const float distance = start + static_cast<float>(tap) * step;
      return distance < 0 ? 1 + distance : 1 - distance;
    }

    /// Less than the filter's whole weight at an edge of the frame.
    float total_weight() const {
      float total = 0;
      for (int tap = 0; tap < count; ++tap) total += weight(tap);
      return total;
    }
  };

  struct Sampler {
    FrameAxis axis;
    double nearest_step;  ///< Source pixels for each scaled one. 0 for bilinear sampling.
    /// Of the filter. Positions count in units of which a source pixel has `2 * axis.scaled`, so
    /// that every pixel's centre is a whole number.
    Pixels radius;

    Taps taps(Pixels scaled) const {
      if (nearest_step > 0) {
        const auto nearest = static_cast<Pixels>(static_cast<double>(scaled) * nearest_step);
        return {nearest < axis.source ? nearest : axis.source - 1, 1, 0, 0};
      }
      const Pixels pixel = 2 * axis.scaled;
      const Pixels centre = (2 * scaled + 1) * axis.source;
      const Pixels low = centre - radius + axis.scaled;
      const Pixels first = low < 0 ? 0 : low / pixel;
      const Pixels end = (centre + radius + axis.scaled - 1) / pixel;
      return {first, static_cast<int>((end < axis.source ? end : axis.source) - first),
              static_cast<float>(first * pixel + axis.scaled - centre) / static_cast<float>(radius),
              static_cast<float>(pixel) / static_cast<float>(radius)};
    }
  };

  /// A row is one frame, and a column is one pixel of its result.
  struct ResizeFrames {
    const std::uint8_t* frames;
    std::uint8_t* resized;
    std::int32_t* sizes;  ///< May be null.
    Sampler rows;
    Sampler columns;
    std::uint32_t height;
    std::uint32_t width;
    Pixels channels;
    Pixels stored_rows;  ///< Of each frame in `frames`.
    /// If not 0, `frames` holds only the sampled rows: this many for each row of the result that
    /// shows the frame.
    Pixels packed_taps;
    std::uint8_t fill;

    void operator()(Index pixel, Index frame, auto memory) const {
      if (pixel == 0 && sizes != nullptr) {
        memory.store(sizes + 2 * frame, static_cast<std::int32_t>(rows.axis.source));
        memory.store(sizes + 2 * frame + 1, static_cast<std::int32_t>(columns.axis.source));
      }
      const Pixels result_row = static_cast<std::uint32_t>(pixel) / width;
      const Pixels row = result_row - rows.axis.offset;
      const Pixels column = static_cast<std::uint32_t>(pixel) % width - columns.axis.offset;
      std::uint8_t* to = resized + (frame * height * width + pixel) * channels;
      if (row < 0 || row >= rows.axis.scaled || column < 0 || column >= columns.axis.scaled) {
        for (Pixels channel = 0; channel < channels; ++channel) memory.store(to + channel, fill);
        return;
      }
      const Taps down = rows.taps(row);
      const Taps across = columns.taps(column);
      const Pixels shown_row = rows.axis.offset > 0 ? row : result_row;
      const Pixels first_row = packed_taps > 0 ? shown_row * packed_taps : down.first;
      const Pixels pitch = columns.axis.source * channels;
      const std::uint8_t* corner =
          frames + (frame * stored_rows + first_row) * pitch + across.first * channels;
      const float total = down.total_weight() * across.total_weight();
      for (Pixels channel = 0; channel < channels; ++channel) {
        float sum = 0;
        for (int y = 0; y < down.count; ++y) {
          const std::uint8_t* from = corner + y * pitch + channel;
          float in_row = 0;
          for (int x = 0; x < across.count; ++x) {
            in_row += across.weight(x) * static_cast<float>(memory.load(from + x * channels));
          }
          sum += down.weight(y) * in_row;
        }
        const float raised = sum / total + 0.5F;
        memory.store(to + channel, static_cast<std::uint8_t>(raised < 255 ? raised : 255));
      }
    }
  };

  /// A row is one frame.
  struct FindTransforms {
    const std::int32_t* sizes;
    float* scales;
    float* offsets;
    Canvas canvas;

    void operator()(Index, Index frame, auto memory) const {
      // The runs that check a graph give sizes of 0.
      const std::int32_t height = memory.load(sizes + 2 * frame);
      const std::int32_t width = memory.load(sizes + 2 * frame + 1);
      const FramePlacement placement = canvas.place(height < 1 ? 1 : height, width < 1 ? 1 : width);
      write(placement.columns, 2 * frame, memory);
      write(placement.rows, 2 * frame + 1, memory);
    }

    void write(const FrameAxis& axis, Index at, auto memory) const {
      memory.store(scales + at, static_cast<float>(axis.scaled) / static_cast<float>(axis.source));
      memory.store(offsets + at, static_cast<float>(axis.offset));
    }
  };
)
// clang-format on

Canvas canvas_of(const ResizeSettings& settings) {
  return {settings.height, settings.width, settings.fit != Image::Fit::stretch,
          settings.fit == Image::Fit::crop};
}

Sampler sampler_for(const ResizeSettings& settings, const FrameAxis& axis) {
  // OpenCV takes this reciprocal, whose rounding decides between two pixels at their border.
  const double step = 1 / (static_cast<double>(axis.scaled) / static_cast<double>(axis.source));
  return {axis, settings.sampling == Image::Sampling::nearest ? step : 0,
          2 * (settings.antialias ? std::max(axis.source, axis.scaled) : axis.scaled)};
}

/// The shapes of the stage's outputs.
std::vector<Shape> check_frames(const ResizeSettings& settings, const std::string& name,
                                const Shape& frames) {
  const std::int64_t height = frames[1];
  const std::int64_t width = frames[2];
  if (height == 0 || width == 0 || frames[3] == 0) {
    fail(kInvalid, "Input {} is {}, so its frames have no pixels.", quote(name), describe(frames));
  }
  if (std::max(height, width) > kMaxFrameSide || height * width > kMaxFramePixels) {
    fail(kInvalid,
         "Input {} is {}, but a frame may have at most {} pixels on a side, and {} in all. Shrink "
         "it, or cut it into tiles.",
         quote(name), describe(frames), kMaxFrameSide, kMaxFramePixels);
  }
  return {{frames[0], settings.height, settings.width, frames[3]}, {frames[0], 2}};
}

/// The arguments for whole frames, without the addresses of the results.
ResizeFrames resize_arguments(const ResizeSettings& settings, const TensorView& frames) {
  const Shape& shape = frames.shape();
  const FramePlacement placement = canvas_of(settings).place(shape[1], shape[2]);
  return {.frames = static_cast<const std::uint8_t*>(frames.data()),
          .resized = nullptr,
          .sizes = nullptr,
          .rows = sampler_for(settings, placement.rows),
          .columns = sampler_for(settings, placement.columns),
          .height = static_cast<std::uint32_t>(settings.height),
          .width = static_cast<std::uint32_t>(settings.width),
          .channels = shape[3],
          .stored_rows = shape[1],
          .packed_taps = 0,
          .fill = settings.fill};
}

Grid resize_grid(const ResizeSettings& settings, const TensorView& frames) {
  return {static_cast<Index>(settings.height * settings.width),
          static_cast<Index>(frames.shape()[0])};
}

/// The parts of host frames to upload. If the sampled rows are fewer than all, it chooses those,
/// and tells `body`. Shrinking 1080 rows to 360 samples one in three.
std::vector<ByteRange> ranges_to_upload(const TensorView& frames, ResizeFrames& body) {
  const FrameAxis& axis = body.rows.axis;
  const Pixels first_shown = std::max<Pixels>(-axis.offset, 0);
  std::vector<Taps> shown;
  Pixels most_taps = 0;
  for (Pixels row = 0; row < std::min<Pixels>(axis.scaled, body.height); ++row) {
    shown.push_back(body.rows.taps(first_shown + row));
    most_taps = std::max<Pixels>(most_taps, shown.back().count);
  }
  if (most_taps * std::ssize(shown) >= axis.source) return {{frames.data(), frames.size_bytes()}};
  body.packed_taps = most_taps;
  body.stored_rows = most_taps * std::ssize(shown);
  const Pixels pitch = body.columns.axis.source * body.channels;
  std::vector<ByteRange> ranges;
  for (Pixels frame = 0; frame < frames.shape()[0]; ++frame) {
    for (const Taps& taps : shown) {
      for (Pixels tap = 0; tap < most_taps; ++tap) {
        const Pixels row = frame * axis.source + std::min(taps.first + tap, axis.source - 1);
        ranges.push_back({body.frames + row * pitch, static_cast<std::size_t>(pitch)});
      }
    }
  }
  return ranges;
}

KernelStageSpec resize_operation(const ResizeSettings& settings, const Port& pixels) {
  KernelStageSpec operation{{make_kernel<ResizeFrames>("resize", "ResizeFrames", kResizeText)}};
  std::vector<Dimension> frames = pixels.shape.value();
  frames[1] = {-1, "frame_height"};
  frames[2] = {-1, "frame_width"};
  operation.inputs = {tensor_port(pixels.name, DType::uint8, frames)};
  operation.outputs = {
      tensor_port(pixels.name + " (resized)", DType::uint8, pixels.shape),
      tensor_port(pixels.name + " (frame sizes)", DType::int32, {{frames[0], Dimension{2, {}}}})};
  operation.check = [settings, name = pixels.name](Feeds feeds) {
    return check_frames(settings, name, feeds[0].shape());
  };
  operation.compute = [settings](const KernelCall& call) {
    ResizeFrames body = resize_arguments(settings, call.feeds[0]);
    body.resized = static_cast<std::uint8_t*>(call.outputs[0]);
    body.sizes = static_cast<std::int32_t*>(call.outputs[1]);
    call.launch(0, &body, resize_grid(settings, call.feeds[0]));
  };
  return operation;
}

}  // namespace

std::optional<ResizeSettings> read_resize_settings(const ProcessorSpec& spec) {
  if (!spec.has("size")) {
    for (const char* name : {"fit", "sampling", "fill", "antialias"}) {
      if (spec.has(name)) spec.refuse(format("{} has no effect without size", name));
    }
    return std::nullopt;
  }
  const std::vector<double> size = spec.numbers("size", {});
  const auto is_side = [](double side) {
    return side >= 1 && side <= kMaxResizedSide && side == std::floor(side);
  };
  if (size.size() != 2 || !std::ranges::all_of(size, is_side)) {
    spec.refuse(format("size must be a height and a width, each from 1 to {}", kMaxResizedSide));
  }
  const ResizeSettings settings{
      .height = static_cast<std::int64_t>(size[0]),
      .width = static_cast<std::int64_t>(size[1]),
      .fit = spec.choice<Image::Fit>("fit", {"stretch", "letterbox", "crop"}),
      .sampling = spec.choice<Image::Sampling>("sampling", {"bilinear", "nearest"}),
      .fill = static_cast<std::uint8_t>(spec.whole_number("fill", Image().fill, 0, UINT8_MAX)),
      .antialias = spec.flag("antialias")};
  if (settings.antialias && settings.sampling == Image::Sampling::nearest) {
    spec.refuse("antialias needs bilinear sampling");
  }
  return settings;
}

ResizeStage::ResizeStage(const ResizeSettings& settings, const Port& pixels, Device* device)
    : KernelStage(resize_operation(settings, pixels), device), settings_(settings) {}

std::vector<Tensor> ResizeStage::resize_now(const Input& frames, std::optional<StreamHandle> stream,
                                            const TensorCopier& copier) const {
  const TensorView& given = frames.tensor();
  const std::vector<Shape> shapes = check_frames(settings_, frames.name(), given.shape());
  const Tensor resized = copier.allocate(DType::uint8, shapes[0], device() != nullptr);
  const Tensor sizes = Tensor::empty(DType::int32, shapes[1]);
  for (std::size_t at = 0; at < sizes.size(); ++at) {
    sizes.values<std::int32_t>()[at] = static_cast<std::int32_t>(given.shape()[1 + at % 2]);
  }
  if (resized.size() == 0) return {resized, sizes};

  ResizeFrames body = resize_arguments(settings_, given);
  body.resized = static_cast<std::uint8_t*>(resized.data());
  const auto launch_on = [&](const void* from, StreamHandle on) {
    body.frames = static_cast<const std::uint8_t*>(from);
    launch(0, &body, resize_grid(settings_, given), on);
  };
  copier.refuse_capturing(stream);
  const Request reading{.feeds = {&frames}, .fetches = {}, .stream = stream};
  TensorCopier::CopyBatch copies(copier, reading);
  if (device() == nullptr) {
    const TensorView on_host = is_on_device(&frames) ? copies.copy_of(given, false).view() : given;
    copies.finish();
    launch_on(on_host.data(), nullptr);
  } else if (is_on_device(&frames) && stream) {
    launch_on(given.data(), gather_on_callers_stream(reading));
    resized.storage()->written_on(*stream);
  } else {
    const Storage* storage = storage_of(frames);
    const void* from = given.data();
    if (storage != nullptr && storage->pinned()) {
      from = copies.copy_of(given, true).data();
    } else if (!is_on_device(&frames)) {
      from = copies.upload(ranges_to_upload(given, body)).data();
    }
    launch_on(from, copies.stream());
    copies.finish();
  }
  return {resized, sizes};
}

std::shared_ptr<Stage> frame_transform_stage(const ResizeSettings& settings, const Stage& resize) {
  const std::string& name = resize.signature().inputs[0].name;
  const Port& sizes = resize.signature().outputs[1];
  KernelStageSpec operation{
      {make_kernel<FindTransforms>("frame_transforms", "FindTransforms", kResizeText)}};
  operation.inputs = {sizes};
  operation.outputs = {tensor_port(name + ".scale", DType::float32, sizes.shape),
                       tensor_port(name + ".offset", DType::float32, sizes.shape)};
  operation.check = [](Feeds feeds) { return std::vector(2, feeds[0].shape()); };
  operation.compute = [canvas = canvas_of(settings)](const KernelCall& call) {
    const FindTransforms body{static_cast<const std::int32_t*>(call.feeds[0].data()),
                              static_cast<float*>(call.outputs[0]),
                              static_cast<float*>(call.outputs[1]), canvas};
    call.launch(0, &body, {1, static_cast<Index>(call.feeds[0].shape()[0])});
  };
  return std::make_shared<KernelStage>(std::move(operation), resize.device());
}

}  // namespace ortlane
