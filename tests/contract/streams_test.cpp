// Device tensors, in the order of the caller's streams. Each test runs eagerly and as a graph.

#include <algorithm>
#include <array>

#include "support/callers_stream.h"
#include "support/fixture.h"

namespace ortlane::testing {
namespace {

constexpr std::array kModes{Graphs::off, Graphs::require};

TEST_P(OnGpu, DeviceTensorsFollowTheCallersStreams) {
  for (const Graphs graphs : kModes) {
    const Subject subject = open("affine", {.graphs = graphs});
    CallersStream producer(device());
    CallersStream consumer(device());
    const Tensor x = producer.buffer_like(floats({4, 8}));
    for (int call = 0; call < 4; ++call) {
      const Tensor values = floats({4, 8});
      const Tensor later = floats({4, 8});
      producer.dawdle();
      producer.write(x, values);
      const Tensor y =
          subject.model.run({{"x", x}}, {.keep_on_device = true, .stream = producer.handle()})["y"];
      producer.write(x, later);  // The input must have been read by then.
      ASSERT_EQ(y.location(), device().location());
      y.use_on(consumer.handle());
      const Tensor seen = consumer.read(y);
      consumer.synchronize();
      EXPECT_TRUE(same(seen, subject.plain({{"x", values}})["y"]));
    }
    EXPECT_EQ(subject.model.stats().bytes_uploaded + subject.model.stats().bytes_downloaded, 0U);
  }
}

TEST_P(OnGpu, SubmitReadsDeviceInputsInStreamOrder) {
  for (const Graphs graphs : kModes) {
    const Subject subject = open("affine", {.graphs = graphs});
    CallersStream stream(device());
    const Tensor x = stream.buffer_like(floats({4, 8}));
    std::vector<std::pair<Tensor, Future>> calls;
    for (int call = 0; call < 4; ++call) {
      const Tensor values = floats({4, 8});
      stream.dawdle();
      stream.write(x, values);
      calls.emplace_back(values, subject.model.submit({{"x", x}}, {.stream = stream.handle()}));
    }
    for (const auto& [values, future] : calls) {
      EXPECT_TRUE(same(future.get(), subject.plain({{"x", values}})));
    }
  }
}

TEST_P(OnGpu, WithoutAStreamADeviceInputIsReadBeforeReturn) {
  for (const Graphs graphs : kModes) {
    const Subject subject = open("affine", {.graphs = graphs});
    CallersStream stream(device());
    for (int call = 0; call < 4; ++call) {
      const Tensor values = floats({4, 8});
      const Tensor x = stream.upload(values);
      stream.synchronize();
      const Outputs results = subject.model.run({{"x", x.view()}}, {.keep_on_device = true});
      const Future future = subject.model.submit({{"x", x.view()}});
      stream.write(x, floats({4, 8}));
      stream.synchronize();
      EXPECT_TRUE(same(results, subject.plain({{"x", values}})));
      EXPECT_TRUE(same(future.get(), subject.plain({{"x", values}})));
    }
  }
}

TEST_P(OnGpu, ADeviceBufferIsWrittenInStreamOrder) {
  for (const Graphs graphs : kModes) {
    const Subject subject = open("affine", {.graphs = graphs});
    CallersStream stream(device());
    const Tensor y = stream.buffer_like(floats({4, 8}));
    std::vector<std::pair<Inputs, Tensor>> calls;
    for (int call = 0; call < 12; ++call) {
      const Inputs inputs{{"x", floats({4, 8})}};
      subject.model.run(inputs, {.into = {{"y", y}}, .stream = stream.handle()});
      calls.emplace_back(inputs, stream.read(y));
      stream.dawdle();  // The next run must not overwrite y before this read.
      calls.emplace_back(inputs, stream.read(y));
    }
    stream.synchronize();
    for (const auto& [inputs, seen] : calls) EXPECT_TRUE(same(seen, subject.plain(inputs)["y"]));
  }
}

TEST_P(OnGpu, AReleasedResultIsNotReusedUnderItsReader) {
  for (const Graphs graphs : kModes) {
    const Subject subject = open("affine", {.graphs = graphs});
    CallersStream reader(device());
    std::vector<std::pair<Inputs, Tensor>> calls;
    for (int call = 0; call < 6; ++call) {
      const Inputs inputs{{"x", floats({4, 8})}};
      const Tensor y = subject.model.run(inputs, {.keep_on_device = true})["y"];
      y.use_on(reader.handle());
      reader.dawdle();
      calls.emplace_back(inputs, reader.read(y));
    }
    subject.model.trim();
    reader.synchronize();
    for (const auto& [inputs, seen] : calls) EXPECT_TRUE(same(seen, subject.plain(inputs)["y"]));
  }
}

TEST_P(OnGpu, ResultsFeedTheNextRunWithoutTheHostWaiting) {
  for (const Graphs graphs : kModes) {
    const Subject first = open("affine", {.graphs = graphs});
    const Subject second = open("affine", {.graphs = graphs});
    CallersStream one(device());
    CallersStream other(device());
    std::vector<std::pair<Tensor, Tensor>> chains;
    for (const int length : {8, 8, 8, 600'000, 600'000}) {
      const Tensor x = floats({1, length});
      const Tensor wanted = first.plain({{"x", first.plain({{"x", x}})["y"]}})["y"];
      const Tensor y =
          first.model.run({{"x", x}}, {.keep_on_device = true, .stream = one.handle()})["y"];
      std::ranges::fill(x.values<float>(), 0.0F);
      chains.emplace_back(
          second.model.run({{"x", y}}, {.keep_on_device = true, .stream = other.handle()})["y"],
          wanted);
    }
    second.model.close();
    for (const auto& [ours, wanted] : chains) EXPECT_TRUE(same(ours, wanted));
  }
}

TEST_P(OnGpu, ACallInsideTheCallersCaptureIsRefused) {
  const Subject subject = open("affine");
  const Stream stream(device());
  device().begin_capture(stream.handle());
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"being captured"}, [&] {
    subject.model.run({{"x", floats({1, 8})}}, {.stream = stream.handle()});
  }));
  EXPECT_NE(device().end_capture(stream.handle()), nullptr);
  EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
}

TEST_P(Contract, ATensorOnAnotherDeviceIsRefused) {
  const Subject subject = open("affine");
  const Tensor x = floats({1, 8});
  const Tensor elsewhere =
      Tensor::wrap(x.data(), x.dtype(), x.shape(), Location::cuda(on_gpu() ? 1 : 0));
  const std::string where = to_string(elsewhere.location());
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"\"x\"", where},
                    [&] { subject.model.run({{"x", elsewhere}}); }));
  EXPECT_TRUE(fails(ErrorCode::invalid_argument, {"\"y\"", where},
                    [&] { subject.model.run({{"x", x}}, {.into = {{"y", elsewhere}}}); }));
}

}  // namespace
}  // namespace ortlane::testing
