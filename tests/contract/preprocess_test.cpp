// A model behind a preprocessor answers as it does to the expanded input, which is never uploaded.

#include "support/callers_stream.h"
#include "support/model_writer.h"
#include "support/packed_inputs.h"

namespace ortlane::testing {
namespace {

const Image kImagenet{{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};

/// y = op(float(x)).
std::string applies(const std::string& op, DType dtype, const Shape& shape) {
  return model_proto(node("Cast", {"x"}, "f", integer_attribute("to", 1)) + node(op, {"f"}, "y") +
                     shaped_input("x", dtype, shape) +
                     port(12, "y", op == "NonZero" ? DType::int64 : DType::float32));
}

struct Positions {
  Positions(DType dtype, std::int64_t rows)
      : masks(random_bits(DType::uint64, {rows, 112})),
        values(random_tensor(dtype, {rows, 112}, masks.values<std::uint64_t>()[3])) {
    const std::array<std::uint64_t, 3> edges{1, std::uint64_t{1} << 63U, UINT64_MAX};
    std::ranges::copy(edges, masks.values<std::uint64_t>().begin());
  }

  Inputs packed() const { return {{"x.masks", masks}, {"x.values", values}}; }
  Inputs expanded() const { return {{"x", expanded_planes(masks, values, {8, 8})}}; }

  Tensor masks;
  Tensor values;
};

class Preprocessing : public Contract {
 protected:
  Subject behind(const Preprocessor& preprocessor, const std::string& bytes,
                 Options options = {}) const {
    write_file(folder_ / "model.onnx", bytes);
    options.preprocess["x"] = preprocessor;
    return open((folder_ / "model.onnx").string(), options);
  }

 private:
  TemporaryFolder folder_;
};
INSTANTIATE_TEST_SUITE_P(, Preprocessing,
                         ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(Preprocessing, EachReplayExpandsItsOwnPlanes) {
  for (const DType dtype : kFloatTypes) {
    const auto [model, plain] = behind(BitPlanes(), applies("Neg", dtype, {-1, 112, 8, 8}));
    for (int call = 0; call < 8; ++call) {
      const Positions positions(dtype, 1 + call % 2);
      EXPECT_TRUE(same_bits(model.run(positions.packed())["y"], plain(positions.expanded())["y"]));
    }
    expect_replays(model);
  }
}

TEST_P(Preprocessing, EachReplayNormalisesItsOwnImage) {
  for (const DType dtype : kFloatTypes) {
    const auto [model, plain] = behind(kImagenet, applies("Neg", dtype, {-1, 3, -1, -1}));
    ASSERT_EQ(model.inputs().size(), 1U);
    EXPECT_EQ(describe(model.inputs()[0]), "uint8 [d0,d2,d3,3]");
    for (int call = 0; call < 5; ++call) {
      const Tensor pixels = random_bits(DType::uint8, {2, 5, 7, 3});
      EXPECT_TRUE(same_bits(model.run({{"x", pixels}})["y"],
                            plain({{"x", normalized_image(pixels, kImagenet, dtype)}})["y"]));
    }
    expect_replays(model);
  }
}

TEST_P(Preprocessing, APackedPositionUploads1120Bytes) {
  const Model model = behind(BitPlanes(), applies("Neg", DType::float16, {-1, 112, 8, 8})).model;
  for (std::uint64_t call = 1; call <= 6; ++call) {  // Eager runs, then replays.
    model.run(Positions(DType::float16, 1).packed());
    EXPECT_EQ(model.stats().bytes_uploaded, on_gpu() ? call * 1120 : 0);
  }
  expect_replays(model);
}

TEST_P(Preprocessing, AModelThatCannotBeCapturedRunsEagerly) {
  const auto [model, plain] =
      behind(BitPlanes(), applies("NonZero", DType::float32, {-1, 112, 8, 8}));
  for (int call = 0; call < 6; ++call) {
    const Positions positions(DType::float32, 1);
    EXPECT_TRUE(same(model.run(positions.packed()), plain(positions.expanded())));
  }
  if (!on_gpu()) return;
  EXPECT_TRUE(explains(model, "NonZero"));
  EXPECT_EQ(model.stats().bytes_uploaded, 6U * 1344);
}

TEST_P(Preprocessing, ThreadsGetTheirOwnAnswers) {
  const Subject subject = behind(BitPlanes(), applies("Neg", DType::float16, {-1, 112, 8, 8}));
  on_threads(4, [&](int) {
    for (int call = 0; call < 8; ++call) {
      const Positions positions(DType::float16, 1);
      EXPECT_TRUE(same(subject.model.run(positions.packed()), subject.plain(positions.expanded())));
    }
  });
}

TEST_P(Preprocessing, PixelsMayBeOnTheDeviceAlready) {
  if (!on_gpu()) GTEST_SKIP() << "It needs a GPU.";
  const auto [model, plain] = behind(kImagenet, applies("Neg", DType::float32, {-1, 3, -1, -1}));
  CallersStream stream(device());
  for (int call = 0; call < 5; ++call) {
    const Tensor pixels = random_bits(DType::uint8, {1, 4, 6, 3});
    stream.dawdle();
    EXPECT_TRUE(same(model.run({{"x", stream.upload(pixels)}}, {.stream = stream.handle()}),
                     plain({{"x", normalized_image(pixels, kImagenet, DType::float32)}})));
  }
  EXPECT_EQ(model.stats().bytes_uploaded, 0U);
}

TEST_P(Preprocessing, MistakesAreNamedAndFailAlone) {
  const std::string bytes = applies("Neg", DType::float32, {-1, 112, 8, 8});
  EXPECT_TRUE(fails(kInvalid, {"\"planes\"", "\"x\""}, [&] {
    load(ModelSource::from_bytes(bytes), {.preprocess = {{"planes", BitPlanes()}}});
  }));
  EXPECT_TRUE(fails(kInvalid, {"mean has 3 values"}, [&] { behind(kImagenet, bytes); }));

  const Subject subject = behind(BitPlanes(), bytes);
  const Positions two(DType::float32, 2);
  EXPECT_TRUE(fails(kInvalid, {"x.masks"}, [&] { subject.model.run(two.expanded()); }));
  for (int call = 0; call < 5; ++call) {
    EXPECT_TRUE(fails(kInvalid, {"x.masks", "x.values"}, [&] {
      subject.model.run({{"x.masks", two.masks}, {"x.values", floats({1, 112})}});
    }));
    EXPECT_TRUE(same(subject.model.run(two.packed()), subject.plain(two.expanded())));
  }
}

}  // namespace
}  // namespace ortlane::testing
