#include "kernels/processors.h"

#include <algorithm>

#include "core/text.h"
#include "kernels/boxes.h"
#include "kernels/preprocess.h"
#include "kernels/resize.h"

namespace ortlane {
namespace {

class ProcessorGraphBuilder {
 public:
  ProcessorGraphBuilder(std::shared_ptr<Stage> model,
                        const std::map<std::string, Preprocessor>& preprocessors,
                        const std::map<std::string, Postprocessor>& postprocessors)
      : model_(std::move(model)),
        own_(model_->signature()),
        preprocessors_(preprocessors),
        postprocessors_(postprocessors) {}

  StageGraph build() && {
    for (const auto& entry : preprocessors_) {
      if (find_feed(own_, entry.first) < own_.inputs.size()) continue;
      fail(kInvalid, "preprocess names {}, which is a weight and no input.", quote(entry.first));
    }
    for (const auto& entry : postprocessors_) find_output(own_, entry.first);
    Signature& signature = graph_.edges.signature = own_;
    signature.inputs.clear();
    signature.outputs.clear();

    std::vector<PortRef> feeds;
    for (const Port& input : own_.inputs) feeds.push_back(add_input(input));
    for (std::size_t index = 0; index < own_.initializers.size(); ++index) {
      feeds.push_back({.port = signature.inputs.size() + index});
    }
    const std::size_t model = add_part(model_, std::move(feeds));
    for (std::size_t port = 0; port < own_.outputs.size(); ++port) add_output({model, port});
    for (const PortRef& source : unlisted_) to_caller(source);
    signature.unlisted_outputs += unlisted_.size();
    return std::move(graph_);
  }

 private:
  std::size_t add_part(std::shared_ptr<Stage> stage, std::vector<PortRef> feeds) {
    graph_.parts.push_back(std::move(stage));
    graph_.edges.feeds.push_back(std::move(feeds));
    return graph_.parts.size() - 1;
  }

  PortRef from_caller(const Port& port) {
    std::vector<Port>& inputs = graph_.edges.signature.inputs;
    if (std::ranges::count(inputs, port.name, &Port::name) > 0) {
      fail(kInvalid, "preprocess would give the model two inputs called {}.", quote(port.name));
    }
    inputs.push_back(port);
    return {.port = inputs.size() - 1};
  }

  void to_caller(const PortRef& source) {
    const Port& port = graph_.port(source);
    if (graph_.parts[source.part.value()] != model_ &&
        std::ranges::count(own_.outputs, port.name, &Port::name) > 0) {
      fail(kInvalid, "preprocess or postprocess would give the model two outputs called {}.",
           quote(port.name));
    }
    graph_.edges.signature.outputs.push_back(port);
    graph_.edges.outputs.push_back(source);
  }

  /// Returns what feeds the model's input.
  PortRef add_input(const Port& input) {
    const auto found = preprocessors_.find(input.name);
    if (found == preprocessors_.end()) return from_caller(input);
    auto stage = preprocess_stage(found->second, input, model_->device());
    const auto resize = read_resize_settings({found->second, input});
    std::vector<PortRef> feeds;
    for (const Port& port : stage->signature().inputs) {
      feeds.push_back(resize ? add_resize(*resize, port) : from_caller(port));
    }
    return {add_part(std::move(stage), std::move(feeds)), 0};
  }

  /// Returns the resized frames.
  PortRef add_resize(const ResizeSettings& settings, const Port& pixels) {
    const auto stage = std::make_shared<ResizeStage>(settings, pixels, model_->device());
    const std::size_t resize = add_part(stage, {from_caller(stage->signature().inputs[0])});
    const PortRef sizes{resize, 1};
    const std::size_t transform = add_part(frame_transform_stage(settings, *stage), {sizes});
    const PortRef scales{transform, 0};
    const PortRef offsets{transform, 1};
    unlisted_.insert(unlisted_.end(), {scales, offsets});
    if (first_frames_.empty()) first_frames_ = {sizes, scales, offsets};
    return {resize, 0};
  }

  void add_output(const PortRef& source) {
    const Port& output = own_.outputs[source.port];
    const auto found = postprocessors_.find(output.name);
    if (found == postprocessors_.end()) return to_caller(source);
    if (found->second.name != "boxes") {
      fail(kInvalid, "There is no postprocessor {} for output {}. Choose from: boxes.",
           quote(found->second.name), quote(output.name));
    }
    std::vector<PortRef> feeds = first_frames_;
    feeds.insert(feeds.begin(), source);
    const auto stage =
        boxes_stage({found->second, output}, !first_frames_.empty(), model_->device());
    const std::size_t part = add_part(stage, std::move(feeds));
    for (std::size_t port = 0; port < stage->signature().outputs.size(); ++port) {
      to_caller({part, port});
    }
    unlisted_.push_back(source);
  }

  std::shared_ptr<Stage> model_;
  const Signature& own_;
  const std::map<std::string, Preprocessor>& preprocessors_;
  const std::map<std::string, Postprocessor>& postprocessors_;
  StageGraph graph_;
  std::vector<PortRef> unlisted_;
  /// The sizes, scales and offsets of the first input that takes frames, if any does.
  std::vector<PortRef> first_frames_;
};

}  // namespace

StageGraph with_processors(std::shared_ptr<Stage> model,
                           const std::map<std::string, Preprocessor>& preprocessors,
                           const std::map<std::string, Postprocessor>& postprocessors) {
  return ProcessorGraphBuilder(std::move(model), preprocessors, postprocessors).build();
}

}  // namespace ortlane
