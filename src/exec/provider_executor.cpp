#include <algorithm>
#include <map>

#include "core/log.h"
#include "core/storage.h"
#include "core/text.h"
#include "exec/executor.h"
#include "exec/plan_manager.h"
#include "exec/provider_graph.h"
#include "observe/telemetry.h"

namespace ortlane {
namespace {

/// The graphs of a stage on a `ProviderDevice`. Each has a session, which takes about as long to
/// open as the model, so none is replaced by another.
class ProviderPlans : NonCopyable {
 public:
  struct Plan {
    std::string inputs;
    std::unique_ptr<ProviderGraph> graph;
    Counter replays{};
  };

  ProviderPlans(Stage& stage, const Options& options)
      : stage_(stage),
        mode_(options.graphs),
        tolerance_(Tolerance::for_precision(options.precision == Precision::fp16 ? "fp16" : "")) {
    const std::string reason =
        mode_ == Graphs::off ? "graphs is off" : stage.capture_rules().not_capturable_reason;
    given_up_ = !reason.empty();
    if (given_up_) fall_back("model", reason);
  }

  /// Empty for a request that can have no plan. Only this call needs no lock on the device.
  std::string key_for(const Request& request) {
    if (given_up_ || request.planning == Planning::trial) return {};
    if (request.planning == Planning::never) {
      fall_back("steps of sequences",
                "their state changes its shape, so no plan would be used twice");
      return {};
    }
    const std::string reason = find_request_blocker(stage_, request);
    if (reason.empty()) return plan_key(stage_, request);
    fall_back(describe_feeds(request), reason);
    return {};
  }

  /// The plan for `key`, which is captured now if it is due or `is_asked_for`. Null if it has none.
  std::shared_ptr<Plan> find(const std::string& key, const Request& request, bool is_asked_for) {
    if (key.empty()) return nullptr;
    if (const std::lock_guard lock(mutex_); plans_.contains(key)) return plans_.at(key);
    if (candidates_.size() >= kMaxCandidates) candidates_.clear();
    const bool is_wanted = is_asked_for || mode_ == Graphs::require ||
                           (mode_ == Graphs::automatic && is_due(candidates_[key]));
    if (!is_wanted) return nullptr;
    if (const auto refusal = refused_.find(key); refusal != refused_.end()) {
      fall_back(describe_feeds(request), refusal->second);
      return nullptr;
    }
    return capture(key, request);
  }

  void note_eager_run(const std::string& key, Clock::duration took) {
    if (key.empty()) return;
    ++candidates_[key].calls;
    candidates_[key].spent += took;
  }

  void retire(const std::string& key, const std::string& reason) {
    const std::lock_guard lock(mutex_);
    const auto plan = plans_.extract(key);
    refused_[key] = reason;
    if (plan) fallbacks_.note(plan.mapped()->inputs, reason);
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    plans_.clear();
    candidates_.clear();
  }

  // Any thread may call these two, at any time.

  void count(Stats& stats) const {
    const std::lock_guard lock(mutex_);
    stats.plans += plans_.size();
    stats.graphs_captured += captured_.get();
    stats.captures_failed += failed_.get();
  }

  void describe(Report& report) const {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, plan] : plans_) {
      PlanReport& entry = report.plans.emplace_back();
      entry.inputs = plan->inputs;
      entry.graphs = 1;
      entry.replays = plan->replays.get();
      entry.sealed = true;
    }
    fallbacks_.append_to(report.fallbacks);
  }

 private:
  struct Candidate {
    int calls = 0;
    Clock::duration spent{};
  };

  static constexpr std::size_t kMaxPlans = 16;
  static constexpr std::size_t kPromptPlans = 4;
  static constexpr std::size_t kMaxCandidates = 1024;
  static constexpr int kEagerCalls = 2;
  // A model that has no plan after this many refused shapes will refuse the rest too.
  static constexpr std::size_t kMaxRefusals = 3;

  /// As on CUDA: the first few shapes at their third call, and later ones once their eager runs
  /// have cost half of what the last capture did.
  bool is_due(const Candidate& candidate) const {
    return candidate.calls >= kEagerCalls &&
           (captured_.get() + failed_.get() < kPromptPlans || 2 * candidate.spent >= capture_cost_);
  }

  std::shared_ptr<Plan> capture(const std::string& key, const Request& request) {
    const std::string inputs = describe_feeds(request);
    if (plans_.size() >= kMaxPlans) {
      fall_back(inputs, format("the model has {} plans already", kMaxPlans));
      return nullptr;
    }
    const auto start = Clock::now();
    const auto plan = std::make_shared<Plan>();
    plan->inputs = inputs;
    // A request that the model itself refuses fails here, and says nothing about its shape.
    const auto expected = ProviderGraph::run_eagerly(stage_, request);
    try {
      plan->graph = std::make_unique<ProviderGraph>(stage_, request, expected, tolerance_);
    } catch (const Error& failure) {
      capture_cost_ = Clock::now() - start;
      failed_.add();
      if (refused_.size() >= kMaxCandidates) refused_.clear();
      refused_[key] = failure.what();
      given_up_ = mode_ != Graphs::require && captured_.get() == 0 && failed_.get() >= kMaxRefusals;
      fall_back(given_up_ ? "model" : inputs, failure.what());
      return nullptr;
    }
    capture_cost_ = Clock::now() - start;
    captured_.add();
    fallbacks_.withdraw(inputs);
    const std::lock_guard lock(mutex_);
    return plans_[key] = plan;
  }

  void fall_back(const std::string& subject, const std::string& reason) {
    note_fallback(fallbacks_, mode_, subject, reason);
  }

  Stage& stage_;
  Graphs mode_;
  Tolerance tolerance_;
  std::atomic<bool> given_up_ = false;
  std::map<std::string, Candidate> candidates_;
  std::map<std::string, std::string> refused_;  ///< The reason for each key.
  Clock::duration capture_cost_{};
  FallbackLog fallbacks_;
  Counter captured_;
  Counter failed_;
  mutable std::mutex mutex_;  ///< Also needed to change `plans_`, which reports read.
  std::map<std::string, std::shared_ptr<Plan>> plans_;
};

/// Runs one request at a time, which is all that the providers allow.
class ProviderExecutor final : public Runner {
 public:
  ProviderExecutor(std::shared_ptr<Stage> stage, std::shared_ptr<ProviderContext> context,
                   const Options& options)
      : stage_(std::move(stage)),
        context_(std::move(context)),
        device_(context_->device),
        telemetry_(options),
        plans_(*stage_, options) {}

  const Signature& signature() const override { return stage_->signature(); }
  std::size_t concurrency() const override { return 1; }

  std::vector<Value> run(const Request& request) override {
    const std::string key = plans_.key_for(request);
    const FairSemaphore::Permit permit(semaphore_, 1, request.wait_limit);
    const std::lock_guard alone(device_);
    if (request.planning == Planning::trial) return run_eagerly(request);
    request.wait_limit.note_start();
    telemetry_.note_wait(request.wait_limit.since, Clock::now());
    const auto plan = plans_.find(key, request, false);
    check_not_stopped(request.wait_limit.stop);

    const auto start = Clock::now();
    const Span span(telemetry_, plan ? "replay" : "eager run", request);
    auto values = plan ? replay(*plan, key, request) : run_eagerly(request);
    const auto took = Clock::now() - start;
    telemetry_.histograms().add(Quantity::compute, took);
    if (!plan) plans_.note_eager_run(key, took);
    (plan ? replays_ : eager_runs_).add();
    count_bytes(request, values);
    return values;
  }

  void warm_up(const Request& request) override {
    const std::string key = plans_.key_for(request);
    const FairSemaphore::Permit permit(semaphore_, 1, request.wait_limit);
    const std::lock_guard alone(device_);
    if (!plans_.find(key, request, true)) run_eagerly(request);
  }

  void count(Stats& stats) const override {
    stats.graph_replays += replays_.get();
    stats.eager_runs += eager_runs_.get();
    plans_.count(stats);
    telemetry_.histograms().count(stats);
  }

  void describe(Report& report) const override {
    report.lanes = 1;
    plans_.describe(report);
  }

  void trim(TrimOptions options) override {
    const std::lock_guard alone(device_);
    if (options.plans) plans_.clear();
  }

 private:
  std::vector<Value> replay(ProviderPlans::Plan& plan, const std::string& key,
                            const Request& request) {
    const std::vector<Tensor>& buffers = plan.graph->replay(request);
    std::vector<Value> values(buffers.begin(), buffers.end());
    check_destinations(signature(), request, values);
    for (std::size_t index = 0; index < values.size(); ++index) {
      values[index] = copy_for(request.fetches[index], buffers[index]);
    }
    plan.replays.add();
    if (request.plans_used != nullptr) {
      request.plans_used->retire.emplace_back([this, key](const std::string& reason) {
        const std::lock_guard alone(device_);
        plans_.retire(key, reason);
      });
    }
    return values;
  }

  /// The session gets none of the caller's buffers, which may be inputs too or of the wrong shape.
  std::vector<Value> run_eagerly(const Request& request) {
    Request unbound = request;
    for (Fetch& fetch : unbound.fetches) {
      // An input that is handed back would come as the caller's own handle.
      const auto is_handed_back = [&](const Input* feed) {
        return feed != nullptr && feed->name() == signature().outputs[fetch.port].name;
      };
      fetch = {.port = fetch.port,
               .on_device = fetch.on_device && std::ranges::none_of(request.feeds, is_handed_back)};
    }
    auto values = stage_->run(unbound);
    check_destinations(signature(), request, values);
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Fetch& fetch = request.fetches[index];
      if (values[index].kind() != Value::Kind::tensor) continue;
      const Tensor made = values[index].tensor();
      if (fetch.into != nullptr || fetch.on_device == made.location().on_host()) {
        values[index] = copy_for(fetch, made);
      }
    }
    return values;
  }

  /// A copy of `made` where the fetch wants it.
  Tensor copy_for(const Fetch& fetch, const Tensor& made) {
    if (fetch.into == nullptr && !fetch.on_device) return device_.download(made.view());
    Tensor to = fetch.into != nullptr ? *fetch.into : device_.allocate(made.dtype(), made.shape());
    if (made.location().on_host() && to.location().on_host()) {
      copy_elements(made.view(), to);
    } else {
      device_.copy(made.view(), to);
    }
    return to;
  }

  void count_bytes(const Request& request, const std::vector<Value>& values) {
    const auto crossing = [](const TensorView& tensor) {
      return tensor.location().on_host() && tensor.dtype() != DType::string ? tensor.size_bytes()
                                                                            : 0;
    };
    for (const Input* feed : request.feeds) {
      if (feed == nullptr || feed->kind() != Value::Kind::tensor) continue;
      context_->uploaded.add(crossing(feed->tensor()));
    }
    for (const Value& value : values) {
      if (value.kind() != Value::Kind::tensor) continue;
      context_->downloaded.add(crossing(value.tensor().view()));
    }
  }

  std::shared_ptr<Stage> stage_;
  std::shared_ptr<ProviderContext> context_;
  ProviderDevice& device_;
  Telemetry telemetry_;
  ProviderPlans plans_;
  FairSemaphore semaphore_{1};
  Counter replays_;
  Counter eager_runs_;
};

}  // namespace

std::unique_ptr<Runner> provider_executor(std::shared_ptr<Stage> stage,
                                          std::shared_ptr<ProviderContext> context,
                                          const Options& options) {
  return std::make_unique<ProviderExecutor>(std::move(stage), std::move(context), options);
}

}  // namespace ortlane
