#include "exec/compiled_stage.h"

#include <algorithm>

#include "core/dtypes.h"
#include "core/samples.h"
#include "core/text.h"

namespace ortlane {
namespace {

// Some models amplify rounding until no two implementations agree within a type's tolerance. Such a
// model's plan may differ by this many times what one rounding of its own constants changes.
constexpr double kNoiseAllowance = 3;
// More than this could hide a wrong kernel.
constexpr double kMaxTolerance = 0.4;
constexpr unsigned kNoiseTrials = 3;

/// A program that rounds to 16 bits is no more exact than that, whatever its outputs' type is.
Tolerance tolerance_for(const compiler::Program& program, Tolerance stated) {
  const bool rounds = std::ranges::any_of(program.tensors, [](const compiler::TensorInfo& tensor) {
    return holds_floats(tensor.dtype) && bit_width(tensor.dtype) == 16;
  });
  return rounds ? std::max(stated, Tolerance::for_precision("fp16")) : stated;
}

}  // namespace

class CompiledStage::CheckedSession final : public Session {
 public:
  CheckedSession(CompiledStage& stage, std::unique_ptr<Session> session, StreamHandle stream)
      : stage_(stage), session_(std::move(session)), stream_(stream) {}

  const Signature& signature() const override { return stage_.signature(); }
  Placement placement() const override { return {}; }
  void enqueue(const Request& request) override {
    if (stage_.range_) return session_->enqueue(request);
    session_->enqueue(for_ports(session_->signature(), signature(), request));
  }

  std::vector<Value> run(const Request& request) override {
    if (!stage_.is_checked_) stage_.check(*session_, request, stream_);
    return session_->run(for_ports(session_->signature(), signature(), request));
  }

 private:
  CompiledStage& stage_;
  std::unique_ptr<Session> session_;
  StreamHandle stream_;
};

CompiledStage::CompiledStage(Stage& original, ModelCompiler& shared)
    : original_(original), shared_(shared), rules_(original.capture_rules()) {
  for (std::size_t feed = 0; feed < rules_.feeds.size(); ++feed)
    rules_.feeds[feed] = rules_.role_in_plans(feed);
  rules_.sealed = true;
}

std::vector<Value> CompiledStage::run(const Request& request) {
  compiler::Binding& binding = binding_.emplace();
  binding.must_be_whole = rules_.needs_compiling;
  for (std::size_t index = 0; index < request.feeds.size(); ++index) {
    if (request.feeds[index] == nullptr) continue;
    const TensorView& tensor = request.feeds[index]->tensor();
    binding.feeds.push_back(
        {signature().feed(index).name, tensor.dtype(), tensor.shape(),
         rules_.feeds[index] == FeedRole::by_value ? Tensor::copy_of(tensor) : Tensor()});
    binding.feeds.back().is_on_device = rules_.feeds[index] == FeedRole::device;
  }
  for (const Fetch& fetch : request.fetches)
    binding.fetches.push_back(signature().outputs[fetch.port].name);
  if (range_) range_->apply_to(binding);
  return original_.run(request);
}

void CompiledStage::widen_to(SizeRanges::Range range) {
  range_ = std::move(range);
  rules_.ranged = this;
}

std::optional<Shape> CompiledStage::values_for(const Request& request) const {
  if (!range_) return Shape();
  const std::optional<Shape> given = range_->values_for(all_sizes(request));
  return given ? model_->executable->program().sizes.complete(*given) : std::nullopt;
}

/// The example's run-time sizes, and the least and the greatest that the program is right for.
std::vector<Shape> CompiledStage::sizes_to_check() const {
  const Shape example = binding_->sizes.example();
  std::vector<Shape> all{example};
  if (!range_) return all;
  for (Shape values : {range_->pattern.least(), range_->capacities}) {
    while (!model_->executable->program().sizes.complete(values)) {
      for (std::size_t id = 0; id < values.size(); ++id)
        values[id] += std::clamp<std::int64_t>(example[id] - values[id], -1, 1);
    }
    if (values != example) all.push_back(values);
  }
  return all;
}

void CompiledStage::find_range_ports() {
  const compiler::Program& program = model_->executable->program();
  const auto port_called = [&](std::size_t index, const std::string& name) {
    const auto* port = model_->find_port(name);
    return port != nullptr ? RangePort{index, port->first, &port->second.shape} : RangePort();
  };
  for (std::size_t feed = 0; feed < signature().feed_count(); ++feed) {
    if (const RangePort port = port_called(feed, signature().feed(feed).name); port.tensor >= 0)
      input_ports_.push_back(port);
  }
  for (const Port& output : signature().outputs) {
    RangePort& port = output_ports_.emplace_back(port_called(output_ports_.size(), output.name));
    for (const auto& [earlier, whole] : program.appends) {
      if (whole != port.tensor) continue;
      port.appends_to = std::ranges::find(input_ports_, earlier, &RangePort::tensor)->index;
      while (port.shape->at(port.axis).constant()) ++port.axis;
    }
  }
}

void CompiledStage::compile(const std::stop_token& stop) {
  if (!binding_) return;
  model_ = shared_.compiler.compile(*binding_, stop);
  if (range_) find_range_ports();
  rules_.bound_to_thread &= model_->remainder.has_value();
  for (const Shape& values : sizes_to_check()) {
    std::vector<Tensor>& inputs = generated_.emplace_back();
    for (const compiler::Binding::Feed& feed : binding_->feeds) {
      const Shape shape = range_ ? compiler::evaluate(feed.varying, values) : feed.shape;
      inputs.push_back(feed.value.dtype() != DType::undefined
                           ? feed.value
                           : generate_input(feed.name, feed.dtype, shape, inputs.size(),
                                            {.realistic_masks = true}));
    }
  }
}

std::unique_ptr<Session> CompiledStage::open_on(StreamHandle stream) {
  if (!model_) return original_.open_on(stream);
  auto session =
      model_->remainder ? shared_.open_remainder(*model_, stream) : open_program(*this, stream);
  return std::make_unique<CheckedSession>(*this, std::move(session), stream);
}

void CompiledStage::check(Session& session, const Request& request, StreamHandle stream) {
  std::vector<Tensor> real;
  for (const Input* feed : request.feeds) {
    if (feed == nullptr) continue;
    const TensorView& given = feed->tensor();
    real.push_back(is_on_device(feed) ? Tensor::empty(given.dtype(), given.shape())
                                      : Tensor::copy_of(given));
    if (is_on_device(feed) && given.size() > 0)
      device()->copy(Copy::download, real.back().data(), given.data(), given.size_bytes(), stream);
  }
  device()->synchronize_stream(stream);
  compare(session, request, real, "the request's");
  for (std::vector<Tensor>& generated : generated_)
    compare_on_generated(session, request, real, std::move(generated));
  generated_.clear();
  is_checked_ = true;
}

void CompiledStage::compare_on_generated(Session& session, const Request& like,
                                         const std::vector<Tensor>& real,
                                         std::vector<Tensor> generated) {
  try {
    compare(session, like, generated, "generated");
  } catch (const Error& failure) {
    if (failure.ort_status() == 0) throw;
    // The model rejects the generated integers, perhaps as indices.
    for (std::size_t at = 0; at < real.size(); ++at) {
      if (holds_floats(real[at].dtype())) continue;
      const Shape shape = generated[at].shape();
      generated[at] = shape == real[at].shape() ? real[at] : zero_tensor(real[at].dtype(), shape);
    }
    compare(session, like, generated, "generated");
  }
}

void CompiledStage::compare(Session& session, const Request& like, const std::vector<Tensor>& feeds,
                            std::string_view kind) {
  Inputs inputs;
  inputs.reserve(feeds.size());
  Request request{like.feeds, like.fetches};
  for (const Input*& feed : request.feeds) {
    if (feed != nullptr) feed = &inputs.emplace_back(feed->name(), feeds.at(inputs.size()));
  }
  for (Fetch& fetch : request.fetches) fetch = {.port = fetch.port};
  const std::vector<Value> wanted = original_.run(request);
  const auto run = [&] {
    return session.run(for_ports(session.signature(), signature(), request));
  };
  const std::vector<Value> got = run();
  const Tolerance stated = tolerance_for(model_->executable->program(), shared_.tolerance);
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    // Also well inside the limit, since `verify` will meet other inputs.
    const double limit = stated.limit(wanted[at].tensor().dtype());
    if (limit == 0 || relative_error(got[at], wanted[at]) * kNoiseAllowance <= limit) continue;
    double noise = measure_noise(run, got, stated.rounding_error());
    // Rounding every constant to TF32 overstates the noise where few products use TF32, as in
    // a quantised model. What float32's own last bit changes is allowed in any case.
    if (noise > kMaxTolerance) noise = measure_noise(run, got, Tolerance().rounding_error());
    const double allowed = std::min(kNoiseAllowance * noise, kMaxTolerance);
    if (allowed > limit && noise <= kMaxTolerance) tolerance_ = std::max(tolerance_, allowed);
    break;
  }
  const Tolerance tolerance = stated.at_least(tolerance_);
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    if (tolerance.accepts(got[at], wanted[at])) continue;
    fail(ErrorCode::unsupported,
         "on {} inputs, output {} differed from the uncompiled model's by {:.1e}", kind,
         quote(signature().outputs[request.fetches[at].port].name),
         relative_error(got[at], wanted[at]));
  }
}

/// How far the float outputs move when the program's constants are rounded differently.
double CompiledStage::measure_noise(const std::function<std::vector<Value>()>& run,
                                    const std::vector<Value>& usual, double rounding_error) const {
  const auto distance = [&] {
    const std::vector<Value> other = run();
    double largest = 0;
    for (std::size_t at = 0; at < usual.size(); ++at) {
      if (holds_floats(usual[at].tensor().dtype()))
        largest = std::max(largest, relative_error(other[at], usual[at]));
    }
    return largest;
  };
  // What moves with no change at all is a fault, and not noise.
  if (distance() > 0) return 0;
  double noise = 0;
  for (unsigned trial = 0; trial < kNoiseTrials; ++trial) {
    model_->executable->with_perturbed_constants(rounding_error, trial,
                                                 [&] { noise = std::max(noise, distance()); });
  }
  return noise;
}

/// A pool for one task, since a pool's thread is stopped before the process exits.
class Compilation::Worker final : public WorkerPool {
 public:
  using Task = std::packaged_task<void(std::stop_token)>;

  Worker() : WorkerPool(1) {}

  void start(Task task) {
    const Lock held = lock();
    task_ = std::move(task);
    wake_worker(1);
  }

 private:
  bool serve(Lock& lock, DrainMode /*mode*/) override {
    if (!task_.valid()) return false;
    Task task = std::move(task_);
    lock.unlock();
    task(stop_.get_token());
    lock.lock();
    return true;
  }

  void reject_pending(Lock& lock) override {
    stop_.request_stop();
    lock.unlock();
  }

  Task task_;
  std::stop_source stop_;
};

Compilation::Compilation(std::shared_ptr<Stage> stage,
                         std::vector<std::shared_ptr<CompiledStage>> parts)
    : stage_(std::move(stage)), parts_(std::move(parts)), worker_(std::make_shared<Worker>()) {
  Worker::Task task([this](const std::stop_token& stop) {
    const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> done(
        &is_done_, [](auto* flag) { *flag = true; });
    for (const auto& part : parts_) part->compile(stop);
  });
  ended_ = task.get_future();
  worker_->start(std::move(task));
}

Compilation::~Compilation() {
  if (origin_.forked()) return;
  worker_->stop();
  ended_.wait();
}

bool Compilation::can_be_finished_with(const Request& request) const {
  return is_done_ && std::ranges::all_of(parts_, [&](const auto& part) {
           return part->compiled() == nullptr || part->values_for(request);
         });
}

const std::shared_ptr<Stage>& Compilation::finish() {
  ended_.wait();
  worker_->stop();
  for (const auto& part : parts_) {
    if (part->compiled() != nullptr) part->compiled()->executable->release_unused();
  }
  ended_.get();
  return stage_;
}

double Compilation::tolerance() const {
  double largest = 0;
  for (const auto& part : parts_) largest = std::max(largest, part->tolerance());
  return largest;
}

void Compilation::describe(PlanReport& report) const {
  report.tier = "compiled";
  report.sealed = false;
  report.tolerance = tolerance();
  for (const auto& part : parts_) {
    if (part->compiled() == nullptr) continue;
    report.kernels += part->compiled()->executable->kernel_count();
    report.sealed |= part->compiled()->remainder.has_value();
    for (const ir::Diagnostic& node : part->compiled()->runtime_nodes)
      report.runtime_nodes.push_back({node.subject, node.reason});
  }
}

}  // namespace ortlane
