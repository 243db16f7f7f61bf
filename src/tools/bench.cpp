#include "tools/bench.h"

#include <algorithm>

#include "core/text.h"
#include "device/cuda/cuda_device.h"
#include "kernels/preprocess.h"
#include "tools/baseline.h"
#include "tools/split_options.h"

namespace ortlane {
namespace {

/// The sizes that the example gives to named dimensions. Empty if one name has two sizes.
std::map<std::string, std::int64_t> named_sizes(const Signature& signature, const Inputs& example) {
  std::map<std::string, std::int64_t> sizes;
  for (const Input& input : example) {
    const Port& port = signature.feed(find_feed(signature, input.name()));
    for (std::size_t axis = 0; port.shape && axis < port.shape->size(); ++axis) {
      const std::string& name = (*port.shape)[axis].name;
      const std::int64_t size = input.tensor().shape()[axis];
      if (!name.empty() && sizes.try_emplace(name, size).first->second != size) return {};
    }
  }
  return sizes;
}

}  // namespace

Bench::Bench(Model model, std::filesystem::path file, Options options)
    : file_(std::move(file)), options_(std::move(options)), model_(std::move(model)) {
  if (!model_.device().on_host()) device_ = &cuda::open_device(model_.device().index);
  plain_ = plain_baseline(ModelSource::from_file(file_, options_.base_dir),
                          loading_options(options_), device_, &published_);
}

Outputs Bench::plain_answer(const Inputs& ours) const {
  const Inputs inputs = baseline_inputs(published_, options_, ours);
  try {
    check_request(published_, Location::cpu(), inputs, {});
  } catch (const Error& failure) {
    fail(ErrorCode::unsupported,
         "Plain ONNX Runtime cannot make this call, so there is nothing to time it against. {}",
         failure.what());
  }
  return plain_(inputs);
}

std::vector<Sample> Bench::samples(const std::vector<Shapes>& shapes, std::int64_t max_integer,
                                   std::size_t count) const {
  const Signature signature = signature_of(model_);
  if (count == 0) count = shapes.size() > 1 ? 3 : 7;  // Odd, and so out of step with the callers.
  std::vector<Sample> made(shapes.size() * count);
  const InputPolicy policy = input_policy(signature, published_, max_integer);
  std::uint64_t seed = 1;
  // Shape by shape, because each change of shape can cost the plain rival seconds.
  for (std::size_t shape = 0; shape < shapes.size(); ++shape) {
    for (std::size_t turn = 0; turn < count; ++turn) {
      Sample& sample = made[turn * shapes.size() + shape];
      sample.inputs = generate_inputs(signature, shapes[shape], seed, policy);
      seed += sample.inputs.size();
      check_request(signature, model_.device(), sample.inputs, {});
      sample.expected = plain_answer(sample.inputs);
    }
  }
  return made;
}

std::vector<Sample> Bench::for_rivals(std::span<const Sample> samples) const {
  std::vector<Sample> made;
  for (const auto& [inputs, expected] : samples) {
    made.push_back({baseline_inputs(published_, options_, inputs), expected});
  }
  return made;
}

CallCase Bench::ours(std::span<const Sample> samples) const {
  return {"ortlane", [model = model_](const Inputs& inputs) { return model.run(inputs); }, samples,
          Tolerance::for_precision(model_.report().precision)};
}

CallCase Bench::plain(std::span<const Sample> samples) const { return {"plain", plain_, samples}; }

std::optional<CallCase> Bench::expert(std::span<const Sample> samples) {
  if (device_ == nullptr) return std::nullopt;
  const Sample& example = samples.front();
  // A capture that ONNX Runtime fails to finish breaks every later session in the process.
  const Options loading = loading_options(options_);
  Options probing = as_published(loading);
  probing.graphs = Graphs::require;
  try {
    Model::load(file_, probing).run(example.inputs);
  } catch (const Error& failure) {
    if (failure.code() != ErrorCode::unsupported) throw;
    notes_.emplace_back("There is no expert rival, because the model cannot be captured.");
    return std::nullopt;
  }
  const auto open = [&](const Options& options) {
    const auto source = ModelSource::from_file(file_, options.base_dir);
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
    CallCase rival = open(fixed);
    if (options_.max_batch > 0 || !options_.pad.empty()) {
      notes_.emplace_back("The expert needs fixed dimensions. ortlane keeps its own open.");
      return rival;
    }
    Options ours = options_;
    ours.dimensions = fixed.dimensions;
    ours.batch_axis.clear();  // Without max_batch it was only for the shapes to time.
    model_ = Model::load(file_, ours);
    notes_.emplace_back("The expert needs fixed dimensions, so ortlane has them too.");
    return rival;
  } catch (const Error& failure) {
    notes_.push_back(format("There is no expert rival: {}", failure.what()));
    return std::nullopt;
  }
}

}  // namespace ortlane
