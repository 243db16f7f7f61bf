#pragma once

// ONNX Runtime's TensorRT provider, as far as its source shows it, on the simulated device. Like
// the real one it believes any engine file in its folder: the file is the model that then runs.

#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <sstream>

#include "onnx/graph_io.h"
#include "onnx/proto.h"
#include "platform/file.h"
#include "support/model_writer.h"
#include "support/sim_provider.h"
#include "tensorrt/profiles.h"

namespace ortlane::testing {

/// How the simulated TensorRT behaves, and what it has done.
struct TensorRtWorld {
  std::string toolchain = "one GPU";
  /// An operator that is left to CUDA, and the tensor that then feeds TensorRT's next part.
  std::string declined_operator;
  std::string inner_input;
  bool inner_is_a_shape = false;  ///< Its range is one of values, and ONNX Runtime swaps two ends.
  bool wants_named_axes = false;  ///< ONNX Runtime infers an axis of it with no size and no name.
  bool builds_late = false;       ///< Its last part has shapes that are known only from values.
  std::atomic<bool> rejects_engines = false;  ///< Once.
  bool rejects_timings = false;
  std::function<void()> during_build;

  std::atomic<bool> saw_folder_on_disk = false;
  std::atomic<int> builds = 0;
  std::atomic<int> builds_with_timings = 0;
  std::atomic<std::int64_t> last_top = 0;  ///< The most rows of the engine that ran last.
};

class SimTensorRt final : public Provider {
 public:
  SimTensorRt(SimDevice& device, const Options& options, TensorRtWorld& world)
      : cuda_(sim_provider(device, options)), world_(world) {}

  Device* device() const override { return cuda_->device(); }
  void describe(Report& report) const override { cuda_->describe(report); }
  std::string fingerprint() const override { return cuda_->fingerprint(); }
  std::string toolchain() const override { return world_.toolchain; }

  std::unique_ptr<Session> open(const SessionSpec& spec,
                                std::optional<StreamHandle> stream) const override {
    if (spec.tensorrt.empty()) return cuda_->open(spec, stream);
    auto settings = spec.tensorrt;
    EXPECT_EQ(settings["trt_cuda_graph_enable"], "0");
    Shapes min = parse(settings["trt_profile_min_shapes"]);
    Shapes max = parse(settings["trt_profile_max_shapes"]);
    const bool in_parts = !world_.inner_input.empty();
    if (world_.wants_named_axes && !declares(spec, world_.inner_input)) {
      refuse("TensorRT input: " + world_.inner_input + " has no shape specified. Please run ...");
    }
    if (in_parts && !min.contains(world_.inner_input)) {
      refuse("Following input(s) has no associated shape profiles provided: " + world_.inner_input);
    }
    if (world_.inner_is_a_shape &&
        parse(settings["trt_profile_opt_shapes"])[world_.inner_input] != max[world_.inner_input]) {
      refuse("TensorRT EP failed to create engine from network: kOPT is greater than kMAX");
    }
    const auto folder = path_from_utf8(settings["trt_engine_cache_path"]);
    if (!folder.string().starts_with("/dev/shm/")) world_.saw_folder_on_disk = true;
    const Partition parts = partition(spec);
    const auto engine = folder / "0.engine";
    const std::size_t engines = parts.engines - (world_.builds_late ? 1 : 0);
    if (engines == 0) return wrap(spec, stream, min, max, parts.nodes);
    if (in_parts || !std::filesystem::exists(engine)) {
      build(spec, engine, path_from_utf8(settings["trt_timing_cache_path"]) / "a.timing");
      for (std::size_t part = 1; part < engines; ++part) {
        write_file(folder / format("{}.engine", part), "in 0.engine");
      }
    } else if (world_.rejects_engines.exchange(false)) {
      refuse("TensorRT EP could not deserialize engine from cache: " + engine.string());
    }
    return wrap(from_engine(spec, platform::read_file(engine)), stream, min, max, parts.nodes);
  }

 private:
  using Shapes = std::map<std::string, Shape>;

  class Context final : public Session {
   public:
    Context(std::unique_ptr<Session> inner, Shapes min, Shapes max, std::vector<PlacedNode> nodes,
            TensorRtWorld& world)
        : inner_(std::move(inner)),
          min_(std::move(min)),
          max_(std::move(max)),
          nodes_(std::move(nodes)),
          world_(world) {}

    const Signature& signature() const override { return inner_->signature(); }

    Placement placement() const override { return {nodes_, inner_->placement().host_feeds}; }

    std::vector<Value> run(const Request& request) override {
      check(request);
      return inner_->run(request);
    }

    void enqueue(const Request& request) override {
      EXPECT_FALSE(std::exchange(captured_, true)) << "Two graphs share a context's scratch.";
      check(request);
      inner_->enqueue(request);
    }

   private:
    void check(const Request& request) const {
      for (std::size_t index = 0; index < signature().inputs.size(); ++index) {
        const Port& port = signature().inputs[index];
        const Shape& shape = request.feeds[index]->tensor().shape();
        for (std::size_t axis = 0; axis < shape.size(); ++axis) {
          if ((*port.shape)[axis].size >= 0) continue;
          ASSERT_TRUE(min_.contains(port.name)) << port.name << " would cause a build.";
          EXPECT_GE(shape[axis], min_.at(port.name)[axis]);
          EXPECT_LE(shape[axis], max_.at(port.name)[axis]);
          world_.last_top = max_.at(port.name)[0];
        }
      }
      if (world_.inner_input.empty()) return;
      // The tests' inner tensor has the rows of their input.
      EXPECT_EQ(min_.at(world_.inner_input)[0], min_.at("x")[0]);
      EXPECT_EQ(max_.at(world_.inner_input)[0], max_.at("x")[0]);
    }

    std::unique_ptr<Session> inner_;
    Shapes min_;
    Shapes max_;
    std::vector<PlacedNode> nodes_;
    TensorRtWorld& world_;
    bool captured_ = false;
  };

  [[noreturn]] static void refuse(const std::string& message) {
    throw Error(ErrorCode::invalid_model, message, 1);
  }

  static Shapes parse(const std::string& text) {
    Shapes shapes;
    std::istringstream entries(text);
    for (std::string entry; std::getline(entries, entry, ',');) {
      std::istringstream sizes(entry);
      std::string name;
      std::getline(sizes, name, ':');
      for (std::string size; std::getline(sizes, size, 'x');)
        shapes[name].push_back(std::stoi(size));
    }
    return shapes;
  }

  void build(const SessionSpec& spec, const std::filesystem::path& engine,
             const std::filesystem::path& timings) const {
    if (std::filesystem::exists(timings)) {
      if (world_.rejects_timings) refuse("TensorRT EP could not create timing cache: a.timing");
      ++world_.builds_with_timings;
    }
    ++world_.builds;
    if (world_.during_build) world_.during_build();
    std::string content;
    for (const auto& weight : spec.given) content += bytes_of(weight.tensor);
    write_file(engine, content.append(spec.source.bytes()));
    write_file(timings, "timings");
  }

  static SessionSpec from_engine(SessionSpec spec, std::string_view content) {
    for (auto& [name, tensor] : spec.given) {
      tensor = Tensor::empty(tensor.dtype(), tensor.shape());
      content.remove_prefix(content.copy(static_cast<char*>(tensor.data()), tensor.size_bytes()));
    }
    spec.source = spec.source.rewritten(std::string(content), spec.source.base_dir());
    return spec;
  }

  struct Partition {
    std::vector<PlacedNode> nodes;
    std::size_t engines = 0;
  };

  /// Each run of nodes that are not declined is a part with an engine. Before those, each node in
  /// the body of an If or a Loop is listed as a part, and has no engine of its own.
  Partition partition(const SessionSpec& spec) const {
    const ir::Graph graph = onnx::import_graph({std::string(spec.source.bytes())});
    Partition parts;
    std::size_t part = 0;
    const auto place = [&](const ir::Node& node, const char* provider) {
      const std::string op = node.op.substr(node.op.rfind('.') + 1);
      parts.nodes.push_back({node.name, node.domain, op, false, provider, part});
    };
    for (const ir::Node& owner : graph.main.nodes) {
      for (const ir::Attribute& attribute : owner.attributes) {
        for (const ir::Block& body : attribute.blocks) {
          ir::for_each_node(body, [&](const ir::Node& node) {
            ++part;
            place(node, tensorrt::kProviderName);
          });
        }
      }
    }
    bool in_part = false;
    for (const ir::Node& node : graph.main.nodes) {
      const bool taken = node.op != world_.declined_operator;
      if (!taken || !in_part) ++part;
      if (taken && !in_part && !node.op.ends_with("EPContext")) ++parts.engines;
      in_part = taken;
      place(node, taken ? tensorrt::kProviderName : "CUDAExecutionProvider");
    }
    return parts;
  }

  /// Whether the model has a `value_info` for the tensor.
  static bool declares(const SessionSpec& spec, const std::string& tensor) {
    for (wire::Reader model(spec.source.bytes()); const auto graph = model.next();) {
      if (!graph->is_bytes(proto::kModelGraph)) continue;
      for (wire::Reader fields(graph->bytes); const auto field = fields.next();) {
        if (field->is_bytes(proto::kGraphValueInfo) &&
            wire::bytes_of(field->bytes, proto::kPortName) == tensor) {
          return true;
        }
      }
    }
    return false;
  }

  /// Every plugin and every precompiled engine computes a negation.
  static SessionSpec with_plugins_loaded(SessionSpec spec) {
    bool has_any = false;
    const Structure model{std::string(spec.source.bytes())};
    const Structure loaded = onnx::with_edited_graph(model, [&](ir::Graph& graph) {
      for (ir::Node& node : graph.main.nodes) {
        if (node.domain != "trt.plugins" && !node.op.ends_with("EPContext")) continue;
        node = {.op = "Neg", .inputs = node.inputs, .outputs = node.outputs};
        has_any = true;
      }
    });
    if (has_any) spec.source = spec.source.rewritten(loaded.skeleton, spec.source.base_dir());
    return spec;
  }

  std::unique_ptr<Session> wrap(const SessionSpec& spec, std::optional<StreamHandle> stream,
                                const Shapes& min, const Shapes& max,
                                const std::vector<PlacedNode>& nodes) const {
    return std::make_unique<Context>(cuda_->open(with_plugins_loaded(spec), stream), min, max,
                                     nodes, world_);
  }

  std::unique_ptr<Provider> cuda_;
  TensorRtWorld& world_;
};

}  // namespace ortlane::testing
