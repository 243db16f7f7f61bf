#include "tools/check.h"

#include <algorithm>

#include "compiler/compiler.h"
#include "core/compare.h"
#include "core/text.h"
#include "core/tuning_report.h"
#include "device/cuda/cuda_device.h"
#include "runtime/providers.h"
#include "tools/call_modes.h"
#include "tools/split_options.h"
#include "tune/candidates.h"

namespace ortlane {
namespace {

constexpr std::size_t kSamplesForEachShape = 4;

Device* real_device(const CheckSubject& subject) {
  return subject.simulated_device != nullptr ? nullptr : cuda::device_at(subject.model.device());
}

/// Plain ONNX Runtime, in full float32 if ortlane's model has been converted to float16.
Baseline plain_baseline(const CheckSubject& subject) {
  Options stock = loading_options(subject.options);
  if (stock.precision == Precision::fp16) stock.precision = Precision::fp32;
  // The default search takes seconds for each shape.
  if (real_device(subject) != nullptr) {
    stock.provider_options.try_emplace("cudnn_conv_algo_search", "HEURISTIC");
  }
  Signature published;
  auto run = plain_baseline(ModelSource::from_file(subject.file, stock.base_dir), stock,
                            real_device(subject), &published);
  return {std::move(run), std::move(published), subject.model, subject.options};
}

/// Options under which every call is an eager run of the graph that ONNX Runtime alone makes.
Options without_fast_paths(Options options) {
  options.graphs = Graphs::off;
  options.rewrites = {{"all", false}};
  options.use_tuning = false;
  options.verify = 0;
  options.trace.clear();
  return options;
}

/// The baseline that every path must agree with. For a model converted to float16 it is an eager
/// run of the converted graph, since the user chose to differ from the file.
Baseline baseline_for_paths(const CheckSubject& subject, const Baseline& plain) {
  if (!is_converted(subject.model.report())) return plain;
  const auto eager_runs = [&](const Options& options) -> RunFunction {
    return [model = subject.load(without_fast_paths(options))](const Inputs& inputs) {
      return model.run(inputs);
    };
  };
  // TensorRT does the converting itself, in engines that it builds from the other options.
  if (provider_kind(subject.options) == ProviderKind::tensorrt) {
    return {eager_runs(subject.options), signature_of(subject.model), subject.model, {}};
  }
  return {eager_runs(loading_options(subject.options)), plain.published(), subject.model,
          subject.options};
}

void keep_largest(std::optional<double>& largest, double error) {
  largest = std::max(largest.value_or(0), error);
}

bool holds_nothing(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::tensor: return value.tensor().size() == 0;
    case Value::Kind::sequence: return std::ranges::all_of(value.items(), holds_nothing);
    case Value::Kind::map: return value.map_keys().size() == 0;
    case Value::Kind::none: break;
  }
  return true;
}

std::uint64_t compiled_replays(const Report& report) {
  std::uint64_t replays = 0;
  for (const PlanReport& plan : report.plans) replays += plan.tier == "compiled" ? plan.replays : 0;
  return replays;
}

class Checker {
 public:
  Checker(const CheckSubject& subject, InputSpec spec,
          const std::function<void(std::string_view)>& starting)
      : subject_(subject),
        model_(subject.model),
        options_(subject.options),
        starting_(starting),
        plain_(plain_baseline(subject)),
        baseline_(baseline_for_paths(subject, plain_)),
        examples_(model_, options_, baseline_, std::move(spec)),
        samples_(examples_.next_samples(examples_.shapes(), kSamplesForEachShape)) {}

  CheckResult run() {
    result_.shapes = examples_.shapes();
    classify_outputs();
    check_graph_changes();
    check_replays();
    check_call_modes();
    check_options();
    result_.report = model_.report();
    return std::move(result_);
  }

 private:
  /// Makes the calls of one path, and returns a description of them.
  using Calls = std::function<std::string(const CompareFn&)>;

  void classify_outputs() {
    const auto tolerance = Tolerance::for_precision(model_.report().precision);
    for (const Port& port : model_.outputs()) {
      // Neither TF32 nor the conversion to float16 applies to arithmetic in float64.
      const Tolerance own = port.dtype == DType::float64 ? Tolerance() : tolerance;
      result_.outputs.push_back({port.name, own.limit(port.dtype)});
    }
    const Outputs& first = samples_.front().expected;
    const Outputs again = baseline_.answer(samples_.front().inputs);
    bool all_alike = true;
    for (CheckedOutput& output : result_.outputs) {
      const auto differs = [&](const Outputs& other) {
        return relative_error(other.value(output.name), first.value(output.name)) >
               output.tolerance;
      };
      output.random = differs(again);
      if (output.random) {
        result_.notes.push_back(format(
            "Plain ONNX Runtime gives output {} other values at each run, so it is not compared.",
            quote(output.name)));
      }
      for (std::size_t index = 1; index < kSamplesForEachShape; ++index) {
        all_alike &= !differs(samples_[index * result_.shapes.size()].expected);
      }
    }
    if (all_alike) {
      result_.notes.emplace_back(
          "All inputs of one shape had the same answers, so a stale one would pass. Give inputs "
          "that vary more.");
    }
    if (is_converted(model_.report())) measure_precision_cost();
  }

  void measure_precision_cost() {
    for (const auto& [inputs, converted] : samples_) {
      const Outputs exact = plain_.answer(inputs);
      for (CheckedOutput& output : result_.outputs) {
        if (output.random) continue;
        keep_largest(output.precision_cost,
                     relative_error(converted.value(output.name), exact.value(output.name)));
      }
    }
  }

  void check_graph_changes() {
    const Report report = model_.report();
    const Options bare = without_fast_paths(options_);
    Options rewritten = bare;
    std::vector<std::string> rewrites;
    // From the report, since tuning may have chosen them.
    for (const auto& [name, places] : report.rewrites) {
      if (places == 0) continue;
      rewritten.rewrites[name] = true;
      rewrites.push_back(format("{} {}", places, name));
    }
    const TunedSettings& tuned = report.tuning.settings;
    const bool is_bare = !may_replay() && rewrites.empty() && tuned.empty();
    check_eagerly("eager", is_bare ? model_ : subject_.load(bare), {});
    if (rewrites.empty()) {
      skip("rewrites", report.rewrites.empty() ? "none is switched on" : "none changed the graph");
    } else {
      check_eagerly("rewrites", subject_.load(rewritten), join(rewrites));
    }
    check_if(!tuned.empty(), "tuned settings", "none are in use",
             sequentially(describe_settings(tuned)));
  }

  /// Buffers and device tensors have code of their own in an eager run.
  void check_eagerly(const std::string& name, const Model& model, const std::string& detail) {
    check(name, model, [&](const CompareFn& compare) {
      call_sequentially(model, samples_, compare);
      call_into_buffers(model, samples_, compare);
      if (device() != nullptr) call_with_device_tensors(model, *device(), samples_, compare);
      return detail;
    });
  }

  void check_replays() {
    if (!may_replay()) {
      return skip("replay", model_.device().on_host() ? "the CPU has no graphs" : "graphs is off");
    }
    check_lanes("replay", model_);
    CheckedPath& path = result_.paths.back();
    const Report report = model_.report();
    if (path.replays == 0 && !result_.is_wrong(path)) {
      path = {.name = path.name,
              .detail = report.fallbacks.empty() ? "no graph" : report.fallbacks.front().reason};
    }
    for (const PlanReport& plan : report.plans) {
      const std::string& reason = plan.not_compiled_reason;
      if (reason.empty() || reason == reason_not_to_compile(options_)) continue;
      result_.notes.push_back(format("The plan for {} is not compiled: {}.", plan.inputs, reason));
    }
    // Captured graphs, or else eager runs, serve each shape until it is compiled.
    if (path.tier != "compiled") return;
    Options uncompiled = options_;
    uncompiled.compile = uncompiled.use_tuning = false;
    uncompiled.trace.clear();
    check_lanes("before compiling",
                subject_.load(tune::with_settings(uncompiled, report.tuning.settings)));
  }

  void check_lanes(const std::string& name, const Model& model) {
    check(name, model, [&](const CompareFn& compare) {
      call_sequentially(model, samples_, compare);  // Shapes get their plans here.
      for (const Sample& sample : Samples(samples_).first(result_.shapes.size())) {
        model.warm_up(sample.inputs);
      }
      const int lanes = model.report().lanes;
      return format("on {} of {} lanes", call_on_each_lane(model, lanes, samples_, compare), lanes);
    });
  }

  void check_call_modes() {
    check("concurrent callers", model_, [&](const CompareFn& compare) {
      call_from_threads(model_, samples_, compare);
      return format("{} threads", kConcurrentCallers);
    });
    check("submit", model_, by(submit_all));
    const auto is_tensor = [](const auto& input) { return input.kind() == Value::Kind::tensor; };
    check_if(std::ranges::all_of(samples_.front().inputs, is_tensor), "slots",
             "an input is no tensor", by(call_through_slots));
    check_if(std::ranges::any_of(model_.outputs(), is_numeric_tensor), "into",
             "no output is a tensor of numbers", by(call_into_buffers));
    check_if(device() != nullptr, "device tensors",
             model_.device().on_host() ? "the model is on the CPU" : "the model is not on CUDA",
             [&](const CompareFn& compare) {
               call_with_device_tensors(model_, *device(), samples_, compare);
               return std::string();
             });
  }

  void check_options() {
    check_if(!model_.report().batching.axes.empty(), "batching",
             options_.max_batch > 0 ? "the model cannot be batched" : "max_batch is not set",
             [&](const CompareFn& compare) { return call_in_batches(model_, examples_, compare); });
    check_if(!options_.pad.empty(), "padding", "pad is not set", [&](const CompareFn& compare) {
      return call_padded(model_, options_.pad, examples_, compare);
    });
    std::vector<std::string> made;
    for (const auto& [input, preprocessor] : options_.preprocess) {
      made.push_back(format("{} for {}", preprocessor.name, quote(input)));
    }
    check_if(!made.empty(), "preprocessors", "preprocess is not set", sequentially(join(made)));
    check_if(!options_.state.empty(), "state", "state is not set", [&](const CompareFn& compare) {
      return step_sequences(model_, options_, examples_, compare);
    });
  }

  Calls by(void (*mode)(const Model&, Samples, const CompareFn&), const std::string& detail = {}) {
    return [this, mode, detail](const CompareFn& compare) {
      mode(model_, samples_, compare);
      return detail;
    };
  }
  Calls sequentially(const std::string& detail) { return by(call_sequentially, detail); }

  void skip(const std::string& name, const std::string& why) {
    result_.paths.push_back({.name = name, .detail = why});
  }

  void check_if(bool applies, const std::string& name, const std::string& why_not,
                const Calls& calls) {
    applies ? check(name, model_, calls) : skip(name, why_not);
  }

  void check(const std::string& name, const Model& model, const Calls& calls) {
    if (starting_) starting_(name);
    CheckedPath path{.name = name, .ran = true};
    path.errors.resize(result_.outputs.size());
    const Stats before = model.stats();
    const std::uint64_t compiled_before = compiled_replays(model.report());
    try {
      path.detail = calls([&](const Outputs& got, const Outputs& wanted) {
        for (const auto& [output, value] : got) {
          const auto known = std::ranges::find(result_.outputs, output, &CheckedOutput::name);
          if (known == result_.outputs.end() || known->random) continue;
          const double error = relative_error(value, wanted.value(output));
          if (error == 0 && holds_nothing(value)) continue;
          keep_largest(path.errors[known - result_.outputs.begin()], error);
        }
      });
    } catch (const Error& failure) {
      path.failure = failure.what();
    }
    const Stats after = model.stats();
    path.calls = after.requests - before.requests;
    path.replays = after.graph_replays - before.graph_replays;
    path.eager_runs = after.eager_runs - before.eager_runs;
    path.tier = path.replays > 0 ? "captured" : "eager";
    if (compiled_replays(model.report()) > compiled_before) path.tier = "compiled";
    result_.paths.push_back(std::move(path));
  }

  Device* device() const {
    return subject_.simulated_device != nullptr ? subject_.simulated_device : real_device(subject_);
  }
  bool may_replay() const { return !model_.device().on_host() && options_.graphs != Graphs::off; }

  const CheckSubject& subject_;
  const Model& model_;
  const Options& options_;
  const std::function<void(std::string_view)>& starting_;
  Baseline plain_;
  Baseline baseline_;
  Examples examples_;
  std::vector<Sample> samples_;
  CheckResult result_;
};

}  // namespace

bool CheckedPath::compared_anything() const {
  return std::ranges::any_of(errors, [](const auto& error) { return error.has_value(); });
}

bool CheckResult::is_wrong(const CheckedPath& path) const {
  for (std::size_t index = 0; index < path.errors.size(); ++index) {
    if (path.errors[index] > outputs[index].tolerance) return true;
  }
  return !path.failure.empty();
}

bool CheckResult::agrees() const {
  return std::ranges::any_of(paths, &CheckedPath::compared_anything) &&
         std::ranges::none_of(paths, [&](const CheckedPath& path) { return is_wrong(path); });
}

CheckResult check_paths(const CheckSubject& subject, InputSpec spec,
                        const std::function<void(std::string_view)>& starting) {
  return Checker(subject, std::move(spec), starting).run();
}

}  // namespace ortlane
