#include "batching/proof/proof.h"

#include <algorithm>

#include "core/dtypes.h"
#include "core/text.h"

namespace ortlane::proof {
namespace {

/// For each feed, the axes that its rows may be on, the likeliest first.
using AxisChoices = std::vector<Axes>;

template <class Test>
Axes axes_where(const Port& port, const Test& test) {
  Axes axes;
  if (port.kind != Value::Kind::tensor || !port.shape) return axes;
  for (int axis = 0; axis < std::ssize(*port.shape); ++axis) {
    if (test((*port.shape)[axis])) axes.emplace_back(axis);
  }
  return axes;
}

bool is_open(const Dimension& dimension) { return dimension.size < 0; }

Axes open_choices(const Port& port, const Options& options) {
  if (port.kind == Value::Kind::tensor && !port.shape) return {0, std::nullopt};
  // Where the exporter has named the batch, finding the rows elsewhere would only hide a refusal.
  Axes axes = axes_where(port, [](const auto& d) { return is_open(d) && is_named_as_batch(d); });
  if (!axes.empty()) return axes;
  axes = axes_where(port, is_open);
  std::erase_if(axes, [&](const std::optional<int>& axis) {
    return axis != 0 && options.pad.contains((*port.shape)[*axis].name);
  });
  axes.emplace_back();
  return axes;
}

Axes fixed_choices(const Port& port, std::int64_t rows) {
  Axes axes = axes_where(port, [&](const Dimension& dimension) {
    return dimension.size == rows || (is_open(dimension) && is_named_as_batch(dimension));
  });
  // A single row can do without an axis anywhere, so only a list of one is given that way out.
  if (rows > 1 || axes.empty() || port.shape->size() == 1) axes.emplace_back();
  if (port.shape && !port.shape->empty() && is_open(port.shape->front())) axes.emplace_back(0);
  return axes;
}

/// The dimension of a feed that `batch_axis` states, or null.
const Dimension* stated_dimension(const Port& port, const Options& options) {
  const auto stated = options.batch_axis.find(port.name);
  if (stated == options.batch_axis.end() || !stated->second || !port.shape) return nullptr;
  return &(*port.shape)[*stated->second];
}

/// The dimension that is surely the batch, or null.
const Dimension* sure_batch(const Signature& signature, const Options& options) {
  for (std::size_t index = 0; index < signature.feed_count(); ++index) {
    if (const Dimension* stated = stated_dimension(signature.feed(index), options)) return stated;
  }
  for (const Port& port : signature.inputs) {
    const Axes named = axes_where(port, is_named_as_batch);
    if (named.empty() || options.batch_axis.contains(port.name)) continue;
    return &(*port.shape)[*named.front()];
  }
  return nullptr;
}

/// The first input, passing over lists if there is anything else. Null if none has an axis.
const Port* leading_input(const Signature& signature, const Options& options) {
  const Port* leader = nullptr;
  for (const Port& port : signature.inputs) {
    if (!port.shape || port.shape->empty() || options.batch_axis.contains(port.name)) continue;
    if (leader == nullptr || (leader->shape->size() == 1 && port.shape->size() > 1)) leader = &port;
  }
  return leader;
}

/// The choices for an open batch size, and then for a fixed one, as far as the ports allow either.
std::vector<AxisChoices> list_choices(const Signature& signature, const Options& options) {
  std::vector<AxisChoices> all;
  const auto add = [&](const auto& choices_of) {
    AxisChoices choices;
    for (std::size_t index = 0; index < signature.feed_count(); ++index) {
      const Port& port = signature.feed(index);
      const auto stated = options.batch_axis.find(port.name);
      if (stated != options.batch_axis.end()) {
        choices.push_back({stated->second});
      } else {
        choices.push_back(index < signature.inputs.size() ? choices_of(port) : Axes(1));
      }
    }
    const auto has_rows = [](const Axes& axes) { return axes.front().has_value(); };
    if (std::ranges::any_of(choices, has_rows)) all.push_back(std::move(choices));
  };
  const Dimension* batch = sure_batch(signature, options);
  if (batch == nullptr || is_open(*batch)) {
    add([&](const Port& port) { return open_choices(port, options); });
  }
  // Any fixed size could pass for the batch's, so with no other sign only the very first may.
  const Port* leader = batch == nullptr ? leading_input(signature, options) : nullptr;
  if (leader != nullptr) batch = &leader->shape->front();
  if (batch != nullptr && batch->size > 0) {
    add([&](const Port& port) {
      return &port == leader ? Axes{0} : fixed_choices(port, batch->size);
    });
  }
  return all;
}

// Bounds the time that a refusal takes, for a model with many inputs.
constexpr int kMaxTraces = 200;

struct Attempt {
  RowProof proof;
  std::size_t reach = SIZE_MAX;  ///< How far it came before the first diagnostic that matters.

  bool succeeded() const { return proof.refusal.empty(); }
};

class AxisSearch {
 public:
  AxisSearch(const StageGraph& stage_graph, const Options& options)
      : stage_graph_(stage_graph), signature_(stage_graph.signature()), options_(options) {}

  std::optional<RowProof> run() {
    std::optional<RowProof> likeliest;
    for (const AxisChoices& choices : list_choices(signature_, options_)) {
      std::optional<RowProof> first;
      // Inputs that are laid out alike have to change their axis together.
      for (std::size_t place = 0; const auto start = nth_choices(choices, place); ++place) {
        const Attempt attempt = improve(judge(*start), choices, false);
        const Attempt last = attempt.succeeded() ? attempt : improve(attempt, choices, true);
        if (last.succeeded()) return without_unrelated_feeds(last, choices).proof;
        if (!first) first = attempt.proof;
      }
      // A single row needs no proof, so that reading is never refused.
      if (!likeliest || first->trace.fixed_rows == 1) likeliest = first;
    }
    return likeliest;
  }

 private:
  /// Each feed's choice at `place`, or else its first. Empty once no feed has an axis there.
  static std::optional<Axes> nth_choices(const AxisChoices& choices, std::size_t place) {
    Axes axes;
    bool any = false;
    for (const Axes& each : choices) {
      const bool has = place < each.size() && each[place];
      axes.push_back(each[has ? place : 0]);
      any |= has;
    }
    return any ? std::optional(axes) : std::nullopt;
  }

  std::string refusal_of(const Port& port, const ValueInfo& info) const {
    const std::string name = quote(port.name);
    if (info.batch.diagnostic)
      return format("{}, and output {} depends on that", info.batch.diagnostic->text(), name);
    if (info.counts_rows()) return format("output {} depends on the batch size", name);
    const auto axis = info.row_axis();
    if (axis && !info.plain_row_axis()) {
      return format("output {} merges the rows with another axis", name);
    }
    const auto stated = options_.batch_axis.find(port.name);
    if (stated == options_.batch_axis.end() || stated->second == axis) return {};
    return format("output {} has {}, against what batch_axis says", name,
                  axis ? format("its rows on axis {}", *axis) : "no rows");
  }

  /// The conditions are checked on a call's own inputs, which padding and state would change.
  bool can_be_checked(const std::vector<SizeCondition>& conditions) const {
    return conditions.empty() || (options_.pad.empty() && options_.state.empty());
  }

  Attempt judge(const Axes& feeds) {
    ++traces_;
    Attempt attempt{{feeds, trace_stage_graph(stage_graph_, feeds), {}}};
    bool any_rows = false;
    for (std::size_t index = 0; signature_.is_listed(index); ++index) {
      const ValueInfo& info = attempt.proof.trace.outputs[index];
      any_rows |= info.involves_batch();
      std::string refusal = refusal_of(signature_.outputs[index], info);
      const std::size_t reach =
          info.batch.diagnostic ? info.batch.diagnostic->order : SIZE_MAX / 2 + index;
      if (refusal.empty() || reach >= attempt.reach) continue;
      attempt.proof.refusal = std::move(refusal);
      attempt.reach = reach;
    }
    if (attempt.succeeded() && !can_be_checked(attempt.proof.trace.conditions)) {
      attempt.proof.refusal =
          "its indices stay inside each row only for some sizes, which cannot be checked together "
          "with pad or state";
      attempt.reach = SIZE_MAX - 1;
    }
    if (!any_rows) {
      attempt.proof.refusal = "no output depends on an input that has rows";
      attempt.reach = 0;
    }
    return attempt;
  }

  /// Changes one feed at a time, for as long as that takes the analysis further.
  Attempt improve(Attempt best, const AxisChoices& choices, bool may_drop_rows) {
    for (bool moved = true; moved;) {
      moved = false;
      for (std::size_t feed = 0; feed < choices.size(); ++feed) {
        for (const auto& axis : choices[feed]) {
          if (best.succeeded() || traces_ >= kMaxTraces) return best;
          if (axis == best.proof.feeds[feed] || (!axis && !may_drop_rows)) continue;
          Axes feeds = best.proof.feeds;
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
  Attempt without_unrelated_feeds(Attempt best, const AxisChoices& choices) {
    std::optional<std::string> first_name;
    for (std::size_t feed = 0; feed < choices.size() && traces_ < kMaxTraces; ++feed) {
      const auto axis = best.proof.feeds[feed];
      const auto& shape = signature_.feed(feed).shape;
      if (!axis || !shape) continue;
      const std::string& name = (*shape)[*axis].name;
      if (!first_name) first_name = name;
      if (name.empty() || name == first_name || choices[feed].back()) continue;
      Axes feeds = best.proof.feeds;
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

std::optional<RowProof> prove_rows(const StageGraph& stage_graph, const Options& options) {
  return AxisSearch(stage_graph, options).run();
}

void check_batch_axes(const Signature& signature, const Options& options) {
  std::vector<const Port*> ports;
  for (std::size_t index = 0; index < signature.feed_count(); ++index) {
    ports.push_back(&signature.feed(index));
  }
  for (const Port& port : signature.outputs) ports.push_back(&port);
  for (const auto& [name, axis] : options.batch_axis) {
    std::vector<std::string> others;
    for (const Port* port : ports) {
      if (port->name != name) {
        others.push_back(quote(port->name));
      } else if (axis && (*axis < 0 || port->kind != Value::Kind::tensor ||
                          (port->shape && *axis >= std::ssize(*port->shape)))) {
        fail(ErrorCode::invalid_argument,
             "batch_axis gives {} the axis {}, but it is {}. Give one of its axes, from 0.",
             quote(name), *axis, describe(*port));
      }
    }
    if (others.size() == ports.size()) {
      fail(ErrorCode::invalid_argument,
           "batch_axis names {}, which is no input or output. The model has {}.", quote(name),
           join(others));
    }
  }
}

bool is_named_as_batch(const Dimension& dimension) {
  const std::string name = lower_case(dimension.name);
  return name.find("batch") != std::string::npos || name == "n" || name == "b" || name == "bs";
}

bool can_be_cut(const Port& port) {
  return port.kind == Value::Kind::tensor && !is_packed(port.dtype);
}

std::optional<int> hinted_axis(const Port& output, const Signature& signature, const Axes& feeds,
                               std::int64_t fixed_rows) {
  if (output.kind == Value::Kind::tensor && !output.shape) return 0;
  const auto is_named_as_a_feeds = [&](const Dimension& dimension) {
    for (std::size_t index = 0; index < feeds.size() && !dimension.name.empty(); ++index) {
      const auto& shape = signature.feed(index).shape;
      if (feeds[index] && shape && (*shape)[*feeds[index]].name == dimension.name) return true;
    }
    return false;
  };
  const auto is_fixed_size = [&](const Dimension& d) {
    return fixed_rows > 0 && d.size == fixed_rows;
  };
  for (const Axes& axes : {axes_where(output, is_named_as_a_feeds),
                           axes_where(output, is_fixed_size), axes_where(output, is_open)}) {
    if (!axes.empty()) return axes.front();
  }
  return std::nullopt;
}

}  // namespace ortlane::proof
