#include "kernels/preprocess.h"

#include <algorithm>
#include <map>

#include "kernels/resize.h"
#include "weights/sources.h"

namespace ortlane::preprocessors {

// Preprocessors.cmake defines ORTLANE_PREPROCESSORS as X(NAME) for each file in preprocessors/.
#define X(name) KernelStageSpec name(const ProcessorSpec& spec);
ORTLANE_PREPROCESSORS
#undef X

}  // namespace ortlane::preprocessors

namespace ortlane {
namespace {

using Make = KernelStageSpec (*)(const ProcessorSpec&);

std::map<std::string, Make> makers() {
#define X(name) {#name, preprocessors::name},
  return {ORTLANE_PREPROCESSORS};
#undef X
}

Value first_output(Stage& stage, const Inputs& inputs) {
  return stage.run(check_request(stage.signature(), Location::cpu(), inputs, {})).at(0);
}

}  // namespace

std::vector<std::string> preprocessor_names() {
  std::vector<std::string> names;
  for (const auto& [name, make] : makers()) names.push_back(name);
  return names;
}

std::shared_ptr<Stage> preprocess_stage(const Preprocessor& preprocessor, const Port& target,
                                        Device* device) {
  const auto known = makers();
  const auto found = known.find(preprocessor.name);
  if (found == known.end()) {
    fail(ErrorCode::invalid_argument, "There is no preprocessor {} for input {}. Choose from: {}.",
         quote(preprocessor.name), quote(target.name), join(preprocessor_names()));
  }
  KernelStageSpec operation = found->second({preprocessor, target});
  // An output that has an input's name counts as that input handed back, and is never captured.
  operation.outputs = {tensor_port(target.name + " (preprocessed)", target.dtype, target.shape)};
  return std::make_shared<KernelStage>(std::move(operation), device);
}

Inputs baseline_inputs(const Signature& published, const Options& options, const Inputs& ours) {
  const auto port = [&](const std::string& name) -> const Port& {
    return published.feed(find_feed(published, name));
  };
  Inputs inputs = ours;
  for (const auto& [name, preprocessor] : options.preprocess) {
    const auto stage = preprocess_stage(preprocessor, port(name), nullptr);
    const auto is_other = [&](const Input& input) {
      return std::ranges::count(stage->signature().inputs, input.name(), &Port::name) == 0;
    };
    const auto taken = std::ranges::stable_partition(inputs, is_other);
    Inputs packed(taken.begin(), taken.end());
    inputs.erase(taken.begin(), taken.end());
    if (const auto settings = read_resize_settings({preprocessor, port(name)})) {
      ResizeStage resize(*settings, stage->signature().inputs[0], nullptr);
      packed = {{name, first_output(resize, packed)}};
    }
    inputs.emplace_back(name, first_output(*stage, packed));
  }
  for (const auto& [name, value] : options.constants) {
    inputs.emplace_back(name, constant_for(port(name), value));
  }
  return inputs;
}

}  // namespace ortlane
