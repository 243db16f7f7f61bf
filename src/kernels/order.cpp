#include "kernels/order.h"

#include <algorithm>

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

}  // namespace ortlane::preprocessors
