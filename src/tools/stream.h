#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/non_copyable.h"
#include "ortlane/model.h"

namespace ortlane {

/// An input that has rows.
struct RowSource {
  std::string name;
  /// Called for each row once, in order.
  std::function<Tensor(std::int64_t first, std::int64_t rows)> read;
};

/// Takes outputs of which only a part is in memory at a time.
class OutputSink : NonCopyable {
 public:
  virtual ~OutputSink() = default;

  /// Called for each output in turn, with its whole shape, before any of its parts.
  virtual void declare(const std::string& name, DType dtype, const Shape& shape) = 0;
  /// `values` are the elements from this row-major position on.
  virtual void write(std::size_t output, std::int64_t first_element, const Tensor& values) = 0;
};

/// One call that is too large to make at once.
struct RowStream {
  std::int64_t rows = 0;
  std::vector<RowSource> sources{};
  Inputs shared{};                     ///< The inputs without rows.
  std::vector<std::string> outputs{};  ///< Empty asks for all.
};

/// Why the results of batches cannot be put together as these outputs. Empty if they can.
std::string find_stream_blocker(const Model& model, const Options& options,
                                const std::vector<std::string>& outputs);

/// Runs `max_batch` rows at a time, a few batches ahead of `sink`, so that files and the device
/// work side by side. `progress` is told the rows that are done, also while a batch runs, and may
/// throw to stop.
void stream_rows(const Model& model, const RowStream& stream, OutputSink& sink,
                 const std::function<void(std::int64_t)>& progress);

}  // namespace ortlane
