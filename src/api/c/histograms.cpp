#include "api/c/model.h"

using namespace ortlane;
using namespace ortlane::c;

namespace ortlane::c {
namespace {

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
}  // namespace ortlane::c

ortlane_error* ortlane_model_histograms(const ortlane_model* model, ortlane_histograms** out) {
  return produce(out, [&] { return new KeptHistograms(to_model(model).stats().histograms); });
}

void ortlane_histograms_free(ortlane_histograms* histograms) {
  delete static_cast<KeptHistograms*>(histograms);
}
