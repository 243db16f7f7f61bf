// The replacement for Ort::Session, made without Ort::SessionOptions.

#include <array>

#include "adapter_support.h"

namespace ortlane::adapter_test {
namespace {

TEST(Adapter, ResultsAreOwnedAndOutliveTheSession) {
  std::vector<Ort::Value> held;
  {
    const InferenceSession session(env(), model("affine"));
    std::vector<float> x(40'000);
    const Ort::Value input = over(x, {1, 40'000});
    for (int call = 0; call < 6; ++call) {
      x.back() = static_cast<float>(call);
      held.push_back(std::move(session.Run({}, &kX, &input, 1, &kY, 1).at(0)));
    }
    const bool on_gpu = !session.model().device().on_host();
    EXPECT_EQ(session.model().stats().graph_replays, on_gpu ? 4U : 0U);
    EXPECT_EQ(session.model().report().runtime_version, Ort::GetVersionString());
  }
  for (int call = 0; call < 6; ++call) EXPECT_EQ(held[call].At<float>({0, 39'999}), 2 * call + 1);
}

TEST(Adapter, WritesIntoPreallocatedOutputs) {
  const InferenceSession session(env(), model("affine"));
  std::vector<float> x(2);
  std::vector<float> y(2);
  const Ort::Value input = over(x, {1, 2});
  Ort::Value output = over(y, {1, 2});
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    x = {value, -value};
    session.Run({}, &kX, &input, 1, &kY, &output, 1);
    EXPECT_EQ(y, (std::vector{2 * value + 1, 1 - 2 * value}));
  }
}

TEST(Adapter, DescribesPortsAsOrtDoes) {
  const InferenceSession ours(env(), model("append"));
  const Ort::Session stock(env(), model("append").c_str(), {});
  Ort::AllocatorWithDefaultOptions allocator;
  EXPECT_EQ(ours.GetInputNames(), stock.GetInputNames());
  EXPECT_EQ(ours.GetOutputCount(), stock.GetOutputCount());
  EXPECT_STREQ(ours.GetOutputNameAllocated(0, allocator).get(), "present");
  const auto type = ours.GetInputTypeInfo(0);
  const auto wanted = stock.GetInputTypeInfo(0);
  EXPECT_EQ(type.GetTensorTypeAndShapeInfo().GetShape(),
            wanted.GetTensorTypeAndShapeInfo().GetShape());
  EXPECT_STREQ(type.GetTensorTypeAndShapeInfo().GetSymbolicDimensions().at(2), "P");
}

TEST(Adapter, CarriesStringsSequencesAndMaps) {
  std::vector<float> x{1, 2};
  const std::int64_t count = 2;
  std::array inputs{Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), &count, 1,
                                             ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING),
                    over(x, {2})};
  inputs[0].FillStringTensorElement("größer", 1);
  const char* const same = "same";
  const auto text = InferenceSession(env(), model("strings"))
                        .Run({}, std::array{"text", "x"}.data(), inputs.data(), 2, &same, 1);
  EXPECT_EQ(text[0].GetStringTensorElement(1), "größer");

  std::vector<Ort::Value> items;
  items.push_back(over(x, {2}));
  inputs[0] = Ort::Value::CreateSequence(items);
  const char* const more = "more";
  const auto longer = InferenceSession(env(), model("sequences"))
                          .Run({}, std::array{"items", "x"}.data(), inputs.data(), 2, &more, 1);
  EXPECT_EQ(longer[0].GetValue(1, Ort::AllocatorWithDefaultOptions()).At<float>({1}), 2);

  const char* const labelled = "labelled";
  const Ort::Value row = over(x, {1, 2});
  const auto maps = InferenceSession(env(), model("zipmap")).Run({}, &kX, &row, 1, &labelled, 1);
  Ort::AllocatorWithDefaultOptions allocator;
  EXPECT_EQ(maps[0].GetValue(0, allocator).GetValue(0, allocator).GetStringTensorElement(1), "dog");
}

TEST(Adapter, AResultOfTwoBitsKeepsItsType) {
  for (const auto dtype : {ortlane::DType::int2, ortlane::DType::uint2}) {
    const Ort::Value value = ortlane::detail::to_ort(ortlane::Tensor::empty(dtype, {4}));
    EXPECT_EQ(ortlane::detail::from_ort(value).tensor().dtype(), dtype);
  }
}

TEST(Adapter, ThrowsOrtsOwnException) {
  EXPECT_THROW(InferenceSession(env(), model("absent")), Ort::Exception);
  std::vector<float> x(2);
  const Ort::Value input = over(x, {2});
  try {
    InferenceSession(env(), model("affine")).Run({}, &kX, &input, 1, &kY, 1);
    ADD_FAILURE() << "A wrong rank was taken.";
  } catch (const Ort::Exception& error) {
    EXPECT_EQ(error.GetOrtErrorCode(), ORT_INVALID_ARGUMENT);
  }
}

TEST(Adapter, AModelThatCannotBeBatchedStaysOnOrtlane) {
  const InferenceSession session(env(), model("softmax_over_rows"), Ort::SessionOptions(),
                                 {.max_batch = 4});
  EXPECT_NE(session.model().report().text().find("Each call runs alone"), std::string::npos);
}

TEST(Adapter, TakesOrtlanesOptionsAndSaysWhatNeedsOrts) {
  const InferenceSession session(env(), model("affine"), {.max_batch = 4});
  EXPECT_EQ(session.model().report().batching.max_batch, 4);
  EXPECT_TRUE(fails_with([&] { session.GetModelMetadata(); }, "Ort::SessionOptions"));
}

/// An allocator of the program's own.
struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator{} {
    version = ORT_API_VERSION;
    Info = [](const OrtAllocator*) { return ortlane::detail::host_memory(); };
    Free = [](OrtAllocator*, void* memory) { ::operator delete(memory, std::align_val_t{64}); };
    Alloc = [](OrtAllocator* self, std::size_t bytes) {
      ++static_cast<CountingAllocator*>(self)->calls;
      return ::operator new(bytes, std::align_val_t{64});
    };
  }

  int calls = 0;
};

TEST(Adapter, LeavesTheProgramsSharedAllocatorInPlace) {
  CountingAllocator own;
  Ort::ThrowOnError(Ort::GetApi().RegisterAllocator(env(), &own));
  std::vector<float> x{1, 2};
  const Ort::Value input = over(x, {1, 2});
  EXPECT_EQ(
      InferenceSession(env(), model("affine")).Run({}, &kX, &input, 1, &kY, 1)[0].At<float>({0, 1}),
      5);
  EXPECT_EQ(own.calls, 0);

  Ort::SessionOptions sharing;
  sharing.AddConfigEntry("session.use_env_allocators", "1");
  Ort::Session(env(), model("affine").c_str(), sharing).Run({}, &kX, &input, 1, &kY, 1);
  EXPECT_GT(own.calls, 0);
  Ort::ThrowOnError(Ort::GetApi().UnregisterAllocator(env(), ortlane::detail::host_memory()));
}

}  // namespace
}  // namespace ortlane::adapter_test
