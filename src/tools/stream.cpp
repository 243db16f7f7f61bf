#include "tools/stream.h"

#include <algorithm>
#include <deque>

#include "core/shapes.h"
#include "core/text.h"

namespace ortlane {
namespace {

/// The rows of one batch within the stream.
struct StreamedRows {
  std::int64_t first = 0;
  std::int64_t rows = 0;
};

template <class Action>
auto naming_rows(const StreamedRows& range, const Action& action) {
  try {
    return action();
  } catch (const Error& failure) {
    fail(failure.code(), "In the batch of rows {} to {}: {}", range.first,
         range.first + range.rows - 1, failure.what());
  }
}

/// Hands each batch's results to the sink, at their places in the whole outputs.
class OutputJoiner {
 public:
  OutputJoiner(std::map<std::string, int> axes, std::int64_t rows, OutputSink& sink)
      : axes_(std::move(axes)), rows_(rows), sink_(sink) {}

  void join(const StreamedRows& range, const Outputs& results) {
    for (std::size_t index = 0; index < results.size(); ++index) {
      const auto& [name, value] = results.at(index);
      const Tensor& part = value.tensor();
      const auto axis = axes_.find(name);
      Shape whole = part.shape();
      if (axis != axes_.end()) whole.at(axis->second) = rows_;
      if (range.first == 0) sink_.declare(name, part.dtype(), shapes_.emplace_back(whole));
      if (whole != shapes_[index]) {
        fail(ErrorCode::unsupported,
             "Output {} is {} for rows {} on, which does not fit {} from the rows before. Leave it "
             "out with --outputs.",
             quote(name), describe(part.shape()), range.first, describe(shapes_[index]));
      }
      if (axis != axes_.end()) {
        write_rows(index, range, part, Strips(whole, axis->second));
      } else if (range.first == 0) {
        sink_.write(index, 0, part);
      }
    }
  }

 private:
  void write_rows(std::size_t output, const StreamedRows& range, const Tensor& part,
                  Strips strips) {
    const std::int64_t length = range.rows * strips.row_elements;
    for (std::int64_t strip = 0; strip < strips.count && length > 0; ++strip) {
      sink_.write(output, (strip * rows_ + range.first) * strips.row_elements,
                  flat_part(part, strip * length, length));
    }
  }

  std::map<std::string, int> axes_;
  std::int64_t rows_;
  OutputSink& sink_;
  std::vector<Shape> shapes_;
};

}  // namespace

std::string find_stream_blocker(const Model& model, const Options& options,
                                const std::vector<std::string>& outputs) {
  const auto axes = model.report().batching.axes;
  for (const auto* ports : {&model.outputs(), &model.intermediates()}) {
    const bool listed = ports == &model.outputs();
    for (const Port& port : *ports) {
      if (outputs.empty() ? !listed : std::ranges::count(outputs, port.name) == 0) continue;
      if (axes.contains(port.name)) continue;
      // Only the load's proof shows that an output without rows is the same for every batch.
      const bool proven = listed && !options.assume_independent_rows;
      if (!proven || port.kind != Value::Kind::tensor || port.optional) {
        return format("output {} has no axis for rows", quote(port.name));
      }
    }
  }
  return {};
}

void stream_rows(const Model& model, const RowStream& stream, OutputSink& sink,
                 const std::function<void(std::int64_t)>& progress) {
  const Report report = model.report();
  // For each lane, one batch that runs and one that is ready.
  const std::size_t ahead =
      2 * std::max(report.lanes, 1) * std::max<std::size_t>(report.replicas.size(), 1);
  constexpr std::chrono::milliseconds kProgressInterval(100);
  OutputJoiner joiner(report.batching.axes, stream.rows, sink);
  std::deque<std::pair<StreamedRows, Future>> in_flight;
  for (std::int64_t next = 0; next < stream.rows || !in_flight.empty();) {
    if (next < stream.rows && in_flight.size() < ahead) {
      const StreamedRows range{next, std::min(report.batching.max_batch, stream.rows - next)};
      in_flight.emplace_back(
          range, naming_rows(range, [&] {
            Inputs inputs = stream.shared;
            for (const auto& [name, read] : stream.sources) {
              inputs.emplace_back(name, read(range.first, range.rows));
            }
            return model.submit(inputs, {.outputs = stream.outputs, .when_full = WhenFull::wait});
          }));
      next += range.rows;
      continue;
    }
    const StreamedRows oldest = in_flight.front().first;
    while (!in_flight.front().second.wait_for(kProgressInterval)) progress(oldest.first);
    joiner.join(oldest, naming_rows(oldest, [&] { return in_flight.front().second.get(); }));
    in_flight.pop_front();
    progress(oldest.first + oldest.rows);
  }
}

}  // namespace ortlane
