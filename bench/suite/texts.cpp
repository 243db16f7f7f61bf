#include <algorithm>

#include "call_set.h"
#include "core/samples.h"
#include "core/text.h"
#include "parts.h"

namespace ortlane {
namespace {

Inputs random_text(std::int64_t tokens, std::uint64_t seed) {
  const Tensor mask = Tensor::empty(DType::int64, {1, tokens});
  std::ranges::fill(mask.values<std::int64_t>(), 1);
  return {{"input_ids", random_tensor(DType::int64, {1, tokens}, seed, 30'000)},
          {"attention_mask", mask},
          {"token_type_ids", zero_tensor(DType::int64, {1, tokens})}};
}

}  // namespace

void bench_texts(const Setup& setup, Table& table) {
  const RunFunction plain = setup.plain("minilm");
  ExpectedOutputs expected_rows(setup.tolerance());
  CallSet call_set{{}, 1, &expected_rows};
  // 37 is prime to 121, so this visits each length from 8 to 128 in turn, out of order.
  for (int text = 0; text < setup.scaled(3 * 121, 12); ++text) {
    expected_rows.add(plain(call_set.calls.emplace_back(random_text(8 + text * 37 % 121, text))));
  }
  expected_rows.require_distinct_rows();

  const int callers = setup.scaled(64, 4);
  const Model model = setup.load("minilm", {.max_batch = callers});
  const ThroughputCase ours = calling("ortlane", model, call_set, callers);
  wait_for_plans(setup, ours);
  const auto threads = setup.scaled<std::vector<int>>({2, 4, 8, 16, 32, 64}, {1, 2});
  const auto results = benchmark_throughput(
      {with_best_callers(calling("plain", plain, call_set), threads, setup.time()), ours},
      setup.time());
  table.row(format("minilm, {} callers, 8 to 128 tokens", callers), results[0], results[1], 11);
}

}  // namespace ortlane
