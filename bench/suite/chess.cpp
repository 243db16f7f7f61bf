#include <algorithm>
#include <bit>
#include <random>

#include "baselines.h"
#include "call_set.h"
#include "core/text.h"
#include "parts.h"

namespace ortlane {
namespace {

constexpr std::int64_t kPlanes = 112;
constexpr std::int64_t kPiecePlanes = 104;
constexpr std::int64_t kClockPlane = 109;

/// The same random positions in both forms.
struct Positions {
  Inputs packed;
  Inputs dense;
};

Positions random_positions(std::int64_t count) {
  const Tensor masks = Tensor::empty(DType::uint64, {count, kPlanes});
  const Tensor values = Tensor::empty(DType::float16, {count, kPlanes});
  const Tensor planes = Tensor::empty(DType::float16, {count, kPlanes, 8, 8});
  auto square = planes.values<Float16>().begin();
  std::mt19937_64 random(count);
  for (std::int64_t at = 0; at < count * kPlanes; ++at) {
    std::uint64_t mask = ~std::uint64_t{0};
    Float16 value(1);
    if (at % kPlanes < kPiecePlanes) {
      for (int halving = 0; halving < 4; ++halving) mask &= random();
    } else if (at % kPlanes == kClockPlane) {
      value = Float16(static_cast<float>(random() % 100) / 100);
    } else if (random() % 2 == 0) {
      mask = 0;
    }
    masks.values<std::uint64_t>()[at] = mask;
    values.values<Float16>()[at] = value;
    for (unsigned bit = 0; bit < 64; ++bit) *square++ = (mask >> bit & 1U) != 0 ? value : Float16();
  }
  return {{{"planes.masks", masks}, {"planes.values", values}}, {{"planes", planes}}};
}

struct Measured {
  std::size_t rows;
  Throughput baseline;
  Throughput ours;

  double speedup() const { return ratio(baseline, ours); }
};

constexpr std::size_t kSmallBatch = 16;

void show(Table& table, std::string_view which, const Measured& size) {
  table.row(format("chess, packed, 2 threads, {}batch {}", which, size.rows), size.baseline,
            size.ours, size.rows <= kSmallBatch ? 2 : 1);
}

void summarise(Table& table, std::span<const Measured> sweep) {
  const auto large =
      std::ranges::find_if(sweep, [](const Measured& size) { return size.rows > kSmallBatch; });
  show(table,
       "worst up to 16: ", *std::ranges::min_element(sweep.begin(), large, {}, &Measured::speedup));
  const Measured& worst = *std::ranges::min_element(sweep, {}, &Measured::speedup);
  table.row(format("chess, packed, 2 threads, worst of all: batch {}", worst.rows), worst.baseline,
            worst.ours, 1);
  std::vector<std::string> ratios;
  for (const Measured& size : sweep)
    ratios.push_back(format("{}:{:.2f}", size.rows, size.speedup()));
  print_line("Each batch size's ratio: " + join(ratios, " "));
}

void count_bytes(const Setup& setup, const Positions& positions, const Throughput& packed) {
  const Model dense = setup.load("chess");
  dense.run({{"planes", rows_of(positions.dense[0].tensor(), 0, 1)}});
  Table::fact(format("Bytes uploaded for a position: {:.0f} packed and {} dense. Target 1120",
                     packed.bytes_uploaded, dense.stats().bytes_uploaded),
              packed.bytes_uploaded == 1120);
}

}  // namespace

void bench_positions(const Setup& setup, Table& table) {
  const Positions positions = random_positions(setup.scaled(512, 16));
  const RunFunction plain = setup.plain("chess");
  const ExpectedOutputs expected_rows = expected_outputs(setup, plain, positions.dense);
  const CallSet call_set = make_call_set(positions.dense, expected_rows);
  const Model batched = setup.load("chess", {.max_batch = setup.scaled(64, 4)});
  batched.warm_up(call_set.calls[0]);

  const auto threads = setup.scaled<std::vector<int>>({1, 2, 4, 8, 16, 32, 64}, {1, 2});
  const std::size_t in_flight = setup.scaled(256, 8);
  const auto many = benchmark_throughput(
      {with_best_callers(calling("plain", plain, call_set), threads, setup.time()),
       calling("ortlane", batched, call_set, setup.scaled(64, 4)),
       submitting(batched, call_set, 1, in_flight),
       submitting(batched, call_set, 4, in_flight / 4)},
      setup.time());
  table.row(format("chess, {} threads of one row", many[1].timing.callers), many[0], many[1], 20);
  table.row(format("chess, {} rows in flight from 1 thread", in_flight), many[0], many[2], 100);
  table.row(format("chess, {} rows in flight from 4 threads", in_flight), many[0], many[3], 100);

  const Model unbatched = setup.load("chess");
  unbatched.warm_up(call_set.calls[0]);
  const auto lone = benchmark_throughput(
      {calling("batching off", unbatched, call_set), calling("ortlane", batched, call_set)},
      setup.time());
  table.row("chess, a lone caller with batching on", lone[0], lone[1], 0.95);
}

void bench_packed(const Setup& setup, Table& table) {
  const std::size_t largest = setup.scaled(256, 4);
  const auto max_batch = static_cast<std::int64_t>(largest);
  const Positions positions = random_positions(2 * max_batch);
  const RunFunction plain = setup.plain("chess");
  const ExpectedOutputs expected_rows = expected_outputs(setup, plain, positions.dense);
  const Model model =
      setup.load("chess", {.max_batch = max_batch, .preprocess = {{"planes", BitPlanes{}}}});
  model.warm_up(make_call_set(positions.packed, expected_rows).calls[0]);
  // Streams need a GPU. Without one, plain runs stand in.
  const bool streams = setup.device != nullptr;
  const RunFunction baseline =
      streams ? three_stream_baseline(setup.file("chess"), *setup.device, max_batch) : plain;

  std::vector<Measured> sweep;
  for (std::size_t rows = 1; rows <= largest; ++rows) {
    if (rows % setup.stride != 0 && !std::has_single_bit(rows)) continue;
    const CallSet packed = make_call_set(positions.packed, expected_rows, rows);
    const CallSet dense = make_call_set(positions.dense, expected_rows, rows);
    // The baseline plans its convolutions again for each size. That falls in its warm-up.
    const auto results =
        benchmark_throughput({streams ? calling("three streams", baseline, packed, 2)
                                      : calling("plain", baseline, dense, 2),
                              calling("ortlane", model, packed, 2)},
                             setup.time() / (rows <= kSmallBatch ? 8 : 16));
    sweep.push_back({rows, results[0], results[1]});
    if (std::has_single_bit(rows)) {
      show(table, "", sweep.back());
    } else {
      for (const Throughput& result : results) {
        table.check(format("chess, packed, batch {}", rows), result.timing.name,
                    result.timing.correct);
      }
    }
  }
  summarise(table, sweep);
  if (streams) count_bytes(setup, positions, sweep.back().ours);
}

}  // namespace ortlane
