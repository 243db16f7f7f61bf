#include "ortlane/options.h"

#include <array>

#include "core/setting.h"
#include "core/text.h"

namespace ortlane {
namespace {

struct Field {
  OptionInfo info;
  void (*set)(Options&, const Setting&);

  bool is_map() const { return info.placeholder.find('=') != std::string_view::npos; }
};

constexpr std::array kFields{
    Field{{"device", "DEVICE", "auto, cpu, cuda or cuda:N, or a list such as cuda:0,cuda:1"},
          [](Options& to, const Setting& from) { to.device = from.text; }},
    Field{{"provider", "NAME", "auto, tensorrt, or another provider of ONNX Runtime"},
          [](Options& to, const Setting& from) { to.provider = from.text; }},
    Field{{"provider_library", "LIBRARY", "A plugin that has the provider"},
          [](Options& to, const Setting& from) { to.provider_library = from.text; }},
    Field{{"provider_options", "KEY=VALUE", "An option of ONNX Runtime's provider", true},
          [](Options& to, const Setting& from) { to.provider_options[from.key] = from.text; }},
    Field{{"precision", "PRECISION", "auto (TF32 on CUDA), fp32 or fp16"},
          [](Options& to, const Setting& from) {
            to.precision = from.choice<Precision>({"auto", "fp32", "fp16"});
          }},
    Field{{"graphs", "MODE", "When to capture CUDA graphs: auto, warmed, require or off"},
          [](Options& to, const Setting& from) {
            to.graphs = from.choice<Graphs>({"auto", "warmed", "require", "off"});
          }},
    Field{{"builder_level", "N", "How hard TensorRT searches, from 0 to 5"},
          [](Options& to, const Setting& from) { to.builder_level = from.small_count(); }},
    Field{{"ranges", "DIMENSION=MIN,[OPT,]MAX", "The sizes that TensorRT builds for", true},
          [](Options& to, const Setting& from) { to.ranges[from.key] = from.range(); }},
    Field{{"lanes", "N", "Requests that compute side by side; 0 chooses"},
          [](Options& to, const Setting& from) { to.lanes = from.small_count(); }},
    Field{{"threads", "N", "Threads for each operator on the CPU; 0 chooses"},
          [](Options& to, const Setting& from) { to.threads = from.small_count(); }},
    Field{{"memory_limit", "SIZE", "Device memory to use at most, such as 2GiB; 0 is all"},
          [](Options& to, const Setting& from) { to.memory_limit = from.bytes(); }},
    Field{{"max_queue", "N", "Requests that may be waiting or running at once"},
          [](Options& to, const Setting& from) { to.max_queue = from.count(); }},
    Field{{"when_full", "ACTION", "What a request does at a full queue: wait or fail"},
          [](Options& to, const Setting& from) {
            to.when_full = from.choice<WhenFull>({"wait", "fail"});
          }},
    Field{{"max_batch", "N", "Merge concurrent calls into batches of up to N rows; 0 is off"},
          [](Options& to, const Setting& from) { to.max_batch = from.count(); }},
    Field{{"max_delay", "TIME", "How long a batch may wait for more rows, such as 2ms"},
          [](Options& to, const Setting& from) { to.max_delay = from.duration(); }},
    Field{{"buckets", "N,...", "The sizes that batches are padded up to", true},
          [](Options& to, const Setting& from) {
            for (const std::int64_t rows : from.sizes()) to.buckets.push_back(rows);
          }},
    Field{{"batch_axis", "PORT=AXIS", "The axis of a port's rows, or none", true},
          [](Options& to, const Setting& from) { to.batch_axis[from.key] = from.axis(); }},
    Field{{"assume_independent_rows", "BOOL", "Batch even if rows seem to affect each other"},
          [](Options& to, const Setting& from) { to.assume_independent_rows = from.flag(); }},
    Field{{"pad", "DIMENSION=N,...", "The sizes that a named dimension is padded up to", true},
          [](Options& to, const Setting& from) { to.pad[from.key] = from.sizes(); }},
    Field{{"pad_values", "INPUT=NUMBER", "What an input is padded with, if not zeros", true},
          [](Options& to, const Setting& from) { to.pad_values[from.key] = from.real(); }},
    Field{{"assume_exact_padding", "BOOL", "Pad even if that is not shown to keep the answers"},
          [](Options& to, const Setting& from) { to.assume_exact_padding = from.flag(); }},
    Field{{"preprocess", "INPUT=KIND",
           "Make an input from bit_planes, or from image:mean=M:std=S:bgr", true},
          [](Options& to, const Setting& from) { to.preprocess[from.key] = from.preprocessor(); }},
    Field{{"state", "INPUT=OUTPUT", "Feed an output back as an input at the next step", true},
          [](Options& to, const Setting& from) { to.state[from.key] = from.text; }},
    Field{{"constants", "INPUT=VALUE", "Fix an input at load, such as sr=16000 or v=[1,2,3]", true},
          [](Options& to, const Setting& from) { to.constants[from.key] = from.tensor(); }},
    Field{{"wires", "INPUT=OUTPUT", "Feed one model from another, such as 1.x=0.y", true},
          [](Options& to, const Setting& from) { to.wires[from.key] = from.text; }},
    Field{{"base_dir", "FOLDER", "Where the model's external data is"},
          [](Options& to, const Setting& from) { to.base_dir = from.text; }},
    Field{{"map_weights", "BOOL", "On the CPU, map files that will not change"},
          [](Options& to, const Setting& from) { to.map_weights = from.flag(); }},
    Field{{"direct_storage", "MODE", "Load through cuFile (GPUDirect Storage): auto, on or off"},
          [](Options& to, const Setting& from) {
            to.direct_storage = from.choice<DirectStorage>({"auto", "on", "off"});
          }},
    Field{{"cache_dir", "FOLDER", "Where optimised graphs are kept"},
          [](Options& to, const Setting& from) { to.cache_dir = from.text; }},
    Field{{"cache_limit", "SIZE", "The cache's size at most; 0 turns it off"},
          [](Options& to, const Setting& from) { to.cache_limit = from.bytes(); }},
    Field{{"dimensions", "NAME=SIZE", "Fix a named dimension at load", true},
          [](Options& to, const Setting& from) { to.dimensions[from.key] = from.count(); }},
    Field{{"optimization", "LEVEL", "Graph optimisation: none, basic, extended, layout or all"},
          [](Options& to, const Setting& from) {
            to.optimization =
                from.choice<Optimization>({"none", "basic", "extended", "layout", "all"});
          }},
    Field{{"rewrites", "NAME=BOOL", "Switch one rewrite of the graph, or all, on or off", true},
          [](Options& to, const Setting& from) { to.rewrites[from.key] = from.flag(); }},
    Field{{"use_tuning", "BOOL", "Use the settings that tuning has left in the cache"},
          [](Options& to, const Setting& from) { to.use_tuning = from.flag(); }},
    Field{{"custom_ops", "LIBRARY", "A library of custom operators", true},
          [](Options& to, const Setting& from) { to.custom_ops.emplace_back(from.text); }},
    Field{{"session_config", "KEY=VALUE", "A session config entry of ONNX Runtime", true},
          [](Options& to, const Setting& from) { to.session_config[from.key] = from.text; }},
    Field{{"verify", "SHARE", "Compare this share of requests with plain ONNX Runtime"},
          [](Options& to, const Setting& from) { to.verify = from.real(); }},
    Field{{"trace", "FILE", "Write a Chrome trace of the model's work"},
          [](Options& to, const Setting& from) { to.trace = from.text; }},
    Field{{"seed", "N", "Make a model that draws random numbers draw the same after every load"},
          [](Options& to, const Setting& from) { to.seed = from.large_count(); }},
};

const Field& field_named(std::string_view name) {
  std::vector<std::string> names;
  for (const auto& field : kFields) {
    if (field.info.name == name) return field;
    names.emplace_back(field.info.name);
  }
  fail(ErrorCode::invalid_argument, "There is no option {}. The options are {}.", quote(name),
       join(names));
}

}  // namespace

void Options::set(std::string_view name, std::string_view text) {
  const Field& field = field_named(name);
  if (!field.is_map()) return field.set(*this, {name, text});
  const auto at = text.find('=');
  if (at == std::string_view::npos || at == 0) Setting{name, text}.refuse(field.info.placeholder);
  set(name, text.substr(0, at), text.substr(at + 1));
}

void Options::set(std::string_view name, std::string_view key, std::string_view text) {
  const Field& field = field_named(name);
  if (!field.is_map()) {
    fail(ErrorCode::invalid_argument, "The option {} is not a map, so it cannot take the key {}.",
         name, quote(key));
  }
  if (key.empty()) fail(ErrorCode::invalid_argument, "A key of the option {} is empty.", name);
  field.set(*this, {name, text, std::string(key)});
}

std::span<const OptionInfo> option_list() {
  static constexpr auto list = [] {
    std::array<OptionInfo, kFields.size()> infos;
    for (std::size_t index = 0; index < infos.size(); ++index) {
      infos.at(index) = kFields.at(index).info;
    }
    return infos;
  }();
  return list;
}

}  // namespace ortlane
