// Whatever happens to a model's files, a load gives one version of the model or an error.

#ifndef _WIN32
#include <sys/inotify.h>
#endif

#include <array>
#include <csignal>

#include "core/text.h"
#include "platform/file.h"
#include "platform/memory.h"
#include "support/fixture.h"
#include "support/mapped_writer.h"
#include "support/model_writer.h"

namespace ortlane::testing {
namespace {

namespace fs = std::filesystem;

/// y = x - a + b, with a folded, so that a and b are read at different times.
class ChangingFiles : public Contract {
 protected:
  static constexpr std::int64_t kElements = 50'000;

  static std::string filled(float value) {
    return bytes_of(tensor_of(std::vector(kElements, value)));
  }
  /// The first version adds 1, and the second 10. A mixture adds something else.
  static std::string data_of(bool second) {
    return second ? filled(10) + filled(20) : filled(1) + filled(2);
  }

  static std::string model_with(const std::string& a, const std::string& b,
                                const std::string& more = {}) {
    return model_proto(node("Neg", {"a"}, "n") + node("Add", {"x", "n"}, "t") +
                       node("Add", {"t", "b"}, "y") + more +
                       initializer("a", kFloat, {kElements}, a) +
                       initializer("b", kFloat, {kElements}, b) + input("x") + output("y"));
  }
  static std::string embedded_model(bool second) {
    const std::string data = data_of(second);
    return model_with(bytes_field(9, data.substr(0, 4 * kElements)),
                      bytes_field(9, data.substr(4 * kElements)));
  }
  static std::string external_model(const std::string& more = {}) {
    return model_with(external({{"location", "data"}}),
                      external({{"location", "data"}, {"offset", std::to_string(4 * kElements)}}),
                      more);
  }

  static AssertionResult adds_one(const Model& model) {
    const Tensor x = floats({kElements});
    Tensor wanted = Tensor::copy_of(x.view());
    for (float& value : wanted.values<float>()) value += 1;
    return same(model.run({{"x", x}})["y"], wanted);
  }

  Model load_file(const Options& options) const {
    return load(ModelSource::from_file(folder / "model.onnx"), options);
  }

  /// Makes the change at each report of progress in turn. `restore` brings the first version back.
  void change_at_each_step(const std::function<void()>& restore,
                           const std::function<void()>& change, Options options) const {
    for (int step = 0, reports = 1; step < reports; ++step) {
      restore();
      reports = 0;
      options.progress = [&](const LoadProgress&) {
        if (reports++ == step) change();
        return true;
      };
      try {
        EXPECT_TRUE(adds_one(load_file(options))) << step;
        EXPECT_GT(reports, 0);
        EXPECT_LE(reports, step) << "The change went unnoticed.";
      } catch (const Error& failure) {
        EXPECT_NE(std::string(failure.what()).find("changed while"), std::string::npos)
            << step << ": " << failure.what();
        reports = step + 2;
      }
    }
  }

  TemporaryFolder folder;
};
INSTANTIATE_TEST_SUITE_P(, ChangingFiles,
                         ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(ChangingFiles, TruncationAtAnyStepOfALoadIsAnError) {
  SKIP_ON_WINDOWS("to truncate a file that is mapped");
  for (const bool is_external : {false, true}) {
    change_at_each_step(
        [&] {
          write_file(folder / "model.onnx", is_external ? external_model() : embedded_model(false));
          write_file(folder / "data", data_of(false));
        },
        [&] { fs::resize_file(folder / (is_external ? "data" : "model.onnx"), 0); },
        {.cache_limit = 0, .verify = 1});
  }
}

TEST_P(ChangingFiles, AWriteThatKeepsTheSizeAndTimeIsAnError) {
  write_file(folder / "model.onnx", external_model());
  change_at_each_step([&] { write_file(folder / "data", data_of(false)); },
                      [&] {
                        const auto modified = fs::last_write_time(folder / "data");
                        write_file(folder / "data", data_of(true));
                        fs::last_write_time(folder / "data", modified);
                      },
                      {.verify = 1});
}

TEST_P(ChangingFiles, AnEditThroughAMappingDuringALoadIsAnError) {
  write_file(folder / "model.onnx", external_model());
  write_file(folder / "data", data_of(false));
  const MappedWriter writer(folder / "data");
  if (!platform::File::open(folder / "data").has_writer()) GTEST_SKIP() << "It needs leases.";
  change_at_each_step([&] { writer.write(0, data_of(false)); },
                      [&] { writer.write(0, data_of(true)); }, {.verify = 1});
}

TEST_P(ChangingFiles, ALinkThatIsPointedElsewhereDuringALoadIsAnError) {
  SKIP_ON_WINDOWS("symbolic links");
  write_file(folder / "first.onnx", embedded_model(false));
  write_file(folder / "second.onnx", embedded_model(true));
  const auto point_at = [&](const char* name) {
    fs::remove(folder / "model.onnx");
    fs::create_symlink(name, folder / "model.onnx");
  };
  change_at_each_step([&] { point_at("first.onnx"); }, [&] { point_at("second.onnx"); },
                      {.verify = 1});
}

TEST_P(ChangingFiles, AllLoadsOfOneSourceAreOfOneVersion) {
  write_file(folder / "model.onnx", external_model());
  write_file(folder / "data", data_of(false));
  const auto source = ModelSource::from_file(folder / "model.onnx");
  EXPECT_TRUE(adds_one(load(source)));
  fs::permissions(folder / "data", fs::perms::owner_all);
  EXPECT_TRUE(adds_one(load(source)));
  write_file(folder / "data", data_of(true));
  EXPECT_TRUE(fails(ErrorCode::invalid_model, {"data", "changed"}, [&] { load(source); }));
}

TEST_P(ChangingFiles, TheReferenceAndOnnxRuntimesOwnLoadKeepNoFile) {
  // A second initializer of one name keeps a model from being taken apart.
  const auto host_fn = initializer("a", kFloat, {kElements}, external({{"location", "data"}}));
  for (const std::string& more : {std::string(), host_fn}) {
    write_file(folder / "model.onnx", external_model(more));
    write_file(folder / "data", data_of(false));
    const Model model = load_file({.verify = 1});
    EXPECT_EQ(model.report().weights.route == "ONNX Runtime", !more.empty());
    MappedWriter(folder / "data").write(0, data_of(true));
    EXPECT_TRUE(adds_one(model));
    fs::resize_file(folder / "data", 0);
    EXPECT_TRUE(adds_one(model));
    EXPECT_EQ(model.stats().verified_requests, 2U);
    EXPECT_EQ(model.stats().differing_requests, 0U);
  }
}

#ifndef _WIN32

TEST_P(ChangingFiles, AModelGivenAsBytesMakesNoFile) {
  const Tensor w = floats({2300, 2048});
  const std::string large =
      model_proto(node("Transpose", {"w"}, "t") + node("MatMul", {"x", "t"}, "y") +
                  initializer("w", kFloat, w.shape(), embedded(w)) + input("x") + output("y"));
  const std::string graph_alone = external_model();
  write_file(folder / "model/data", data_of(false));
  const auto nameless = platform::File::in_memory();
  nameless.append(embedded_model(false));

  fs::create_directories(folder / "watched");
  const int events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  ASSERT_GE(inotify_add_watch(events, (folder / "watched").c_str(), IN_CREATE | IN_MODIFY), 0);
  const std::string usual = fs::temp_directory_path();
  setenv("TMPDIR", (folder / "watched").c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  for (const ModelSource& source :
       {ModelSource::from_bytes(large), ModelSource::from_bytes(graph_alone, folder / "model"),
        ModelSource::from_file(format("/proc/self/fd/{}", nameless.native_handle()))}) {
    const Model model = load(source, {.cache_dir = folder / "watched"});
    EXPECT_EQ(model.report().weights.cache, on_gpu() ? "not stored" : "unused");
  }
  setenv("TMPDIR", usual.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  std::array<char, 4096> event{};
  EXPECT_EQ(read(events, event.data(), event.size()), -1);
  close(events);
}

TEST(MappingDeathTest, OnlyItsOwnBusErrorsAreCaught) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto file = platform::File::in_memory();
  file.append(std::string(100'000, 'x'));
  const platform::Mapping mapping(file, 100'000);
  const auto* other = static_cast<const volatile char*>(
      mmap(nullptr, 100'000, PROT_READ, MAP_PRIVATE, static_cast<int>(file.native_handle()), 0));
  file.resize(0);
  const std::byte past_the_end = *static_cast<const volatile std::byte*>(mapping.data() + 90'000);
  EXPECT_EQ(past_the_end, std::byte{0});
  EXPECT_TRUE(mapping.has_failed());
  EXPECT_DEATH(std::exit(0 * other[90'000]), "");  // NOLINT(concurrency-mt-unsafe)
  EXPECT_DEATH(static_cast<void>(std::raise(SIGBUS)), "");
}

#endif

}  // namespace
}  // namespace ortlane::testing
