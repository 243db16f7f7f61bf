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
  Options options{.max_batch = callers, .pad = {{"sequence_length", {32, 64, 96, 128}}}};
  const Model model = setup.load("minilm", options);
  // The GPU is the limit here, so rows of padding cost their full price.
  for (int rows = 1; rows <= std::min(callers, 20); ++rows) options.buckets.push_back(rows);
  if (callers > 32) options.buckets.push_back(32);
  const Model unpadded = setup.load("minilm", options);
  for (const Model& each : {model, unpadded}) each.warm_up(call_set.calls[0]);
  const auto threads = setup.scaled<std::vector<int>>({2, 4, 8, 16, 32, 64}, {1, 2});
  const auto results = benchmark_throughput(
      {with_best_callers(calling("plain", plain, call_set), threads, setup.time()),
       calling("ortlane", model, call_set, callers),
       calling("ortlane", unpadded, call_set, callers)},
      setup.time());
  const std::string name = format("minilm, {} callers, 8 to 128 tokens", callers);
  table.row(name, results[0], results[1], 8);
  table.row(name + ", a bucket for each size up to 20", results[0], results[2], 8);
}

}  // namespace ortlane
