// Weights arrive whole from wherever a model keeps them, and bad ones are named.

#include <algorithm>

#include "core/text.h"
#include "platform/file.h"
#include "platform/process.h"
#include "support/fixture.h"
#include "support/model_writer.h"

namespace ortlane::testing {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kLength = 1000;

/// y = x + w, with these fields for the elements of w.
std::string adding(const std::string& data_fields, const Shape& shape = {kLength}) {
  return model_proto(node("Add", {"x", "w"}, "y") + initializer("w", kFloat, shape, data_fields) +
                     input("x") + output("y"));
}

Tensor sum(const std::vector<Tensor>& terms) {
  Tensor total = zero_tensor(kFloat, terms.front().shape());
  for (const Tensor& term : terms) {
    const auto values = total.values<float>();
    std::ranges::transform(values, term.values<float>(), values.begin(), std::plus{});
  }
  return total;
}

class Weights : public Contract {
 protected:
  Model load_file(const std::string& name, const Options& options = {}) const {
    Model model = load(ModelSource::from_file(folder / name), options);
    // Otherwise ONNX Runtime's loader has passed the test for ours.
    EXPECT_EQ(model.report().notices, std::vector<std::string>());
    return model;
  }

  static AssertionResult adds(const Model& model, std::vector<Tensor> terms, Inputs more = {}) {
    const Tensor x = terms.emplace_back(floats(terms.front().shape()));
    more.emplace_back("x", x);
    return same(model.run(more)["y"], sum(terms));
  }

  AssertionResult refused(const std::string& model,
                          std::initializer_list<std::string_view> words) const {
    write_file(folder / "model/bad.onnx", model);
    bool began = false;
    const auto result = fails(ErrorCode::invalid_model, words, [&] {
      load_file("model/bad.onnx", {.progress = [&](const LoadProgress&) { return began = true; }});
    });
    return began ? ::testing::AssertionFailure() << "it began to load" : result;
  }

  AssertionResult loads_a_table_of(std::int64_t count) const {
    std::ofstream(folder / "data", std::ios::binary).seekp(4 * (count - 1))
        << bytes_of(scalar(7.0F));
    write_file(folder / "model.onnx",
               model_proto(node("Gather", {"w", "at"}, "y") +
                           initializer("w", kFloat, {count}, external({{"location", "data"}})) +
                           input("at", DType::int64) + output("y")));
    return same(load_file("model.onnx").run({{"at", tensor_of<std::int64_t>({0, count - 1})}})["y"],
                tensor_of<float>({0, 7}));
  }

  TemporaryFolder folder;
};
INSTANTIATE_TEST_SUITE_P(, Weights,
                         ::testing::Values(Target::host, Target::simulated, Target::cuda),
                         target_name);

TEST_P(Weights, LengthAndOffsetAreOptionalAndNeedNoAlignment) {
  const std::vector w{floats({kLength}), floats({kLength}), floats({kLength}), floats({kLength})};
  write_file(folder / "数据 🙂.bin", bytes_of(w[0]) + bytes_of(w[1]) + std::string(13, 'x') +
                                         bytes_of(w[2]) + "\x21\x43\x65\x07");
  const auto at = [](std::map<std::string, std::string> entries) {
    entries["location"] = "数据 🙂.bin";
    return external(entries);
  };
  write_file(
      folder / "模型 🙂.onnx",
      model_proto(node("Sum", {"x", "a", "b", "c", "d", "e"}, "y") +
                  node("DequantizeLinear", {"packed", "one"}, "z") +
                  initializer("a", kFloat, {kLength}, at({})) +
                  initializer("b", kFloat, {kLength}, at({{"offset", "4000"}, {"length", "0"}})) +
                  initializer("c", kFloat, {kLength}, at({{"offset", "8013"}})) +
                  initializer("d", kFloat, {kLength}, at({})) +  // The same bytes as a.
                  initializer("e", kFloat, {kLength}, bytes_field(4, bytes_of(w[3]))) +
                  initializer("packed", DType::int4, {7}, at({{"offset", "12013"}})) +
                  initializer("one", kFloat, {}, embedded(scalar(1.0F))) +
                  initializer("unused", kFloat, {kLength}, external({{"location", "absent"}})) +
                  initializer("small_unused", kFloat, {2}, external({{"location", "absent"}})) +
                  input("x") + output("y") + output("z")));
  const Model model = load_file("模型 🙂.onnx");
  EXPECT_TRUE(adds(model, {w[0], w[1], w[2], w[0], w[3]}));
  EXPECT_TRUE(same(model.run({{"x", w[0]}})["z"], tensor_of<float>({1, 2, 3, 4, 5, 6, 7})));
  EXPECT_GE(model.report().weights.bytes, 16'000U);
}

TEST_P(Weights, ManySmallAndFewLargeArriveWholeWarmOrCold) {
  // Sizes that end inside a chunk, span several, and share one, from an odd offset.
  std::string data = "odd";
  std::string graph = input("x") + input("at", DType::int64) + output("y");
  std::vector<Tensor> weights;
  for (int index = 0; index < 300; ++index) {
    const std::int64_t length = index % 100 == 50 ? 1'500'001 : 256 + index % 3 * 37;
    const std::string name = std::to_string(index);
    graph +=
        initializer("w" + name, kFloat, {length},
                    external({{"location", "data"}, {"offset", std::to_string(data.size())}})) +
        node("Mul", {"w" + name, "x"}, "y" + name) + output("y" + name);
    data += bytes_of(weights.emplace_back(floats({length}))) +
            std::string(index % 7 == 0 ? 70'000 : 0, 'x');
  }
  write_file(folder / "data", data);
  write_file(folder / "model.onnx", model_proto(graph + node("Neg", {"x"}, "y")));
  for (const bool cold : {false, true}) {
    const auto file = platform::File::open(folder / "data");
    if (cold) file.drop_from_page_cache();
    const bool direct = on_gpu() && file.is_cold() && file.reopen_direct();
    const Model model = load_file("model.onnx");
    EXPECT_EQ(model.report().weights.route, direct ? "direct I/O" : "plain reads");
    const Outputs results = model.run({{"x", scalar(1.0F)}, {"at", integers({1}, 0)}});
    for (std::size_t index = 0; index < weights.size(); ++index) {
      ASSERT_EQ(bytes_of(results["y" + std::to_string(index)]), bytes_of(weights[index])) << index;
    }
  }
}

TEST_P(Weights, SubgraphsAndConstantNodesKeepTheirOwn) {
  const std::vector w{floats({kLength}), floats({kLength}), floats({kLength}), floats({kLength})};
  write_file(folder / "data", bytes_of(w[0]) + bytes_of(w[1]) + bytes_of(w[2]) + bytes_of(w[3]));
  const auto at = [](int index) {
    return external({{"location", "data"}, {"offset", std::to_string(index * 4000)}});
  };
  const auto then_branch = initializer("w", kFloat, {kLength}, at(0)) +
                           node("Sum", {"t", "w", "outer"}, "a") + output("a");
  const auto else_branch =
      initializer("w", kFloat, {kLength}, at(1)) + node("Add", {"t", "w"}, "b") + output("b");
  write_file(folder / "model.onnx",
             model_proto(node("Constant", {}, "c",
                              value_attribute(tensor_proto("", kFloat, {kLength}, at(3)))) +
                         node("Add", {"x", "c"}, "t") +
                         node("If", {"flag"}, "y",
                              graph_attribute("then_branch", then_branch) +
                                  graph_attribute("else_branch", else_branch)) +
                         initializer("outer", kFloat, {kLength}, at(2)) + input("x") +
                         input("flag", DType::boolean) + output("y")));
  const Model model = load_file("model.onnx");
  fs::remove(folder / "data");
  EXPECT_TRUE(adds(model, {w[3], w[0], w[2]}, {{"flag", scalar(true)}}));
  EXPECT_TRUE(adds(model, {w[3], w[1]}, {{"flag", scalar(false)}}));
  EXPECT_EQ(model.report().weights.bytes, 16'000U);
}

TEST_P(Weights, ShapesThatWereSavedExternallyStillWork) {
  Tensor ones = Tensor::empty(DType::int64, {200});
  std::ranges::fill(ones.values<std::int64_t>(), 1);
  write_file(folder / "data", bytes_of(tensor_of<std::int64_t>({200, 2})) + bytes_of(ones));
  std::string split = bytes_field(1, "r") + bytes_field(1, "sizes") + bytes_field(4, "Split");
  for (int part = 0; part < 200; ++part)
    split += bytes_field(2, part == 199 ? "y" : "p" + std::to_string(part));
  write_file(
      folder / "model.onnx",
      model_proto(node("Reshape", {"x", "target"}, "r") + bytes_field(1, split) +
                  initializer("target", DType::int64, {2}, external({{"location", "data"}})) +
                  initializer("sizes", DType::int64, {200},
                              external({{"location", "data"}, {"offset", "16"}})) +
                  input("x") + output("y")));
  const Tensor x = floats({400});
  EXPECT_EQ(load_file("model.onnx").run({{"x", x}})["y"].values<float>()[1],
            x.values<float>()[399]);
}

TEST_P(Weights, OneThatANodeOnTheHostReadsStaysThere) {
  const Tensor w = floats({kLength});
  const Tensor matrix = zero_tensor(kFloat, {20, 20});
  for (int at = 0; at < 20; ++at) matrix.values<float>()[at * 21] = 1;
  // CUDA has no kernel for Det.
  write_file(
      folder / "model.onnx",
      model_proto(node("Mul", {"host_matrix", "k"}, "scaled") + node("Det", {"scaled"}, "unit") +
                  node("Det", {"host_matrix2"}, "d") + node("Mul", {"d", "unit"}, "one") +
                  node("Mul", {"w", "one"}, "v") + node("Add", {"x", "v"}, "y") +
                  initializer("host_matrix", kFloat, {20, 20}, embedded(matrix)) +
                  initializer("host_matrix2", kFloat, {20, 20}, embedded(matrix)) +
                  initializer("w", kFloat, {kLength}, embedded(w)) + input("x") + input("k") +
                  output("y")));
  // Without optimisation, which would fold the second Det away.
  EXPECT_TRUE(adds(load_file("model.onnx", {.optimization = Optimization::none}), {w},
                   {{"k", scalar(1.0F)}}));
}

TEST_P(Weights, OffsetsPastFourGigabytesWork) {
  const Tensor w = floats({kLength});
  constexpr std::uint64_t kOffset = 5'000'000'001;
  std::ofstream(folder / "data", std::ios::binary).seekp(kOffset) << bytes_of(w);
  write_file(folder / "model.onnx",
             adding(external({{"location", "data"}, {"offset", std::to_string(kOffset)}})));
  EXPECT_TRUE(adds(load_file("model.onnx"), {w}));
}

TEST_P(Weights, OneTensorMayBeOverTwoGigabytes) {
  if (GetParam() == Target::simulated) GTEST_SKIP() << "The simulated device has 1 GiB.";
  EXPECT_TRUE(loads_a_table_of(550'000'000));
}

TEST_P(Weights, ALargeOneIsStagedInPieces) {
  if (GetParam() != Target::simulated) GTEST_SKIP() << "Only the simulated device keeps count.";
  EXPECT_TRUE(loads_a_table_of(25'000'000));
  EXPECT_LT(sim().peak_pinned_bytes(), std::size_t{72} << 20U);
}

TEST_P(Weights, TheHuggingFaceCachesLinksAreFollowed) {
  SKIP_ON_WINDOWS("symbolic links");
  const Tensor w = floats({kLength});
  for (const std::string layout : {"flat", "nested", "hard"}) {
    const fs::path model_blob = folder / layout / (layout == "nested" ? "blobs/ab/1" : "blobs/1");
    const fs::path data_blob = folder / layout / (layout == "nested" ? "blobs/cd/2" : "blobs/2");
    write_file(model_blob, adding(external({{"location", "m.onnx_data"}})));
    write_file(data_blob, bytes_of(w));
    const fs::path snapshot = folder / layout / "snapshots/r/onnx";
    fs::create_directories(snapshot);
    for (const auto& [blob, name] : {std::pair(model_blob, "m.onnx"), {data_blob, "m.onnx_data"}}) {
      if (layout == "hard") fs::create_hard_link(blob, snapshot / name);
      if (layout != "hard") fs::create_symlink(fs::relative(blob, snapshot), snapshot / name);
    }
    EXPECT_TRUE(adds(load_file(layout + "/snapshots/r/onnx/m.onnx"), {w})) << layout;
    const std::string bytes = platform::read_file(model_blob);
    EXPECT_TRUE(adds(load(ModelSource::from_bytes(bytes, snapshot)), {w})) << layout;
  }
}

TEST_P(Weights, AFileOutsideTheModelsFolderIsRefused) {
  write_file(folder / "marker", bytes_of(floats({kLength})));
  fs::create_directories(folder / "model");
  std::vector<std::string> locations{"../marker", (folder / "marker").generic_string()};
  if (platform::kIsWindows) {
    locations.insert(locations.end(), {"C:marker", "/marker", "absent/../../marker"});
  } else {
    fs::create_symlink("../marker", folder / "model/link");
    locations.emplace_back("link");
  }
  for (const std::string& location : locations) {
    const auto data = external({{"location", location}});
    EXPECT_TRUE(refused(adding(data), {"\"w\"", location, "outside the model's folder"}));
    EXPECT_TRUE(refused(adding(data, {2}), {"outside"}));
    const auto branch =
        initializer("w", kFloat, {kLength}, data) + node("Neg", {"w"}, "a") + output("a");
    EXPECT_TRUE(
        refused(model_proto(node("If", {"flag"}, "y", graph_attribute("then_branch", branch))),
                {"outside"}));
    const std::string bytes = adding(data);
    EXPECT_TRUE(fails(ErrorCode::invalid_model, {"outside"},
                      [&] { load(ModelSource::from_bytes(bytes, folder / "model")); }));
  }
}

TEST_P(Weights, NoSpellingOfALocationGetsPastTheCheck) {
  write_file(folder / "marker", bytes_of(floats({kLength})));
  fs::create_directories(folder / "model");
  if (platform::kIsWindows) {
    for (const char* location : {R"(..\marker)", R"(\marker)", R"(\\?\C:\marker)", R"(\\.\NUL)"}) {
      EXPECT_TRUE(refused(adding(external({{"location", location}})), {"outside"})) << location;
    }
    EXPECT_TRUE(refused(adding(external({{"location", "NUL"}})), {"\"w\""}));
  } else {
    fs::create_symlink("../marker", folder / "model/link");
    EXPECT_TRUE(refused(adding(external({{"location", "absent/../link"}})), {"\"w\""}));
  }

  SKIP_ON_WINDOWS("ONNX Runtime to survive a missing file whose path is outside the code page");
  // Protobuf skips a value that its enumeration lacks, which leaves this tensor external.
  const auto from_root = external({{"location", (folder / "marker").relative_path().string()}});
  write_file(folder / "model/bad.onnx", adding(from_root + integer_field(14, 2)));
  for (const bool mapped : {false, true}) {
    EXPECT_THROW(load_file("model/bad.onnx", {.map_weights = mapped}), Error);
  }
}

TEST_P(Weights, ALocationMayHaveTheSystemsSeparatorAndAnyLetters) {
  const Tensor w = floats({kLength});
  const fs::path location = fs::path(u8"重み") / u8"données";
  write_file(folder / "model" / location, bytes_of(w));
  write_file(folder / "model/m.onnx", adding(external({{"location", to_utf8(location)}})));
  for (const bool mapped : {false, true}) {
    EXPECT_TRUE(adds(load_file("model/m.onnx", {.map_weights = mapped}), {w}));
  }
}

TEST_P(Weights, AFileWithoutANameLoads) {
  SKIP_ON_WINDOWS("/proc");
  const Tensor w = floats({kLength});
  const auto file = platform::File::in_memory();
  file.append(adding(embedded(w)));
  EXPECT_TRUE(
      adds(load(ModelSource::from_file(format("/proc/self/fd/{}", file.native_handle()))), {w}));
}

TEST_P(Weights, ALargeModelAsBytesIsSharedToo) {
  const Tensor w = floats({5'000'000});
  const std::string bytes = adding(embedded(w), w.shape());
  const Model model = load(ModelSource::from_bytes(bytes));
  EXPECT_TRUE(adds(model, {w}));
  EXPECT_EQ(model.report().weights.bytes, w.size_bytes());
  EXPECT_EQ(model.report().weights.cache, on_gpu() ? "not stored" : "unused");
}

TEST_P(Weights, CountTowardsTheLimitButLeaveRoomForPlans) {
  const Tensor w = floats({4096, 5120});
  write_file(folder / "model.onnx", model_proto(node("MatMul", {"x", "w"}, "y") +
                                                initializer("w", kFloat, w.shape(), embedded(w)) +
                                                input("x") + output("y")));
  EXPECT_TRUE(fails(ErrorCode::out_of_memory, {"memory_limit"},
                    [&] { load_file("model.onnx", {.memory_limit = w.size_bytes() / 2}); }));
  if (!on_gpu()) return;
  // On CUDA a lane's graphs also need 32 MiB for cuBLAS.
  const std::size_t limit = w.size_bytes() / 4 * (GetParam() == Target::cuda ? 7 : 5);
  const Model model = load_file("model.onnx", {.lanes = 1, .memory_limit = limit});
  for (const int rows : {1, 2}) model.warm_up_shapes({{"x", {rows, 4096}}});
  EXPECT_EQ(model.stats().plans, 2U);
}

TEST_P(Weights, ABadRangeNamesTheTensorTheFileAndBothSizes) {
  write_file(folder / "model/data", std::string(3999, '\0'));
  const auto in_data = [](std::map<std::string, std::string> entries) {
    entries["location"] = "data";
    return external(entries);
  };
  EXPECT_TRUE(refused(adding(in_data({})), {"\"w\"", "data\"", "4000 bytes", "only 3999"}));
  EXPECT_TRUE(
      refused(adding(in_data({{"length", "12"}})), {"\"w\"", "data\"", "has 12", "needs 4000"}));
  EXPECT_TRUE(
      refused(adding(in_data({{"offset", "9223372036854775807"}})), {"\"w\"", "only 3999"}));
  for (const char* offset : {"-1", "12x", "99999999999999999999"}) {
    EXPECT_TRUE(refused(adding(in_data({{"offset", offset}})), {"\"w\"", offset, "data\""}));
  }
  EXPECT_TRUE(refused(adding(in_data({}), {1LL << 40, 1LL << 40}), {"\"w\"", "too many elements"}));
  EXPECT_TRUE(
      refused(adding(external({{"location", "absent"}})), {"\"w\"", "\"absent\"", "No such file"}));
  EXPECT_TRUE(
      refused(adding(embedded(floats({999}))), {"\"w\"", "bad.onnx", "has 3996", "needs 4000"}));
}

TEST_P(Weights, BytesFindExternalDataOnlyInTheirBaseDir) {
  const Tensor w = floats({kLength});
  write_file(folder / "right/data", bytes_of(w));
  write_file(folder / "data", bytes_of(floats({kLength})));
  const std::string bytes = adding(external({{"location", "data"}}));
  const fs::path before = fs::current_path();
  fs::current_path(folder / ".");
  EXPECT_TRUE(fails(ErrorCode::invalid_model, {"\"data\"", "base_dir"},
                    [&] { load(ModelSource::from_bytes(bytes)); }));
  EXPECT_TRUE(adds(load(ModelSource::from_bytes(bytes, "right")), {w}));
  fs::current_path(before);
  std::string whole = adding(embedded(w));
  const Model model = load(ModelSource::from_bytes(whole));
  whole.assign(whole.size(), '\0');
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(adds(model, {w}));
  expect_replays(model);
}

TEST_P(Weights, ALoadedModelAndItsLaterPlansDependOnNoFile) {
  for (const std::string name : {"embedded", "external"}) {
    const auto restore = [&] {
      for (const std::string& file : {name + ".onnx", std::string("external.data")}) {
        fs::copy(model_file(file), folder / file, fs::copy_options::overwrite_existing);
      }
    };
    restore();
    const Subject subject{load_file(name + ".onnx", {.cache_dir = folder / "cache"}),
                          open(name).plain};
    const std::vector<std::function<void(const fs::path&)>> mishaps{
        [](const fs::path& file) { write_file(file, std::string(fs::file_size(file), '\x3f')); },
        [](const fs::path& file) { fs::resize_file(file, 10); },
        [](const fs::path& file) { fs::remove(file); }};
    std::int64_t rows = 0;
    for (const auto& mishap : mishaps) {
      std::vector<fs::path> files;
      for (const auto& entry : fs::recursive_directory_iterator(folder / ".")) {
        if (entry.is_regular_file()) files.push_back(entry.path());
      }
      std::ranges::for_each(files, mishap);
      ++rows;
      for (int call = 0; call < 4 * rows; ++call) {
        EXPECT_TRUE(subject.matches({{"x", floats({1 + call % rows, 64})}}));
      }
    }
    EXPECT_EQ(subject.model.stats().plans, on_gpu() ? 3U : 0U);
  }
}

TEST_P(Weights, MappingIsOnlyForTheCpu) {
  const Tensor w = floats({kLength});
  write_file(folder / "model.onnx", adding(embedded(w)));
  const Model model = load_file("model.onnx", {.map_weights = true});
  EXPECT_TRUE(adds(model, {w}));
  EXPECT_EQ(model.report().weights.route, on_gpu() ? "plain reads" : "mapping");
  EXPECT_EQ(model.report().weights.bytes, 4000U);
}

TEST_P(Weights, ProgressIsReportedAndCanCancel) {
  write_file(folder / "model.onnx", adding(embedded(floats({kLength}))));
  std::vector<std::string> seen;
  load_file("model.onnx", {.cache_limit = 0, .progress = [&](const LoadProgress& now) {
                             if (now.done == 0 || now.done == now.total) {
                               seen.push_back(std::string(now.step) + " " +
                                              std::to_string(now.done) + "/" +
                                              std::to_string(now.total));
                             }
                             return true;
                           }});
  seen.erase(std::unique(seen.begin(), seen.end()), seen.end());
  std::vector<std::string> wanted{"reading 0/4000", "reading 4000/4000", "opening 0/0"};
  if (on_gpu()) wanted.insert(wanted.begin(), "optimizing 0/0");
  EXPECT_EQ(seen, wanted);

  for (std::size_t allowed = 0; allowed < wanted.size(); ++allowed) {
    std::size_t calls = 0;
    EXPECT_TRUE(fails(ErrorCode::cancelled, {}, [&] {
      load_file("model.onnx", {.cache_limit = 0,
                               .progress = [&](const LoadProgress&) { return calls++ < allowed; }});
    }));
  }
}

TEST_P(Weights, AFileThatChangesUnderTheLoadIsNoticed) {
  SKIP_ON_WINDOWS("to truncate a file that is mapped");
  write_file(folder / "model.onnx", adding(external({{"location", "data"}})));
  write_file(folder / "data", bytes_of(floats({kLength})));
  EXPECT_TRUE(fails(ErrorCode::invalid_model, {"changed while it was being read"}, [&] {
    load_file("model.onnx", {.progress = [&](const LoadProgress& now) {
                if (now.step == "reading") fs::resize_file(folder / "data", 100);
                return true;
              }});
  }));
}

TEST_P(Weights, AllPlansAndLanesShareOneCopy) {
  if (!on_gpu()) GTEST_SKIP() << "The CPU has one session.";
  // Sin is not on the list of stateless operators, so each plan has a session of its own.
  const Tensor w =
      floats({GetParam() == Target::cuda ? 8192 : 2048, GetParam() == Target::cuda ? 8192 : 4096});
  write_file(
      folder / "model.onnx",
      model_proto(node("Transpose", {"w"}, "t") + node("MatMul", {"x", "t"}, "m") +
                  node("Sin", {"m"}, "y") + initializer("w", kFloat, w.shape(), embedded(w)) +
                  input("x") + output("y")));
  const Model model = load_file("model.onnx", uncompiled({.lanes = 2}));
  for (const int rows : {1, 2, 4, 8}) model.warm_up_shapes({{"x", {rows, w.shape()[1]}}});
  EXPECT_EQ(model.stats().graphs_captured, 8U);
  EXPECT_TRUE(model.report().plans.at(0).sealed);
  // Five sessions have library handles, and on CUDA both lanes have 32 MiB for cuBLAS.
  const std::size_t rest = std::size_t{GetParam() == Target::cuda ? 74U : 10U} << 20U;
  EXPECT_LT(model.stats().device_bytes, w.size_bytes() + 5 * plain_handle_bytes() / 2 + rest);
}

TEST_P(Weights, CuFileSaysWhichWayItWent) {
  if (GetParam() != Target::cuda) GTEST_SKIP() << "It needs a GPU.";
  const Tensor w = floats({3'000'001});
  write_file(folder / "model.onnx", adding(embedded(w), w.shape()));
  const Model model = load_file("model.onnx", {.direct_storage = DirectStorage::on});
  EXPECT_TRUE(adds(model, {w}));
  const std::string route = model.report().weights.route;
  if (platform::environment("CUFILE_FORCE_COMPAT_MODE") == "true") {
    EXPECT_EQ(route, "cuFile in compatibility mode, through host memory");
  }
  EXPECT_NE(route, "plain reads") << "It must say why cuFile was not used.";
  EXPECT_TRUE(platform::has_nvidia_fs() || route != "GPUDirect Storage");
}

}  // namespace
}  // namespace ortlane::testing
