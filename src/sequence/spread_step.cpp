#include "sequence/spread_step.h"

#include <algorithm>

#include "batching/batch_runner.h"
#include "core/dtypes.h"
#include "core/text.h"

namespace ortlane {
namespace {

bool is_same_for_all_rows(const RowLayout& layout, std::size_t port, bool differ_only_in_rows) {
  return differ_only_in_rows && !layout.outputs[port] && !layout.unsplittable[port];
}

bool has_size_on(const Shape& shape, std::optional<int> axis, std::size_t size) {
  return axis && std::cmp_less(*axis, shape.size()) && std::cmp_equal(shape[*axis], size);
}

/// Undoes `stack_rows`, for results on the host.
std::vector<std::vector<Value>> unstack_rows(const RowLayout& layout, const Request& request,
                                             const std::vector<Value>& stacked, std::size_t count,
                                             bool differ_only_in_rows) {
  std::vector rows(count, stacked);
  const TensorCopier on_host;
  TensorCopier::CopyBatch copies(on_host, request);
  for (std::size_t fetch = 0; fetch < stacked.size(); ++fetch) {
    const std::size_t port = request.fetches[fetch].port;
    if (stacked[fetch].kind() != Value::Kind::tensor ||
        is_same_for_all_rows(layout, port, differ_only_in_rows)) {
      continue;
    }
    const TensorView& all = stacked[fetch].tensor().view();
    const bool has_axis = has_size_on(all.shape(), layout.outputs[port], count);
    const int axis = has_axis ? *layout.outputs[port] : 0;
    Shape extent = all.shape();
    extent[axis] = 1;
    const Shape shape(extent.begin() + (has_axis ? 0 : 1), extent.end());
    for (std::size_t row = 0; row < count; ++row) {
      const Tensor one = Tensor::empty(all.dtype(), extent);
      copies.copy(all, {axis, static_cast<std::int64_t>(row)}, one, {}, extent);
      rows[row][fetch] = Tensor({one.data(), one.dtype(), shape}, one.storage());
    }
  }
  return rows;
}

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

std::vector<Value> stack_rows(const TensorCopier& copier, const Signature& signature,
                              const RowLayout& layout, const Request& request,
                              const std::vector<std::vector<Value>>& rows,
                              bool differ_only_in_rows) {
  OutputAssembler assembler(copier, signature, request);
  TensorCopier::CopyBatch copies(copier, request);
  for (std::size_t fetch = 0; fetch < request.fetches.size(); ++fetch) {
    const std::size_t port = request.fetches[fetch].port;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const Value& value = rows[row][fetch];
      if (value.kind() != Value::Kind::tensor || is_packed(value.tensor().dtype())) {
        fail(ErrorCode::unsupported, "Output {} is a {}, which cannot be stacked. Leave it out.",
             quote(signature.outputs[port].name), signature.outputs[port].type);
      }
      const Tensor& made = value.tensor();
      Shape shape = made.shape();
      if (is_same_for_all_rows(layout, port, differ_only_in_rows)) {
        assembler.put(fetch, made.view(), shape, std::nullopt, copies);
        break;
      }
      int axis = layout.outputs[port].value_or(0);
      if (!has_size_on(shape, layout.outputs[port], 1)) {
        shape.insert(shape.begin(), 1);
        axis = 0;
      }
      const OutputAssembler::Rows one{.axis = axis,
                                      .to = static_cast<std::int64_t>(row),
                                      .count = 1,
                                      .total = std::ssize(rows)};
      assembler.put(fetch, {made.data(), made.dtype(), shape, made.location()}, shape, one, copies);
    }
  }
  copies.finish();
  return assembler.take();
}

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
