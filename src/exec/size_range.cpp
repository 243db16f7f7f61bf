#include "exec/size_range.h"

#include <algorithm>
#include <bit>

#include "core/text.h"

namespace ortlane {
namespace {

// With fewer shapes, each gets a plan of its own, whose kernels have every size as a constant.
constexpr std::size_t kShapesInFamily = 8;
// Sizes that a caller has already rounded to powers of two thus keep their own plans too.
constexpr std::size_t kShapesInRange = 3;
// Nor is a frequent shape left to a much larger range for good.
constexpr std::size_t kRequestsInRange = 1000;
constexpr std::size_t kMaxRuntimeSizes = 4;
constexpr std::size_t kMaxFamilies = 64;
constexpr std::size_t kMaxRangesInFamily = 128;
// A larger range's plan serves while a request's own has none, unless it is this much larger.
constexpr std::int64_t kMaxCapacityRatio = 16;

// A plan for several requests has room for 16, 64, 256 and so on. Those that are absent cost
// little, and a tile of a matrix product has 16 rows at the least.
constexpr std::int64_t kLeastSharedRequests = 16;
constexpr std::int64_t kSharedRequestsRatio = 4;

Shape capacities_for(Shape values) {
  std::ranges::transform(values, values.begin(), capacity_for);
  return values;
}

/// Of each run-time size. Empty unless the range holds all the requests.
std::optional<Shape> largest_values(const SizeRange& range, std::span<const Shape> requests) {
  Shape largest(range.capacities.size());
  for (const Shape& sizes : requests) {
    const std::optional<Shape> values = range.values_for(sizes);
    if (!values) return std::nullopt;
    std::ranges::transform(largest, *values, largest.begin(), std::ranges::max);
  }
  return largest;
}

}  // namespace

std::int64_t capacity_for(std::int64_t size) {
  const auto power = static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(size, 16))));
  return power > 256 && size <= power / 4 * 3 ? power / 4 * 3 : power;
}

Shape all_sizes(const Request& request) {
  Shape sizes;
  sizes.reserve(4 * request.feeds.size());
  for (const Input* feed : request.feeds) {
    if (feed == nullptr) continue;
    sizes.insert(sizes.end(), feed->tensor().shape().begin(), feed->tensor().shape().end());
  }
  return sizes;
}

void SizePattern::add(const Shape& sizes) {
  // By the old group and the change.
  std::map<std::pair<std::size_t, std::int64_t>, std::size_t> split;
  largest_.clear();
  for (std::size_t at = 0; at < sizes.size(); ++at) {
    const std::int64_t change = sizes[at] - first_[at];
    if (groups_[at] == kFixed && change == 0) continue;
    const auto [entry, is_new] = split.try_emplace({groups_[at], change}, largest_.size());
    if (is_new) largest_.push_back(at);
    groups_[at] = entry->second;
    if (first_[at] > first_[largest_[groups_[at]]]) largest_[groups_[at]] = at;
  }
}

std::optional<Shape> SizePattern::values_for(const Shape& sizes) const {
  for (std::size_t at = 0; at < first_.size(); ++at) {
    const std::int64_t change =
        groups_[at] == kFixed ? 0 : sizes[largest_[groups_[at]]] - first_[largest_[groups_[at]]];
    if (sizes[at] != first_[at] + change) return std::nullopt;
  }
  Shape values;
  for (const std::size_t at : largest_) values.push_back(sizes[at]);
  return values;
}

compiler::Sizes SizePattern::sizes_for(const compiler::Sizes& values) const {
  compiler::Sizes sizes = compiler::sizes_of(first_);
  for (std::size_t at = 0; at < sizes.size(); ++at) {
    const std::size_t group = groups_[at];
    if (group != kFixed) sizes[at] = sizes[at] + values[group] - first_[largest_[group]];
  }
  return sizes;
}

Shape SizePattern::least() const {
  Shape values(largest_.size());
  for (std::size_t at = 0; at < first_.size(); ++at) {
    const std::size_t group = groups_[at];
    if (group != kFixed)
      values[group] = std::max(values[group], first_[largest_[group]] - first_[at] + 2);
  }
  return values;
}

std::optional<Shape> SizeRange::values_for(const Shape& sizes) const {
  auto values = pattern.values_for(sizes);
  return values && std::ranges::equal(*values, capacities, std::less_equal()) ? values
                                                                              : std::nullopt;
}

void SizeRange::apply_to(compiler::Binding& binding) const {
  Shape example;
  for (const auto& feed : binding.feeds)
    example.insert(example.end(), feed.shape.begin(), feed.shape.end());
  const Shape values = values_for(example).value();
  const Shape least = pattern.least();
  std::vector<compiler::RuntimeSizes::Bounds> bounds;
  for (std::size_t id = 0; id < values.size(); ++id)
    bounds.push_back({least[id], capacities[id], values[id]});
  binding.sizes = compiler::RuntimeSizes(bounds);
  binding.requests = requests;
  compiler::Sizes symbols;
  for (std::size_t id = 0; id < values.size(); ++id) symbols.push_back(binding.sizes[id]);
  const compiler::Sizes sizes = pattern.sizes_for(symbols);
  auto next = sizes.begin();
  for (auto& feed : binding.feeds) {
    feed.varying.assign(next, next + std::ssize(feed.shape));
    next += std::ssize(feed.shape);
  }
}

std::string SizeRange::describe(const Request& request) const {
  const Shape least = compiler::fixed(pattern.sizes_for(compiler::sizes_of(pattern.least())));
  const Shape most = compiler::fixed(pattern.sizes_for(compiler::sizes_of(capacities)));
  std::vector<std::string> feeds;
  std::size_t at = 0;
  for (const Input* feed : request.feeds) {
    if (feed == nullptr) continue;
    std::vector<std::string> sizes;
    for (; sizes.size() < feed->tensor().shape().size(); ++at)
      sizes.push_back(least[at] == most[at] ? std::to_string(most[at])
                                            : format("{}..{}", least[at], most[at]));
    feeds.push_back(format("{} [{}]", feed->name(), join(sizes, ",")));
  }
  return requests > 1 ? format("{}, for up to {} requests", join(feeds), requests) : join(feeds);
}

SizeRanges::Found SizeRanges::Found::shared_by(std::int64_t count, std::int64_t max_batch) const {
  std::vector<Range> lone = others;
  if (own) lone.insert(lone.begin(), own);
  Found found;
  for (std::int64_t room = kLeastSharedRequests;; room *= kSharedRequestsRatio) {
    const std::int64_t requests = std::min(room, max_batch);
    for (std::size_t at = 0; requests >= count && at < lone.size(); ++at) {
      auto range = std::make_shared<SizeRange>(*lone[at]);
      range->requests = requests;
      range->key += format(" for {}", requests);
      if (own && !found.own) {
        found.own = std::move(range);
      } else {
        found.others.push_back(std::move(range));
      }
    }
    if (room >= max_batch) return found;
  }
}

bool SizeRanges::Entry::is_worth_a_plan() const {
  return shapes.size() >= kShapesInRange || requests >= kRequestsInRange;
}

SizeRanges::Found SizeRanges::find(const std::string& family,
                                   std::span<const Shape> requests) const {
  const std::lock_guard lock(mutex_);
  const auto known = families_.find(family);
  if (known == families_.end() || known->second.shapes.size() < kShapesInFamily) return {};
  Found found;
  for (const Entry& entry : known->second.entries) {
    const Range& range = entry.range;
    const auto values = entry.is_worth_a_plan() ? largest_values(*range, requests) : std::nullopt;
    if (!values) continue;
    const Shape tightest = capacities_for(*values);
    // An earlier pattern has fewer run-time sizes, and so the better kernels.
    if (!found.own && range->capacities == tightest) {
      found.own = range;
    } else if (compiler::element_count(range->capacities) <=
               compiler::element_count(tightest) * kMaxCapacityRatio) {
      found.others.push_back(range);
    }
  }
  std::ranges::stable_sort(found.others, {}, [](const Range& range) {
    return compiler::element_count(range->capacities);
  });
  return found;
}

void SizeRanges::note(const std::string& family, const Shape& sizes) {
  const std::lock_guard lock(mutex_);
  if (families_.size() >= kMaxFamilies && !families_.contains(family)) {
    // Values that the host reads may make a new family of every request.
    std::erase_if(families_, [](const auto& each) { return each.second.shapes.size() < 2; });
    if (families_.size() >= kMaxFamilies) return;
  }
  auto& [pattern, shapes, entries] =
      families_.try_emplace(family, Family{SizePattern(sizes)}).first->second;
  if (shapes.size() < kShapesInFamily) shapes.insert(sizes);
  pattern.add(sizes);
  const Shape capacities = capacities_for(pattern.values_for(sizes).value());
  if (capacities.empty() || capacities.size() > kMaxRuntimeSizes) return;
  // Ranges of an earlier pattern stay only if they may have a plan.
  std::erase_if(entries, [&](const Entry& each) {
    return each.range->pattern != pattern &&
           (shapes.size() < kShapesInFamily || !each.is_worth_a_plan());
  });
  auto entry = std::ranges::find_if(entries, [&](const Entry& each) {
    return each.range->pattern == pattern && each.range->capacities == capacities;
  });
  if (entry == entries.end()) {
    if (entries.size() >= kMaxRangesInFamily) return;
    // A pattern only ever gains run-time sizes, so their count tells one from the next.
    const std::string key = format("{} up to {}", family, describe(capacities));
    entry =
        entries.insert(entry, {std::make_shared<SizeRange>(SizeRange{pattern, capacities, key})});
  }
  if (entry->shapes.size() < kShapesInRange) entry->shapes.insert(sizes);
  ++entry->requests;
}

}  // namespace ortlane
