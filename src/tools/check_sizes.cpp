#include "tools/check_sizes.h"

#include <set>

#include "core/text.h"

namespace ortlane {
namespace {

// Larger calls take the same path, and would take minutes and gigabytes.
constexpr std::int64_t kMaxCheckedRows = 1025;

Shapes with_dimension(const Model& model, Shapes shapes, const std::string& name,
                      std::int64_t size) {
  for (const Port& port : model.inputs()) {
    if (!port.shape || !shapes.contains(port.name)) continue;
    for (std::size_t axis = 0; axis < port.shape->size(); ++axis) {
      if ((*port.shape)[axis].name == name) shapes.at(port.name).at(axis) = size;
    }
  }
  return shapes;
}

/// Leaves out the shapes that the baseline refuses, and throws if that is all of them.
std::vector<Sample> call_with_each(const Model& model, std::vector<Shapes> shapes,
                                   Examples& examples, const Judge& judge) {
  std::optional<Error> refusal;
  std::erase_if(shapes,
                [&](const Shapes& some) { return (refusal = examples.refusal(some)).has_value(); });
  if (shapes.empty()) throw Error(refusal.value());
  auto samples = examples.draw(shapes, 2);
  call_in_turn(model, samples, judge);
  submit_all(model, samples, judge);
  call_from_threads(model, samples, judge);
  return samples;
}

}  // namespace

std::string call_in_batches(const Model& model, Examples& examples, const Judge& judge) {
  const BatchingReport batching = model.report().batching;
  const std::int64_t most = batching.max_batch;
  std::set<std::int64_t> rows{1, 2, 3, most / 2 + 1, most, most + 1};
  for (const BucketReport& bucket : batching.buckets) rows.insert(bucket.rows);
  rows.erase(rows.upper_bound(kMaxCheckedRows), rows.end());
  const BatchShapes& layout = examples.layout();
  std::vector<Shapes> shapes;
  for (const std::int64_t count : rows) {
    shapes.push_back(layout.with_rows(examples.shapes().front(), count));
  }
  const auto samples = call_with_each(model, shapes, examples, judge);
  return format("calls of {} to {} rows", layout.rows_in(samples.front().inputs),
                layout.rows_in(samples.back().inputs));
}

std::string call_padded(const Model& model,
                        const std::map<std::string, std::vector<std::int64_t>>& pad,
                        Examples& examples, const Judge& judge) {
  std::vector<Shapes> shapes;
  std::vector<std::string> ranges;
  for (const auto& [name, sizes] : pad) {
    std::int64_t below = 0;
    for (const std::int64_t size : std::set(sizes.begin(), sizes.end())) {
      for (const std::int64_t length : {(below + size + 1) / 2, size}) {
        shapes.push_back(with_dimension(model, examples.shapes().front(), name, length));
      }
      below = size;
    }
    ranges.push_back(format("{} up to {}", quote(name), below));
  }
  call_with_each(model, shapes, examples, judge);
  return join(ranges);
}

}  // namespace ortlane
