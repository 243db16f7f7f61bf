#include "tensorrt/stage.h"

#include <algorithm>

#include "core/errors.h"
#include "core/text.h"
#include "exec/stages.h"
#include "onnx/file_kinds.h"
#include "onnx/graph_io.h"
#include "platform/process.h"
#include "runtime/providers.h"
#include "tensorrt/builder.h"
#include "tensorrt/graph_facts.h"
#include "tensorrt/network.h"
#include "weights/chunks.h"

namespace ortlane::tensorrt {
namespace {

class EngineStage final : public Stage {
 public:
  EngineStage(Builder builder, const Options& options, Report& report)
      : cuda_stage_(builder.network().cuda_stage),
        needs_tensorrt_(builder.network().needs_tensorrt) {
    const auto& build_specs = builder.network().build_specs;
    for (const EngineBuildSpec& build_spec : build_specs) {
      const auto tell = [&] {
        report_progress(options, {"building", engines_.size(), build_specs.size()});
      };
      tell();
      auto [engine, opened] = builder.build(build_spec, options, tell);
      if (engines_.empty()) {
        review_placement(opened.session->placement(), kProviderName, report.notices);
        rules_ = rules_for(builder, engine, *opened.session, options);
      }
      report.engines.push_back(
          {build_spec.profile.rows.min, build_spec.profile.rows.max, engine.cache});
      if (!rules_.not_capturable_reason.empty()) engine.files.clear();
      profiles_.push_back(build_spec.profile);
      engines_.push_back(std::move(engine));
      eager_.push_back(std::move(opened));
    }
    report_progress(options, {"building", build_specs.size(), build_specs.size()});
    if (rules_.not_capturable_reason.empty()) builder_.emplace(std::move(builder));
  }

  const Signature& signature() const override { return cuda_stage_->signature(); }
  Device* device() const override { return cuda_stage_->device(); }
  const CaptureRules& capture_rules() const override { return rules_; }
  StageInfo info() const override { return cuda_stage_->info(); }

  std::vector<Value> run(const Request& request) override {
    if (!needs_tensorrt_ && (request.planning == Planning::trial || is_empty(request))) {
      return cuda_stage_->run(request);
    }
    return eager_[route(request)].session->run(request);
  }

  std::unique_ptr<Session> open_on(StreamHandle stream) override {
    return std::make_unique<GraphSession>(*this, stream);
  }

 private:
  /// It serves one graph, and learns from its first run which engine that needs.
  class GraphSession final : public Session {
   public:
    GraphSession(const EngineStage& stage, StreamHandle stream) : stage_(stage), stream_(stream) {}

    const Signature& signature() const override { return stage_.signature(); }
    Placement placement() const override { return {}; }
    void enqueue(const Request& request) override { opened_.session->enqueue(request); }

    std::vector<Value> run(const Request& request) override {
      if (stage_.is_empty(request)) fail(ErrorCode::unsupported, "an empty batch has no engine");
      if (!opened_.session) open(request);
      return opened_.session->run(request);
    }

   private:
    /// The plan manager carries on without the graph after an `Error`, which a full disk becomes
    /// here.
    void open(const Request& request) try {
      opened_ = stage_.builder_.value().open(stage_.engines_[stage_.route(request)], stream_);
    } catch (const std::system_error&) {
      rethrow_as_error();
    }

    const EngineStage& stage_;
    StreamHandle stream_;
    EngineSession opened_;
  };

  static CaptureRules rules_for(const Builder& builder, const BuiltEngine& engine,
                                const Session& session, const Options& options) {
    CaptureRules rules = capture_rules_of(session, builder.network().used_names);
    // A graph holds the state and the scratch of the execution context that it was captured from.
    rules.sealed = rules.session_per_graph = true;
    if (options.graphs == Graphs::off) rules.not_capturable_reason = "graphs is off";
    if (rules.not_capturable_reason.empty() && !builder.reopens(engine)) {
      rules.not_capturable_reason =
          "TensorRT has it in parts, which ONNX Runtime would build again for each graph";
    }
    return rules;
  }

  /// A batch of no rows has nothing to compute, and is in no range.
  bool is_empty(const Request& request) const {
    const Profile& least = profiles_.front();
    return least.rows.min > 0 && !least.inputs.empty() &&
           std::ranges::all_of(least.inputs, [&](const auto& entry) {
             const Input* feed = request.feeds[entry.first];
             return feed == nullptr || feed->tensor().size() == 0;
           });
  }

  std::size_t route(const Request& request) const {
    for (std::size_t index = signature().inputs.size(); index < request.feeds.size(); ++index) {
      if (request.feeds[index] == nullptr) continue;
      fail(ErrorCode::unsupported,
           "The weight {} is built into TensorRT's engines, so no call can override it. Set it in "
           "constants.",
           quote(signature().feed(index).name));
    }
    return find_profile(profiles_, signature(), request);
  }

  std::shared_ptr<Stage> cuda_stage_;
  bool needs_tensorrt_;
  CaptureRules rules_;
  /// It and the engines' files are kept only where there can be graphs, for their sessions.
  std::optional<Builder> builder_;
  std::vector<Profile> profiles_;
  std::vector<BuiltEngine> engines_;
  std::vector<EngineSession> eager_;
};

void describe_options(const Options& options, Report& report) {
  const bool full = platform::environment("NVIDIA_TF32_OVERRIDE") == "0";
  if (options.precision == Precision::fp32 && !full) {
    fail(ErrorCode::unsupported,
         "precision is \"fp32\", but ONNX Runtime cannot keep TensorRT from using TF32. Set "
         "NVIDIA_TF32_OVERRIDE=0 in the environment, which does.");
  }
  report.provider = "tensorrt";
  report.precision = full ? "fp32" : "tf32";
  if (options.precision == Precision::fp16) report.precision = "fp16";
  for (const char* type : {"bf16", "int8"}) {
    const auto given = options.provider_options.find(format("trt_{}_enable", type));
    if (given == options.provider_options.end()) continue;
    if (given->second.find_first_of("1tT") == 0) report.precision += format(" and {}", type);
  }
  if (options.provider_options.contains("trt_cuda_graph_enable")) {
    report.notices.emplace_back("trt_cuda_graph_enable is replaced by the option graphs.");
  }
  if (std::ranges::any_of(options.rewrites, [](const auto& entry) { return entry.second; })) {
    report.notices.emplace_back("rewrites have no effect on TensorRT, which does its own.");
  }
}

}  // namespace

std::unique_ptr<Stage> load_stage(std::shared_ptr<const Provider> provider,
                                  const ModelSource& source, std::shared_ptr<MemoryBudget> budget,
                                  const Options& options, Report& report) {
  describe_options(options, report);
  Network network = read_network(provider, source, budget, options, report);
  return std::make_unique<EngineStage>(
      Builder(std::move(provider), std::move(budget), std::move(network)), options, report);
}

std::optional<Signature> signature_if_tensorrt_only(const ModelSource& source,
                                                    const Options& options) {
  if (is_ort_format(source.start(8))) return std::nullopt;
  const Structure structure = parse_for_tensorrt(source, options).structure;
  const auto graph = onnx::try_import_graph(structure);
  if (!graph || !needs_tensorrt(*graph)) return std::nullopt;
  return ports_stage(source, structure, options, nullptr)->signature();
}

std::vector<ProfilePreview> preview_profiles(const ModelSource& source, const Options& options) {
  check_options(options);
  Report unused;
  const Network network = read_network(cpu_provider(options), source,
                                       std::make_shared<MemoryBudget>(nullptr, 0), options, unused);
  std::vector<ProfilePreview> previews;
  for (const EngineBuildSpec& build_spec : network.build_specs) {
    const auto [min, opt, max] = build_spec.profile.rows;
    previews.push_back(
        {min, opt, max, build_spec.key, with_ranges(network.settings, build_spec.ranges)});
  }
  return previews;
}

}  // namespace ortlane::tensorrt
