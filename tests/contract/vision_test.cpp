// Frames of any size become boxes in one graph. Each device gives the bits of the host's kernels,
// which tests/python/test_vision.py compares with OpenCV, Pillow and NonMaxSuppression.

#include "kernels/boxes.h"
#include "kernels/resize.h"
#include "support/callers_stream.h"
#include "support/compiling.h"
#include "support/model_writer.h"
#include "support/packed_inputs.h"

namespace ortlane::testing {
namespace {

const Image kLetterbox{.size = {12, 16}, .fit = Image::Fit::letterbox};
const std::vector<Shape> kFrameShapes{{1, 90, 160, 3}, {1, 5, 7, 3}, {1, 61, 13, 3},
                                      {1, 12, 16, 3},  {1, 1, 1, 3}, {1, 50, 70, 3}};

Tensor frames_of(const Shape& shape) { return random_bits(DType::uint8, shape); }

std::vector<Value> run_on_host(Stage& stage, const std::vector<Value>& feeds) {
  Inputs inputs;
  for (const Value& feed : feeds) {
    inputs.emplace_back(stage.signature().inputs[inputs.size()].name, feed);
  }
  return stage.run(check_request(stage.signature(), Location::cpu(), inputs, {}));
}

/// What the host makes of whole frames.
struct ResizedOnHost {
  ResizedOnHost(const Tensor& frames, const Image& image) {
    const Port pixels = tensor_port("x", DType::uint8, std::vector<Dimension>(4));
    const ResizeSettings settings = read_resize_settings({image, pixels}).value();
    ResizeStage resize(settings, pixels, nullptr);
    const auto resized = run_on_host(resize, {frames});
    planes = normalized_image(resized[0].tensor(), image, kFloat);
    transform = run_on_host(*frame_transform_stage(settings, resize), {resized[1]});
    transform.insert(transform.begin(), resized[1]);
  }

  Tensor planes;
  std::vector<Value> transform;  ///< The sizes, the scales and the offsets.
};

/// y = |x|, which is x.
std::string passes_planes() {
  return node("Abs", {"x"}, "y") + shaped_input("x", kFloat, {-1, 3, -1, -1}) + output("y");
}

AssertionResult shows(const Outputs& got, const Tensor& frames, const Image& image = kLetterbox) {
  return same_bits(got["y"], ResizedOnHost(frames, image).planes);
}

class Vision : public Contract {
 protected:
  Model resizing(const Image& image, Options options = {},
                 const std::string& graph = passes_planes()) const {
    options.preprocess["x"] = image;
    const std::string bytes = model_proto(graph);
    return load(ModelSource::from_bytes(bytes), uncompiled(options));
  }
};
INSTANTIATE_TEST_SUITE_P(, Vision, ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(Vision, FramesOfAnySizeShareOneGraph) {
  using enum Image::Fit;
  for (const Image& image :
       {kLetterbox, Image{.size = {9, 8}}, Image{.size = {7, 9}, .fit = crop},
        Image{.size = {8, 8}, .fit = crop, .antialias = true},
        Image{.size = {9, 9}, .fit = letterbox, .sampling = Image::Sampling::nearest}}) {
    const Model model = resizing(image);
    for (Shape shape : kFrameShapes) {
      shape[0] = 2;
      const Tensor frames = frames_of(shape);
      EXPECT_TRUE(shows(model.run({{"x", frames}}), frames, image)) << describe(shape);
    }
    expect_replays(model);
    EXPECT_EQ(model.stats().plans, on_gpu() ? 1U : 0U);
  }
}

TEST_P(Vision, FramesOfDifferentSizesShareABatch) {
  const Model model = resizing(kLetterbox, {.max_batch = 6, .max_delay = std::chrono::minutes(1)});
  for (std::uint64_t round = 1; round <= 4; ++round) {
    std::vector<Tensor> frames;
    std::vector<Future> futures;
    for (const Shape& shape : kFrameShapes) {
      const Tensor reused = Tensor::copy_of(frames.emplace_back(frames_of(shape)).view());
      futures.push_back(model.submit({{"x", reused}}));
      std::ranges::fill(reused.values<std::uint8_t>(), 0);
    }
    for (std::size_t at = 0; at < frames.size(); ++at) {
      EXPECT_TRUE(shows(futures[at].get(), frames[at]));
    }
    EXPECT_EQ(model.stats().batches, round);
  }
  expect_replays(model);
}

TEST_P(Vision, TheIdleBuffersOfOtherSizesMakeRoomForAFrame) {
  if (GetParam() != Target::simulated)
    GTEST_SKIP() << "The limit is sized for the simulated device.";
  const Image image{.size = {2, 8}};
  const Model model = resizing(image, {.memory_limit = std::size_t{12} << 20U});
  for (std::int64_t rows = 2; rows <= 20; rows += 2) {
    const Tensor frames = zero_tensor(DType::uint8, {rows, 2, 60000, 3});
    EXPECT_NO_THROW(model.run({{"x", frames}})) << rows;
  }
}

TEST_P(Vision, OnlyTheSampledRowsAreUploaded) {
  const Model model = resizing({.size = {36, 64}});
  const Tensor frame = frames_of({1, 108, 192, 3});
  model.run({{"x", frame}});
  EXPECT_LE(model.stats().bytes_uploaded, frame.size_bytes() / 3 + 8);
}

TEST_P(Vision, AFrameMayBeLargerThanThePinnedMemoryThatCarriesIt) {
  const Image image{.size = {100, 8}};
  const Tensor frame = Tensor::empty(DType::uint8, {1, 100, 60000, 3});
  const auto bytes = frame.values<std::uint8_t>();
  for (std::size_t at = 0; at < bytes.size(); at += 1000) {
    std::memset(&bytes[at], static_cast<int>(at / 1000 % 251), 1000);
  }
  EXPECT_TRUE(shows(resizing(image).run({{"x", frame}}), frame, image));
}

TEST_P(Vision, FramesMayBeSubmittedOrInASlot) {
  const Model model = resizing(kLetterbox, {.verify = 1});
  model.warm_up_shapes({{"x", {1, 4, 4, 3}}});
  for (const Shape& shape : kFrameShapes) {
    const Tensor frame = frames_of(shape);
    const Slot slot = model.slot({{"x", shape}});
    std::ranges::copy(frame.values<std::uint8_t>(), slot.input("x").values<std::uint8_t>().begin());
    EXPECT_TRUE(shows(slot.run(), frame));
    EXPECT_TRUE(shows(model.submit({{"x", frame}}).get(), frame));
  }
  EXPECT_EQ(model.stats().verified_requests, 2 * kFrameShapes.size());
  EXPECT_EQ(model.stats().differing_requests, 0U);
  if (on_gpu()) {
    EXPECT_EQ(model.stats().eager_runs, 0U);
  }
}

TEST_P(Vision, FramesOnTheDeviceAreReadInTheirStreamsOrder) {
  if (!on_gpu()) GTEST_SKIP() << "It needs a GPU.";
  for (const std::int64_t max_batch : {0, 4}) {
    const Model model = resizing(kLetterbox, {.max_batch = max_batch});
    CallersStream stream(device());
    std::vector<std::pair<Tensor, Tensor>> calls;
    for (const Shape& shape : kFrameShapes) {
      for (const bool on_device : {true, false}) {
        const Tensor frame = frames_of(shape);
        stream.dawdle();
        const Tensor given = on_device ? stream.upload(frame) : frame;
        const Outputs got =
            model.run({{"x", given}}, {.keep_on_device = true, .stream = stream.handle()});
        if (on_device) stream.write(given, frames_of(shape));
        calls.emplace_back(frame, stream.read(got["y"]));
      }
    }
    const Tensor last = frames_of(kFrameShapes[0]);
    const Tensor uploaded = stream.upload(last);
    stream.synchronize();
    EXPECT_TRUE(shows(model.run({{"x", uploaded}}), last));
    for (const auto& [frame, planes] : calls) {
      EXPECT_TRUE(same_bits(planes, ResizedOnHost(frame, kLetterbox).planes));
    }
    expect_replays(model);
  }
}

TEST_P(Vision, ASequenceResizesInsideItsGraph) {
  const Model model = resizing(
      kLetterbox, {.state = {{"s", "t"}}},
      passes_planes() + node("Neg", {"s"}, "t") + shaped_input("s", kFloat, {1, 2}) + output("t"));
  const Sequence sequence = model.sequence();
  for (int step = 0; step < 8; ++step) {
    const Tensor frame = frames_of(kFrameShapes[step % 2]);
    EXPECT_TRUE(shows(sequence.run({{"x", frame}}), frame));
  }
  expect_replays(model);
}

TEST_P(Vision, BoxesComeFromTheSameGraphAndOnlyTheyAreDownloaded) {
  const Boxes boxes{.score_threshold = 0.1, .iou_threshold = 0.2, .max_detections = 100};
  const Model model = resizing(kLetterbox, {.postprocess = {{"q", boxes}}},
                               node("Abs", {"p"}, "q") + shaped_input("p", kFloat, {-1, 9, -1}) +
                                   shaped_input("x", kFloat, {-1, 3, -1, -1}) + output("q"));
  const auto on_host = boxes_stage({boxes, tensor_port("q", kFloat, std::nullopt)}, true, nullptr);
  for (const Shape& shape : kFrameShapes) {
    const Tensor frame = frames_of(shape);
    const Tensor predictions = floats({1, 9, 300});
    const auto values = predictions.values<float>();
    for (std::size_t at = 0; at < values.size(); ++at) {
      values[at] = std::abs(values[at]) * (at < 4 * 300 ? 8.0F : 1.0F);
    }
    std::vector<Value> feeds = ResizedOnHost(frame, kLetterbox).transform;
    feeds.insert(feeds.begin(), predictions);
    const std::vector<Value> wanted = run_on_host(*on_host, feeds);
    ASSERT_GT(wanted[3].tensor().values<std::int32_t>()[0], 64);

    const Outputs got = model.run({{"x", frame}, {"p", predictions}});
    ASSERT_EQ(got.size(), wanted.size());
    auto next = wanted.begin();
    for (const auto& [name, value] : got) {
      EXPECT_TRUE(same_bits(value.tensor(), (next++)->tensor())) << name;
    }
  }
  expect_replays(model);
  EXPECT_EQ(model.stats().batches, kFrameShapes.size());
  EXPECT_EQ(model.stats().bytes_downloaded, on_gpu() ? kFrameShapes.size() * (100 * 24 + 4) : 0);
}

class CompiledVision : public WithCompiler {};
INSTANTIATE_TEST_SUITE_P(, CompiledVision, ::testing::Values(Target::simulated, Target::cuda),
                         target_name);

TEST_P(CompiledVision, TheModelBetweenFramesAndBoxesIsCompiled) {
  const std::string bytes = model_proto(passes_planes() + node("Abs", {"p"}, "q") +
                                        shaped_input("p", kFloat, {-1, 6, 40}) + output("q"));
  const Options options{.lanes = 1,
                        .preprocess = {{"x", kLetterbox}},
                        .postprocess = {{"q", Boxes{.max_detections = 50}}}};
  const Model model = load(ModelSource::from_bytes(bytes), options);
  const Model captured = load(ModelSource::from_bytes(bytes), uncompiled(options));
  model.warm_up({{"x", frames_of({1, 4, 4, 3})}, {"p", floats({1, 6, 40})}});
  EXPECT_TRUE(all_compiled(model, 1));
  for (const Shape& shape : kFrameShapes) {
    const Inputs inputs{{"x", frames_of(shape)}, {"p", floats({1, 6, 40})}};
    const Outputs got = model.run(inputs);
    EXPECT_GT(got["q.count"].values<std::int32_t>()[0], 0);
    EXPECT_TRUE(same(got, captured.run(inputs)));
  }
  EXPECT_EQ(model.stats().eager_runs, 0U);
}

}  // namespace
}  // namespace ortlane::testing
