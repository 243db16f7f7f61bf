#include "rows/analysis.h"

#include <algorithm>

#include "core/text.h"
#include "rows/hints.h"

namespace ortlane::rows {
namespace {

// Bounds the time that a refusal takes, for a model with many inputs.
constexpr int kMaxTraces = 200;

struct Attempt {
  Analysis analysis;
  std::size_t reach = SIZE_MAX;  ///< How far it came before the first flaw that matters.

  bool succeeded() const { return analysis.objection.empty(); }
};

class Search {
 public:
  Search(const StageGraph& stage_graph, const Options& options)
      : stage_graph_(stage_graph), signature_(stage_graph.signature()), options_(options) {}

  std::optional<Analysis> run() {
    std::optional<Analysis> likeliest;
    for (const Choices& choices : list_choices(signature_, options_)) {
      std::optional<Analysis> first;
      // Inputs that are laid out alike have to change their axis together.
      for (std::size_t place = 0; const auto start = nth_choices(choices, place); ++place) {
        const Attempt attempt = improve(judge(*start), choices, false);
        const Attempt last = attempt.succeeded() ? attempt : improve(attempt, choices, true);
        if (last.succeeded()) return without_strangers(last, choices).analysis;
        if (!first) first = attempt.analysis;
      }
      // A single row needs no proof, so that reading is never refused.
      if (!likeliest || first->trace.fixed_rows == 1) likeliest = first;
    }
    return likeliest;
  }

 private:
  /// Each feed's choice at `place`, or else its first. Empty once no feed has an axis there.
  static std::optional<Axes> nth_choices(const Choices& choices, std::size_t place) {
    Axes axes;
    bool any = false;
    for (const Axes& each : choices) {
      const bool has = place < each.size() && each[place];
      axes.push_back(each[has ? place : 0]);
      any |= has;
    }
    return any ? std::optional(axes) : std::nullopt;
  }

  std::string object_to(const Port& port, const Fact& fact) const {
    const std::string name = quote(port.name);
    if (fact.flaw) return format("{}, and output {} depends on that", fact.flaw->text, name);
    if (fact.counts_rows()) return format("output {} depends on the batch size", name);
    const auto axis = fact.row_axis();
    if (axis && !fact.plain_row_axis()) {
      return format("output {} merges the rows with another axis", name);
    }
    const auto stated = options_.batch_axis.find(port.name);
    if (stated == options_.batch_axis.end() || stated->second == axis) return {};
    return format("output {} has {}, against what batch_axis says", name,
                  axis ? format("its rows on axis {}", *axis) : "no rows");
  }

  Attempt judge(const Axes& feeds) {
    ++traces_;
    Attempt attempt{{feeds, trace_stage_graph(stage_graph_, feeds), {}}};
    bool any_rows = false;
    for (std::size_t index = 0; signature_.is_listed(index); ++index) {
      const Fact& fact = attempt.analysis.trace.outputs[index];
      any_rows |= fact.involves_batch();
      std::string objection = object_to(signature_.outputs[index], fact);
      const std::size_t reach = fact.flaw ? fact.flaw->order : SIZE_MAX / 2 + index;
      if (objection.empty() || reach >= attempt.reach) continue;
      attempt.analysis.objection = std::move(objection);
      attempt.reach = reach;
    }
    if (!any_rows) {
      attempt.analysis.objection = "no output depends on an input that has rows";
      attempt.reach = 0;
    }
    return attempt;
  }

  /// Changes one feed at a time, for as long as that takes the analysis further.
  Attempt improve(Attempt best, const Choices& choices, bool may_drop_rows) {
    for (bool moved = true; moved;) {
      moved = false;
      for (std::size_t feed = 0; feed < choices.size(); ++feed) {
        for (const auto& axis : choices[feed]) {
          if (best.succeeded() || traces_ >= kMaxTraces) return best;
          if (axis == best.analysis.feeds[feed] || (!axis && !may_drop_rows)) continue;
          Axes feeds = best.analysis.feeds;
          feeds[feed] = axis;
          Attempt next = judge(feeds);
          if (next.reach <= best.reach) continue;
          best = std::move(next);
          moved = true;
        }
      }
    }
    return best;
  }

  /// Takes the rows from feeds that name their axis otherwise than the first does, and that never
  /// meet its rows: calls need not give them the same size.
  Attempt without_strangers(Attempt best, const Choices& choices) {
    std::optional<std::string> first_name;
    for (std::size_t feed = 0; feed < choices.size() && traces_ < kMaxTraces; ++feed) {
      const auto axis = best.analysis.feeds[feed];
      const auto& shape = signature_.feed(feed).shape;
      if (!axis || !shape) continue;
      const std::string& name = (*shape)[*axis].name;
      if (!first_name) first_name = name;
      if (name.empty() || name == first_name || choices[feed].back()) continue;
      Axes feeds = best.analysis.feeds;
      feeds[feed].reset();
      if (Attempt next = judge(feeds); next.succeeded()) best = std::move(next);
    }
    return best;
  }

  const StageGraph& stage_graph_;
  const Signature& signature_;
  const Options& options_;
  int traces_ = 0;
};

}  // namespace

std::optional<Analysis> analyse(const StageGraph& stage_graph, const Options& options) {
  return Search(stage_graph, options).run();
}

}  // namespace ortlane::rows
