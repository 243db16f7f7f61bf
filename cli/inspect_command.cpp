#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "commands.h"
#include "console.h"
#include "core/text.h"
#include "loading.h"
#include "tools/inspect.h"

namespace ortlane {
namespace {

using Counts = std::map<std::string, int>;

constexpr std::size_t kShownOperators = 6;
constexpr std::size_t kShownObstacles = 8;

int total_of(const Counts& counts) {
  return std::accumulate(counts.begin(), counts.end(), 0,
                         [](int sum, const auto& entry) { return sum + entry.second; });
}

/// The weights of each type, and their files.
struct WeightTotals {
  explicit WeightTotals(const std::vector<Weight>& weights) {
    for (const Weight& weight : weights) {
      bytes += weight.bytes;
      elements += weight.bytes * 8 / bit_width(weight.dtype);
      bytes_by_type[std::string(to_string(weight.dtype))] += weight.bytes;
      if (!weight.file->path().empty()) files.insert(to_utf8(weight.file->path()));
    }
  }

  std::size_t bytes = 0;
  std::size_t elements = 0;
  std::map<std::string, std::size_t> bytes_by_type;
  std::set<std::string> files;
};

/// Lines under labels in the margin.
class Page {
 public:
  void line(std::string_view label, const std::string& content) {
    text_ += format("{:<10} {}\n", label, printable(content));
  }
  void gap() { text_ += '\n'; }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

void write_ports(Page& page, const Signature& signature) {
  std::size_t width = 0;
  const auto groups = {std::pair{"inputs", &signature.inputs},
                       {"may be fed", &signature.initializers},
                       {"outputs", &signature.outputs}};
  for (const auto& [label, ports] : groups) {
    for (const Port& port : *ports) width = std::max(width, printable(port.name).size());
  }
  for (const auto& [label, ports] : groups) {
    for (const Port& port : *ports) {
      page.line(&port == ports->data() ? label : "",
                format("{:<{}}  {}", printable(port.name), width, describe(port)));
    }
  }
}

void write_weights(Page& page, const std::vector<Weight>& weights) {
  if (weights.empty()) return page.line("weights", "none but small constants");
  const WeightTotals totals(weights);
  std::vector<std::string> types;
  for (const auto& [type, bytes] : totals.bytes_by_type) {
    types.push_back(format("{} of {}", describe_bytes(bytes), type));
  }
  page.line("weights", format("{}: {} values in {} tensor{}", join(types), totals.elements,
                              weights.size(), weights.size() == 1 ? "" : "s"));
  const Weight& largest = weights.front();
  page.line("", format("the largest is {} {}, {}", quote(largest.name), describe(largest.shape),
                       describe_bytes(largest.bytes)));
}

void write_operators(Page& page, std::string_view where, const Counts& counts) {
  std::vector<std::pair<std::string, int>> common(counts.begin(), counts.end());
  std::ranges::stable_sort(common, std::greater(), &std::pair<std::string, int>::second);
  std::vector<std::string> shown;
  for (const auto& [op, count] : common) {
    if (shown.size() == kShownOperators) {
      shown.emplace_back("...");
      break;
    }
    shown.push_back(format("{} {}", count, op));
  }
  if (!counts.empty()) page.line("", format("{} {}: {}", total_of(counts), where, join(shown)));
}

void write_nodes(Page& page, const std::string& gpu, const NodeSites& sites) {
  page.line("nodes", gpu.empty() ? "predicted from the graph as written, without a GPU"
                                 : "as ONNX Runtime places them on " + gpu);
  write_operators(page, "on the GPU", sites.on_device);
  write_operators(page, "of harmless shape arithmetic on the CPU", sites.shape_arithmetic);
  write_operators(page, "on the CPU", sites.on_host);
  const std::size_t trips = sites.round_trips.size();
  page.line("", trips == 0 ? "no round trip to the host"
                           : format("{} round trip{} to the host, named below", trips,
                                    trips == 1 ? "" : "s"));
}

void write_obstacles(Page& page, const std::vector<ir::Diagnostic>& obstacles) {
  if (obstacles.empty()) {
    return page.line("graph", "nothing known prevents one. \"ortlane check\" tries the capture");
  }
  page.line("graph", "prevented:");
  const std::size_t shown = std::min(obstacles.size(), kShownObstacles);
  for (std::size_t index = 0; index < shown; ++index) {
    const ir::Diagnostic& found = obstacles[index];
    page.line("", format("- {} {}.", found.subject, found.reason));
    if (index + 1 == shown || obstacles[index + 1].remedy != found.remedy) {
      page.line("", "  " + found.remedy);
    }
  }
  if (shown < obstacles.size()) {
    page.line("", format("- and {} more, which --json lists", obstacles.size() - shown));
  }
}

void write_tier(Page& page, const TierPreview& found) {
  std::vector<std::string> inputs;
  for (const auto& [name, shape] : found.shapes) inputs.push_back(name + ' ' + describe(shape));
  const std::string tier = format("{}{}{}", found.tier.empty() ? "unknown" : found.tier,
                                  inputs.empty() ? "" : " for ", join(inputs));
  if (found.tier != "compiled") return page.line("tier", format("{}: {}", tier, found.reason));
  page.line("tier",
            format("{}, into {} kernel{}", tier, found.kernels, found.kernels == 1 ? "" : "s"));
  const auto& left = found.runtime_nodes;
  page.line("", left.empty() ? "no node is left to ONNX Runtime" : "left to ONNX Runtime:");
  for (const ir::Diagnostic& node : left) page.line("", format("- {}.", node.text()));
}

void write_batching(Page& page, const BatchingFacts& batching) {
  if (!batching.obstacle.empty()) return page.line("batching", batching.obstacle);
  std::map<int, std::vector<std::string>> by_axis;
  for (const auto& [name, axis] : batching.axes) by_axis[axis].push_back(quote(name));
  page.line("batching", "--max-batch can merge calls");
  for (const auto& [axis, names] : by_axis) {
    page.line("", format("rows on axis {}: {}", axis, join(names)));
  }
}

std::string inspection_text(const Inspection& found) {
  Page page;
  const std::string& producer = found.signature.metadata.producer;
  if (found.opset) {
    page.line("model",
              format("opset {}{}{}", *found.opset, producer.empty() ? "" : ", made by ", producer));
  }
  write_ports(page, found.signature);
  if (found.sites) {
    write_weights(page, found.weights);
    page.gap();
    write_nodes(page, found.gpu, *found.sites);
  }
  page.gap();
  write_obstacles(page, found.graph_obstacles);
  write_tier(page, found.tier);
  write_batching(page, found.batching);
  if (!found.profiles.empty()) page.gap();
  for (const auto& profile : found.profiles) {
    page.line(&profile == found.profiles.data() ? "profiles" : "",
              format("{} to {} rows, fastest at {}; cache key {}", profile.min_rows,
                     profile.max_rows, profile.opt_rows, profile.cache_key));
  }
  return page.text();
}

Json ports_json(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    Json shape = port.shape ? Json::array() : Json();
    for (const auto& [size, name] : port.shape.value_or(std::vector<Dimension>())) {
      shape.push_back(size >= 0 ? Json(size) : name.empty() ? Json() : Json(name));
    }
    list.push_back({{"name", port.name},
                    {"type", port.type},
                    {"dtype", to_string(port.dtype)},
                    {"shape", shape}});
  }
  return list;
}

Json obstacles_json(const std::vector<ir::Diagnostic>& obstacles) {
  Json list = Json::array();
  for (const ir::Diagnostic& found : obstacles) {
    list.push_back({{"node", found.op.empty() ? Json() : Json(found.node)},
                    {"op", found.op.empty() ? Json() : Json(found.op)},
                    {"reason", found.subject + ' ' + found.reason},
                    {"remedy", found.remedy}});
  }
  return list;
}

Json tier_json(const TierPreview& found) {
  Json left = Json::array();
  for (const ir::Diagnostic& node : found.runtime_nodes)
    left.push_back({{"subject", node.subject}, {"reason", node.reason}});
  return {{"tier", found.tier.empty() ? Json() : Json(found.tier)},
          {"reason", found.reason.empty() ? Json() : Json(found.reason)},
          {"shapes", found.shapes},
          {"kernels", found.kernels},
          {"runtime_nodes", left}};
}

Json inspection_json(const Inspection& found) {
  Json json{{"version", 1},
            {"opset", found.opset ? Json(*found.opset) : Json()},
            {"producer", found.signature.metadata.producer},
            {"inputs", ports_json(found.signature.inputs)},
            {"overridable_initializers", ports_json(found.signature.initializers)},
            {"outputs", ports_json(found.signature.outputs)},
            {"weights", nullptr},
            {"nodes", nullptr}};
  if (const auto& sites = found.sites) {
    const WeightTotals totals(found.weights);
    json["weights"] = {{"tensors", found.weights.size()},
                       {"elements", totals.elements},
                       {"bytes", totals.bytes},
                       {"bytes_by_dtype", totals.bytes_by_type},
                       {"files", totals.files}};
    json["nodes"] = {{"predicted", found.gpu.empty()},
                     {"gpu", sites->on_device},
                     {"shape_arithmetic", sites->shape_arithmetic},
                     {"cpu", sites->on_host},
                     {"round_trips", obstacles_json(sites->round_trips)}};
  }
  const auto& [obstacle, axes] = found.batching;
  json["graph"] = {{"possible", found.graph_obstacles.empty()},
                   {"obstacles", obstacles_json(found.graph_obstacles)}};
  json["plan"] = tier_json(found.tier);
  json["batching"] = {{"possible", obstacle.empty()},
                      {"obstacle", obstacle.empty() ? Json() : Json(obstacle)},
                      {"axes", axes}};
  json["profiles"] = Json::array();
  for (const auto& profile : found.profiles) {
    json["profiles"].push_back({{"min", profile.min_rows},
                                {"opt", profile.opt_rows},
                                {"max", profile.max_rows},
                                {"cache_key", profile.cache_key},
                                {"provider_options", profile.provider_options}});
  }
  json["notes"] = found.notes;
  return json;
}

}  // namespace

int inspect_command(const InspectArguments& arguments) {
  if (arguments.shapes.size() > 1) throw UsageError("inspect takes one set of shapes.");
  const Shapes shapes = arguments.shapes.empty() ? Shapes() : arguments.shapes.front();
  const Inspection found =
      with_usage_errors([&] { return inspect_model(arguments.model, arguments.options, shapes); });
  if (arguments.json) {
    print_json(inspection_json(found));
  } else {
    for (const auto& note : found.notes) print_note(note);
    print(inspection_text(found));
  }
  return kExitDone;
}

}  // namespace ortlane
