#include <algorithm>

#include "api/c/handles.h"
#include "core/text.h"

using namespace ortlane;
using namespace ortlane::c;

namespace {

char* new_text(const std::string& content) {
  char* copy = new char[content.size() + 1];
  std::copy_n(content.c_str(), content.size() + 1, copy);
  return copy;
}

struct KeptHistograms : ortlane_histograms {
  explicit KeptHistograms(std::vector<Histogram> histograms)
      : ortlane_histograms(), kept(std::move(histograms)) {
    for (const auto& [name, bounds, counts, sum] : kept) {
      views.push_back({name.c_str(), bounds.data(), counts.data(), bounds.size(), sum});
    }
    items = views.data();
    count = views.size();
  }

  std::vector<Histogram> kept;
  std::vector<ortlane_histogram> views;
};

}  // namespace

ortlane_error* ortlane_model_stats(const ortlane_model* model, ortlane_stat* stats, size_t capacity,
                                   size_t* count) {
  return produce(count, [&] {
    const auto room = array(stats, capacity, "stats");
    const auto items = to_model(model).stats().items();
    for (std::size_t index = 0; index < std::min(room.size(), items.size()); ++index) {
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
      room[index] = {items[index].first.data(), items[index].second};
    }
    return items.size();
  });
}

ortlane_error* ortlane_model_stat(const ortlane_model* model, const char* name, uint64_t* out) {
  return produce(out, [&] {
    std::vector<std::string> names;
    for (const auto& [known, value] : to_model(model).stats().items()) {
      if (known == text(name, "name")) return value;
      names.emplace_back(known);
    }
    fail(ErrorCode::invalid_argument, "There is no stat {}. The stats are {}.", quote(name),
         join(names));
  });
}

ortlane_error* ortlane_model_report_text(const ortlane_model* model, char** out) {
  return produce(out, [&] { return new_text(to_model(model).report().text()); });
}

ortlane_error* ortlane_model_report_json(const ortlane_model* model, char** out) {
  return produce(out, [&] { return new_text(to_model(model).report().json()); });
}

void ortlane_text_free(char* text) { delete[] text; }

ortlane_error* ortlane_model_histograms(const ortlane_model* model, ortlane_histograms** out) {
  return produce(out, [&] { return new KeptHistograms(to_model(model).stats().histograms); });
}

void ortlane_histograms_free(ortlane_histograms* histograms) {
  delete static_cast<KeptHistograms*>(histograms);
}
