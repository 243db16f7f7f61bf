#pragma once

#include <exception>
#include <vector>

#include "schedule/batch_run.h"
#include "schedule/delivery.h"

namespace ortlane {

/// Gathers one request's results from its shares.
class ResultCollector {
 public:
  /// It keeps nothing of the request's inputs, which may be gone by the time its results come.
  ResultCollector(const BatchConfig& config, const BatchItem& item);

  /// Copies out the results for the request's rows `own`. It never throws: `take` does.
  void receive(RowRange own, const BatchResultSlice& share) noexcept;
  bool failed() const { return failure_ != nullptr; }
  std::vector<Value> take();

 private:
  void copy_out(RowRange own, const BatchResultSlice& share);

  const BatchConfig& config_;
  Request request_;
  std::int64_t rows_;
  Padding::Sizes sizes_;
  OutputAssembler assembler_;
  std::exception_ptr failure_;
};

}  // namespace ortlane
