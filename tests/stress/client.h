#pragma once

#include <deque>

#include "stress/service.h"

namespace ortlane::testing {

/// Uses a model in random ways from one thread, and fails the test at any wrong answer, and at any
/// error that it did not ask for.
class Client {
 public:
  enum class Manner {
    patient,    ///< Every request must get its answer.
    impatient,  ///< It also sets deadlines, cancels, and refuses to wait for room.
    forgiving,  ///< The device is failing, so any request may get an error instead.
  };

  Client(std::uint64_t seed, Manner manner) : random_(seed), manner_(manner) {}
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { check_held(0); }

  /// Makes a few requests, in one of `kWays` ways.
  void use(const Instance& instance, int way);
  static constexpr int kWays = 5;

  Random& random() { return random_; }
  std::int64_t answers() const { return answers_; }
  std::int64_t errors() const { return errors_; }

 private:
  struct Submitted {
    Inputs inputs;
    RunOptions options;
    std::optional<Future> future{};
    bool cancelled = false;
  };
  struct Stream {
    Sequence sequence;
    Tensor state;  ///< By plain ONNX Runtime, after the steps that succeeded.
  };

  void call(const Instance& instance, int way);
  void fill_a_slot(const Instance& instance);
  void step(const Instance& instance, int way);
  void step_together(const Instance& instance, std::vector<Stream>& streams);
  Outputs advance(const Instance& instance, Stream& stream, Inputs inputs);

  RunOptions some_options();
  /// Submits a few calls to `target`, cancels some, and gives `take` the answers in order.
  template <class Target, class Take>
  void submit(const Instance& instance, const Target& target, const Take& take);
  /// Returns whether `request` succeeded.
  bool attempt(const Instance& instance, const RunOptions& options,
               const std::function<void()>& request, bool cancelled = false);
  /// The comparison comes later, so that a result which other calls overwrite is caught too.
  void hold(Outputs got, Outputs wanted);
  void check_held(std::size_t leave);

  Random random_;
  Manner manner_;
  std::deque<std::pair<Outputs, Outputs>> held_;
  std::int64_t answers_ = 0;
  std::int64_t errors_ = 0;
};

}  // namespace ortlane::testing
