#include <algorithm>
#include <bit>
#include <random>

#include "core/text.h"
#include "parts.h"
#include "quiz.h"
#include "three_streams.h"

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
  Score rival;
  Score ours;

  double speedup() const { return ratio(rival, ours); }
};

constexpr std::size_t kSmallBatch = 16;

void show(Table& table, std::string_view which, const Measured& size) {
  table.row(format("chess, packed, 2 threads, {}batch {}", which, size.rows), size.rival, size.ours,
            size.rows <= kSmallBatch ? 2 : 1);
}

void summarise(Table& table, std::span<const Measured> sweep) {
  const auto large =
      std::ranges::find_if(sweep, [](const Measured& size) { return size.rows > kSmallBatch; });
  show(table,
       "worst up to 16: ", *std::ranges::min_element(sweep.begin(), large, {}, &Measured::speedup));
  const Measured& worst = *std::ranges::min_element(sweep, {}, &Measured::speedup);
  table.row(format("chess, packed, 2 threads, worst of all: batch {}", worst.rows), worst.rival,
            worst.ours, 1);
  std::vector<std::string> ratios;
  for (const Measured& size : sweep)
    ratios.push_back(format("{}:{:.2f}", size.rows, size.speedup()));
  say("Each batch size's ratio: " + join(ratios, " "));
}

void count_bytes(const Setup& setup, const Positions& positions, const Score& packed) {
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
  const AnswerKey key = answers(setup, plain, positions.dense);
  const Quiz quiz = quiz_of(positions.dense, key);
  const Model batched = setup.load("chess", {.max_batch = setup.scaled(64, 4)});
  batched.warm_up(quiz.calls[0]);

  const auto threads = setup.scaled<std::vector<int>>({1, 2, 4, 8, 16, 32, 64}, {1, 2});
  const std::size_t in_flight = setup.scaled(256, 8);
  const auto many = contest(
      {at_its_best(calling("plain", plain, quiz), threads, setup.time()),
       calling("ortlane", batched, quiz, setup.scaled(64, 4)),
       submitting(batched, quiz, 1, in_flight), submitting(batched, quiz, 4, in_flight / 4)},
      setup.time());
  table.row(format("chess, {} threads of one row", many[1].timing.callers), many[0], many[1], 20);
  table.row(format("chess, {} rows in flight from 1 thread", in_flight), many[0], many[2], 40);
  table.row(format("chess, {} rows in flight from 4 threads", in_flight), many[0], many[3], 40);

  const Model unbatched = setup.load("chess");
  unbatched.warm_up(quiz.calls[0]);
  const auto lone = contest(
      {calling("batching off", unbatched, quiz), calling("ortlane", batched, quiz)}, setup.time());
  table.row("chess, a lone caller with batching on", lone[0], lone[1], 0.95);
}

void bench_packed(const Setup& setup, Table& table) {
  const std::size_t largest = setup.scaled(256, 4);
  const auto max_batch = static_cast<std::int64_t>(largest);
  const Positions positions = random_positions(2 * max_batch);
  const RunFunction plain = setup.plain("chess");
  const AnswerKey key = answers(setup, plain, positions.dense);
  const Model model =
      setup.load("chess", {.max_batch = max_batch, .preprocess = {{"planes", BitPlanes{}}}});
  model.warm_up(quiz_of(positions.packed, key).calls[0]);
  // Streams need a GPU. Without one, plain runs stand in.
  const bool streams = setup.device != nullptr;
  const RunFunction rival =
      streams ? three_stream_rival(setup.file("chess"), *setup.device, max_batch) : plain;

  std::vector<Measured> sweep;
  for (std::size_t rows = 1; rows <= largest; ++rows) {
    if (rows % setup.stride != 0 && !std::has_single_bit(rows)) continue;
    const Quiz packed = quiz_of(positions.packed, key, rows);
    const Quiz dense = quiz_of(positions.dense, key, rows);
    // The rival plans its convolutions again for each size. That falls in its warm-up.
    const auto scores = contest(
        {streams ? calling("three streams", rival, packed, 2) : calling("plain", rival, dense, 2),
         calling("ortlane", model, packed, 2)},
        setup.time() / (rows <= kSmallBatch ? 8 : 16));
    sweep.push_back({rows, scores[0], scores[1]});
    if (std::has_single_bit(rows)) {
      show(table, "", sweep.back());
    } else {
      for (const Score& score : scores) {
        table.check(format("chess, packed, batch {}", rows), score.timing.name,
                    score.timing.correct);
      }
    }
  }
  summarise(table, sweep);
  if (streams) count_bytes(setup, positions, sweep.back().ours);
}

}  // namespace ortlane
