#include "api/c/outputs.h"

#include "api/c/boundary.h"
#include "core/text.h"

using namespace ortlane;
using namespace ortlane::c;

Results::Results(const Outputs& outputs) : ortlane_outputs{} {
  held_.reserve(outputs.size());
  for (const auto& [name, value] : outputs) held_.push_back({name, ortlane_value(value)});
  describe();
}

Results::Results(const Inputs& inputs) : ortlane_outputs{} {
  for (const Input& input : inputs) held_.push_back({input.name(), ortlane_value(input.value())});
  describe();
}

void Results::describe() {
  described_.reserve(held_.size());
  for (const auto& [name, value] : held_)
    described_.push_back({name.c_str(), &value, value.info()});
  items = described_.data();
  count = described_.size();
}

void c::hand_over(const Outputs& outputs, ortlane_outputs** out) {
  if (out != nullptr) *out = new Results(outputs);
}

ortlane_error* ortlane_outputs_find(const ortlane_outputs* outputs, const char* name,
                                    const ortlane_output** out) {
  return produce(out, [&] {
    const std::span items(required(outputs, "outputs").items, required(outputs, "outputs").count);
    const std::string_view wanted = text(name, "name");
    for (const ortlane_output& item : items) {
      if (item.name == wanted) return &item;
    }
    fail(ErrorCode::invalid_argument, "There is nothing named {} among {}.", quote(wanted),
         list_names(items, &ortlane_output::name));
  });
}

void ortlane_outputs_free(ortlane_outputs* outputs) { destroy(static_cast<Results*>(outputs)); }
