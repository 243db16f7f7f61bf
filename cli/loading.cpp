#include "loading.h"

#include <algorithm>
#include <set>

#include "commands.h"
#include "console.h"
#include "core/text.h"
#include "ortlane/pipeline.h"
#include "tools/split_options.h"

namespace ortlane {
namespace {

Model load_watched(const std::filesystem::path& file, Options options) {
  ProgressBar bar;
  options.progress = [&](const LoadProgress& progress) {
    bar.show(progress);
    return true;
  };
  return Model::load(file, options);
}

/// Gives each entry of a map option to the models that have its input, or for a postprocessor its
/// output.
template <class Entry>
class Dealer {
 public:
  using Entries = std::map<std::string, Entry>;

  Dealer(std::string_view flag, const Entries& entries) : flag_(flag), entries_(entries) {}

  /// "1.x" is for the second model alone, and there it comes before "x".
  Entries deal(const Model& model, std::size_t position) {
    Entries hand;
    const auto lists = kNamesOutputs
                           ? std::vector{&model.outputs()}
                           : std::vector{&model.inputs(), &model.overridable_initializers()};
    for (const auto* ports : lists) {
      for (const Port& port : *ports) {
        for (const std::string& key : {port.name, format("{}.{}", position, port.name)}) {
          if (!entries_.contains(key)) continue;
          hand.insert_or_assign(port.name, entries_.at(key));
          dealt_.insert(key);
        }
      }
    }
    return hand;
  }

  void check_all_dealt() const {
    for (const auto& [key, entry] : entries_) {
      if (dealt_.contains(key)) continue;
      throw UsageError(format("{} names {}, which is an {} of no model.", flag_, quote(key),
                              kNamesOutputs ? "output" : "input"));
    }
  }

 private:
  static constexpr bool kNamesOutputs = std::is_same_v<Entry, Postprocessor>;

  std::string_view flag_;
  const Entries& entries_;
  std::set<std::string> dealt_;
};

/// A model's engines must cover what the pipeline will give it.
void add_ranges(const Model& model, const Options& whole, Options& own) {
  own.max_batch = whole.max_batch;
  own.when_unbatchable = WhenUnbatchable::run_alone;  // The pipeline decides.
  own.buckets = whole.buckets;
  own.assume_independent_rows = whole.assume_independent_rows;
  own.ranges.clear();
  for (const Port& port : model.inputs()) {
    for (std::size_t axis = 0; port.shape && axis < port.shape->size(); ++axis) {
      for (const std::string& name :
           {(*port.shape)[axis].name, format("{}[{}]", port.name, axis)}) {
        if (whole.ranges.contains(name)) own.ranges[name] = whole.ranges.at(name);
        if (!whole.pad.contains(name)) continue;
        const auto [least, most] = std::ranges::minmax(whole.pad.at(name));
        // A call that padding would change runs at its own length.
        const std::int64_t shortest = whole.assume_exact_padding ? least : 1;
        own.ranges.try_emplace(name, DimensionRange{shortest, most, most});
      }
    }
  }
}

Model load_chain(const std::vector<std::filesystem::path>& files, const Options& options) {
  Dealer constants("--constants", options.constants);
  Dealer preprocess("--preprocess", options.preprocess);
  Dealer postprocess("--postprocess", options.postprocess);
  std::vector<Model> models;
  for (const auto& file : files) {
    Options own = loading_options(options);
    if (own.seed) *own.seed += models.size();  // A file may be in the chain twice.
    const Options quick = as_published(own);
    const bool builds_engines = quick.provider != own.provider;
    Model model = load_watched(file, builds_engines ? quick : own);
    if (builds_engines) add_ranges(model, options, own);
    own.constants = constants.deal(model, models.size());
    own.preprocess = preprocess.deal(model, models.size());
    own.postprocess = postprocess.deal(model, models.size());
    // These options apply at load, so a first load without them finds the model's ports.
    if (builds_engines || !own.constants.empty() || !own.preprocess.empty() ||
        !own.postprocess.empty()) {
      model.close();
      model = load_watched(file, own);
    }
    models.push_back(std::move(model));
  }
  constants.check_all_dealt();
  preprocess.check_all_dealt();
  postprocess.check_all_dealt();
  return Pipeline(models, pipeline_options(options));
}

}  // namespace

Model load_with_flags(const std::vector<std::filesystem::path>& files, const Options& options) {
  return with_usage_errors([&] {
    return files.size() == 1 ? load_watched(files[0], options) : load_chain(files, options);
  });
}

}  // namespace ortlane
