#include "ortlane/report.h"

#include <nlohmann/json.hpp>

#include "core/text.h"
#include "core/tuning_report.h"

namespace ortlane {

// BEGIN generated parts: edit schema/, then run `make generate`.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(RuntimeNode, subject, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanReport, inputs, graphs, graph_nodes, replays,
                                                  sealed, tier, kernels, not_compiled_reason,
                                                  tolerance, runtime_nodes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(Fallback, subject, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(WeightsReport, bytes, route, cache)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(BucketReport, rows, batches)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(BatchingReport, max_batch, buckets, axes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(TuningTrial, settings, seconds, failure)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(EngineReport, min_rows, max_rows, cache)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(ReplicaReport, device, requests)
// END generated parts

namespace {

using Json = nlohmann::ordered_json;

std::string dumped(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json json_of(const TunedSettings& settings) {
  Json list = Json::array();
  for (const auto& [name, text] : settings) list.push_back({{"name", name}, {"text", text}});
  return list;
}

Json json_of(const Stats& stats) {
  Json json;
  for (const auto& [name, count] : stats.items()) json[std::string(name)] = count;
  json["histograms"] = Json::object();
  for (const auto& [name, bounds, counts, sum] : stats.histograms) {
    json["histograms"][name] = {{"bounds", bounds}, {"counts", counts}, {"sum", sum}};
  }
  return json;
}

// BEGIN generated json: edit schema/, then run `make generate`.
Json json_of(const TuningReport& record) {
  return {{"version", 1},
          {"inputs", record.inputs},
          {"settings", json_of(record.settings)},
          {"speedup", record.speedup},
          {"trials", record.trials}};
}

Json json_of(const Report& record) {
  return {{"version", 1},
          {"device", record.device},
          {"device_name", record.device_name},
          {"device_reason", record.device_reason},
          {"provider", record.provider},
          {"precision", record.precision},
          {"rewrites", record.rewrites},
          {"runtime_version", record.runtime_version},
          {"runtime_path", record.runtime_path},
          {"lanes", record.lanes},
          {"memory_limit", record.memory_limit},
          {"weights", record.weights},
          {"batching", record.batching},
          {"replicas", record.replicas},
          {"engines", record.engines},
          {"tuning", json_of(record.tuning)},
          {"plans", record.plans},
          {"fallbacks", record.fallbacks},
          {"notices", record.notices},
          {"stats", json_of(record.stats)}};
}
// END generated json

}  // namespace

std::vector<std::pair<std::string_view, std::uint64_t>> Stats::items() const {
  return {
      // BEGIN generated stats: edit schema/, then run `make generate`.
      {"requests", requests},
      {"failed_requests", failed_requests},
      {"batches", batches},
      {"graph_replays", graph_replays},
      {"eager_runs", eager_runs},
      {"bytes_uploaded", bytes_uploaded},
      {"bytes_downloaded", bytes_downloaded},
      {"plans", plans},
      {"plans_evicted", plans_evicted},
      {"graphs_captured", graphs_captured},
      {"captures_failed", captures_failed},
      {"device_bytes", device_bytes},
      {"peak_device_bytes", peak_device_bytes},
      {"pinned_bytes", pinned_bytes},
      {"batched_rows", batched_rows},
      {"padding_rows", padding_rows},
      {"sequences", sequences},
      {"verified_requests", verified_requests},
      {"differing_requests", differing_requests},
      {"waiting_requests", waiting_requests},
      {"running_requests", running_requests},
      // END generated stats
  };
}

std::string Report::text() const {
  std::string lines;
  const auto line = [&](std::string_view label, const std::string& content) {
    lines += format("{:<10} {}\n", label, printable(content));
  };
  line("device", format("{} ({})", device, device_name));
  if (!device_reason.empty()) line("chosen", device_reason);
  line("runtime", format("ONNX Runtime {}, {}", runtime_version, runtime_path));
  if (!device.starts_with(provider)) line("provider", provider);
  line("precision", precision);
  for (const auto& [min_rows, max_rows, cache] : engines) {
    const auto rows = max_rows > 0 ? format("{} to {} rows", min_rows, max_rows) : "every call";
    line("engine", format("for {}; cache {}", rows, cache));
  }
  std::vector<std::string> changes;
  for (const auto& [name, places] : rewrites) changes.push_back(format("{} {}", name, places));
  if (!changes.empty()) line("rewrites", join(changes));
  if (weights.bytes > 0) {
    line("weights", format("{}, by {}; cache {}", describe_bytes(weights.bytes), weights.route,
                           weights.cache));
  }
  if (!tuning.inputs.empty()) line("tuned", describe_choice(tuning));
  line("requests", format("{}, of which {} failed", stats.requests, stats.failed_requests));
  // A batch is one run for several requests.
  line("runs", format("{} replayed, {} eager", stats.graph_replays, stats.eager_runs));
  for (std::size_t index = 0; index < replicas.size(); ++index) {
    line("replica",
         format("{} on {}: {} requests", index, replicas[index].device, replicas[index].requests));
  }
  if (batching.max_batch > 0) {
    std::vector<std::string> used;
    for (const auto& [rows, batches] : batching.buckets) {
      if (batches > 0) used.push_back(format("{} of {}", batches, rows));
    }
    line("batches",
         format("up to {} rows: {}; {} rows and {} of padding", batching.max_batch,
                used.empty() ? "none yet" : join(used), stats.batched_rows, stats.padding_rows));
  }
  if (memory_limit > 0) {
    line("memory", format("{} of {} on the device, {} pinned", describe_bytes(stats.device_bytes),
                          describe_bytes(memory_limit), describe_bytes(stats.pinned_bytes)));
  }
  for (const auto& plan : plans) {
    line("plan", format("{}: {} nodes, on {} of {} lanes, {} replays", plan.inputs,
                        plan.graph_nodes, plan.graphs, lanes, plan.replays));
    const std::string why =
        plan.not_compiled_reason.empty() ? "" : ", and not compiled: " + plan.not_compiled_reason;
    line("tier", plan.tier == "compiled" ? format("compiled, into {} kernel(s)", plan.kernels)
                                         : plan.tier + why);
    if (plan.tolerance > 0)
      line("rounding",
           format("the model amplifies it, so this plan may differ by {:.1e}", plan.tolerance));
    for (const auto& [subject, reason] : plan.runtime_nodes)
      line("left", format("{} {}", subject, reason));
  }
  for (const auto& fallback : fallbacks) {
    line("eager", format("{}: {}", fallback.subject, fallback.reason));
  }
  for (const auto& notice : notices) line("notice", notice);
  return lines;
}

std::string Report::json() const { return dumped(json_of(*this)); }

std::string tuning_json(const TuningReport& tuning) { return dumped(json_of(tuning)); }

std::string describe_settings(const TunedSettings& settings) {
  std::vector<std::string> parts;
  for (const auto& [name, text] : settings) parts.push_back(format("{}={}", name, text));
  return parts.empty() ? "defaults" : join(parts);
}

std::string describe_choice(const TuningReport& tuning) {
  if (tuning.settings.empty()) return format("nothing beat the defaults on {}", tuning.inputs);
  return format("{}: {:.2f}x the defaults on {}", describe_settings(tuning.settings),
                tuning.speedup, tuning.inputs);
}

std::string tuning_text(const TuningReport& tuning) {
  std::string lines = format("{:>12}  {}\n", "us a call", "candidate");
  for (const auto& [settings, seconds, failure] : tuning.trials) {
    lines += failure.empty()
                 ? format("{:>12.1f}  {}\n", seconds * 1e6, printable(settings))
                 : format("{:>12}  {}: {}\n", "-", printable(settings), printable(failure));
  }
  return format("{}\nTuned: {}.\n", lines, printable(describe_choice(tuning)));
}

}  // namespace ortlane
