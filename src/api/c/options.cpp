#include "api/c/handles.h"

#include "api/c/boundary.h"

using namespace ortlane;
using namespace ortlane::c;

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
    static const auto* const list = [] {  // Never freed: it lasts through exit.
      auto* all = new std::vector<ortlane_option_info>;
      for (const auto& [name, placeholder, help, repeats] : option_list()) {
        // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the texts are literals
        all->push_back({name.data(), placeholder.data(), help.data(), repeats});
      }
      return all;
    }();
    return std::span(*list);
  });
}
