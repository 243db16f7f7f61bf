#include "schedule/spread_step.h"

#include <algorithm>

#include "schedule/stacking.h"

namespace ortlane {
namespace {

/// One replica's part in the step.
struct Portion {
  SequenceManager* home = nullptr;
  std::vector<std::int64_t> rows{};
  std::vector<StateTensors>
      next{};  ///< Copies, so that a failure elsewhere leaves the state as it was.
  Inputs inputs{};
  Request request{};
  std::vector<Value> results{};
};

/// Gives the portion a request for its rows of `call`, all on the host.
void cut_out(const Request& call, const RowLayout& layout, Portion& portion,
             TensorCopier::CopyBatch& copies) {
  Request& own =
      portion.request = {.feeds = call.feeds, .fetches = {}, .wait_limit = call.wait_limit};
  own.wait_limit.interrupted = nullptr;  // It belongs to the calling thread.
  for (const Fetch& fetch : call.fetches) own.fetches.push_back({.port = fetch.port});
  portion.inputs.reserve(own.feeds.size());
  for (std::size_t feed = 0; feed < own.feeds.size(); ++feed) {
    const Input* given = call.feeds[feed];
    const std::optional<int> axis = layout.feeds[feed];
    if (given == nullptr || !(axis || is_on_device(given))) continue;
    const TensorView& all = given->tensor();
    Shape shape = all.shape();
    if (axis) shape[*axis] = std::ssize(portion.rows);
    const Tensor part = Tensor::empty(all.dtype(), shape);
    own.feeds[feed] = &portion.inputs.emplace_back(given->name(), part);
    if (!axis) {
      copies.copy(all, part);
      continue;
    }
    shape[*axis] = 1;
    for (std::int64_t at = 0; at < std::ssize(portion.rows); ++at) {
      copies.copy(all, {axis, portion.rows[at]}, part, {axis, at}, shape);
    }
  }
}

}  // namespace

std::vector<Value> step_spread(const Request& call, std::span<StateTensors* const> states,
                               std::span<SequenceManager* const> homes, ForkJoinPool& pool) {
  std::vector<Portion> portions;
  for (std::size_t row = 0; row < homes.size(); ++row) {
    auto portion = std::ranges::find(portions, homes[row], &Portion::home);
    if (portion == portions.end()) portion = portions.insert(portion, {.home = homes[row]});
    portion->rows.push_back(static_cast<std::int64_t>(row));
    portion->next.push_back(*states[row]);
  }
  const SequenceManager& leader = *homes.front();
  const StatePorts& ports = leader.ports();
  TensorCopier::CopyBatch copies(leader.copier(), call);
  std::vector<std::function<void()>> steps;
  for (Portion& portion : portions) {
    cut_out(call, ports.rows(), portion, copies);
    steps.emplace_back([&portion] {
      portion.results = portion.home->step_all(portion.request, addresses_of(portion.next));
    });
  }
  copies.finish();
  pool.run_all(std::move(steps));

  std::vector<std::vector<Value>> rows(states.size());
  for (Portion& portion : portions) {
    const bool shared = leader.differ_only_in_rows(call, addresses_of(portion.next));
    auto own = unstack_rows(ports.rows(), call, portion.results, portion.rows.size(), shared);
    for (std::size_t at = 0; at < own.size(); ++at) rows[portion.rows[at]] = std::move(own[at]);
  }
  auto values = stack_rows(leader.copier(), ports.signature(), ports.rows(), call, rows,
                           leader.differ_only_in_rows(call, states));
  for (Portion& portion : portions) {
    for (std::size_t at = 0; at < portion.rows.size(); ++at) {
      *states[portion.rows[at]] = std::move(portion.next[at]);
    }
  }
  return values;
}

}  // namespace ortlane
