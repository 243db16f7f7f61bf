// The edge of the C API: loading, descriptions, options, and what it does with misuse.

#include <algorithm>
#include <array>
#include <cstring>

#include "platform/file.h"
#include "support/blockade.h"
#include "support/c_handles.h"
#include "support/model_writer.h"

namespace ortlane::testing {
namespace {

using TextSettings = std::map<std::string, std::string>;

Owned<ortlane_options> on_cpu(const TextSettings& settings = {}) {
  auto options = make<ortlane_options>(ortlane_options_new);
  check(ortlane_options_set(options.get(), "device", "cpu"));
  for (const auto& [name, text] : settings) {
    check(ortlane_options_set(options.get(), name.c_str(), text.c_str()));
  }
  return options;
}

Owned<ortlane_model> c_load(const std::string& name, const TextSettings& settings = {}) {
  return make<ortlane_model>(ortlane_model_load, to_utf8(model_file(name)).c_str(),
                             on_cpu(settings).get());
}

std::span<const ortlane_port> ports(const Owned<ortlane_model>& model, ortlane_port_role role) {
  const ortlane_port* first = nullptr;
  const auto count = answer<std::size_t>(ortlane_model_ports, model.get(), role, &first);
  return {first, count};
}

TEST(CApi, PathsAreUtf8ForTheModelItsDataAndTheCache) {
  const TemporaryFolder temporary;
  const auto folder = temporary / "猫 と 🙂";
  std::filesystem::create_directory(folder);
  std::filesystem::copy(model_file("external"), folder / "모델 🚀.onnx");
  std::filesystem::copy(model_file("external.data"), folder);
  const TextSettings settings{{"cache_dir", to_utf8(folder / "缓存 🗄")},
                              {"base_dir", to_utf8(folder)}};
  const std::string bytes = platform::read_file(model_file("external"));

  const Tensor x = floats({2, 64});
  const auto wanted = c_run(c_load("external"), view_of("x", x));
  for (const auto& model : {c_load(to_utf8(folder / "모델 🚀.onnx"), settings),
                            make<ortlane_model>(ortlane_model_load_bytes, bytes.data(),
                                                bytes.size(), on_cpu(settings).get())}) {
    EXPECT_TRUE(
        same(seen(c_run(model, view_of("x", x))->items[0].info), seen(wanted->items[0].info)));
  }
  EXPECT_TRUE(fails(ErrorCode::invalid_model, {"ない 🙃"},
                    [&] { c_load(to_utf8(folder / "ない 🙃.onnx")); }));
}

TEST(CApi, ProgressCanCancelALoad) {
  const auto options = on_cpu();
  std::string heard;
  const auto cancel = [](void* context, const char* step, std::uint64_t, std::uint64_t) {
    *static_cast<std::string*>(context) = step;
    return false;
  };
  check(ortlane_options_set_progress(options.get(), cancel, &heard));
  const auto load = [&] {
    make<ortlane_model>(ortlane_model_load, to_utf8(model_file("external")).c_str(), options.get());
  };
  EXPECT_TRUE(fails(ErrorCode::cancelled, {}, load));
  EXPECT_TRUE(heard == "optimizing" || heard == "reading" || heard == "opening") << heard;
  check(ortlane_options_set_progress(options.get(), nullptr, nullptr));
  EXPECT_NO_THROW(load());
}

TEST(CApi, PortsAndMetadataAreDescribedAfterClosingToo) {
  const auto model = c_load("zipmap");
  check(ortlane_model_close(model.get()));
  const ortlane_port& x = ports(model, ORTLANE_INPUTS)[0];
  EXPECT_STREQ(x.description, "float32 [N,2]");
  ASSERT_TRUE(x.has_shape && x.rank == 2 && !x.optional);
  EXPECT_STREQ(x.shape[0].name, "N");
  EXPECT_EQ(std::pair(x.shape[0].size, x.shape[1].size), std::pair(-1L, 2L));
  const ortlane_port& labelled = ports(model, ORTLANE_OUTPUTS)[1];
  EXPECT_STREQ(labelled.type, "seq(map(string,tensor(float)))");
  EXPECT_EQ(labelled.kind, ORTLANE_KIND_SEQUENCE);
  EXPECT_EQ(labelled.key_dtype, ORTLANE_STRING);
  EXPECT_TRUE(ports(model, ORTLANE_INTERMEDIATES).empty());

  const auto* metadata = answer<const ortlane_metadata*>(ortlane_model_metadata, model.get());
  EXPECT_STREQ(metadata->producer, "ortlane tests");
  ASSERT_EQ(metadata->custom_count, 1U);
  EXPECT_STREQ(metadata->custom[0].value, "green");
  const auto overridable = c_load("overridable");
  EXPECT_STREQ(ports(overridable, ORTLANE_OVERRIDABLE_INITIALIZERS)[0].name, "gain");
}

TEST(CApi, MetadataHasItsLengths) {
  using namespace std::string_literals;
  const std::string bytes = model_proto(node("Neg", {"x"}, "y") + input("x") + output("y")) +
                            bytes_field(6, "d\0oc"s) +
                            bytes_field(14, bytes_field(1, "k\0"s) + bytes_field(2, "\0ab"s));
  ortlane_model* model = nullptr;
  check(ortlane_model_load_bytes(bytes.data(), bytes.size(), nullptr, &model));
  const auto* found = answer<const ortlane_metadata*>(ortlane_model_metadata, model);
  EXPECT_EQ(std::string(found->description, found->description_size), "d\0oc"s);
  EXPECT_EQ(std::string(found->custom[0].key, found->custom_key_sizes[0]), "k\0"s);
  EXPECT_EQ(std::string(found->custom[0].value, found->custom_value_sizes[0]), "\0ab"s);
  ortlane_model_free(model);
}

TEST(CApi, ItsListsAndNamesAreThoseOfCpp) {
  const ortlane_option_info* options = nullptr;
  ASSERT_EQ(answer<std::size_t>(ortlane_option_list, &options), option_list().size());
  for (const OptionInfo& option : option_list()) EXPECT_EQ(option.help, (options++)->help);

  const auto model = c_load("affine");
  c_run(model, view_of("x", floats({1, 8})));
  std::array<ortlane_stat, 2> stats{};
  EXPECT_EQ(answer<std::size_t>(ortlane_model_stats, model.get(), stats.data(), 1U),
            Stats{}.items().size());
  EXPECT_STREQ(stats[0].name, "requests");
  EXPECT_EQ(stats[0].value, 1U);
  EXPECT_EQ(stats[1].name, nullptr);
  EXPECT_EQ(make<char>(ortlane_model_report_text, model.get()).get(), model->model.report().text());
  EXPECT_EQ(make<char>(ortlane_model_report_json, model.get()).get(), model->model.report().json());

  for (ortlane_dtype dtype = ORTLANE_FLOAT32; dtype <= ORTLANE_INT2; ++dtype) {
    EXPECT_EQ(ortlane_dtype_parse(ortlane_dtype_name(dtype)), dtype);
  }
  EXPECT_EQ(ortlane_dtype_name(-1), nullptr);
  EXPECT_EQ(ortlane_dtype_name(ORTLANE_INT2 + 1), nullptr) << "ortlane.h lacks a type.";
  EXPECT_STREQ(ortlane_code_name(ORTLANE_QUEUE_FULL), "queue_full");
  EXPECT_EQ(ortlane_code_name(ORTLANE_RUNTIME + 1), nullptr);
  EXPECT_EQ(ortlane_float16_from_float(1.5F), 0x3E00);
  EXPECT_EQ(ortlane_float16_to_float(0xC000), -2);
  EXPECT_EQ(ortlane_bfloat16_from_float(1.5F), 0x3FC0);
  EXPECT_EQ(ortlane_bfloat16_to_float(0xC000), -2);
}

TEST(CApi, StringsKeepEveryByteAndAreNeverWrittenTo) {
  const auto model = c_load("strings");
  const std::array<ortlane_string, 2> words{{{"a\0b and more", 3}, {nullptr, 0}}};
  const Tensor x = floats({2});
  std::array inputs{view_of("text", x), view_of("x", x)};
  inputs[0].data = words.data();
  inputs[0].size_bytes = sizeof words;
  inputs[0].dtype = ORTLANE_STRING;
  const auto out =
      make<ortlane_outputs>(ortlane_model_run, model.get(), inputs.data(), 2U, nullptr);
  const auto* got = static_cast<const ortlane_string*>(out->items[0].info.data);
  EXPECT_EQ(std::string(got[0].data, got[0].size + 1), std::string("a\0b\0", 4));
  EXPECT_EQ(got[1].size, 0U);

  const ortlane_destination into{"same", out->items[0].value};
  auto options = run_options();
  options.into = &into;
  options.into_count = 1;
  EXPECT_TRUE(refused(ErrorCode::unsupported, {"in place"},
                      ortlane_model_run(model.get(), inputs.data(), 2, &options, nullptr)));
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"in place"}, [&] {
    make<ortlane_value>(ortlane_tensor_empty, ORTLANE_STRING, x.shape().data(), 1U);
  }));
}

TEST(CApi, RunOptionsOfOlderAndNewerProgramsWork) {
  const auto model = c_load("two_outputs");
  const Tensor x = floats({1, 8});
  const char* name = "doubled";
  auto options = run_options();
  options.outputs = &name;
  options.output_count = 1;
  // On the heap at its exact size, where the address sanitizer sees a read past its end.
  const auto run_with_size = [&](std::size_t size, char last_byte = 0) {
    options.size = size;
    std::vector<char> bytes(std::max(size, sizeof size));
    std::memcpy(bytes.data(), &options, std::min(bytes.size(), sizeof options));
    if (last_byte != 0) bytes.back() = last_byte;
    return c_run(model, view_of("x", x), reinterpret_cast<ortlane_run_options*>(bytes.data()))
        ->count;
  };
  EXPECT_EQ(run_with_size(offsetof(ortlane_run_options, outputs)), 2U);
  EXPECT_EQ(run_with_size(offsetof(ortlane_run_options, into)), 1U);
  EXPECT_EQ(run_with_size(sizeof options + 16), 1U);
  EXPECT_TRUE(
      fails(ErrorCode::unsupported, {"newer"}, [&] { run_with_size(sizeof options + 16, 1); }));
  for (const std::size_t size : {0, 12, 1 << 20}) {
    EXPECT_TRUE(fails(kInvalid, {"sizeof(ortlane_run_options)"}, [&] { run_with_size(size); }));
  }
}

TEST(CApi, AFullQueueAnswersToTheRunOptions) {
  const auto model = c_load("affine", {{"lanes", "1"}, {"max_queue", "1"}, {"when_full", "fail"}});
  std::size_t max_queue = 0;
  EXPECT_EQ(answer<ortlane_when_full>(ortlane_model_queue_limit, model.get(), &max_queue),
            ORTLANE_WHEN_FULL_FAIL);
  EXPECT_EQ(max_queue, 1U);
  const Tensor x = floats({1, 8});
  const auto input = view_of("x", x);
  auto options = run_options();
  const auto submit = [&] {
    return make<ortlane_future>(ortlane_model_submit, model.get(), &input, 1U, &options);
  };
  Blockade blockade(model->model, 1);

  const auto first = submit();
  EXPECT_TRUE(fails(ErrorCode::queue_full, {}, submit));
  options.when_full = ORTLANE_WHEN_FULL_OVERFLOW;
  const auto second = submit();
  options.when_full = ORTLANE_WHEN_FULL_WAIT;
  options.has_timeout = true;
  EXPECT_TRUE(fails(ErrorCode::timeout, {}, submit));
  options.has_timeout = false;
  options.interrupted = [](void*) { return true; };
  EXPECT_TRUE(fails(ErrorCode::cancelled, {}, submit));

  EXPECT_FALSE(answer<bool>(ortlane_future_wait_for, first.get(), 1000));
  EXPECT_TRUE(answer<bool>(ortlane_future_cancel, second.get()));
  blockade.lift();
  EXPECT_TRUE(refused(ErrorCode::cancelled, {}, ortlane_future_get(second.get(), nullptr)));
  EXPECT_TRUE(answer<bool>(ortlane_future_wait_for, first.get(), INT64_MAX));
}

TEST(CApi, WrongInputsAreNamedAndLeaveTheModelUsable) {
  const auto model = c_load("affine");
  const Tensor x = floats({2, 8});
  const auto refuses = [&](std::string_view words,
                           const std::function<void(ortlane_input&)>& spoil) {
    ortlane_input input = view_of("x", x);
    spoil(input);
    ortlane_outputs stale{};
    ortlane_outputs* out = &stale;
    EXPECT_TRUE(
        refused(kInvalid, {words}, ortlane_model_run(model.get(), &input, 1, nullptr, &out)));
    EXPECT_EQ(out, nullptr);
  };
  const std::array<std::int64_t, 2> negative{-2, 8};
  refuses("NULL", [](auto& input) { input.name = nullptr; });
  refuses("no input \"z\"", [](auto& input) { input.name = "z"; });
  refuses("Input \"x\"", [](auto& input) { input.data = nullptr; });
  refuses("`shape`", [](auto& input) { input.shape = nullptr; });
  refuses("negative", [&](auto& input) { input.shape = negative.data(); });
  refuses("64 bytes, but 60", [](auto& input) { input.size_bytes = 60; });
  refuses("not an element type", [](auto& input) { input.dtype = 99; });
  refuses("Convert it to float32", [](auto& input) { input.dtype = ORTLANE_INT32; });
  refuses("ORTLANE_CUDA", [](auto& input) { input.location.kind = 7; });
  refuses("is on cuda:0", [](auto& input) { input.location.kind = ORTLANE_CUDA; });
  EXPECT_EQ(c_run(model, view_of("x", x))->items[0].info.size, 16U);
}

TEST(CApi, WrongKindsAndNumbersAreErrors) {
  const auto model = c_load("affine");
  const auto tensor = handle_on(floats({2}));
  const auto none = make<ortlane_value>(ortlane_value_new_none);
  const auto list = make<ortlane_value>(ortlane_value_new_sequence, nullptr, 0U);
  const ortlane_value* nested = list.get();
  ortlane_value* out = nullptr;
  EXPECT_TRUE(refused(kInvalid, {"kind"}, ortlane_value_item(tensor.get(), 0, &out)));
  EXPECT_TRUE(refused(kInvalid, {"no item 0"}, ortlane_value_item(list.get(), 0, &out)));
  EXPECT_TRUE(refused(kInvalid, {"kind"}, ortlane_value_map_keys(list.get(), &out)));
  EXPECT_TRUE(refused(kInvalid, {"kind"}, ortlane_tensor_to_host(none.get(), &out)));
  EXPECT_TRUE(refused(kInvalid, {"tensors or maps"}, ortlane_value_new_sequence(&nested, 1, &out)));
  EXPECT_TRUE(fails(kInvalid, {"role"}, [&] { ports(model, 4); }));
  EXPECT_TRUE(fails(kInvalid, {"requests"}, [&] { c_stat(model, "request"); }));
  EXPECT_TRUE(refused(kInvalid, {"flags"}, ortlane_model_trim(model.get(), 2)));
  EXPECT_TRUE(refused(kInvalid, {"max_batch"}, ortlane_options_set(on_cpu().get(), "batch", "1")));
}

/// Calls `function` once for each pointer that is given, with NULL in its place.
template <class... Parameters>
void expect_null_checks(const char* name, ortlane_error* (*function)(Parameters...),
                        std::type_identity_t<Parameters>... arguments) {
  const auto try_without = [&]<class T>(T& argument) {
    if constexpr (std::is_pointer_v<T>) {
      const T given = std::exchange(argument, nullptr);
      if (given != nullptr) {
        EXPECT_TRUE(refused(kInvalid, {"NULL"}, function(arguments...))) << name;
      }
      argument = given;
    }
  };
  (try_without(arguments), ...);
}

#define EXPECT_NULL_CHECKS(function, ...) expect_null_checks(#function, function, __VA_ARGS__)

TEST(CApi, AnyOneNullArgumentIsAnError) {
  const auto options = on_cpu();
  const auto model = c_load("affine");
  const Tensor x = floats({1, 8});
  const auto tensor = handle_on(floats({2}));
  const ortlane_value* item = tensor.get();
  const auto input = view_of("x", x);
  const ortlane_named_shape shape{"x", input.shape, 2};
  const auto outputs = c_run(model, input);
  const auto future = make<ortlane_future>(ortlane_model_submit, model.get(), &input, 1U, nullptr);
  const auto completions = make<ortlane_completions>(ortlane_completions_new);
  ortlane_model* new_model = nullptr;
  ortlane_value* new_value = nullptr;
  ortlane_future* new_future = nullptr;
  ortlane_slot* new_slot = nullptr;
  const ortlane_port* port = nullptr;
  const ortlane_output* output = nullptr;
  ortlane_stat stat{};
  std::uint64_t number = 0;
  std::size_t count = 0;
  ortlane_when_full when_full = 0;

  EXPECT_NULL_CHECKS(ortlane_options_set, options.get(), "lanes", "1");
  EXPECT_NULL_CHECKS(ortlane_options_set_entry, options.get(), "dimensions", "N", "1");
  EXPECT_NULL_CHECKS(ortlane_options_set_constant, options.get(), "x", item);
  EXPECT_NULL_CHECKS(ortlane_model_load, "a.onnx", nullptr, &new_model);
  EXPECT_NULL_CHECKS(ortlane_model_load_bytes, "a", 1, nullptr, &new_model);
  EXPECT_NULL_CHECKS(ortlane_model_ports, model.get(), ORTLANE_INPUTS, &port, &count);
  EXPECT_NULL_CHECKS(ortlane_model_queue_limit, model.get(), &count, &when_full);
  EXPECT_NULL_CHECKS(ortlane_model_run, model.get(), &input, 1, nullptr, nullptr);
  EXPECT_NULL_CHECKS(ortlane_model_submit, model.get(), &input, 1, nullptr, &new_future);
  EXPECT_NULL_CHECKS(ortlane_model_warm_up, model.get(), &input, 1, nullptr);
  EXPECT_NULL_CHECKS(ortlane_model_slot, model.get(), &shape, 1, &new_slot);
  EXPECT_NULL_CHECKS(ortlane_model_buffer, model.get(), input.dtype, input.shape, 2, &new_value);
  EXPECT_NULL_CHECKS(ortlane_model_stats, model.get(), &stat, 1, &count);
  EXPECT_NULL_CHECKS(ortlane_model_stat, model.get(), "requests", &number);
  EXPECT_NULL_CHECKS(ortlane_outputs_find, outputs.get(), "y", &output);
  EXPECT_NULL_CHECKS(ortlane_value_new_sequence, &item, 1, &new_value);
  EXPECT_NULL_CHECKS(ortlane_value_new_map, item, item, &new_value);
  EXPECT_NULL_CHECKS(
      ortlane_future_on_done, future.get(), [](void*, const ortlane_future*) {}, nullptr);
  EXPECT_NULL_CHECKS(ortlane_future_notify, future.get(), completions.get(), 0);
  EXPECT_NULL_CHECKS(ortlane_completions_wait, completions.get(), 0, &number, 1, &count);
}

TEST(CApi, AFailedCallStillReleasesItsOwner) {
  int releases = 0;
  auto options = run_options();
  options.release = [](void* counter) { ++*static_cast<int*>(counter); };
  options.owner = &releases;
  EXPECT_TRUE(refused(kInvalid, {}, ortlane_model_run(nullptr, nullptr, 0, &options, nullptr)));
  EXPECT_TRUE(refused(kInvalid, {}, ortlane_slot_submit(nullptr, 0, &options, nullptr)));
  EXPECT_TRUE(refused(
      kInvalid, {},
      ortlane_tensor_wrap(nullptr, 0, nullptr, 0, {}, options.release, &releases, nullptr)));
  EXPECT_EQ(releases, 3);
}

}  // namespace
}  // namespace ortlane::testing
