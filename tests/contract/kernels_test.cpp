// Our own kernels give the same bits on every device, however their stage is called.

#include "passes/custom_ops/kernels.h"
#include "core/text.h"
#include "device/cuda/nvrtc.h"
#include "kernels/boxes.h"
#include "kernels/kernel_stage.h"
#include "kernels/preprocess.h"
#include "kernels/resize.h"
#include "platform/library_names.h"
#include "platform/process.h"
#include "runtime/cuda_libraries.h"
#include "support/callers_stream.h"
#include "support/packed_inputs.h"

namespace ortlane::testing {
namespace {

Port port_of(DType dtype, const Shape& shape) {
  std::vector<Dimension> dimensions;
  for (const auto size : shape) dimensions.push_back({size, size < 0 ? "open" : ""});
  return tensor_port("x", dtype, dimensions);
}

/// A request that owns its feeds.
struct Call {
  explicit Call(const std::vector<Tensor>& feeds, std::vector<Fetch> fetches = {{}})
      : request{{}, std::move(fetches)} {
    for (const Tensor& feed : feeds) inputs.emplace_back("", feed);
    for (const Input& input : inputs) request.feeds.push_back(&input);
  }

  Inputs inputs;
  Request request;
};

Tensor run(Stage& stage, const std::vector<Tensor>& feeds) {
  return stage.run(Call(feeds).request).at(0).tensor();
}

class Kernels : public Contract {
 protected:
  Device* where() const { return on_gpu() ? &device() : nullptr; }

  std::shared_ptr<Stage> stage(const Preprocessor& kind, DType dtype, const Shape& shape) const {
    return preprocess_stage(kind, port_of(dtype, shape), where());
  }

  /// A copy where the kernels compute.
  Tensor place(const Tensor& values) {
    if (!on_gpu()) return kept_.emplace_back(Tensor::copy_of(values.view()));
    Tensor placed = stream().upload(values);
    stream().synchronize();
    return placed;
  }

  Tensor fetch(const Tensor& placed) {
    if (!on_gpu()) return placed;
    const Tensor pinned = stream().read(placed);
    stream().synchronize();
    return Tensor::copy_of(pinned.view());
  }

  CallersStream& stream() { return stream_ ? *stream_ : stream_.emplace(device()); }

  void TearDown() override {
    stream_.reset();
    Contract::TearDown();
  }

 private:
  std::optional<CallersStream> stream_;
  std::vector<Tensor> kept_;
};
INSTANTIATE_TEST_SUITE_P(, Kernels,
                         ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(Kernels, BitPlanesPutTheValueWhereTheBitIsSet) {
  for (const DType dtype : kFloatTypes) {
    for (const Shape& plane : {Shape{8, 8}, Shape{64}}) {
      Shape declared{-1, 37};
      declared.insert(declared.end(), plane.begin(), plane.end());
      const auto planes = stage(BitPlanes(), dtype, declared);
      for (const std::int64_t rows : {0, 1, 3}) {
        const Tensor masks = random_bits(DType::uint64, {rows, 37});
        const Tensor values = random_bits(dtype, {rows, 37});
        const std::array<std::uint64_t, 4> edges{1, std::uint64_t{1} << 63U, UINT64_MAX, 0};
        if (rows > 0) std::ranges::copy(edges, masks.values<std::uint64_t>().begin());
        EXPECT_TRUE(
            same_bits(run(*planes, {masks, values}), expanded_planes(masks, values, plane)));
      }
    }
  }
  const auto one = stage(BitPlanes(), kFloat, {1, 1, 8, 8});
  const std::uint64_t h1_and_a8 = 0x0100000000000080;
  const Tensor board = run(*one, {Tensor::copy_of(TensorView(&h1_and_a8, {1, 1})),
                                  Tensor::copy_of(TensorView(std::array{5.0F}, {1, 1}))});
  for (int square = 0; square < 64; ++square) {
    EXPECT_EQ(board.values<float>()[square], square == 7 || square == 56 ? 5 : 0);
  }
}

TEST_P(Kernels, ImagesAreNormalisedExactly) {
  const Image imagenet{{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
  Image many{{}, {-0.5}};
  for (int channel = 0; channel < 35; ++channel) many.mean.push_back(channel / 35.0);
  const std::vector<std::pair<Image, Shape>> cases{
      {imagenet, {2, 5, 7, 3}},
      {imagenet, {2, 32, 40, 3}},
      {{imagenet.mean, imagenet.std, true}, {3, 4, 5, 3}},
      {{}, {1, 1, 1, 1}},
      {{{0}, {1e-6}}, {1, 16, 16, 4}},  // Past the range of float16,
      {{{0}, {1e5}}, {1, 16, 16, 2}},   // and among its subnormals.
      {many, {2, 3, 3, 35}},
      {imagenet, {0, 5, 7, 3}},
      {imagenet, {2, 0, 7, 3}}};
  for (const DType dtype : kFloatTypes) {
    for (const auto& [image, shape] : cases) {
      const Tensor pixels = random_bits(DType::uint8, shape);
      EXPECT_TRUE(same_bits(run(*stage(image, dtype, {-1, -1, -1, -1}), {pixels}),
                            normalized_image(pixels, image, dtype)))
          << to_string(dtype) << " " << describe(shape);
    }
  }
}

TEST_P(Kernels, PortsFollowTheModelsInput) {
  const auto ports = [&](const Preprocessor& kind, const Shape& shape) {
    const auto made = stage(kind, DType::float16, shape);
    std::vector<std::string> texts;
    for (const Port& port : made->signature().inputs) {
      texts.push_back(port.name + " " + describe(port));
    }
    return join(texts);
  };
  EXPECT_EQ(ports(BitPlanes(), {-1, 112, 8, 8}),
            "x.masks uint64 [open,112], x.values float16 [open,112]");
  EXPECT_EQ(ports(Image(), {-1, 3, 48, -1}), "x uint8 [open,48,open,3]");
  EXPECT_EQ(ports(Image{.mean = {1, 2}}, {1, -1, 4, 5}), "x uint8 [1,4,5,2]");
}

TEST_P(Kernels, WhatCannotBeMadeIsRefused) {
  const auto refused = [&](const Preprocessor& kind, const Shape& shape, std::string_view words,
                           DType dtype = kFloat) {
    return fails(kInvalid, {"\"x\"", words}, [&] { stage(kind, dtype, shape); });
  };
  const Shape rgb{-1, 3, 8, 8};
  EXPECT_TRUE(refused({"sound"}, rgb, "bit_planes, image"));
  EXPECT_TRUE(refused({"image", {{"scale", {1}}}}, rgb, "mean, std, bgr"));
  EXPECT_TRUE(refused({"bit_planes", {{"mean", {1}}}}, rgb, "no setting \"mean\""));
  EXPECT_TRUE(refused({"image", {{"bgr", {2}}}}, rgb, "0 or 1"));
  EXPECT_TRUE(refused(Image{.std = {1, 0, 1}}, rgb, "std must not be 0"));
  EXPECT_TRUE(refused(Image{.std = {1e-60}}, rgb, "std must not be 0"));
  EXPECT_TRUE(refused(Image{.mean = {NAN}}, rgb, "finite"));
  EXPECT_TRUE(refused(Image{.mean = {1, 2}}, rgb, "mean has 2 values"));
  EXPECT_TRUE(refused(Image{.mean = {}}, rgb, "mean has 0 values"));
  EXPECT_TRUE(refused(Image{{1, 2}, {1, 2, 3}}, {-1, -1, 8, 8}, "std has 3 values"));
  EXPECT_TRUE(refused(Image{.bgr = true}, {1, 4, 8, 8}, "3 channels"));
  EXPECT_TRUE(refused(Image(), {3, 8, 8}, "[batch,channels,height,width]"));
  EXPECT_TRUE(refused(Image(), rgb, "float16", DType::uint8));
  EXPECT_TRUE(refused(BitPlanes(), rgb, "float16", DType::float64));
  for (const Shape& shape : {Shape{}, Shape{1, 64}, Shape{1, 3, 8}, Shape{1, 3, 19, 19}}) {
    EXPECT_TRUE(refused(BitPlanes(), shape, "[batch,planes,64]"));
  }
  EXPECT_TRUE(
      fails(kInvalid, {"8 bits"}, [&] { gather_stage(port_of(DType::int4, {1, 2}), 0, where()); }));
}

TEST_P(Kernels, FeedsAreCheckedAgainstEachOther) {
  const auto planes = stage(BitPlanes(), kFloat, {-1, 3, 8, 8});
  const Tensor masks = random_bits(DType::uint64, {2, 3});
  EXPECT_TRUE(fails(kInvalid, {"x.masks", "[2,3]", "x.values", "[1,3]"},
                    [&] { run(*planes, {masks, floats({1, 3})}); }));
  EXPECT_TRUE(fails(kInvalid, {"x.values", "float32"}, [&] { run(*planes, {masks, masks}); }));
  const Tensor small = floats({1, 3, 8, 8});
  EXPECT_TRUE(fails(kInvalid, {"[2,3,8,8]"}, [&] {
    planes->run(Call({masks, floats({2, 3})}, {{.into = &small}}).request);
  }));
  if (!on_gpu()) return;
  const Tensor room = place(floats({16}));
  const Tensor odd =
      Tensor::wrap(static_cast<float*>(room.data()) + 1, DType::uint64, {2, 3}, room.location());
  EXPECT_TRUE(
      fails(kInvalid, {"x.masks", "8 bytes"}, [&] { run(*planes, {odd, floats({2, 3})}); }));
}

TEST_P(Kernels, ResultsGoWhereTheyAreAskedFor) {
  const auto image = stage(Image(), kFloat, {-1, 3, -1, -1});
  for (const bool placed : {false, true}) {
    const Tensor pixels = random_bits(DType::uint8, {2, 4, 4, 3});
    const Tensor wanted = normalized_image(pixels, {}, kFloat);
    const auto result = [&](const Fetch& to) {
      return image->run(Call({placed ? place(pixels) : pixels}, {to}).request).at(0).tensor();
    };
    EXPECT_TRUE(same_bits(result({}), wanted));
    EXPECT_TRUE(same_bits(fetch(result({.on_device = on_gpu()})), wanted));
    const Tensor on_host = floats(wanted.shape());
    result({.into = &on_host});
    EXPECT_TRUE(same_bits(on_host, wanted));

    // Too ill aligned for wide stores.
    const Tensor room = place(floats({std::ssize(wanted.values<float>()) + 1}));
    const Tensor odd =
        Tensor::wrap(static_cast<float*>(room.data()) + 1, kFloat, wanted.shape(), room.location());
    result({.into = &odd, .on_device = on_gpu()});
    EXPECT_TRUE(same_bits(fetch(odd), wanted));
  }
  on_threads(4, [&](int rows) {
    const Tensor pixels = random_bits(DType::uint8, {rows + 1, 3, 5, 3});
    EXPECT_TRUE(same_bits(run(*image, {pixels}), normalized_image(pixels, {}, kFloat)));
  });
}

/// The part of `batch` that belongs to one sequence.
Tensor slice(const Tensor& batch, int axis, std::size_t row) {
  Shape shape = batch.shape();
  const std::size_t rows = std::exchange(shape[axis], 1);
  Tensor part = Tensor::empty(batch.dtype(), shape);
  std::size_t run = bit_width(batch.dtype()) / 8;
  for (const auto size : std::span(shape).subspan(axis)) run *= size;
  for (std::size_t at = 0; at < part.size_bytes(); at += run) {
    std::memcpy(static_cast<char*>(part.data()) + at,
                static_cast<char*>(batch.data()) + at * rows + row * run, run);
  }
  return part;
}

std::uint64_t address_of(const Tensor& tensor) {
  return reinterpret_cast<std::uintptr_t>(tensor.data());
}

TEST_P(Kernels, StateIsGatheredAndScatteredOnAnyAxis) {
  const std::vector<std::tuple<DType, Shape, int>> cases{
      {kFloat, {2, 1, 128}, 1},       {kFloat, {1, 5}, 0},    {DType::uint8, {3, 1, 19}, 1},
      {DType::float16, {2, 3, 1}, 2}, {DType::int64, {1}, 0}, {DType::complex128, {2, 1, 300}, 1},
      {kFloat, {2, 1, 0}, 1}};
  for (const auto& [dtype, shape, axis] : cases) {
    SCOPED_TRACE(describe(shape));
    const Port port = tensor_port("state", dtype, std::nullopt);
    const std::array before{random_bits(dtype, shape), zero_tensor(dtype, shape),
                            random_bits(dtype, shape)};
    const Tensor last = place(before[2]);
    const Tensor first = place(before[0]);
    const Tensor addresses = tensor_of<std::uint64_t>({address_of(first), 0, address_of(last)});

    const Tensor batch = run(*gather_stage(port, axis, where()), {addresses, tensor_of(shape)});
    ASSERT_EQ(batch.shape()[axis], 3);
    for (std::size_t row = 0; row < 3; ++row) {
      EXPECT_TRUE(same_bits(slice(batch, axis, row), before.at(row)));
    }

    const Tensor next = random_bits(dtype, batch.shape());
    scatter_stage(port, axis, where())->run(Call({next, addresses, tensor_of(shape)}, {}).request);
    EXPECT_TRUE(same_bits(fetch(first), slice(next, axis, 0)));
    EXPECT_TRUE(same_bits(fetch(last), slice(next, axis, 2)));
  }
}

TEST_P(Kernels, StateOfAnotherShapeIsNotWritten) {
  const auto scatter = scatter_stage(port_of(kFloat, {2, -1, 4}), 1, where());
  const Tensor before = floats({2, 1, 4});
  const Tensor state = place(before);
  const auto write = [&](const Shape& values, const Shape& one) {
    const Tensor addresses = tensor_of<std::uint64_t>({address_of(state)});
    scatter->run(Call({floats(values), addresses, tensor_of(one)}, {}).request);
  };
  EXPECT_TRUE(fails(kInvalid, {"[2,1,4]", "[2,1,5]"}, [&] { write({2, 1, 5}, {2, 1, 4}); }));
  EXPECT_TRUE(fails(kInvalid, {"[2,2,4]"}, [&] { write({2, 2, 4}, {2, 1, 4}); }));
  EXPECT_TRUE(fails(kInvalid, {"axis 1"}, [&] { write({8}, {8}); }));
  EXPECT_TRUE(same_bits(fetch(state), before));
}

TEST_P(OnGpu, AGatherInAGraphFollowsTheAddressesOfEachReplay) {
  CallersStream stream(device());
  const Shape shape{2, 1, 8};
  const auto session =
      gather_stage(port_of(kFloat, {2, -1, 8}), 1, &device())->open_on(stream.handle());
  const Tensor addresses = stream.buffer_like(integers({1}, 1));
  const Tensor unsigned_addresses =
      Tensor::wrap(addresses.data(), DType::uint64, {1}, addresses.location());
  const Tensor batch = stream.buffer_like(floats(shape));
  device().begin_capture(stream.handle());
  session->enqueue(
      Call({unsigned_addresses, tensor_of(shape)}, {{.into = &batch, .on_device = true}}).request);
  const auto graph = device().end_capture(stream.handle());
  EXPECT_EQ(graph->contents().nodes, 1);

  for (int step = 0; step < 3; ++step) {
    const Tensor state = floats(shape);
    stream.write(addresses, tensor_of<std::uint64_t>({address_of(stream.upload(state))}));
    graph->launch(stream.handle());
    const Tensor gathered = stream.read(batch);
    stream.synchronize();
    EXPECT_TRUE(same_bits(gathered, state));
  }
}

TEST(Nvrtc, CompilesEveryKernel) {
  if (load_nvidia_library(platform::library_name(platform::KnownLibrary::nvrtc, 13)).empty()) {
    if (platform::environment("CI")) FAIL() << "NVRTC is missing. See requirements-dev.txt.";
    GTEST_SKIP() << "It needs NVRTC.";
  }
  SimDevice& device = SimDevice::create(0);
  for (const std::string& name : preprocessor_names()) {
    for (const DType dtype : kFloatTypes) {
      preprocess_stage({name}, tensor_port("x", dtype, std::nullopt), &device);
    }
  }
  gather_stage(port_of(kFloat, {1}), 0, &device);
  scatter_stage(port_of(kFloat, {1}), 0, &device);
  const auto kernels = device.loaded_kernels();
  ASSERT_GT(kernels.size(), preprocessor_names().size());

  const auto nvrtc = cuda::Nvrtc::find(13000);
  for (const Kernel& kernel : kernels) {
    EXPECT_TRUE(nvrtc.compile(kernel, 75).starts_with("\177ELF")) << kernel.name;
    const std::string ptx = nvrtc.compile(kernel, 9999);  // A GPU from the future.
    EXPECT_NE(ptx.find(".entry " + kernel.name), std::string::npos);
    EXPECT_NE(ptx.find("st.global.v4"), std::string::npos) << kernel.name << " has no wide store.";
    EXPECT_EQ(ptx.find(".local"), std::string::npos) << kernel.name << " spills to memory.";
  }
  for (const DType dtype : {DType::float32, DType::float16}) {
    using enum custom_ops::OpKind;
    const auto chain =
        custom_ops::fused_kernel({{add}, {gelu}, {divide}, {swish}, {clip}, {tanh}}, dtype);
    for (const Kernel& kernel : {chain.kernel, custom_ops::convolve({}, dtype).kernel}) {
      EXPECT_EQ(nvrtc.compile(kernel, 9999).find(".local"), std::string::npos) << kernel.name;
    }
  }
  SimDevice& vision = SimDevice::create(0);
  const ResizeSettings settings{.height = 8, .width = 8};
  frame_transform_stage(settings,
                        ResizeStage(settings, port_of(DType::uint8, {-1, 8, 8, 3}), &vision));
  for (const DType dtype : kFloatTypes) {
    boxes_stage({Boxes(), port_of(dtype, {-1, 84, 8400})}, true, &vision);
  }
  ASSERT_EQ(vision.loaded_kernels().size(), 10U);
  for (const Kernel& kernel : vision.loaded_kernels()) {
    EXPECT_EQ(nvrtc.compile(kernel, 9999).find(".local"), std::string::npos) << kernel.name;
  }
  Kernel broken = kernels[0];
  broken.source += "nonsense";
  EXPECT_TRUE(fails(ErrorCode::unavailable, {"nonsense"}, [&] { nvrtc.compile(broken, 90); }));
  EXPECT_TRUE(fails(ErrorCode::unavailable, {"sm_20"}, [&] { nvrtc.compile(kernels[0], 20); }));
}

TEST(Nvrtc, WhenMissingNamesTheCommandThatInstallsIt) {
  if (platform::Library::loaded(platform::library_name(platform::KnownLibrary::nvrtc, 12)))
    GTEST_SKIP() << "It is not missing.";
  EXPECT_TRUE(fails(ErrorCode::unavailable, {"pip install \"nvidia-cuda-nvrtc-cu12\""},
                    [] { cuda::Nvrtc::find(12080); }));
}

}  // namespace
}  // namespace ortlane::testing
