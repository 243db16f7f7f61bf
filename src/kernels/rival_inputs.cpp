#include "kernels/rival_inputs.h"

#include <algorithm>

#include "kernels/preprocess.h"
#include "weights/constants.h"

namespace ortlane {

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
