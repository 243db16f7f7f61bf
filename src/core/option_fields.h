#pragma once

#include <tuple>

#include "core/setting.h"
#include "ortlane/options.h"

namespace ortlane {

/// Who follows an option when models are chained.
enum class OptionScope {
  load,      ///< The models. A pipeline refuses it.
  model,     ///< The models. A pipeline accepts it too.
  both,      ///< The models and the pipeline.
  schedule,  ///< The pipeline, which schedules its models' calls.
  pipeline,  ///< The pipeline. A model refuses it.
};

/// `Parse` reads a `Setting` as the option's value, or as one entry of its map or list.
template <class T, class Parse>
struct OptionField {
  constexpr OptionField(OptionInfo about, T Options::* field, OptionScope follower, Parse parser)
      : info(about), member(field), scope(follower), parse(parser) {}

  /// Whether `options` has another value than the default.
  bool is_set(const Options& options) const {
    if constexpr (requires { typename T::mapped_type; }) {
      return !(options.*member).empty();
    } else {
      return options.*member != Options().*member;
    }
  }

  OptionInfo info;
  T Options::* member;
  OptionScope scope;
  Parse parse;
};

/// Every field of `Options` but `progress`, which is a function.
inline constexpr std::tuple kOptionFields{
    // BEGIN generated fields: edit schema/, then run `make generate`.
    OptionField({"device", "DEVICE",
                 "Where the model runs: auto, cpu, cuda, cuda:N, dml or dml:N; a list of devices "
                 "puts a replica on each. Example: cuda:0,cuda:1"},
                &Options::device, OptionScope::load, &Setting::text),
    OptionField({"provider", "NAME",
                 "The execution provider: auto for the device's own, tensorrt, or another of ONNX "
                 "Runtime's"},
                &Options::provider, OptionScope::load, &Setting::text),
    OptionField({"provider_library", "LIBRARY", "A plugin that has the provider"},
                &Options::provider_library, OptionScope::load, &Setting::text),
    OptionField({"provider_options", "KEY=VALUE", "Options of ONNX Runtime's provider", true},
                &Options::provider_options, OptionScope::load, &Setting::text),
    OptionField(
        {"precision", "PRECISION",
         "How float32 is computed, which by default is with TF32 on CUDA: auto, fp32 or fp16"},
        &Options::precision, OptionScope::load,
        [](const Setting& from) { return from.choice<Precision>({"auto", "fp32", "fp16"}); }),
    OptionField({"graphs", "MODE", "When CUDA graphs are captured: auto, warmed, require or off"},
                &Options::graphs, OptionScope::both,
                [](const Setting& from) {
                  return from.choice<Graphs>({"auto", "warmed", "require", "off"});
                }),
    OptionField({"builder_level", "N", "How hard TensorRT searches, from 0 to 5"},
                &Options::builder_level, OptionScope::load, &Setting::small_count),
    OptionField(
        {"ranges", "DIMENSION=MIN,[OPT,]MAX",
         "The sizes of a named dimension that TensorRT builds for, and the one to be fastest at",
         true},
        &Options::ranges, OptionScope::load, &Setting::range),
    OptionField({"lanes", "N", "Requests that compute side by side; 0 chooses"}, &Options::lanes,
                OptionScope::both, &Setting::small_count),
    OptionField({"threads", "N", "Threads for each operator on the CPU; 0 chooses"},
                &Options::threads, OptionScope::load, &Setting::small_count),
    OptionField(
        {"memory_limit", "SIZE", "Bytes of device memory to use at most; 0 is all. Example: 2GiB"},
        &Options::memory_limit, OptionScope::both, &Setting::bytes),
    OptionField({"idle_release", "TIME",
                 "Gives plans and scratch memory back after this long without a request; 0 is "
                 "never. Example: 300s"},
                &Options::idle_release, OptionScope::both, &Setting::duration),
    OptionField({"max_queue", "N", "Requests that may be waiting or running at once"},
                &Options::max_queue, OptionScope::schedule, &Setting::count),
    OptionField({"when_full", "ACTION", "What a request does at a full queue: wait or fail"},
                &Options::when_full, OptionScope::schedule,
                [](const Setting& from) { return from.choice<WhenFull>({"wait", "fail"}); }),
    OptionField({"max_batch", "N",
                 "Merges concurrent calls into batches of up to this many rows; 0 is off"},
                &Options::max_batch, OptionScope::schedule, &Setting::count),
    OptionField({"max_delay", "TIME", "How long a batch may wait for more rows. Example: 2ms"},
                &Options::max_delay, OptionScope::schedule, &Setting::duration),
    OptionField({"buckets", "N,...",
                 "The sizes that batches are padded up to; without any they are chosen", true},
                &Options::buckets, OptionScope::schedule, &Setting::sizes),
    OptionField(
        {"batch_axis", "PORT=AXIS",
         "The axis of a port's rows, or none if it has no rows; other ports' axes are found", true},
        &Options::batch_axis, OptionScope::schedule, &Setting::axis),
    OptionField({"assume_independent_rows", "BOOL",
                 "Batches even a model whose rows seem to affect each other"},
                &Options::assume_independent_rows, OptionScope::schedule, &Setting::flag),
    OptionField(
        {"when_unbatchable", "ACTION",
         "What max_batch does for a model that cannot be batched: fail or run_alone"},
        &Options::when_unbatchable, OptionScope::schedule,
        [](const Setting& from) { return from.choice<WhenUnbatchable>({"fail", "run_alone"}); }),
    OptionField(
        {"pad", "DIMENSION=N,...", "The sizes that a named dimension is padded up to", true},
        &Options::pad, OptionScope::schedule, &Setting::sizes),
    OptionField({"pad_values", "INPUT=NUMBER", "What an input is padded with, if not zeros", true},
                &Options::pad_values, OptionScope::schedule, &Setting::real),
    OptionField({"assume_exact_padding", "BOOL",
                 "Pads every call, even where that is not shown to keep the answers"},
                &Options::assume_exact_padding, OptionScope::schedule, &Setting::flag),
    OptionField({"preprocess", "INPUT=KIND",
                 "Makes an input from something smaller, on the device. Example: x=bit_planes or "
                 "x=image:size=H,W:fit=letterbox",
                 true},
                &Options::preprocess, OptionScope::load, &Setting::preprocessor),
    OptionField({"postprocess", "OUTPUT=KIND",
                 "Makes something smaller of an output, on the device. Example: "
                 "y=boxes:score_threshold=0.5",
                 true},
                &Options::postprocess, OptionScope::load, &Setting::postprocessor),
    OptionField({"state", "INPUT=OUTPUT",
                 "The output that feeds an input at a sequence's next step; a * on each side makes "
                 "a pattern",
                 true},
                &Options::state, OptionScope::schedule, &Setting::text),
    OptionField({"constants", "INPUT=VALUE",
                 "Fixes an input at load; numbers are converted to the input's type. Example: "
                 "sr=16000 or v=[1,2,3]",
                 true},
                &Options::constants, OptionScope::load, &Setting::tensor),
    OptionField({"wires", "INPUT=OUTPUT",
                 "In a pipeline, the output that feeds an input; 1.x is the port x of the second "
                 "model, and caller.z is an input of the pipeline. Example: 1.x=0.y",
                 true},
                &Options::wires, OptionScope::pipeline, &Setting::text),
    OptionField({"base_dir", "FOLDER",
                 "Where the model's external data is; a model given as bytes needs it"},
                &Options::base_dir, OptionScope::load, &Setting::text),
    OptionField(
        {"map_weights", "BOOL", "On the CPU, maps the model's files, which then must not change"},
        &Options::map_weights, OptionScope::load, &Setting::flag),
    OptionField(
        {"direct_storage", "MODE",
         "Whether weights go to the GPU through cuFile (GPUDirect Storage): auto, on or off"},
        &Options::direct_storage, OptionScope::load,
        [](const Setting& from) { return from.choice<DirectStorage>({"auto", "on", "off"}); }),
    OptionField(
        {"cache_dir", "FOLDER",
         "Where optimised graphs are kept, if not in ORTLANE_CACHE_DIR or the user's cache folder"},
        &Options::cache_dir, OptionScope::load, &Setting::text),
    OptionField(
        {"cache_limit", "SIZE", "The cache's bytes at most, 8 GiB by default; 0 turns it off"},
        &Options::cache_limit, OptionScope::load, &Setting::bytes),
    OptionField({"dimensions", "NAME=SIZE", "Fixes a named dimension at load", true},
                &Options::dimensions, OptionScope::load, &Setting::count),
    OptionField({"optimization", "LEVEL",
                 "ONNX Runtime's graph optimisation level: none, basic, extended, layout or all"},
                &Options::optimization, OptionScope::load,
                [](const Setting& from) {
                  return from.choice<Optimization>({"none", "basic", "extended", "layout", "all"});
                }),
    OptionField({"rewrites", "NAME=BOOL",
                 "Switches one of our own rewrites of the graph on or off; \"all\" stands for "
                 "those not named",
                 true},
                &Options::rewrites, OptionScope::load, &Setting::flag),
    OptionField({"compile", "BOOL",
                 "On CUDA, replaces ONNX Runtime's kernels in each plan by compiled ones, in the "
                 "background"},
                &Options::compile, OptionScope::load, &Setting::flag),
    OptionField({"use_tuning", "BOOL", "Uses the settings that tuning has left in the cache"},
                &Options::use_tuning, OptionScope::model, &Setting::flag),
    OptionField({"custom_ops", "LIBRARY", "Libraries of custom operators", true},
                &Options::custom_ops, OptionScope::load, &Setting::text),
    OptionField({"session_config", "KEY=VALUE", "Session config entries of ONNX Runtime", true},
                &Options::session_config, OptionScope::load, &Setting::text),
    OptionField(
        {"verify", "SHARE", "The share of requests that are compared with plain ONNX Runtime"},
        &Options::verify, OptionScope::model, &Setting::real),
    OptionField({"trace", "FILE", "Where to write a Chrome trace of the model's work"},
                &Options::trace, OptionScope::schedule, &Setting::text),
    OptionField({"seed", "N",
                 "Makes a model that draws random numbers draw the same ones after every load"},
                &Options::seed, OptionScope::load, &Setting::large_count),
    // END generated fields
};

/// Calls `visit` with each `OptionField`, in the order of the struct.
void for_each_option(const auto& visit) {
  std::apply([&](const auto&... fields) { (visit(fields), ...); }, kOptionFields);
}

}  // namespace ortlane
