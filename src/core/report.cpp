#include "ortlane/report.h"

#include <nlohmann/json.hpp>

#include "core/text.h"
#include "core/tuning_report.h"

namespace ortlane {

std::vector<std::pair<std::string_view, std::uint64_t>> Stats::items() const {
  return {{"requests", requests},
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
          {"differing_requests", differing_requests}};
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
  line("requests", format("{}: {} replayed, {} eager, {} failed", stats.requests,
                          stats.graph_replays, stats.eager_runs, stats.failed_requests));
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
  }
  for (const auto& fallback : fallbacks) {
    line("eager", format("{}: {}", fallback.subject, fallback.reason));
  }
  for (const auto& notice : notices) line("notice", notice);
  return lines;
}

std::string Report::json() const {
  using Json = nlohmann::ordered_json;
  Json all{
      {"version", 1},
      {"device", device},
      {"device_name", device_name},
      {"device_reason", device_reason},
      {"provider", provider},
      {"precision", precision},
      {"rewrites", rewrites},
      {"runtime_version", runtime_version},
      {"runtime_path", runtime_path},
      {"lanes", lanes},
      {"memory_limit", memory_limit},
      {"weights", {{"bytes", weights.bytes}, {"route", weights.route}, {"cache", weights.cache}}},
      {"batching",
       {{"max_batch", batching.max_batch}, {"buckets", Json::array()}, {"axes", batching.axes}}},
      {"replicas", Json::array()},
      {"engines", Json::array()},
      {"tuning", Json::parse(tuning_json(tuning))},
      {"plans", Json::array()},
      {"fallbacks", Json::array()},
      {"notices", notices}};
  for (const auto& [rows, batches] : batching.buckets) {
    all["batching"]["buckets"].push_back({{"rows", rows}, {"batches", batches}});
  }
  for (const auto& replica : replicas) {
    all["replicas"].push_back({{"device", replica.device}, {"requests", replica.requests}});
  }
  for (const auto& [min_rows, max_rows, cache] : engines) {
    all["engines"].push_back({{"min_rows", min_rows}, {"max_rows", max_rows}, {"cache", cache}});
  }
  for (const auto& plan : plans) {
    all["plans"].push_back({{"inputs", plan.inputs},
                            {"graphs", plan.graphs},
                            {"graph_nodes", plan.graph_nodes},
                            {"replays", plan.replays},
                            {"sealed", plan.sealed}});
  }
  for (const auto& fallback : fallbacks) {
    all["fallbacks"].push_back({{"subject", fallback.subject}, {"reason", fallback.reason}});
  }
  for (const auto& [name, count] : stats.items()) all["stats"][std::string(name)] = count;
  all["stats"]["histograms"] = Json::object();
  for (const auto& [name, bounds, counts, sum] : stats.histograms) {
    all["stats"]["histograms"][name] = {{"bounds", bounds}, {"counts", counts}, {"sum", sum}};
  }
  return all.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ortlane
