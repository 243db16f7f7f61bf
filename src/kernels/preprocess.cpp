#include "kernels/preprocess.h"

#include <algorithm>
#include <map>

#include "weights/sources.h"

namespace ortlane::preprocessors {

void PreprocessSpec::refuse(const std::string& reason) const {
  fail(ErrorCode::invalid_argument, "The preprocessor {} cannot make input {}, which is {}: {}.",
       quote(preprocessor.name), quote(target.name), describe(target), reason);
}

void PreprocessSpec::allow_settings(std::initializer_list<std::string_view> names) const {
  for (const auto& [name, values] : preprocessor.settings) {
    if (std::ranges::find(names, name) != names.end()) continue;
    const std::vector<std::string> known(names.begin(), names.end());
    refuse(format("it has no setting {}. Its settings: {}", quote(name),
                  known.empty() ? "none" : join(known)));
  }
}

std::vector<double> PreprocessSpec::setting(const std::string& name,
                                            std::vector<double> otherwise) const {
  const auto found = preprocessor.settings.find(name);
  if (found == preprocessor.settings.end()) return otherwise;
  return found->second;
}

std::vector<Dimension> PreprocessSpec::dimensions(std::size_t rank) const {
  return target.shape.value_or(std::vector<Dimension>(rank));
}

// Preprocessors.cmake defines ORTLANE_PREPROCESSORS as X(NAME) for each file in preprocessors/.
#define X(name) KernelStageSpec name(const PreprocessSpec& order);
ORTLANE_PREPROCESSORS
#undef X

}  // namespace ortlane::preprocessors

namespace ortlane {
namespace {

using Make = KernelStageSpec (*)(const preprocessors::PreprocessSpec&);

std::map<std::string, Make> makers() {
#define X(name) {#name, preprocessors::name},
  return {ORTLANE_PREPROCESSORS};
#undef X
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
  operation.output = tensor_port(target.name + " (preprocessed)", target.dtype, target.shape);
  return kernel_stage(std::move(operation), device);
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
    const Inputs packed(taken.begin(), taken.end());
    inputs.erase(taken.begin(), taken.end());
    const Request request = check_request(stage->signature(), Location::cpu(), packed, {});
    inputs.emplace_back(name, stage->run(request).at(0));
  }
  for (const auto& [name, value] : options.constants) {
    inputs.emplace_back(name, constant_for(port(name), value));
  }
  return inputs;
}

}  // namespace ortlane
