#include "ortlane/pipeline.h"

#include "api/c/model.h"
#include "api/c/options.h"

using namespace ortlane;
using namespace ortlane::c;

ortlane_error* ortlane_pipeline_new(const ortlane_model* const* models, size_t count,
                                    const ortlane_options* options, ortlane_model** out) {
  return produce(out, [&] {
    std::vector<Model> chain;
    for (const auto* model : array(models, count, "models")) chain.push_back(to_model(model));
    const Options how = to_options(options);
    return new ortlane_model(Pipeline(chain, how), how);
  });
}
