#include "tools/bench.h"

#include <algorithm>
#include <atomic>

#include "core/text.h"
#include "device/cuda/cuda_device.h"
#include "kernels/preprocess.h"
#include "tools/baseline.h"
#include "tools/plain_pipeline.h"
#include "tools/split_options.h"

namespace ortlane {
namespace {

constexpr int kRounds = 10;
constexpr std::size_t kSampledElements = 128;
// The error of a few elements varies more than that of a whole tensor.
constexpr double kSampledAllowance = 10;

/// Compares every element only if evenly spaced ones differ, so that checks stay cheap.
bool passes_spot_check(const Value& got, const Value& wanted, Tolerance tolerance) {
  if (got.kind() == Value::Kind::tensor && wanted.kind() == Value::Kind::tensor &&
      got.tensor().shape() == wanted.tensor().shape()) {
    const TensorView& tensor = got.tensor().view();
    const std::size_t stride = tensor.size() / kSampledElements + 1;
    const ElementRange range{.count = (tensor.size() + stride - 1) / stride, .stride = stride};
    const double limit = kSampledAllowance * Tolerance().limit(tensor.dtype());
    if (relative_error(tensor, wanted.tensor().view(), range) <= limit) return true;
  }
  return tolerance.accepts(got, wanted);
}

/// Calls until the round's time has passed, or until `next` reaches `end`.
void make_calls(const CallCase& calls, std::atomic<std::size_t>& next, std::size_t end,
                ThreadSamples& timed) {
  const Sample* sample = nullptr;
  Outputs last;
  const auto check = [&](const auto& accepts) {
    timed.check(
        std::ranges::equal(last, sample->expected, accepts, &Output::value, &Output::value));
  };
  do {
    const std::size_t index = next++;
    if (index >= end) break;
    sample = &calls.samples[index % calls.samples.size()];
    const auto start = Clock::now();
    last = calls.run(sample->inputs);
    timed.add(start);
    check([&](auto& got, auto& wanted) { return passes_spot_check(got, wanted, calls.tolerance); });
  } while (timed.time_left());
  if (sample != nullptr) check(std::bind_front(&Tolerance::accepts, calls.tolerance));
}

/// The sizes that the example gives to named dimensions. Empty if one name has two sizes.
std::map<std::string, std::int64_t> named_sizes(const Signature& signature, const Inputs& example) {
  std::map<std::string, std::int64_t> sizes;
  for (const Input& input : example) {
    if (input.kind() != Value::Kind::tensor) continue;
    const Port& port = signature.feed(find_feed(signature, input.name()));
    for (std::size_t axis = 0; port.shape && axis < port.shape->size(); ++axis) {
      const std::string& name = (*port.shape)[axis].name;
      const std::int64_t size = input.tensor().shape()[axis];
      if (!name.empty() && sizes.try_emplace(name, size).first->second != size) return {};
    }
  }
  return sizes;
}

/// The baseline of a pipeline gets constants and preprocessed values as inputs of the whole.
void check_is_fed_by_caller(const Signature& published, const std::string& name) {
  for (std::size_t feed = 0; feed < published.feed_count(); ++feed) {
    if (published.feed(feed).name == name) return;
  }
  fail(ErrorCode::unsupported,
       "To time a pipeline, constants and preprocess must name its own inputs, which are {}, not "
       "{}.",
       list_names(published.inputs, &Port::name), quote(name));
}

}  // namespace

std::vector<BenchResult> benchmark_calls(const std::vector<CallCase>& cases,
                                         const CallSettings& settings) {
  const bool once = settings.each_once;
  std::vector<BenchCase> all;
  for (const CallCase& calls : cases) {
    const auto next = std::make_shared<std::atomic<std::size_t>>(0);
    const auto first_of = [&calls](int round) { return calls.samples.size() * round / kRounds; };
    all.push_back({calls.name, settings.callers, [=, &calls](ThreadSamples& timed) {
                     make_calls(calls, *next, once ? first_of(timed.round() + 1) : SIZE_MAX, timed);
                   }});
    if (once) all.back().before_round = [=](int round) { *next = first_of(round); };
  }
  // Shapes get their plans during the warm-up.
  return benchmark_interleaved(all,
                               {.warm_up_rounds = once ? 0 : 4,
                                .warm_up_round_time = settings.time / 8,
                                .rounds = kRounds,
                                .round_time = once ? Seconds::max() : settings.time / kRounds});
}

Bench::Bench(std::vector<std::filesystem::path> files, Model model, Options options)
    : files_(std::move(files)), options_(std::move(options)), model_(std::move(model)) {
  device_ = cuda::device_at(model_.device());
  if (files_.size() == 1) {
    plain_ = plain_baseline(ModelSource::from_file(files_.front(), options_.base_dir),
                            loading_options(options_), device_, &published_);
    return;
  }
  plain_ = plain_pipeline(files_, options_, device_, published_);
  for (const auto& entry : options_.constants) check_is_fed_by_caller(published_, entry.first);
  for (const auto& entry : options_.preprocess) check_is_fed_by_caller(published_, entry.first);
}

Inputs Bench::inputs_for_baselines(const Inputs& ours) const {
  Inputs inputs = baseline_inputs(published_, options_, ours);
  try {
    check_request(published_, Location::cpu(), inputs, {});
  } catch (const Error& failure) {
    fail(ErrorCode::unsupported,
         "Plain ONNX Runtime cannot make this call, so there is nothing to time it against. {}",
         failure.what());
  }
  return inputs;
}

std::vector<Sample> Bench::samples(const std::vector<Shapes>& shapes, std::int64_t max_integer,
                                   std::size_t count) const {
  const Signature signature = signature_of(model_);
  if (count == 0) count = samples_for_each(shapes);
  std::vector<Sample> made(shapes.size() * count);
  const InputPolicy policy = input_policy(signature, published_, max_integer);
  std::uint64_t seed = 1;
  // Shape by shape, because each change of shape can cost the plain baseline seconds.
  for (std::size_t shape = 0; shape < shapes.size(); ++shape) {
    for (std::size_t rotation = 0; rotation < count; ++rotation) {
      Sample& sample = made[rotation * shapes.size() + shape];
      sample.inputs = generate_inputs(signature, shapes[shape], seed, policy);
      seed += sample.inputs.size();
      check_request(signature, model_.device(), sample.inputs, {});
      sample.expected = plain_(inputs_for_baselines(sample.inputs));
    }
  }
  return made;
}

std::vector<Sample> Bench::for_baselines(std::span<const Sample> samples) const {
  std::vector<Sample> made;
  for (const auto& [inputs, expected] : samples) {
    made.push_back({inputs_for_baselines(inputs), expected});
  }
  return made;
}

CallCase Bench::ours(std::span<const Sample> samples) const {
  return {"ortlane", [model = model_](const Inputs& inputs) { return model.run(inputs); }, samples,
          Tolerance::for_report(model_.report())};
}

CallCase Bench::plain(std::span<const Sample> samples) const { return {"plain", plain_, samples}; }

std::optional<CallCase> Bench::expert(std::span<const Sample> samples) {
  if (device_ == nullptr) return std::nullopt;
  if (files_.size() > 1) {
    notes_.emplace_back("There is no expert rival for a pipeline.");
    return std::nullopt;
  }
  const std::filesystem::path& file = files_.front();
  const Sample& example = samples.front();
  // A capture that ONNX Runtime fails to finish breaks every later session in the process.
  const Options loading = loading_options(options_);
  Options probing = as_published(loading);
  probing.graphs = Graphs::require;
  try {
    Model::load(file, probing).run(example.inputs);
  } catch (const Error& failure) {
    if (failure.code() != ErrorCode::unsupported) throw;
    notes_.emplace_back("There is no expert rival, because the model cannot be captured.");
    return std::nullopt;
  }
  const auto open = [&](const Options& options) {
    const auto source = ModelSource::from_file(file, options.base_dir);
    return CallCase{"expert",
                    expert_baseline(source, options, *device_, example.inputs, example.expected),
                    samples};
  };
  try {
    return open(loading);
  } catch (const Error& failure) {
    if (failure.ort_status() == 0) throw;
  }
  Options fixed = loading;
  fixed.dimensions.merge(named_sizes(published_, example.inputs));
  try {
    CallCase expert_case = open(fixed);
    if (options_.max_batch > 0 || !options_.pad.empty()) {
      notes_.emplace_back("The expert needs fixed dimensions. ortlane keeps its own open.");
      return expert_case;
    }
    Options ours = options_;
    ours.dimensions = fixed.dimensions;
    ours.batch_axis.clear();  // Without max_batch it only shaped the timed inputs.
    model_ = Model::load(file, ours);
    notes_.emplace_back("The expert needs fixed dimensions, so ortlane has them too.");
    return expert_case;
  } catch (const Error& failure) {
    notes_.push_back(format("There is no expert rival: {}", failure.what()));
    return std::nullopt;
  }
}

}  // namespace ortlane
