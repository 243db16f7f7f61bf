// Bad input gets an error that names the cause, and the model stays usable.

#include <fstream>

#include "platform/file.h"
#include "runtime/loader.h"
#include "support/fixture.h"
#include "support/model_writer.h"

namespace ortlane::testing {
namespace {

namespace fs = std::filesystem;

TEST_P(Contract, WrongInputsAreNamed) {
  const Subject subject = open("two_outputs");
  const Tensor x = floats({1, 8});
  const auto refused = [&](std::initializer_list<std::string_view> words, const Inputs& inputs,
                           const RunOptions& options = {}) {
    return fails(kInvalid, words, [&] { subject.model.run(inputs, options); }) &&
           fails(kInvalid, words, [&] { subject.model.submit(inputs, options); }) &&
           subject.matches({{"x", floats({1, 8})}});
  };
  EXPECT_TRUE(refused({"no input \"z\"", "\"x\""}, {{"z", x}}));
  EXPECT_TRUE(refused({"\"x\" is missing", "float32 [N,8]"}, {}));
  EXPECT_TRUE(refused({"given twice"}, {{"x", x}, {"x", x}}));
  EXPECT_TRUE(refused({"int64 [1,8]", "Convert it to float32"}, {{"x", integers({1, 8}, 1)}}));
  EXPECT_TRUE(refused({"2 dimensions"}, {{"x", floats({8})}}));
  EXPECT_TRUE(refused({"Axis 1 must have size 8"}, {{"x", floats({1, 9})}}));
  EXPECT_TRUE(refused({"sequence"}, {{"x", Value::sequence({x})}}));
  EXPECT_TRUE(refused({"no output \"z\"", "\"doubled\""}, {{"x", x}}, {.outputs = {"z"}}));
  EXPECT_TRUE(refused({"twice"}, {{"x", x}}, {.outputs = {"doubled", "doubled"}}));
  EXPECT_TRUE(
      refused({"not asked for"}, {{"x", x}}, {.outputs = {"doubled"}, .into = {{"negated", x}}}));
  EXPECT_TRUE(
      refused({"buffer is int64"}, {{"x", x}}, {.into = {{"negated", integers({1, 8}, 1)}}}));
  EXPECT_TRUE(refused({"\\x1b"}, {{"\x1b[2J", x}}));
  expect_replays(subject.model);
}

TEST_P(Contract, AFileThatIsNoModelIsNamedForWhatItIs) {
  const TemporaryFolder folder;
  const auto refused = [&](const std::string& name, std::string_view word) {
    return fails(ErrorCode::invalid_model, {name, word},
                 [&] { load(ModelSource::from_file(folder / name)); });
  };
  const std::string whole = platform::read_file(model_file("embedded"));
  write_file(folder / "cut.onnx", whole.substr(0, whole.size() / 2));
  write_file(folder / "empty.onnx", "");
  write_file(folder / "pointer.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n");
  write_file(folder / "page.onnx", "<!DOCTYPE html><title>404</title>");
  fs::create_directory(folder / "folder.onnx");
  fs::copy(model_file("external"), folder / "alone.onnx");
  EXPECT_TRUE(refused("absent.onnx", "No such file"));
  EXPECT_TRUE(refused("cut.onnx", "damaged"));
  EXPECT_TRUE(refused("empty.onnx", "it is empty"));
  EXPECT_TRUE(refused("pointer.onnx", "git lfs pull"));
  EXPECT_TRUE(refused("page.onnx", "web page"));
  EXPECT_TRUE(refused("folder.onnx", "is a folder"));
  EXPECT_TRUE(refused("alone.onnx", "external.data"));
  EXPECT_TRUE(fails(ErrorCode::unavailable, {"custom_ops", "absent.so"},
                    [&] { open("custom", {.custom_ops = {folder / "absent.so"}}); }));
}

TEST(Devices, CudaNeverFallsBackAndAutoSaysWhatItChose) {
  const auto file = model_file("affine");
  EXPECT_TRUE(fails(ErrorCode::unavailable, {}, [&] { Model::load(file, {.device = "cuda:99"}); }));
  for (const char* device : {"gpu", "cuda:", "cuda:-1", "cuda:0x"}) {
    EXPECT_TRUE(fails(kInvalid, {"\"cuda:N\""}, [&] { Model::load(file, {.device = device}); }));
  }
  const Report report = Model::load(file).report();
  EXPECT_NE(report.device_reason, "");
  EXPECT_EQ(report.provider, report.device == "cpu" ? "cpu" : "cuda");
  EXPECT_EQ(report.runtime_version, runtime_info().version);
  EXPECT_TRUE(fails(ErrorCode::unsupported, {"CPU"},
                    [&] { Model::load(file, {.device = "cpu", .graphs = Graphs::require}); }));
}

TEST_P(Contract, FixedDimensionsAreEnforced) {
  const Subject subject = open("affine", {.dimensions = {{"L", 4}}});
  EXPECT_EQ(describe(subject.model.inputs()[0]), "float32 [N,4]");
  EXPECT_TRUE(subject.matches({{"x", floats({3, 4})}}));
  EXPECT_TRUE(fails(kInvalid, {"size 4"}, [&] { subject.model.run({{"x", floats({3, 5})}}); }));
}

TEST_P(OnCuda, OrtsOwnGraphOptionMeansOurs) {
  const Subject subject = open("affine", {.provider_options = {{"enable_cuda_graph", "1"}}});
  for (int call = 0; call < 6; ++call) EXPECT_TRUE(subject.matches({{"x", floats({1, 8})}}));
  EXPECT_EQ(subject.model.report().notices.size(), 1U);
  EXPECT_TRUE(fails(kInvalid, {"provider_options", "no_such_option"},
                    [&] { open("affine", {.provider_options = {{"no_such_option", "1"}}}); }));
  EXPECT_TRUE(fails(kInvalid, {"user_compute_stream"}, [&] {
    open("affine", {.provider_options = {{"user_compute_stream", "64"}}});
  }));
}

}  // namespace
}  // namespace ortlane::testing
