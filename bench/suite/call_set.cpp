#include "call_set.h"

#include <atomic>
#include <deque>

namespace ortlane {
namespace {

std::size_t row_count(const Inputs& pool) { return pool.at(0).tensor().shape().at(0); }

Inputs rows_of(const Inputs& pool, std::size_t first, std::size_t count) {
  Inputs inputs;
  for (const Input& input : pool) {
    inputs.emplace_back(input.name(), ortlane::rows_of(input.tensor(), first, count));
  }
  return inputs;
}

const Inputs& call_for(const CallSet& call_set, std::size_t call) {
  return call_set.calls[call % call_set.calls.size()];
}

bool is_right(const CallSet& call_set, std::size_t call, const Outputs& got, Coverage coverage) {
  return call_set.expected_rows->matches(got, call % call_set.calls.size(), call_set.rows, coverage,
                                         call);
}

/// The number of the next call. All callers of a case share it, so that the rows in flight differ.
auto new_counter() { return std::make_shared<std::atomic<std::size_t>>(0); }

}  // namespace

TensorView rows_of(const TensorView& tensor, std::size_t first, std::size_t count) {
  Shape shape = tensor.shape();
  const std::size_t row_bytes = tensor.size_bytes() / shape.at(0);
  shape[0] = static_cast<std::int64_t>(count);
  return {static_cast<const std::byte*>(tensor.data()) + first * row_bytes, tensor.dtype(), shape};
}

ExpectedOutputs expected_outputs(const Setup& setup, const RunFunction& plain, const Inputs& pool,
                                 std::size_t rows) {
  ExpectedOutputs expected_rows(setup.tolerance());
  for (std::size_t first = 0; first + rows <= row_count(pool); first += rows) {
    expected_rows.add(plain(rows_of(pool, first, rows)));
  }
  expected_rows.require_distinct_rows();
  return expected_rows;
}

CallSet make_call_set(const Inputs& pool, const ExpectedOutputs& expected_rows, std::size_t rows) {
  CallSet call_set{{}, rows, &expected_rows};
  for (std::size_t first = 0; first + rows <= row_count(pool); ++first) {
    call_set.calls.push_back(rows_of(pool, first, rows));
  }
  return call_set;
}

ThroughputCase calling(std::string name, RunFunction run, const CallSet& call_set, int callers) {
  auto drive = [run = std::move(run), &call_set, next = new_counter()](ThreadSamples& timed,
                                                                       Coverage coverage) {
    do {
      const std::size_t call = (*next)++;
      const auto began = Clock::now();
      const Outputs got = run(call_for(call_set, call));
      timed.add(began);
      timed.check(is_right(call_set, call, got, coverage));
    } while (timed.time_left());
  };
  return {std::move(name), callers, call_set.rows, std::move(drive)};
}

ThroughputCase calling(std::string name, const Model& model, const CallSet& call_set, int callers) {
  const auto run = [model](const Inputs& inputs) { return model.run(inputs); };
  ThroughputCase bench_case = calling(std::move(name), run, call_set, callers);
  bench_case.model = model;
  return bench_case;
}

ThroughputCase submitting(const Model& model, const CallSet& call_set, int callers,
                          std::size_t in_flight) {
  struct Submitted {
    std::size_t call;
    Clock::time_point began;
    Future future;
  };
  auto drive = [model, &call_set, in_flight, next = new_counter()](ThreadSamples& timed,
                                                                   Coverage coverage) {
    std::deque<Submitted> window;
    do {
      while (window.size() < in_flight && timed.time_left()) {
        const std::size_t call = (*next)++;
        window.push_back({call, Clock::now(), model.submit(call_for(call_set, call))});
      }
      const Outputs got = window.front().future.get();
      timed.add(window.front().began);
      timed.check(is_right(call_set, window.front().call, got, coverage));
      window.pop_front();
    } while (!window.empty() || timed.time_left());
  };
  return {"ortlane", callers, call_set.rows, std::move(drive), model};
}

}  // namespace ortlane
