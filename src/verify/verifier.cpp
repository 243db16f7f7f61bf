#include "verify/verifier.h"

#include <algorithm>
#include <cmath>

#include "batching/batch_runner.h"
#include "core/dtypes.h"
#include "core/errors.h"
#include "core/log.h"
#include "core/text.h"

namespace ortlane {
namespace {

/// Not finite unless the value is a tensor of finite floats.
double root_mean_square(const Value& value) {
  double result = NAN;
  if (value.kind() != Value::Kind::tensor) return result;
  const Tensor& tensor = value.tensor();
  visit_float(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    double sum = 0;
    for (const T& element : tensor.values<T>()) sum += widen(element) * widen(element);
    result = std::sqrt(sum / static_cast<double>(tensor.size()));
  });
  return result;
}

constexpr std::size_t kMaxNotices = 8;
// The multiples of the golden ratio spread evenly, and unlike every hundredth request they cannot
// fall in step with traffic that repeats.
constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

Options for_reference(const Options& options) {
  return {.graphs = Graphs::off, .lanes = options.lanes, .max_batch = options.max_batch};
}

/// A model of a fixed batch size takes no other, so even the reference must fill its batches.
BatchLayout for_reference(const BatchLayout& live) {
  if (live.rows && live.rows->fixed_rows > 0) return {.rows = live.rows};
  return {};
}

}  // namespace

double OutputComparator::error_of(const PortValue& got, const PortValue& wanted) const {
  const double error = relative_error(got.value, wanted.value);
  const std::lock_guard lock(mutex_);
  const auto sizes = sizes_.find(wanted.port);
  if (error == 0 || sizes == sizes_.end()) return error;
  const double usual = std::exp(sizes->second.sum_of_logs / sizes->second.count);
  const double size = root_mean_square(wanted.value);
  if (size == 0 && got.value.kind() == Value::Kind::tensor &&
      got.value.tensor().shape() == wanted.value.tensor().shape()) {
    return root_mean_square(got.value) / usual;
  }
  return size > 0 && size < usual ? error * size / usual : error;
}

std::optional<std::string> OutputComparator::difference(const std::vector<PortValue>& got,
                                                        const std::vector<PortValue>& wanted,
                                                        double least_tolerance) const {
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    const Port& port = signature_.outputs[wanted[index].port];
    const double error = error_of(got[index], wanted[index]);
    if (error <= tolerance_.at_least(least_tolerance).limit(port.dtype)) continue;
    const std::string where = format("output {}", quote(port.name));
    return std::isfinite(error) ? format("{}, by a relative error of {:.2g}", where, error) : where;
  }
  return std::nullopt;
}

void OutputComparator::learn(const std::vector<PortValue>& right) {
  for (const auto& [port, value] : right) {
    const double log = std::log(root_mean_square(value));
    if (!std::isfinite(log)) continue;
    const std::lock_guard lock(mutex_);
    sizes_[port].sum_of_logs += log;
    ++sizes_[port].count;
  }
}

std::vector<PortValue> port_values(const Request& request, const std::vector<Value>& values) {
  std::vector<PortValue> answers;
  for (std::size_t index = 0; index < values.size(); ++index) {
    answers.push_back({request.fetches[index].port, values[index]});
  }
  return answers;
}

Verifier::Verifier(const Reference& reference, const RunnerStack& live,
                   const DeviceContexts& contexts, const BatchLayout& batch_layout,
                   const Options& options)
    : live_(live),
      copier_(contexts.copier()),
      plain_(contexts.runner_for(reference.stage_graph, for_reference(options)),
             reference.stage_graph.signature(), for_reference(batch_layout), copier_,
             for_reference(options)),
      comparator_(live.signature(), reference.tolerance),
      share_(reference.share) {}

std::unique_ptr<VerifySample> Verifier::pick(const Request& request) {
  const std::uint64_t fraction = seen_.fetch_add(1, std::memory_order_relaxed) * kGoldenRatio;
  if (std::ldexp(static_cast<double>(fraction), -64) > share_) return nullptr;
  auto sample = std::make_unique<VerifySample>();
  sample->watched = request;
  sample->watched.plans_used = &sample->plans_used;
  sample->again.wait_limit = request.wait_limit.once_started();
  sample->copies.reserve(request.feeds.size());
  try {
    for (const Input* feed : request.feeds) {
      sample->again.feeds.push_back(
          feed ? &sample->copies.emplace_back(copier_.snapshot(*feed, request.stream)) : nullptr);
    }
  } catch (const std::exception& failure) {
    note(format("A request was not verified: {}", failure.what()));
    return nullptr;
  }
  for (const Fetch& fetch : request.fetches) sample->again.fetches.push_back({.port = fetch.port});
  return sample;
}

std::vector<Value> Verifier::run(const Request& request) {
  const auto sample = pick(request);
  if (!sample) return live_.runner().run(request);
  return settle(*sample, live_.runner().run(sample->watched));
}

std::vector<Value> Verifier::settle(const VerifySample& sample, std::vector<Value> values) {
  const auto right = correct(sample, port_values(sample.again, values), [&](const Run& run) {
    return port_values(sample.again, run(sample.again));
  });
  return right ? deliver(sample, *right) : std::move(values);
}

std::optional<std::vector<PortValue>> Verifier::correct(const VerifySample& sample,
                                                        const std::vector<PortValue>& got,
                                                        const ReferenceFn& reference_fn) {
  std::vector<PortValue> given;
  std::vector<PortValue> right;
  std::optional<std::string> difference;
  try {
    given = on_host(got, sample.watched.stream);
    right = ask(reference_fn, plain_);
    difference = comparator_.difference(given, right, sample.plans_used.tolerance);
    if (difference && comparator_.difference(ask(reference_fn, plain_), right)) {
      note("A request was not verified: plain ONNX Runtime gives it another answer each time.");
      return std::nullopt;
    }
  } catch (const std::exception& failure) {
    check_not_stopped(sample.again.wait_limit.stop);
    note(format("A request was not verified: {}", failure.what()));
    return std::nullopt;
  }
  comparator_.learn(right);
  verified_.add();
  if (!difference) return std::nullopt;
  differing_.add();
  const std::string notice =
      format("The answer to {} differed from plain ONNX Runtime's in {}. {}",
             describe_feeds(sample.again), *difference, blame(sample, given, reference_fn));
  note(notice);
  return right;
}

/// Retires the plans that the sampled request used, unless an eager run makes the same mistake.
std::string_view Verifier::blame(const VerifySample& sample, const std::vector<PortValue>& got,
                                 const ReferenceFn& reference_fn) {
  bool plan_is_suspect = !sample.plans_used.retire.empty();
  ignore_errors([&] {
    plan_is_suspect = plan_is_suspect && comparator_.difference(got, ask(reference_fn, live_));
  });
  if (!plan_is_suspect) {
    return "No plan is at fault, so look at pad, max_batch, precision and rewrites.";
  }
  for (const auto& retire : sample.plans_used.retire) {
    retire("its plan was retired, because verify found a wrong answer");
  }
  // The eager run was alone, so it says nothing of the other rows.
  return sample.plans_used.shared_a_batch
             ? "Its plan is retired. If this goes on, rows affect each other: leave max_batch out."
             : "Its plan is retired.";
}

std::vector<PortValue> Verifier::ask(const ReferenceFn& reference_fn,
                                     const RunnerStack& runner_stack) const {
  const Run run = [&](Request request) {
    request.planning = Planning::trial;
    return runner_stack.runner().run(request);
  };
  return on_host(reference_fn(run), std::nullopt);
}

std::vector<PortValue> Verifier::on_host(std::vector<PortValue> answers,
                                         std::optional<StreamHandle> stream) const {
  for (PortValue& answer : answers) {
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

std::vector<Value> Verifier::deliver(const VerifySample& sample,
                                     const std::vector<PortValue>& right) const {
  const Request asked{.feeds = {},
                      .fetches = sample.watched.fetches,
                      .stream = sample.watched.stream,
                      .planning = Planning::trial};
  OutputAssembler assembler(copier_, live_.signature(), asked);
  TensorCopier::CopyBatch copies(copier_, asked);
  for (std::size_t index = 0; index < asked.fetches.size(); ++index) {
    const Value& value = right[index].value;
    if (value.kind() == Value::Kind::tensor) {
      assembler.put(index, value.tensor().view(), value.tensor().shape(), std::nullopt, copies);
    } else {
      assembler.put(index, value);
    }
  }
  copies.finish();
  return assembler.take();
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

void Verifier::trim(TrimOptions options) {
  plain_.runner().trim({});
  live_.runner().trim(options);
}

void Verifier::count(Stats& stats) const {
  live_.runner().count(stats);
  stats.verified_requests += verified_.get();
  stats.differing_requests += differing_.get();
}

void Verifier::describe(Report& report) const {
  live_.runner().describe(report);
  const std::lock_guard lock(mutex_);
  report.notices.insert(report.notices.end(), notices_.begin(), notices_.end());
}

}  // namespace ortlane
