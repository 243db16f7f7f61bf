#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "core/non_copyable.h"
#include "core/request.h"
#include "ortlane/report.h"

namespace ortlane {

using Requests = std::span<const Request* const>;

/// How one of several requests has ended.
struct Outcome {
  std::vector<Value> values{};
  std::exception_ptr failure{};
  bool shared_a_launch = false;

  std::vector<Value> take() {
    if (failure) std::rethrow_exception(failure);
    return std::move(values);
  }
};

/// Takes a checked request and completes it. Any thread may call any method.
class Runner : NonCopyable {
 public:
  virtual ~Runner() = default;

  virtual const Signature& signature() const = 0;
  /// How many requests at once it can make use of.
  virtual std::size_t concurrency() const = 0;

  /// One value for each fetch.
  virtual std::vector<Value> run(const Request& request) = 0;
  /// Prepares for requests like this one. It counts in no statistic of requests.
  virtual void warm_up(const Request& request) = 0;

  /// Whether it makes plans for ranges of sizes. It then takes state that has room to grow.
  virtual bool serves_ranges() const { return false; }
  /// Equal for the requests that can share a launch of such a plan, whatever their sizes. Empty for
  /// one that is better served otherwise.
  virtual std::string sharing_key(const Request& /*request*/) { return {}; }
  /// Runs requests of one such key, each of which fails alone. It throws only if its wait for a
  /// turn passes `limit`.
  virtual std::vector<Outcome> run_together(Requests /*requests*/, const WaitLimit& /*limit*/) {
    throw std::logic_error("This runner gives no request a sharing key.");
  }

  /// Adds its counts to `stats`.
  virtual void count(Stats& stats) const = 0;
  /// Adds its lanes, plans and fallbacks to `report`.
  virtual void describe(Report& report) const = 0;
  virtual void trim(TrimOptions options) = 0;
};

/// A runner around another, to which it leaves whatever it does not override.
class RunnerWrapper : public Runner {
 public:
  explicit RunnerWrapper(std::unique_ptr<Runner> inner) : inner_(std::move(inner)) {}

  const Signature& signature() const override { return inner_->signature(); }
  std::size_t concurrency() const override { return inner_->concurrency(); }
  void count(Stats& stats) const override { inner_->count(stats); }
  void describe(Report& report) const override { inner_->describe(report); }
  void trim(TrimOptions options) override { inner_->trim(options); }

 protected:
  Runner& inner() const { return *inner_; }

 private:
  std::unique_ptr<Runner> inner_;
};

}  // namespace ortlane
