#include "ortlane/sequence.h"

#include <algorithm>

#include "api/model_impl.h"
#include "core/non_copyable.h"
#include "core/text.h"
#include "ortlane/model.h"
#include "sequence/spread_step.h"

namespace ortlane {
namespace {

StateTensors& tensors_of(SequenceState& sequence_state) {
  if (!sequence_state.open) fail(ErrorCode::closed, "The sequence is closed. Start another.");
  return sequence_state.now;
}

class SubmittedStep final : public Submission {
 public:
  SubmittedStep(const StatePorts& ports, Counter& failures, const Inputs& inputs,
                const RunOptions& options, std::shared_ptr<SequenceState> sequence_state)
      : Submission(ports.signature(), failures, options,
                   [&](const RunOptions& kept) { return ports.check_step(inputs, kept); }),
        sequence_state_(std::move(sequence_state)) {}

  static void queue(std::unique_ptr<SubmittedStep> job, SequenceManager& sequence_manager,
                    DeferredCallbacks& callbacks) {
    job->sequence_manager_ = &sequence_manager;
    const auto strand = job->sequence_state_->strand;
    strand->submit(std::move(job), start, callbacks);
  }

  const Request& request() const override { return step_->request(); }
  std::function<void(DeferredCallbacks&)> follow_up() const override {
    return sequence_state_->strand->ending(*this);
  }

 private:
  static void start(std::unique_ptr<Job> job, DeferredCallbacks& callbacks) {
    auto& self = dynamic_cast<SubmittedStep&>(*job);
    try {
      self.step_ = self.sequence_manager_->prepare(self.call(), tensors_of(*self.sequence_state_));
    } catch (const std::exception&) {
      return callbacks.settle(std::move(job), current_error());
    }
    self.step_->runner_stack().submit(std::move(job), /*owns_inputs=*/true, callbacks);
  }

  std::vector<Value> results_from(std::vector<Value> values) override {
    return step_->commit(std::move(values));
  }

  std::shared_ptr<SequenceState> sequence_state_;
  SequenceManager* sequence_manager_ = nullptr;
  std::unique_ptr<Step> step_;
};

}  // namespace

/// The state behind a `Sequence` handle. Its submitted steps keep the `SequenceState` alive, but
/// not the model.
class OpenSequence : NonCopyable {
 public:
  OpenSequence(std::shared_ptr<ModelImpl> impl, Replica& home,
               std::shared_ptr<SequenceState> sequence_state)
      : impl_(std::move(impl)), home_(home), sequence_state_(std::move(sequence_state)) {}

  static Sequence start(const std::shared_ptr<ModelImpl>& impl, const Inputs& inputs) try {
    impl->check_process();
    check_has_state(*impl);
    const auto ticket = impl->admission_.enter_past_queue();
    Replica& home = impl->replicas_.for_sequence(impl->replicas_.device_affinity(inputs, {}));
    const Request given = home.state_ports->check_start(inputs);
    SequenceManager& sequence_manager = *home.runners().sequences;
    return Sequence(std::make_shared<OpenSequence>(
        impl, home, sequence_manager.open(sequence_manager.set_state(given))));
  } catch (const std::exception&) {
    rethrow_as_error();
  }

  static Outputs run_all(ModelImpl& impl, const std::vector<OpenSequence*>& all,
                         const Inputs& inputs, const RunOptions& options) {
    DeferredCallbacks callbacks;
    return impl.counted([&] {
      check_has_state(impl);
      auto strand = strand_of(impl, all);
      Request call = all.front()->ports().check_step(inputs, options, all.size());
      const ModelImpl::Admitted admitted(impl, options, call);
      const Strand::Guard turn(std::move(strand), call.wait_limit, callbacks);
      return name_outputs(impl.signature_, call, step_all(impl, all, call));
    });
  }

  Outputs run(const Inputs& inputs, const RunOptions& options) const {
    DeferredCallbacks callbacks;
    return impl_->counted([&] {
      Request call = ports().check_step(inputs, options);
      const ModelImpl::Admitted admitted(*impl_, options, call);
      const auto in_flight = impl_->replicas_.in_flight(home_);
      const Strand::Guard turn({sequence_state_->strand.get()}, call.wait_limit, callbacks);
      const auto step = sequence_manager().prepare(call, tensors_of(*sequence_state_));
      return name_outputs(impl_->signature_, call,
                          step->commit(step->runner_stack().runner().run(step->request())));
    });
  }

  Future submit(const Inputs& inputs, const RunOptions& options) const {
    DeferredCallbacks callbacks;
    return impl_->counted([&] {
      auto job = std::make_unique<SubmittedStep>(ports(), impl_->failures_, inputs, options,
                                                 sequence_state_);
      job->enter(impl_->admission_, impl_->when_full_);
      job->carry(impl_->replicas_.in_flight(home_));
      job->keep_inputs(home_.runners().copier, Submission::Reading::before_return);
      const auto future_state = job->future_state();
      SubmittedStep::queue(std::move(job), sequence_manager(), callbacks);
      future_state->withdraw_on(options.stop);
      return future_state->future();
    });
  }

  Inputs state() const {
    return in_turn([&](StateTensors& tensors) { return sequence_manager().get_state(tensors); });
  }

  Sequence fork() const {
    return in_turn([&](StateTensors& tensors) {
      return Sequence(
          std::make_shared<OpenSequence>(impl_, home_, sequence_manager().open(tensors)));
    });
  }

  void reset(const Inputs& state) const {
    const Request given = ports().check_start(state);
    in_turn([&](StateTensors& tensors) {
      tensors = sequence_manager().set_state(given, sequence_state_->start);
    });
  }

  void close() const {
    if (impl_->origin_.abandoned()) return;
    DeferredCallbacks callbacks;
    const Strand::Guard turn({sequence_state_->strand.get()}, {}, callbacks);
    sequence_state_->start = sequence_state_->now = {};
    sequence_state_->open.reset();
  }

 private:
  static void check_has_state(const ModelImpl& impl) {
    if (impl.replicas_.first().state_ports) return;
    fail(ErrorCode::invalid_argument,
         "The model has no state. Load it with the option state, which names each input and the "
         "output that feeds it.");
  }

  static std::vector<Strand*> strand_of(const ModelImpl& impl,
                                        const std::vector<OpenSequence*>& all) {
    if (all.empty()) fail(ErrorCode::invalid_argument, "run_sequences needs a sequence or more.");
    std::vector<Strand*> strand;
    strand.reserve(all.size());
    for (const OpenSequence* one : all) {
      if (one->impl_.get() != &impl) {
        fail(ErrorCode::invalid_argument, "Sequence {} belongs to another model.", strand.size());
      }
      strand.push_back(one->sequence_state_->strand.get());
    }
    std::ranges::sort(strand);
    if (std::ranges::adjacent_find(strand) != strand.end()) {
      fail(ErrorCode::invalid_argument, "A sequence is given twice, but can take only one step.");
    }
    return strand;
  }

  /// The caller must hold the strands of all the sequences.
  static std::vector<Value> step_all(const ModelImpl& impl, const std::vector<OpenSequence*>& all,
                                     const Request& call) {
    std::vector<StateTensors*> states;
    std::vector<SequenceManager*> homes;
    std::vector<Replicas::InFlightGuard> in_flight;
    for (const OpenSequence* one : all) {
      if (std::ranges::find(homes, &one->sequence_manager()) == homes.end()) {
        in_flight.push_back(impl.replicas_.in_flight(one->home_));
      }
      states.push_back(&tensors_of(*one->sequence_state_));
      homes.push_back(&one->sequence_manager());
    }
    if (in_flight.size() == 1) return homes.front()->step_all(call, states);
    return step_spread(call, states, homes, *impl.fork_join_);
  }

  const StatePorts& ports() const { return *home_.state_ports; }
  /// The caller must hold an admission ticket.
  SequenceManager& sequence_manager() const { return *home_.runners().sequences; }

  template <class Action>
  std::invoke_result_t<Action, StateTensors&> in_turn(const Action& action) const try {
    impl_->check_process();
    DeferredCallbacks callbacks;
    const auto ticket = impl_->admission_.enter_past_queue();
    const Strand::Guard turn({sequence_state_->strand.get()}, {}, callbacks);
    return action(tensors_of(*sequence_state_));
  } catch (const std::exception&) {
    rethrow_as_error();
  }

  std::shared_ptr<ModelImpl> impl_;
  Replica& home_;
  std::shared_ptr<SequenceState> sequence_state_;
};

OpenSequence& Sequence::open() const {
  if (!open_) fail(ErrorCode::closed, "The sequence has been moved from.");
  return *open_;
}

Outputs Sequence::run(const Inputs& inputs, const RunOptions& options) const {
  return open().run(inputs, options);
}

Future Sequence::submit(const Inputs& inputs, const RunOptions& options) const {
  return open().submit(inputs, options);
}

Inputs Sequence::state() const { return open().state(); }
Sequence Sequence::fork() const { return open().fork(); }
void Sequence::reset(const Inputs& state) const { open().reset(state); }
void Sequence::close() const { open().close(); }

Sequence Model::sequence(const Inputs& start) const {
  impl();
  return OpenSequence::start(impl_, start);
}

Outputs Model::run_sequences(std::span<const Sequence> sequences, const Inputs& inputs,
                             const RunOptions& options) const {
  std::vector<OpenSequence*> all;
  all.reserve(sequences.size());
  for (const Sequence& sequence : sequences) all.push_back(&sequence.open());
  return OpenSequence::run_all(impl(), all, inputs, options);
}

}  // namespace ortlane
