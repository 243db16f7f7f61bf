#include "exec/relay.h"

#include <algorithm>

#include "core/text.h"
#include "exec/walk.h"

namespace ortlane {
namespace {

Walker walker_for(const Circuit& circuit, const std::vector<Leg>& legs) {
  std::vector<const Signature*> signatures;
  signatures.reserve(legs.size());
  for (const Leg& leg : legs) signatures.push_back(&leg.runner->signature());
  return {circuit.wiring, std::move(signatures), [&](const Source& source) {
            return circuit.is_read_only_on(circuit.parts[source.part.value()]->device(), source);
          }};
}

class Relay final : public Runner {
 public:
  Relay(const Circuit& circuit, std::vector<Leg> legs, Porter porter)
      : legs_(std::move(legs)),
        labels_(circuit.labels),
        porter_(std::move(porter)),
        walker_(walker_for(circuit, legs_)) {}

  const Signature& signature() const override { return walker_.wiring().signature; }

  std::size_t concurrency() const override {
    std::size_t most = 0;
    for (const Leg& leg : legs_) most = std::max(most, leg.runner->concurrency());
    return most;
  }

  std::vector<Value> run(const Request& request) override {
    auto values = walk(request, [](Runner& runner, Request& own) { return runner.run(own); });
    check_destinations(signature(), request, values);
    Porter::Trip trip(porter_, request);
    for (std::size_t index = 0; index < values.size(); ++index) {
      const Fetch& fetch = request.fetches[index];
      if (values[index].kind() != Value::Kind::tensor) continue;
      const Tensor made = values[index].tensor();
      trip.hold(made);
      if (fetch.into != nullptr) {
        trip.copy(made.view(), *fetch.into);
        values[index] = *fetch.into;
      } else if (fetch.on_device && made.location().on_host()) {
        values[index] = trip.copy_of(made.view(), true);
        if (request.stream) values[index].tensor().use_on(*request.stream);
      }
    }
    trip.finish();
    return values;
  }

  void warm_up(const Request& request) override {
    walk(request, [](Runner& runner, Request& own) {
      runner.warm_up(own);
      own.planning = Planning::trial;
      return runner.run(own);
    });
  }

  void count(Stats& stats) const override {
    for (const Leg& leg : legs_) leg.runner->count(stats);
  }

  void describe(Report& report) const override {
    for (std::size_t part = 0; part < legs_.size(); ++part) {
      Report own;
      legs_[part].runner->describe(own);
      const std::string& label = labels_[part];
      const auto labelled = [&](const std::string& subject) {
        if (label.empty()) return subject;
        return subject == "model" ? label : format("{}: {}", label, subject);
      };
      if (legs_[part].porter.device() == porter_.device()) report.lanes = own.lanes;
      for (PlanReport& plan : own.plans) {
        plan.inputs = labelled(plan.inputs);
        report.plans.push_back(std::move(plan));
      }
      for (const auto& [subject, reason] : own.fallbacks) {
        report.fallbacks.push_back({labelled(subject), reason});
      }
    }
  }

  void trim(TrimOptions options) override {
    for (const Leg& leg : legs_) leg.runner->trim(options);
  }

 private:
  /// The caller's buffers are left alone, since a later leg may fail, or read them as inputs.
  template <class RunLeg>
  std::vector<Value> walk(const Request& request, const RunLeg& run_leg) const {
    Request unbound = request;
    for (Fetch& fetch : unbound.fetches) fetch.into = nullptr;
    // A leg with a stream need not wait, and a leg without one has finished when it returns.
    unbound.settled = !request.brings_device_memory() && !request.stream;
    bool started = false;
    return walker_.walk(unbound, [&](std::size_t part, Request& own) {
      if (std::exchange(started, true)) own.wait_limit = own.wait_limit.once_started();
      Inputs downloaded;
      if (legs_[part].porter.device() != porter_.device()) {
        downloaded = download_feeds(own);
        own.stream.reset();
        own.settled = true;
        keep_wanted_on_host(part, request, own);
      }
      return run_leg(*legs_[part].runner, own);
    });
  }

  Inputs download_feeds(Request& request) const {
    Inputs copies;
    copies.reserve(request.feeds.size());
    const Request original = request;
    Porter::Trip trip(porter_, original);
    for (const Input*& feed : request.feeds) {
      if (!is_on_device(feed) || feed->tensor().location() != porter_.device()->location())
        continue;
      feed = &copies.emplace_back(feed->name(), trip.copy_of(feed->tensor(), false));
    }
    trip.finish();
    return copies;
  }

  void keep_wanted_on_host(std::size_t part, const Request& whole, Request& own) const {
    for (const Fetch& wanted : whole.fetches) {
      const Source& source = walker_.wiring().outputs[wanted.port];
      if (source.part != part) continue;
      std::ranges::find(own.fetches, source.port, &Fetch::port)->on_device = false;
    }
  }

  std::vector<Leg> legs_;
  std::vector<std::string> labels_;
  Porter porter_;
  Walker walker_;
};

}  // namespace

std::unique_ptr<Runner> relay(const Circuit& circuit, std::vector<Leg> legs, Porter porter) {
  return std::make_unique<Relay>(circuit, std::move(legs), std::move(porter));
}

}  // namespace ortlane
