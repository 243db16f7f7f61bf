#include "observe/observer.h"

#include "core/errors.h"
#include "observe/nvtx.h"
#include "observe/trace.h"

namespace ortlane {

Telemetry::Telemetry(const Options& options)
    : trace_(Trace::open(options.trace)), profiled_(nvtx::is_watched()) {}

void Telemetry::note_wait(std::optional<Clock::time_point> since, Clock::time_point now) noexcept {
  if (!since) return;
  histograms_.add(Quantity::queue, now - *since);
  if (trace_) ignore_errors([&] { trace_->add_wait(*since, now); });
}

void Span::begin() noexcept {
  if (telemetry_.profiled_) nvtx::begin_range(name_);
  began_ = Clock::now();
}

void Span::end() noexcept {
  const auto ended = Clock::now();
  if (telemetry_.profiled_) nvtx::end_range();
  if (!telemetry_.trace_) return;
  ignore_errors([&] { telemetry_.trace_->add({name_, began_, ended, describe_feeds(request_)}); });
}

}  // namespace ortlane
