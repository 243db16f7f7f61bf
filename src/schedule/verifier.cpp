#include "schedule/verifier.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/log.h"
#include "exec/planner.h"
#include "schedule/delivery.h"

namespace ortlane {
namespace {

constexpr std::size_t kMaxNotices = 8;
// The multiples of the golden ratio spread evenly, and unlike every hundredth request they cannot
// fall in step with traffic that repeats.
constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

Options for_reference(const Options& options) {
  return {.graphs = Graphs::off, .lanes = options.lanes, .max_batch = options.max_batch};
}

/// A model of a fixed batch size takes no other, so even the reference must fill its batches.
Arrangement for_reference(const Arrangement& live) {
  if (live.rows && live.rows->fixed_rows > 0) return {.rows = live.rows};
  return {};
}

}  // namespace

std::vector<Answer> answers_to(const Request& request, const std::vector<Value>& values) {
  std::vector<Answer> answers;
  for (std::size_t index = 0; index < values.size(); ++index) {
    answers.push_back({request.fetches[index].port, values[index]});
  }
  return answers;
}

Verifier::Verifier(const Reference& reference, const Route& live, const DeviceContexts& contexts,
                   const Arrangement& arrangement, const Options& options)
    : live_(live),
      copier_(contexts.copier()),
      plain_(contexts.runner_for(reference.stage_graph, for_reference(options)),
             reference.stage_graph.signature(), for_reference(arrangement), copier_,
             for_reference(options)),
      yardstick_(live.signature(), reference.coarsest),
      share_(reference.share) {}

std::unique_ptr<Specimen> Verifier::pick(const Request& request) {
  const std::uint64_t fraction = seen_.fetch_add(1, std::memory_order_relaxed) * kGoldenRatio;
  if (std::ldexp(static_cast<double>(fraction), -64) > share_) return nullptr;
  auto specimen = std::make_unique<Specimen>();
  specimen->watched = request;
  specimen->watched.plans_used = &specimen->plans_used;
  specimen->again.wait_limit = request.wait_limit.once_started();
  specimen->copies.reserve(request.feeds.size());
  try {
    for (const Input* feed : request.feeds) {
      specimen->again.feeds.push_back(
          feed ? &specimen->copies.emplace_back(copier_.snapshot(*feed, request.stream)) : nullptr);
    }
  } catch (const std::exception& failure) {
    note(format("A request was not verified: {}", failure.what()));
    return nullptr;
  }
  for (const Fetch& fetch : request.fetches)
    specimen->again.fetches.push_back({.port = fetch.port});
  return specimen;
}

std::vector<Value> Verifier::run(const Request& request) {
  const auto specimen = pick(request);
  if (!specimen) return live_.runner().run(request);
  return settle(*specimen, live_.runner().run(specimen->watched));
}

std::vector<Value> Verifier::settle(const Specimen& specimen, std::vector<Value> values) {
  const auto right = correct(specimen, answers_to(specimen.again, values), [&](const Run& run) {
    return answers_to(specimen.again, run(specimen.again));
  });
  return right ? deliver(specimen, *right) : std::move(values);
}

std::optional<std::vector<Answer>> Verifier::correct(const Specimen& specimen,
                                                     const std::vector<Answer>& got,
                                                     const Oracle& oracle) {
  std::vector<Answer> given;
  std::vector<Answer> right;
  std::optional<std::string> difference;
  try {
    given = on_host(got, specimen.watched.stream);
    right = ask(oracle, plain_);
    difference = yardstick_.difference(given, right);
    if (difference && yardstick_.difference(ask(oracle, plain_), right)) {
      note("A request was not verified: plain ONNX Runtime gives it another answer each time.");
      return std::nullopt;
    }
  } catch (const std::exception& failure) {
    check_not_stopped(specimen.again.wait_limit.stop);
    note(format("A request was not verified: {}", failure.what()));
    return std::nullopt;
  }
  yardstick_.learn(right);
  verified_.add();
  if (!difference) return std::nullopt;
  differing_.add();
  const std::string notice =
      format("The answer to {} differed from plain ONNX Runtime's in {}. {}",
             describe_feeds(specimen.again), *difference, blame(specimen, given, oracle));
  note(notice);
  return right;
}

/// Retires the specimen's plans, unless an eager run makes the same mistake.
std::string_view Verifier::blame(const Specimen& specimen, const std::vector<Answer>& got,
                                 const Oracle& oracle) {
  bool plan_is_suspect = !specimen.plans_used.plans.empty();
  ignore_errors(
      [&] { plan_is_suspect = plan_is_suspect && yardstick_.difference(got, ask(oracle, live_)); });
  if (!plan_is_suspect) {
    return "No plan is at fault, so look at pad, max_batch, precision and rewrites.";
  }
  for (const auto& [plan_manager, key] : specimen.plans_used.plans) {
    plan_manager->retire(key, "its plan was retired, because verify found a wrong answer");
  }
  // The eager run was alone, so it says nothing of the other rows.
  return specimen.plans_used.shared_a_batch
             ? "Its plan is retired. If this goes on, rows affect each other: leave max_batch out."
             : "Its plan is retired.";
}

std::vector<Answer> Verifier::ask(const Oracle& oracle, const Route& route) const {
  const Run run = [&](Request request) {
    request.planning = Planning::trial;
    return route.runner().run(request);
  };
  return on_host(oracle(run), std::nullopt);
}

std::vector<Answer> Verifier::on_host(std::vector<Answer> answers,
                                      std::optional<StreamHandle> stream) const {
  for (Answer& answer : answers) {
    // As the feed of a request, it is read after the work that writes it.
    const Input made("", answer.value);
    if (!is_on_device(&made)) continue;
    const Request reading{
        .feeds = {&made}, .fetches = {}, .stream = stream, .planning = Planning::trial};
    TensorCopier::CopyBatch copies(copier_, reading);
    answer.value = copies.copy_of(made.tensor(), false);
    copies.finish();
  }
  return answers;
}

std::vector<Value> Verifier::deliver(const Specimen& specimen,
                                     const std::vector<Answer>& right) const {
  const Request asked{.feeds = {},
                      .fetches = specimen.watched.fetches,
                      .stream = specimen.watched.stream,
                      .planning = Planning::trial};
  Delivery delivery(copier_, live_.signature(), asked);
  TensorCopier::CopyBatch copies(copier_, asked);
  for (std::size_t index = 0; index < asked.fetches.size(); ++index) {
    const Value& value = right[index].value;
    if (value.kind() == Value::Kind::tensor) {
      delivery.put(index, value.tensor().view(), value.tensor().shape(), std::nullopt, copies);
    } else {
      delivery.put(index, value);
    }
  }
  copies.finish();
  return delivery.take();
}

void Verifier::note(const std::string& notice) {
  {
    const std::lock_guard lock(mutex_);
    if (std::ranges::count(notices_, notice) > 0) return;
    if (notices_.size() == kMaxNotices) notices_.erase(notices_.begin());
    notices_.push_back(notice);
  }
  write_log(LogLevel::warning, "{}", notice);
}

void Verifier::count(Stats& stats) const {
  stats.verified_requests += verified_.get();
  stats.differing_requests += differing_.get();
}

void Verifier::describe(Report& report) const {
  const std::lock_guard lock(mutex_);
  report.notices.insert(report.notices.end(), notices_.begin(), notices_.end());
}

}  // namespace ortlane
