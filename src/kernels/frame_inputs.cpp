#include "kernels/frame_inputs.h"

#include <algorithm>
#include <map>

#include "exec/executor.h"

namespace ortlane {

FrameInputs::FrameInputs(const StageGraph& whole, const Options& options)
    : callers_feeds_(whole.signature().feed_count()) {
  if (!options.state.empty()) return;
  std::vector<PortRef> read_by_rest;
  for (std::size_t part = 0; part < whole.parts.size(); ++part) {
    const std::vector<PortRef>& feeds = whole.edges.feeds[part];
    auto stage = std::dynamic_pointer_cast<const ResizeStage>(whole.parts[part]);
    if (!stage || feeds[0].part ||
        (stage->device() != nullptr && stage->device() != whole.device())) {
      read_by_rest.insert(read_by_rest.end(), feeds.begin(), feeds.end());
      continue;
    }
    for (Port port : stage->signature().outputs) {
      // Two models of a pipeline may resize one input.
      while (std::ranges::count(added_feeds_, port.name, &Port::name) > 0) port.name += '\'';
      added_feeds_.push_back(std::move(port));
    }
    frame_names_.push_back(whole.port(feeds[0]).name);
    resizers_.push_back({part, feeds[0].port, std::move(stage)});
  }
  for (const Resizer& resizer : resizers_) {
    if (std::ranges::count(read_by_rest, PortRef{.port = resizer.feed}) == 0) {
      unread_feeds_.push_back(resizer.feed);
    }
  }
}

StageGraph FrameInputs::rest_of(const StageGraph& whole) const {
  if (resizers_.empty()) return whole;
  StageGraph rest;
  rest.edges.signature = whole.signature();
  std::ranges::copy(added_feeds_, std::back_inserter(rest.edges.signature.initializers));
  std::map<PortRef, PortRef> sources;
  const auto moved = [&](const PortRef& source) {
    return source.part ? sources.at(source) : source;
  };
  std::size_t next_feed = callers_feeds_;
  for (std::size_t part = 0; part < whole.parts.size(); ++part) {
    const bool runs_ahead = std::ranges::count(resizers_, part, &Resizer::part) > 0;
    for (std::size_t port = 0; port < whole.parts[part]->signature().outputs.size(); ++port) {
      sources[{part, port}] =
          runs_ahead ? PortRef{.port = next_feed++} : PortRef{rest.parts.size(), port};
    }
    if (runs_ahead) continue;
    rest.parts.push_back(whole.parts[part]);
    if (part < whole.labels.size()) rest.labels.push_back(whole.labels[part]);
    std::ranges::transform(whole.edges.feeds[part],
                           std::back_inserter(rest.edges.feeds.emplace_back()), moved);
  }
  std::ranges::transform(whole.edges.outputs, std::back_inserter(rest.edges.outputs), moved);
  return rest;
}

Options FrameInputs::with_batch_axes(Options options) const {
  for (const Port& port : added_feeds_) options.batch_axis[port.name] = 0;
  for (const std::string& name : frame_names_) options.batch_axis.try_emplace(name, 0);
  return options;
}

Signature FrameInputs::for_callers(Signature rest) const {
  rest.initializers.resize(callers_feeds_ - rest.inputs.size());
  return rest;
}

void FrameInputs::resize(Request& request, Inputs& resized, const TensorCopier& copier,
                         Runner& runner) const {
  if (resizers_.empty()) return;
  // A stream orders the reuse of the resized frames' memory after a call that does not wait.
  request.settled = !request.stream && !request.brings_device_memory();
  request.feeds.resize(callers_feeds_);
  resized.reserve(added_feeds_.size());
  for (const Resizer& resizer : resizers_) {
    const Input& frames = *request.feeds[resizer.feed];
    const auto resize_now = [&] {
      return resizer.stage->resize_now(frames, request.stream, copier);
    };
    for (Tensor& tensor : trimming_for_room(runner, resize_now)) {
      request.feeds.push_back(
          &resized.emplace_back(added_feeds_[resized.size()].name, std::move(tensor)));
    }
  }
  for (const std::size_t feed : unread_feeds_) request.feeds[feed] = nullptr;
}

}  // namespace ortlane
