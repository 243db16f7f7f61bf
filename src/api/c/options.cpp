#include "api/c/handles.h"

#include <deque>

#include "api/c/boundary.h"

using namespace ortlane;
using namespace ortlane::c;

namespace {

struct OptionList {
  OptionList() {
    const auto keep = [&](std::string_view words) { return texts.emplace_back(words).c_str(); };
    for (const auto& [name, placeholder, help, repeats] : option_list()) {
      options.push_back({keep(name), keep(placeholder), keep(help), repeats});
    }
  }

  std::deque<std::string> texts;
  std::vector<ortlane_option_info> options;
};

}  // namespace

ortlane_error* ortlane_options_new(ortlane_options** out) {
  return produce(out, [] { return new ortlane_options; });
}

void ortlane_options_free(ortlane_options* options) { delete options; }

ortlane_error* ortlane_options_set(ortlane_options* options, const char* name, const char* text) {
  return guard([&] {
    required(options, "options").options.set(c::text(name, "name"), c::text(text, "text"));
  });
}

ortlane_error* ortlane_options_set_entry(ortlane_options* options, const char* name,
                                         const char* key, const char* text) {
  return guard([&] {
    required(options, "options")
        .options.set(c::text(name, "name"), c::text(key, "key"), c::text(text, "text"));
  });
}

ortlane_error* ortlane_options_set_constant(ortlane_options* options, const char* input,
                                            const ortlane_value* tensor) {
  return guard([&] {
    required(options, "options")
        .options.constants.insert_or_assign(text(input, "input"),
                                            required(tensor, "tensor").value.tensor());
  });
}

ortlane_error* ortlane_options_set_progress(ortlane_options* options,
                                            ortlane_progress_callback progress, void* context) {
  return guard([&] {
    auto& callback = required(options, "options").options.progress;
    callback = nullptr;
    if (progress == nullptr) return;
    callback = [=](const LoadProgress& now) {
      return progress(context, std::string(now.step).c_str(), now.done, now.total);
    };
  });
}

ortlane_error* ortlane_option_list(const ortlane_option_info** out, size_t* count) {
  return lend(out, count, [] {
    static const auto* const list = new OptionList;  // Never freed: it lasts through exit.
    return std::span(list->options);
  });
}
