#include "contest.h"

#include <algorithm>
#include <utility>

#include "core/text.h"

namespace ortlane {
namespace {

/// An entrant's rounds, and what its model did during them. Entrants may share a model.
class Record {
 public:
  explicit Record(const Entrant& entrant)
      : entrant_(entrant), tally_(entrant.name, entrant.callers) {}

  void warm_up(Seconds time) {
    // By count as well as by time, since first calls can take seconds.
    for (const Check check : {Check::whole, Check::stretch, Check::stretch}) drive(time / 3, check);
    tally_.forget_times();
  }

  void round(Seconds time) {
    const Stats before = stats();
    drive(time, Check::stretch);
    const Stats after = stats();
    for (const auto count :
         {&Stats::batches, &Stats::eager_runs, &Stats::bytes_uploaded, &Stats::bytes_downloaded}) {
      during_.*count += after.*count - before.*count;
    }
  }

  Score score() {
    const Timing timing = tally_.timing();
    const auto rows = static_cast<double>(tally_.calls() * entrant_.rows);
    return {timing,
            timing.calls_per_second * static_cast<double>(entrant_.rows),
            during_.batches > 0 ? rows / static_cast<double>(during_.batches) : 0,
            during_.eager_runs,
            static_cast<double>(during_.bytes_uploaded) / rows,
            static_cast<double>(during_.bytes_downloaded) / rows};
  }

 private:
  void drive(Seconds time, Check check) {
    tally_.round(time, [&](Laps& laps) { entrant_.drive(laps, check); });
  }
  Stats stats() const { return entrant_.model ? entrant_.model->stats() : Stats(); }

  const Entrant& entrant_;
  Tally tally_;
  Stats during_;
};

std::string_view verdict(bool met) { return met ? "met" : "MISSED"; }

std::string speed(const Score& score) {
  return format("{:.0f} | {:.0f} / {:.0f}", score.rows_per_second, score.timing.median_us,
                score.timing.p99_us);
}

}  // namespace

std::vector<Score> contest(const std::vector<Entrant>& entrants, Seconds time) {
  const int rounds = std::max(2, static_cast<int>(5 * time.count()));
  std::vector<Record> records(entrants.begin(), entrants.end());
  for (Record& record : records) record.warm_up(time / 4);
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t place = 0; place < records.size(); ++place) {
      records[(place + round) % records.size()].round(time / rounds);
    }
  }
  std::vector<Score> scores;
  for (Record& record : records) scores.push_back(record.score());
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
  for (const Timing& timing : {rival.timing, ours.timing}) check(name, timing.name, timing.correct);
}

void Table::head(std::string_view heading) {
  if (std::exchange(heading_, heading) != heading) say(heading_);
}

void Table::check(const std::string& name, const std::string& contender, bool correct) {
  if (!correct) say(format("WRONG ANSWERS from {} in: {}", contender, name));
  all_correct_ &= correct;
}

void Table::fact(const std::string& text, bool met) { say(format("{}: {}", text, verdict(met))); }

}  // namespace ortlane
