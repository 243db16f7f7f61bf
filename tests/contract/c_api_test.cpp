// The C API, on every device. tests/vectors/run.c covers its element types.

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include "support/c_handles.h"
#include "support/callers_stream.h"

namespace ortlane::testing {
namespace {

void count_call(void* counter) { ++*static_cast<std::atomic<int>*>(counter); }

TEST_P(Contract, CResultsOutliveTheirInputsAndTheirModel) {
  std::vector<Owned<ortlane_value>> kept;
  std::vector<Outputs> wanted;
  {
    const Subject subject = open("add");
    const auto model = handle_on(subject.model);
    for (int call = 0; call < 7; ++call) {
      const Inputs inputs{{"a", floats({1, 8})}, {"b", floats({1, 8})}};
      wanted.push_back(subject.plain(inputs));
      const auto copy = [&](int index) {
        const TensorView& from = inputs[index].tensor();
        return make<ortlane_value>(ortlane_tensor_copy, from.data(), ORTLANE_FLOAT32,
                                   from.shape().data(), 2U);
      };
      auto a = copy(0);
      auto b = copy(1);
      const std::array given{sharing("b", b.get()), sharing("a", a.get())};
      auto options = run_options();
      options.keep_on_device = call % 2 == 0;
      const auto future =
          make<ortlane_future>(ortlane_model_submit, model.get(), given.data(), 2U, &options);
      a.reset();
      b.reset();
      const auto out = make<ortlane_outputs>(ortlane_future_get, future.get());
      kept.push_back(make<ortlane_value>(ortlane_value_share, out->items[0].value));
    }
    check(ortlane_model_close(model.get()));
  }
  for (std::size_t call = 0; call < kept.size(); ++call) {
    const auto y = make<ortlane_value>(ortlane_tensor_to_host, kept[call].get());
    const auto info = answer<ortlane_value_info>(ortlane_value_describe, y.get());
    EXPECT_TRUE(same(seen(info), wanted[call]["y"]));
  }
}

TEST_P(Contract, CPicksOutputsAndFillsBuffers) {
  const Subject subject = open("two_outputs");
  const auto model = handle_on(subject.model);
  const Shape shape{3, 8};
  const auto buffer =
      make<ortlane_value>(ortlane_model_buffer, model.get(), ORTLANE_FLOAT32, shape.data(), 2U);
  const auto info = answer<ortlane_value_info>(ortlane_value_describe, buffer.get());
  const char* name = "doubled";
  const ortlane_destination into{name, buffer.get()};
  auto options = run_options();
  options.outputs = &name;
  options.output_count = 1;
  options.into = &into;
  options.into_count = 1;
  const ortlane_named_shape named{"x", shape.data(), 2};
  check(ortlane_model_warm_up_shapes(model.get(), &named, 1, &options));

  for (int call = 0; call < 3; ++call) {
    const Tensor x = floats(shape);
    const auto out = c_run(model, view_of("x", x), &options);
    ASSERT_EQ(out->count, 1U);
    EXPECT_EQ(answer<const ortlane_output*>(ortlane_outputs_find, out.get(), name)->info.data,
              info.data);
    EXPECT_TRUE(same(seen(info), subject.plain({{"x", x}})[name]));
  }
  expect_replays(subject.model);
  check(ortlane_model_trim(model.get(), ORTLANE_TRIM_PLANS));
  EXPECT_EQ(c_stat(model, "plans"), 0U);
}

TEST_P(Contract, ACSlotIsFilledInPlaceAndMayGoBeforeItsRequest) {
  const Subject subject = open("affine");
  const Shape shape{4, 8};
  const ortlane_named_shape named{"x", shape.data(), 2};
  auto slot = make<ortlane_slot>(ortlane_model_slot, handle_on(subject.model).get(), &named, 1U);
  const auto* inputs = answer<const ortlane_outputs*>(ortlane_slot_inputs, slot.get());
  ASSERT_EQ(inputs->count, 1U);
  EXPECT_STREQ(inputs->items[0].name, "x");
  const auto fill = [&](std::int64_t rows) {
    const Tensor x = floats({rows, 8});
    std::ranges::copy(x.values<float>(), static_cast<float*>(inputs->items[0].info.data));
    return subject.plain({{"x", x}})["y"];
  };

  const Tensor three_rows = fill(3);
  const auto out = make<ortlane_outputs>(ortlane_slot_run, slot.get(), 3, nullptr);
  EXPECT_TRUE(same(seen(out->items[0].info), three_rows));
  const Tensor all_rows = fill(4);
  const auto future =
      make<ortlane_future>(ortlane_slot_submit, slot.get(), ORTLANE_ALL_ROWS, nullptr);
  slot.reset();
  const auto later = make<ortlane_outputs>(ortlane_future_get, future.get());
  EXPECT_TRUE(same(seen(later->items[0].info), all_rows));
}

TEST_P(OnGpu, CChainsRunsAndDownloadsOnlyTheLastResult) {
  const Subject subject = open("affine");
  const auto model = handle_on(subject.model);
  const Tensor x = floats({2, 8});
  auto options = run_options();
  options.keep_on_device = true;
  const auto first = c_run(model, view_of("x", x), &options);
  EXPECT_EQ(first->items[0].info.location.kind, ORTLANE_CUDA);
  const auto second = c_run(model, sharing("x", first->items[0].value));

  const Tensor once = subject.plain({{"x", x}})["y"];
  EXPECT_TRUE(same(seen(second->items[0].info), subject.plain({{"x", once}})["y"]));
  EXPECT_EQ(c_stat(model, "bytes_uploaded"), x.size_bytes());
  EXPECT_EQ(c_stat(model, "bytes_downloaded"), x.size_bytes());
}

TEST_P(OnGpu, CReadsAndWritesDevicePointersInAStreamsOrder) {
  const Subject subject = open("affine");
  const auto model = handle_on(subject.model);
  CallersStream stream(device());
  CallersStream other(device());
  const Tensor x = floats({2, 8});
  auto options = run_options();
  options.keep_on_device = options.has_stream = true;
  options.stream = stream.handle();

  stream.dawdle();
  const auto out = c_run(model, view_of("x", stream.upload(x)), &options);
  const auto mark = make<ortlane_mark>(ortlane_model_mark, model.get(), stream.handle());
  const ortlane_output& y = out->items[0];
  check(ortlane_tensor_use_on(y.value, other.handle()));
  const Tensor read =
      other.read(Tensor::wrap(y.info.data, DType::float32, x.shape(), device().location()));
  other.synchronize();
  EXPECT_TRUE(same(read, subject.plain({{"x", x}})["y"]));
  stream.synchronize();
  EXPECT_TRUE(answer<bool>(ortlane_mark_passed, mark.get()));
}

TEST_P(Contract, CReleasesAWrappedBufferOnceTheRequestHasLetGo) {
  std::atomic<int> releases = 0;
  const Tensor x = floats({1, 8});
  const Tensor y = floats({1, 8});
  {
    const Subject subject = open("affine");
    auto wrapped =
        make<ortlane_value>(ortlane_tensor_wrap, y.data(), ORTLANE_FLOAT32, y.shape().data(), 2U,
                            ortlane_location{}, count_call, &releases);
    const ortlane_destination into{"y", wrapped.get()};
    auto options = run_options();
    options.into = &into;
    options.into_count = 1;
    options.release = count_call;
    options.owner = &releases;
    const auto input = view_of("x", x);
    const auto future = make<ortlane_future>(ortlane_model_submit, handle_on(subject.model).get(),
                                             &input, 1U, &options);
    wrapped.reset();
    check(ortlane_future_get(future.get(), nullptr));
    EXPECT_TRUE(same(y, subject.plain({{"x", x}})["y"]));
    EXPECT_EQ(releases, 0);
  }
  EXPECT_EQ(releases, 2);
}

TEST_P(Contract, CHearsOfEveryFinishedRequestOnce) {
  constexpr int kRequests = 20;
  std::atomic<int> answered = 0;
  const auto on_done = [](void* counter, const ortlane_future* future) {
    if (answer<bool>(ortlane_future_done, future)) count_call(counter);
  };
  std::vector<std::uint64_t> tags(kRequests);
  const auto completions = make<ortlane_completions>(ortlane_completions_new);
  const auto take = [&](std::int64_t time_ns, std::size_t from, std::size_t most) {
    return answer<std::size_t>(ortlane_completions_wait, completions.get(), time_ns, &tags[from],
                               most);
  };
  {
    const auto model = handle_on(open("affine").model);
    for (std::uint64_t tag = 0; tag < kRequests; ++tag) {
      const Tensor x = floats({1, 8});
      const auto input = view_of("x", x);
      const auto future =
          make<ortlane_future>(ortlane_model_submit, model.get(), &input, 1U, nullptr);
      check(ortlane_future_on_done(future.get(), on_done, &answered));
      check(ortlane_future_notify(future.get(), completions.get(), tag));
    }
    for (std::size_t taken = 0; taken < kRequests;) {
      taken += take(-1, taken, std::min<std::size_t>(3, kRequests - taken));
    }
  }
  EXPECT_EQ(take(0, 0, 1), 0U);
  std::vector<std::uint64_t> all(kRequests);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_TRUE(std::ranges::is_permutation(tags, all));
  EXPECT_EQ(answered, kRequests);
}

TEST_P(Contract, ManyCThreadsShareOneHandle) {
  const Subject subject = open("affine");
  const auto model = handle_on(subject.model);
  on_threads(4, [&](int thread) {
    for (int call = 0; call < 20; ++call) {
      const Tensor x = floats({1 + thread, 8});
      const auto out = c_run(model, view_of("x", x));
      EXPECT_TRUE(same(seen(out->items[0].info), subject.plain({{"x", x}})["y"]));
    }
  });
  EXPECT_EQ(c_stat(model, "requests"), 80U);
}

}  // namespace
}  // namespace ortlane::testing
