#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/text.h"

namespace ortlane {

/// For an error that says what there is: the items' names in quotes, or "none".
template <class Items, class Name>
std::string list_names(const Items& items, const Name& name_of) {
  std::vector<std::string> names;
  for (const auto& item : items) names.push_back(quote(std::invoke(name_of, item)));
  return names.empty() ? "none" : join(names);
}

}  // namespace ortlane
