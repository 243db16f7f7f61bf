#include "ortlane/sequence.h"

#include <algorithm>

#include "api/engine.h"
#include "core/text.h"
#include "ortlane/model.h"
#include "schedule/spread_step.h"

namespace ortlane {
namespace {

Memory& memory_of(Track& track) {
  if (!track.open) fail(ErrorCode::closed, "The sequence is closed. Start another.");
  return track.now;
}

class SubmittedStep final : public Submission {
 public:
  SubmittedStep(const StatePorts& ports, Counter& failures, const Inputs& inputs,
                const RunOptions& options, std::shared_ptr<Track> track)
      : Submission(ports.signature(), failures, options,
                   [&](const RunOptions& kept) { return ports.check_step(inputs, kept); }),
        track_(std::move(track)) {}

  static void queue(std::unique_ptr<SubmittedStep> job, Sequencer& sequencer,
                    Aftermath& aftermath) {
    job->sequencer_ = &sequencer;
    const auto turns = job->track_->turns;
    turns->submit(std::move(job), start, aftermath);
  }

  const Request& request() const override { return step_->request(); }
  std::function<void(Aftermath&)> follow_up() const override {
    return track_->turns->ending(*this);
  }

 private:
  static void start(std::unique_ptr<Job> job, Aftermath& aftermath) {
    auto& self = dynamic_cast<SubmittedStep&>(*job);
    try {
      self.step_ = self.sequencer_->prepare(self.call(), memory_of(*self.track_));
    } catch (const std::exception&) {
      return aftermath.settle(std::move(job), current_error());
    }
    self.step_->route().submit(std::move(job), aftermath);
  }

  std::vector<Value> results_from(std::vector<Value> values) override {
    return step_->commit(std::move(values));
  }

  std::shared_ptr<Track> track_;
  Sequencer* sequencer_ = nullptr;
  std::unique_ptr<Step> step_;
};

}  // namespace

/// What a `Sequence` is a handle on. Its submitted steps keep the track, and not the model.
class OpenSequence {
 public:
  OpenSequence(std::shared_ptr<Engine> engine, Replica& home, std::shared_ptr<Track> track)
      : engine_(std::move(engine)), home_(home), track_(std::move(track)) {}
  OpenSequence(const OpenSequence&) = delete;
  OpenSequence& operator=(const OpenSequence&) = delete;
  ~OpenSequence() = default;

  static Sequence start(const std::shared_ptr<Engine>& engine, const Inputs& inputs) try {
    engine->check_process();
    check_has_state(*engine);
    const auto pass = engine->gate_.enter_past_queue();
    Replica& home = engine->replicas_.for_sequence(engine->replicas_.tie_of(inputs, {}));
    const Request given = home.state_ports->check_start(inputs);
    Sequencer& sequencer = *home.assembly->sequencer();
    return Sequence(
        std::make_shared<OpenSequence>(engine, home, sequencer.open(sequencer.remember(given))));
  } catch (const std::exception&) {
    rethrow_as_error();
  }

  static Outputs run_all(Engine& engine, const std::vector<OpenSequence*>& all,
                         const Inputs& inputs, const RunOptions& options) {
    Aftermath aftermath;
    return engine.counted([&] {
      check_has_state(engine);
      auto turns = turns_of(engine, all);
      const Request call = all.front()->ports().check_step(inputs, options, all.size());
      const auto pass = engine.enter(options, call);
      const Turns::Turn turn(std::move(turns), call.wait_limit, aftermath);
      return name_outputs(engine.signature_, call, step_all(engine, all, call));
    });
  }

  Outputs run(const Inputs& inputs, const RunOptions& options) const {
    Aftermath aftermath;
    return engine_->counted([&] {
      const Request call = ports().check_step(inputs, options);
      const auto pass = engine_->enter(options, call);
      const auto burden = engine_->replicas_.burden(home_);
      const Turns::Turn turn({track_->turns.get()}, call.wait_limit, aftermath);
      const auto step = sequencer().prepare(call, memory_of(*track_));
      return name_outputs(engine_->signature_, call,
                          step->commit(step->route().runner().run(step->request())));
    });
  }

  Future submit(const Inputs& inputs, const RunOptions& options) const {
    Aftermath aftermath;
    return engine_->counted([&] {
      auto job =
          std::make_unique<SubmittedStep>(ports(), engine_->failures_, inputs, options, track_);
      job->enter(engine_->gate_, engine_->when_full_);
      job->carry(engine_->replicas_.burden(home_));
      job->keep_inputs(home_.assembly->copier(), Submission::Reading::before_return);
      const auto completion = job->completion();
      SubmittedStep::queue(std::move(job), sequencer(), aftermath);
      completion->withdraw_on(options.stop);
      return Future(completion);
    });
  }

  Inputs state() const {
    return in_turn([&](Memory& memory) { return sequencer().recall(memory); });
  }

  Sequence fork() const {
    return in_turn([&](Memory& memory) {
      return Sequence(std::make_shared<OpenSequence>(engine_, home_, sequencer().open(memory)));
    });
  }

  void reset(const Inputs& state) const {
    const Request given = ports().check_start(state);
    in_turn([&](Memory& memory) { memory = sequencer().remember(given, track_->start); });
  }

  void close() const {
    if (engine_->origin_.abandoned()) return;
    Aftermath aftermath;
    const Turns::Turn turn({track_->turns.get()}, {}, aftermath);
    track_->start = track_->now = {};
    track_->open.reset();
  }

 private:
  static void check_has_state(const Engine& engine) {
    if (engine.replicas_.first().state_ports) return;
    fail(ErrorCode::invalid_argument,
         "The model has no state. Load it with the option state, which names each input and the "
         "output that feeds it.");
  }

  static std::vector<Turns*> turns_of(const Engine& engine, const std::vector<OpenSequence*>& all) {
    if (all.empty()) fail(ErrorCode::invalid_argument, "run_sequences needs a sequence or more.");
    std::vector<Turns*> turns;
    turns.reserve(all.size());
    for (const OpenSequence* one : all) {
      if (one->engine_.get() != &engine) {
        fail(ErrorCode::invalid_argument, "Sequence {} belongs to another model.", turns.size());
      }
      turns.push_back(one->track_->turns.get());
    }
    std::ranges::sort(turns);
    if (std::ranges::adjacent_find(turns) != turns.end()) {
      fail(ErrorCode::invalid_argument, "A sequence is given twice, but can take only one step.");
    }
    return turns;
  }

  /// Only with the turns of all.
  static std::vector<Value> step_all(const Engine& engine, const std::vector<OpenSequence*>& all,
                                     const Request& call) {
    std::vector<Memory*> memories;
    std::vector<Sequencer*> homes;
    std::vector<Replicas::Burden> burdens;
    for (const OpenSequence* one : all) {
      if (std::ranges::find(homes, &one->sequencer()) == homes.end()) {
        burdens.push_back(engine.replicas_.burden(one->home_));
      }
      memories.push_back(&memory_of(*one->track_));
      homes.push_back(&one->sequencer());
    }
    if (burdens.size() == 1) return homes.front()->step_all(call, memories);
    return step_spread(call, memories, homes, *engine.side_work_);
  }

  const StatePorts& ports() const { return *home_.state_ports; }
  /// Only while a pass is held.
  Sequencer& sequencer() const { return *home_.assembly->sequencer(); }

  template <class Action>
  std::invoke_result_t<Action, Memory&> in_turn(const Action& action) const try {
    engine_->check_process();
    Aftermath aftermath;
    const auto pass = engine_->gate_.enter_past_queue();
    const Turns::Turn turn({track_->turns.get()}, {}, aftermath);
    return action(memory_of(*track_));
  } catch (const std::exception&) {
    rethrow_as_error();
  }

  std::shared_ptr<Engine> engine_;
  Replica& home_;
  std::shared_ptr<Track> track_;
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
  engine();
  return OpenSequence::start(engine_, start);
}

Outputs Model::run_sequences(std::span<const Sequence> sequences, const Inputs& inputs,
                             const RunOptions& options) const {
  std::vector<OpenSequence*> all;
  all.reserve(sequences.size());
  for (const Sequence& sequence : sequences) all.push_back(&sequence.open());
  return OpenSequence::run_all(engine(), all, inputs, options);
}

}  // namespace ortlane
