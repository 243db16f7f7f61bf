#include "kernels/preprocess.h"

#include <map>

#include "kernels/order.h"

namespace ortlane {

// Preprocessors.cmake defines ORTLANE_PREPROCESSORS as X(NAME) for each file in preprocessors/.
namespace preprocessors {
#define X(name) KernelStageSpec name(const PreprocessSpec& order);
ORTLANE_PREPROCESSORS
#undef X
}  // namespace preprocessors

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

}  // namespace ortlane
