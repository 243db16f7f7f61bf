#include "setup.h"

#include <cstdio>

namespace ortlane {

Options Setup::options(Options wanted) const {
  const bool batches = wanted.max_batch > 0;
  for (const auto& [name, text] : extra_options) {
    if (batches || (name != "max_batch" && name != "max_delay" && name != "buckets")) {
      wanted.set(name, text);
    }
  }
  wanted.device = device_name;
  return wanted;
}

Model Setup::load(const std::string& model, const Options& wanted) const {
  return Model::load(file(model), options(wanted));
}

RunFunction Setup::plain(const std::string& model) const {
  return plain_baseline(ModelSource::from_file(file(model)), {}, device);
}

void say(const std::string& text) {
  std::puts(text.c_str());
  static_cast<void>(std::fflush(stdout));
}

}  // namespace ortlane
