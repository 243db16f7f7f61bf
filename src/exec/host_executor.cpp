#include <algorithm>

#include "core/counters.h"
#include "core/storage.h"
#include "device/memory_scope.h"
#include "exec/executor.h"
#include "observe/telemetry.h"
#include "platform/process.h"

namespace ortlane {
namespace {

constexpr std::size_t kUnlimited = std::size_t{1} << 20U;

/// Runs on the caller's thread and the caller's memory: the CPU has nothing to stage or capture.
class HostExecutor final : public Runner {
 public:
  HostExecutor(std::shared_ptr<Stage> stage, std::shared_ptr<MemoryBudget> budget,
               const Options& options)
      : stage_(std::move(stage)),
        scratch_{.budget = budget,
                 .host = std::make_shared<Arena>(std::move(budget), MemoryKind::host)},
        lanes_(options.lanes),
        semaphore_(options.lanes > 0 ? options.lanes : kUnlimited),
        telemetry_(options) {}

  ~HostExecutor() override { scratch_.host->close(); }

  const Signature& signature() const override { return stage_->signature(); }

  std::size_t concurrency() const override {
    return lanes_ > 0 ? lanes_ : std::clamp(platform::core_count(), 2, 8);
  }

  std::vector<Value> run(const Request& request) override {
    if (request.planning == Planning::trial) return run_unobserved(request);
    auto since = request.wait_limit.since;
    return with_permit(request, [&] {
      const auto start = Clock::now();
      request.wait_limit.note_start();
      telemetry_.note_wait(std::exchange(since, std::nullopt), start);
      const Span span(telemetry_, "run", request);
      auto values = compute(request);
      telemetry_.histograms().add(Quantity::compute, Clock::now() - start);
      if (telemetry_.takes_sample()) telemetry_.note_memory(scratch_.budget->used());
      runs_.add();
      return values;
    });
  }

  void warm_up(const Request& request) override { run_unobserved(request); }

  void count(Stats& stats) const override {
    stats.eager_runs += runs_.get();
    telemetry_.histograms().count(stats);
  }

  void describe(Report& report) const override { report.lanes = static_cast<int>(concurrency()); }
  void trim(TrimOptions /*options*/) override { scratch_.host->trim(); }

 private:
  template <class Attempt>
  std::vector<Value> with_permit(const Request& request, const Attempt& attempt) {
    const std::size_t limit = scratch_.budget->limit();
    return run_within_budget(*this, semaphore_, limit > 0 ? limit : SIZE_MAX, request.wait_limit,
                             attempt);
  }

  std::vector<Value> run_unobserved(const Request& request) {
    return with_permit(request, [&] { return compute(request); });
  }

  std::vector<Value> compute(const Request& request) {
    const bool buffers = std::ranges::any_of(request.fetches, &Fetch::into);
    return buffers ? run_into(request) : run_stage(request);
  }

  std::vector<Value> run_stage(const Request& request) {
    return MemoryScope(scratch_).run([&] { return stage_->run(request); });
  }

  /// Whether the session may write to this buffer while it still reads the inputs.
  bool can_bind(const Request& request, const Fetch& fetch) const {
    if (fetch.into == nullptr || stage_->capture_rules().updates_in_place(request, fetch))
      return true;
    if (fetch.into->dtype() == DType::string) return false;
    return std::ranges::none_of(request.feeds, [&](const Input* feed) {
      // An input that is also an output is handed back as it is, not written to the buffer.
      return feed != nullptr &&
             (feed->name() == signature().outputs[fetch.port].name ||
              (feed->kind() == Value::Kind::tensor && overlap(feed->tensor(), fetch.into->view())));
    });
  }

  std::vector<Value> run_into(const Request& request) {
    if (std::ranges::all_of(request.fetches,
                            [&](const Fetch& fetch) { return can_bind(request, fetch); })) {
      try {
        return run_stage(request);
      } catch (const Error& failure) {
        // A buffer may have the wrong shape, and only a run without it shows the right one.
        if (failure.ort_status() == 0) throw;
      }
    }
    Request unbound = request;
    for (Fetch& fetch : unbound.fetches) fetch.into = nullptr;
    auto values = run_stage(unbound);
    check_destinations(signature(), request, values);
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Tensor* into = request.fetches[index].into;
      if (into == nullptr) continue;
      copy_elements(values[index].tensor().view(), *into);
      values[index] = *into;
    }
    return values;
  }

  std::shared_ptr<Stage> stage_;
  Scratch scratch_;
  int lanes_;
  FairSemaphore semaphore_;
  Telemetry telemetry_;
  Counter runs_;
};

}  // namespace

std::unique_ptr<Runner> host_executor(std::shared_ptr<Stage> stage,
                                      std::shared_ptr<MemoryBudget> budget,
                                      const Options& options) {
  return std::make_unique<HostExecutor>(std::move(stage), std::move(budget), options);
}

}  // namespace ortlane
