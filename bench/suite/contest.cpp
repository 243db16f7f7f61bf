#include "contest.h"

#include <algorithm>
#include <utility>

#include "core/text.h"

namespace ortlane {
namespace {

constexpr int kWarmUpRounds = 3;

/// Adds to `counts` what the case's model does in the timed rounds. Cases may share a model.
BenchCase counting(const Entrant& entrant, Stats& counts) {
  BenchCase counted{entrant.name, entrant.callers, [&entrant](ThreadSamples& timed) {
                      entrant.drive(
                          timed, timed.round() == -kWarmUpRounds ? Check::whole : Check::stretch);
                    }};
  if (!entrant.model) return counted;
  const auto before = std::make_shared<Stats>();
  counted.before_round = [&entrant, before](int) { *before = entrant.model->stats(); };
  counted.after_round = [&entrant, before, &counts](int round) {
    if (round < 0) return;
    const Stats after = entrant.model->stats();
    for (const auto count :
         {&Stats::batches, &Stats::eager_runs, &Stats::bytes_uploaded, &Stats::bytes_downloaded}) {
      counts.*count += after.*count - (*before).*count;
    }
  };
  return counted;
}

Score throughput(const BenchResult& timing, std::size_t rows_in_call, const Stats& counts) {
  const auto rows = static_cast<double>((timing.calls + timing.untimed_calls) * rows_in_call);
  return {timing,
          timing.calls_per_second * static_cast<double>(rows_in_call),
          counts.batches > 0 ? rows / static_cast<double>(counts.batches) : 0,
          counts.eager_runs,
          static_cast<double>(counts.bytes_uploaded) / rows,
          static_cast<double>(counts.bytes_downloaded) / rows};
}

std::string_view verdict(bool met) { return met ? "met" : "MISSED"; }

std::string speed(const Score& score) {
  return format("{:.0f} | {:.0f} / {:.0f}", score.rows_per_second, score.timing.median_us,
                score.timing.p99_us);
}

}  // namespace

std::vector<Score> contest(const std::vector<Entrant>& entrants, Seconds time) {
  const int rounds = std::max(2, static_cast<int>(5 * time.count()));
  std::vector<Stats> counts(entrants.size());
  std::vector<BenchCase> counted;
  for (const Entrant& entrant : entrants)
    counted.push_back(counting(entrant, counts[counted.size()]));
  const BenchSchedule schedule{kWarmUpRounds, time / 4 / kWarmUpRounds, rounds, time / rounds};
  std::vector<Score> scores;
  for (const BenchResult& timing : benchmark_interleaved(counted, schedule)) {
    scores.push_back(throughput(timing, entrants[scores.size()].rows, counts[scores.size()]));
  }
  return scores;
}

Entrant at_its_best(Entrant entrant, const std::vector<int>& callers, Seconds time) {
  std::vector<Entrant> trials(callers.size(), entrant);
  for (std::size_t at = 0; at < callers.size(); ++at) trials[at].callers = callers[at];
  double best = 0;
  for (const Score& score : contest(trials, time / 4)) {
    if (score.rows_per_second <= best) continue;
    best = score.rows_per_second;
    entrant.callers = score.timing.callers;
  }
  return entrant;
}

void Table::row(const std::string& name, const Score& rival, const Score& ours, double target) {
  head(
      "| Case | Rival, threads | Its rows/s | p50 / p99 µs | ortlane's rows/s | p50 / p99 µs | "
      "Ratio | Target | Mean batch | Eager runs |\n|---|---|---|---|---|---|---|---|---|---|");
  const double reached = ratio(rival, ours);
  say(format("| {} | {}, {} | {} | {} | {:.2f}x | {} | {:.1f} | {} |", name, rival.timing.name,
             rival.timing.callers, speed(rival), speed(ours), reached,
             target > 0 ? format("{:.3g}x {}", target, verdict(reached >= target)) : "",
             ours.mean_batch, ours.eager_runs));
  for (const BenchResult& timing : {rival.timing, ours.timing})
    check(name, timing.name, timing.correct);
}

void Table::head(std::string_view heading) {
  if (std::exchange(heading_, heading) != heading) say(heading_);
}

void Table::check(const std::string& name, const std::string& call_case, bool correct) {
  if (!correct) say(format("WRONG ANSWERS from {} in: {}", call_case, name));
  all_correct_ &= correct;
}

void Table::fact(const std::string& text, bool met) { say(format("{}: {}", text, verdict(met))); }

}  // namespace ortlane
