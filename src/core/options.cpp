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
    // BEGIN generated parsers: edit schema/, then run `make generate`.
    Field{{"device", "DEVICE",
           "Where the model runs: auto, cpu, cuda or cuda:N; a list of devices puts a replica on "
           "each. Example: cuda:0,cuda:1"},
          [](Options& to, const Setting& from) { to.device = from.text; }},
    Field{{"provider", "NAME",
           "The execution provider: auto for the device's own, tensorrt, or another of ONNX "
           "Runtime's"},
          [](Options& to, const Setting& from) { to.provider = from.text; }},
    Field{{"provider_library", "LIBRARY", "A plugin that has the provider"},
          [](Options& to, const Setting& from) { to.provider_library = from.text; }},
    Field{{"provider_options", "KEY=VALUE", "Options of ONNX Runtime's provider", true},
          [](Options& to, const Setting& from) { to.provider_options[from.key] = from.text; }},
    Field{{"precision", "PRECISION",
           "How float32 is computed, which by default is with TF32 on CUDA: auto, fp32 or fp16"},
          [](Options& to, const Setting& from) {
            to.precision = from.choice<Precision>({"auto", "fp32", "fp16"});
          }},
    Field{{"graphs", "MODE", "When CUDA graphs are captured: auto, warmed, require or off"},
          [](Options& to, const Setting& from) {
            to.graphs = from.choice<Graphs>({"auto", "warmed", "require", "off"});
          }},
    Field{{"builder_level", "N", "How hard TensorRT searches, from 0 to 5"},
          [](Options& to, const Setting& from) { to.builder_level = from.small_count(); }},
    Field{{"ranges", "DIMENSION=MIN,[OPT,]MAX",
           "The sizes of a named dimension that TensorRT builds for, and the one to be fastest at",
           true},
          [](Options& to, const Setting& from) { to.ranges[from.key] = from.range(); }},
    Field{{"lanes", "N", "Requests that compute side by side; 0 chooses"},
          [](Options& to, const Setting& from) { to.lanes = from.small_count(); }},
    Field{{"threads", "N", "Threads for each operator on the CPU; 0 chooses"},
          [](Options& to, const Setting& from) { to.threads = from.small_count(); }},
    Field{
        {"memory_limit", "SIZE", "Bytes of device memory to use at most; 0 is all. Example: 2GiB"},
        [](Options& to, const Setting& from) { to.memory_limit = from.bytes(); }},
    Field{{"max_queue", "N", "Requests that may be waiting or running at once"},
          [](Options& to, const Setting& from) { to.max_queue = from.count(); }},
    Field{{"when_full", "ACTION", "What a request does at a full queue: wait or fail"},
          [](Options& to, const Setting& from) {
            to.when_full = from.choice<WhenFull>({"wait", "fail"});
          }},
    Field{{"max_batch", "N",
           "Merges concurrent calls into batches of up to this many rows; 0 is off"},
          [](Options& to, const Setting& from) { to.max_batch = from.count(); }},
    Field{{"max_delay", "TIME", "How long a batch may wait for more rows. Example: 2ms"},
          [](Options& to, const Setting& from) { to.max_delay = from.duration(); }},
    Field{{"buckets", "N,...",
           "The sizes that batches are padded up to; without any they are chosen", true},
          [](Options& to, const Setting& from) {
            for (const std::int64_t size : from.sizes()) to.buckets.push_back(size);
          }},
    Field{
        {"batch_axis", "PORT=AXIS",
         "The axis of a port's rows, or none if it has no rows; other ports' axes are found", true},
        [](Options& to, const Setting& from) { to.batch_axis[from.key] = from.axis(); }},
    Field{{"assume_independent_rows", "BOOL",
           "Batches even a model whose rows seem to affect each other"},
          [](Options& to, const Setting& from) { to.assume_independent_rows = from.flag(); }},
    Field{{"pad", "DIMENSION=N,...", "The sizes that a named dimension is padded up to", true},
          [](Options& to, const Setting& from) { to.pad[from.key] = from.sizes(); }},
    Field{{"pad_values", "INPUT=NUMBER", "What an input is padded with, if not zeros", true},
          [](Options& to, const Setting& from) { to.pad_values[from.key] = from.real(); }},
    Field{{"assume_exact_padding", "BOOL",
           "Pads every call, even where that is not shown to keep the answers"},
          [](Options& to, const Setting& from) { to.assume_exact_padding = from.flag(); }},
    Field{{"preprocess", "INPUT=KIND",
           "Makes an input from something smaller, on the device. Example: x=bit_planes or "
           "x=image:mean=M:std=S:bgr",
           true},
          [](Options& to, const Setting& from) { to.preprocess[from.key] = from.preprocessor(); }},
    Field{
        {"state", "INPUT=OUTPUT", "The output that feeds an input at a sequence's next step", true},
        [](Options& to, const Setting& from) { to.state[from.key] = from.text; }},
    Field{{"constants", "INPUT=VALUE",
           "Fixes an input at load; numbers are converted to the input's type. Example: sr=16000 "
           "or v=[1,2,3]",
           true},
          [](Options& to, const Setting& from) { to.constants[from.key] = from.tensor(); }},
    Field{{"wires", "INPUT=OUTPUT",
           "In a pipeline, the output that feeds an input; 1.x is the port x of the second model. "
           "Example: 1.x=0.y",
           true},
          [](Options& to, const Setting& from) { to.wires[from.key] = from.text; }},
    Field{{"base_dir", "FOLDER",
           "Where the model's external data is; a model given as bytes needs it"},
          [](Options& to, const Setting& from) { to.base_dir = from.text; }},
    Field{{"map_weights", "BOOL", "On the CPU, maps the model's files, which then must not change"},
          [](Options& to, const Setting& from) { to.map_weights = from.flag(); }},
    Field{{"direct_storage", "MODE",
           "Whether weights go to the GPU through cuFile (GPUDirect Storage): auto, on or off"},
          [](Options& to, const Setting& from) {
            to.direct_storage = from.choice<DirectStorage>({"auto", "on", "off"});
          }},
    Field{
        {"cache_dir", "FOLDER",
         "Where optimised graphs are kept, if not in ORTLANE_CACHE_DIR or the user's cache folder"},
        [](Options& to, const Setting& from) { to.cache_dir = from.text; }},
    Field{{"cache_limit", "SIZE", "The cache's bytes at most, 8 GiB by default; 0 turns it off"},
          [](Options& to, const Setting& from) { to.cache_limit = from.bytes(); }},
    Field{{"dimensions", "NAME=SIZE", "Fixes a named dimension at load", true},
          [](Options& to, const Setting& from) { to.dimensions[from.key] = from.count(); }},
    Field{{"optimization", "LEVEL",
           "ONNX Runtime's graph optimisation level: none, basic, extended, layout or all"},
          [](Options& to, const Setting& from) {
            to.optimization =
                from.choice<Optimization>({"none", "basic", "extended", "layout", "all"});
          }},
    Field{{"rewrites", "NAME=BOOL",
           "Switches one of our own rewrites of the graph on or off; \"all\" stands for those not "
           "named",
           true},
          [](Options& to, const Setting& from) { to.rewrites[from.key] = from.flag(); }},
    Field{{"use_tuning", "BOOL", "Uses the settings that tuning has left in the cache"},
          [](Options& to, const Setting& from) { to.use_tuning = from.flag(); }},
    Field{{"custom_ops", "LIBRARY", "Libraries of custom operators", true},
          [](Options& to, const Setting& from) { to.custom_ops.emplace_back(from.text); }},
    Field{{"session_config", "KEY=VALUE", "Session config entries of ONNX Runtime", true},
          [](Options& to, const Setting& from) { to.session_config[from.key] = from.text; }},
    Field{{"verify", "SHARE", "The share of requests that are compared with plain ONNX Runtime"},
          [](Options& to, const Setting& from) { to.verify = from.real(); }},
    Field{{"trace", "FILE", "Where to write a Chrome trace of the model's work"},
          [](Options& to, const Setting& from) { to.trace = from.text; }},
    Field{{"seed", "N",
           "Makes a model that draws random numbers draw the same ones after every load"},
          [](Options& to, const Setting& from) { to.seed = from.large_count(); }},
    // END generated parsers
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
