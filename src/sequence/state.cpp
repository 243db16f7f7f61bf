#include "sequence/state.h"

#include <algorithm>

#include "batching/batch.h"
#include "core/dtypes.h"
#include "core/merged_decoder.h"
#include "core/text.h"

namespace ortlane {
namespace {

StateLink find_link(const Signature& signature, const std::string& input,
                    const std::string& output) {
  const StateLink link{find_feed(signature, input), find_output(signature, output)};
  const Port& in = signature.feed(link.feed);
  const Port& out = signature.outputs[link.output];
  if (in.kind != Value::Kind::tensor || !can_feed(out, in)) {
    fail(
        kInvalid,
        "state feeds input {}, {}, from output {}, {}. They must be tensors of one type and shape.",
        quote(input), describe(in), quote(output), describe(out));
  }
  return link;
}

RowLayout rows_on_first_axis(const Signature& signature) {
  const auto first_axis = [](const Port& port) {
    const bool has_axes = port.kind == Value::Kind::tensor && (!port.shape || !port.shape->empty());
    return has_axes ? std::optional(0) : std::nullopt;
  };
  RowLayout rows;
  std::ranges::transform(signature.inputs, std::back_inserter(rows.feeds), first_axis);
  rows.feeds.resize(signature.feed_count());
  std::ranges::transform(signature.outputs, std::back_inserter(rows.outputs), first_axis);
  return rows;
}

}  // namespace

StatePorts::StatePorts(const StageGraph& stage_graph, Signature signature, const Options& options,
                       const std::optional<RowLayout>& rows)
    : signature_(std::move(signature)),
      without_state_(signature_),
      all_optional_(signature_),
      location_(stage_graph.location()),
      rows_(rows.value_or(rows_on_first_axis(signature_))),
      rows_are_known_(rows.has_value()),
      is_merged_decoder_(ortlane::is_merged_decoder(signature_)) {
  for (const auto& [input, output] : options.state)
    links_.push_back(find_link(signature_, input, output));
  for (std::size_t feed = 0; feed < signature_.inputs.size(); ++feed) {
    without_state_.inputs[feed].optional |= is_state(feed);
    all_optional_.inputs[feed].optional = true;
  }
  any_rows_ = with_open_rows(all_optional_, rows_);
  // Batched steps gather their state with kernels of ours, which cannot run on a provider's device.
  const bool gathers_on_host = location_.has_handles() && options.max_batch > 0;
  for (std::size_t feed = 0; feed < signature_.feed_count(); ++feed) {
    lives_on_device_.push_back(
        !gathers_on_host && is_numeric_tensor(signature_.feed(feed)) &&
        stage_graph.is_read_only_beside(stage_graph.main_part(), {.port = feed}));
  }
}

bool StatePorts::is_state(std::size_t feed) const {
  return std::ranges::count(links_, feed, &StateLink::feed) > 0;
}

Request StatePorts::check_start(const Inputs& inputs) const {
  return check_request(all_optional_, location_, inputs, {});
}

Request StatePorts::check_step(const Inputs& inputs, const RunOptions& options,
                               std::optional<std::size_t> many) const {
  Request request = check_request(many ? any_rows_ : all_optional_, location_, inputs, options);
  for (std::size_t feed = 0; feed < request.feeds.size(); ++feed) {
    const Input* given = request.feeds[feed];
    if (given == nullptr) continue;
    if (is_state(feed)) {
      fail(kInvalid, "Input {} is the sequence's state. Leave it out, or give it to reset.",
           quote(given->name()));
    }
    const std::optional<int> axis = rows_.feeds[feed];
    if (!many || !axis) continue;
    const Shape& shape = given->tensor().shape();
    if (std::cmp_greater_equal(*axis, shape.size()) || std::cmp_not_equal(shape[*axis], *many)) {
      fail(kInvalid, "Input {} is {}, but needs one row on axis {} for each of {} sequences.",
           quote(given->name()), describe(shape), *axis, *many);
    }
    if (is_packed(given->tensor().dtype())) {
      fail(ErrorCode::unsupported,
           "The elements of input {} are too narrow to share out. Step each sequence by itself.",
           quote(given->name()));
    }
  }
  if (options.outputs.empty()) {
    std::erase_if(request.fetches, [&](const Fetch& fetch) {
      return fetch.into == nullptr &&
             std::ranges::count(links_, fetch.port, &StateLink::output) > 0;
    });
  }
  return request;
}

}  // namespace ortlane
